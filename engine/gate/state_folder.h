/* The state folder: its lock, its log, and the control socket that says who an operator is. */
#pragma once

#include <sys/types.h>

#include "engine/audit/audit.h"
#include "engine/model/actor.h"

/* A state folder that this process has to itself. Zeroed, it is closed. */
struct state_folder {
    char *path; /* without links */
    int fd;
    int lock;
    struct audit *audit;
};

#define OWNED_STATE_FOLDER OWNED(state_folder_close)

/*
 * Makes it if need be, and refuses one that others can write. Fails with EWOULDBLOCK if an engine
 * has it. Close it either way.
 */
bool state_folder_open(struct state_folder *state, const char *path, struct error *error);
void state_folder_close(struct state_folder *state);

/* A random secret that stays in the folder, made when first wanted. */
bool state_folder_key(const struct state_folder *state, struct hash *key, struct error *error);

/* Only the owner can connect, and members of `group` unless that is -1. */
int state_folder_listen(const struct state_folder *state, gid_t group, struct error *error);
/* A socket to the `serve` in a state folder. Fails with ECONNREFUSED if no gate runs there. */
int state_folder_connect(const char *path, struct error *error);
/* The operator behind a process, whose uid and id the kernel has given. */
struct actor operator_of(uid_t uid, pid_t process);
