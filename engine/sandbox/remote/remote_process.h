/* The operator's runner command, such as ssh or srun, for one job. */
#pragma once

#include "engine/base/channel.h"

struct remote_process;

/*
 * Starts it in a session of its own, and fills setup->input and setup->output to talk to it.
 * `on_exit` gets setup->context.
 */
struct remote_process *remote_process_start(struct loop *loop, char *const *argv,
                                            loop_handler *on_exit, struct channel_setup *setup,
                                            struct error *error);
/* Unless it has exited by then, tells it to stop after the delay, and kills it a little later. */
void remote_process_stop_after(struct remote_process *process, int64_t milliseconds);
bool remote_process_is_gone(const struct remote_process *process);
/* Adds how it ended and the last that it wrote to stderr, as far as either says anything. */
void remote_process_explain(const struct remote_process *process, struct error *error);
/* If it still runs, it is told to stop and not waited for. */
void remote_process_free(struct remote_process *process);
