/* Starting the operator's own programs (an editor, a notifier, a runner). Never a script. */
#pragma once

#include <sys/types.h>

#include "engine/base/loop.h"
#include "engine/base/text.h"

/* Splits a command into words as a shell would, but runs nothing. */
bool process_split(const char *command, struct strings *words, struct error *error);

/*
 * Starts argv[0] from PATH with default signals and only three descriptors: those in `stdio`, where
 * -1 means /dev/null. A `detached` process gets a session of its own. Returns its id, or -1.
 */
pid_t process_start(char *const *argv, const int stdio[3], bool detached, struct error *error);
/* Starts this program afresh as `name`, detached, with no environment and only `input` open. */
pid_t process_start_self(const char *name, int input, struct error *error);

/* Reaps a child from the loop and passes on its wait status. `handler` may be NULL. */
typedef void exit_handler(void *context, int status);
bool process_reap(struct loop *loop, pid_t child, exit_handler *handler, void *context,
                  struct error *error);
