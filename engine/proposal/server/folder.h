/* The proposers' folder, as the engine lays it out. */
#pragma once

#include <fcntl.h>

#include "engine/proposal/server/inbox.h"

/*
 * Makes or opens the folder, clears it of earlier calls and writes the card. A group may make files
 * in it and use those that it can name, but can neither list it nor touch another's files.
 */
int gate_folder_open(const struct inbox_setup *setup, struct error *error);

/* Puts a new pipe in the place of `name`, and returns its reading end, or -1. */
int pipe_replace(int folder, const char *name, mode_t mode, struct error *error);
/* The same in two steps: the pipe under a name that nobody knows, and then under its own. */
int pipe_draft(int folder, mode_t mode, struct label *draft, struct error *error);
bool pipe_publish(int folder, const struct label *draft, const char *name, struct error *error);
