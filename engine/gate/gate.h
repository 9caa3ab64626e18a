/*
 * The engine: it owns the pipe, the queue and the log, and joins the other parts. It lives on one
 * poll loop, and stops that loop when it is done or can no longer keep its log.
 */
#pragma once

#include "engine/gate/control/protocol.h"
#include "engine/settings/settings.h"

struct gate;

/* For whoever hosts the engine. Texts hold what proposers wrote. */
struct gate_events {
    void (*on_waiting)(void *context, const struct row *row); /* for a person */
    void (*on_checkpoint)(void *context, const char *checkpoint);
    void (*on_notice)(void *context, const char *text);
    void *context;
};

struct gate_setup {
    const char *state_folder;
    const struct settings *settings; /* borrowed for the gate's life */
    int console; /* taken: a socket to the one console that may operate it; -1 to listen instead */
    struct gate_events events;
};

/* Fails unless the log, the rules and the sandbox all work. */
struct gate *gate_open(struct loop *loop, const struct gate_setup *setup, struct error *error);
/* Takes no more work, ends the runs, lets a keep or an undo finish, and then stops the loop. */
void gate_stop(struct gate *gate);
/* After the loop has stopped. Fails with the cause if the gate broke. */
bool gate_close(struct gate *gate, struct error *error);

/* The named pipe's path. */
const char *gate_inbox_path(const struct gate *gate);

/* OPERATION_PRUNE for a state folder where no gate is running. */
bool gate_prune_stopped(const char *state_folder, int64_t before, int64_t *removed,
                        struct error *error);
/* Likewise OPERATION_RESET. */
bool gate_reset_stopped(const char *state_folder, struct error *error);
