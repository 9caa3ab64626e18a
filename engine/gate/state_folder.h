/* The state folder: its lock, and the control socket in it. */
#pragma once

#include <sys/types.h>

#include "engine/base/error.h"
#include "engine/base/hash.h"

/* Makes it if need be, and refuses one that others can write. */
int state_folder_open(const char *path, struct error *error);
/* Held until the descriptor is closed. Fails with EWOULDBLOCK if an engine has it. */
int state_folder_lock(int folder, const char *path, struct error *error);

/* A random secret that stays in the folder, made when first wanted. For the lock's holder. */
bool state_folder_key(int folder, struct hash *key, struct error *error);

/* Only the owner can connect, and members of `group` unless that is -1. */
int state_folder_listen(int folder, gid_t group, struct error *error);
/* Takes the socket away, whether it is ours or a dead engine's, and shuts the group out again. */
void state_folder_unlisten(int folder);
