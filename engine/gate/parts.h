/* What the files of the running gate all stand on: the settings, and the other modules, opened. */
#pragma once

#include "engine/base/task.h"
#include "engine/gate/control/server.h"
#include "engine/gate/gate.h"
#include "engine/gate/state_folder.h"
#include "engine/sandbox/runner.h"
#include "engine/scan/scanner.h"
#include "engine/workspace/changes/held.h"

/* Work on more bytes than this goes to a task, so that the loop stays quick. */
enum { SLOW_SIZE = 64 << 10 };

struct parts {
    struct loop *loop;
    const struct settings *settings;
    struct gate_events host;
    struct policy policy; /* the settings', with its author */
    struct profile profile;
    struct state_folder state;

    struct committer *committer;
    struct control_server *operators;
    struct task_group tasks; /* a stopping gate waits for them */
    struct blobs *blobs;
    struct scanner *scanner;
    struct workspace *workspace;
    struct held *held;
    struct runner *runner;

    struct sessions *sessions; /* for preparing a proposal, which only reads them */
    struct strings seen_files; /* hashes of files that an operator has looked over and kept */
    int64_t started_at;        /* the time of this gate's "started" record */
    bool stopping;
};

/* For the file at the top, which drives the turn. */
struct parts_events {
    struct commit_events commit;
    struct control_server_events operators;
};

/* Fills parts that have only their loop, and logs the start. Close them whether or not it fails. */
bool parts_open(struct parts *parts, const struct gate_setup *setup,
                const struct parts_events *events, struct error *error);
/* The runner must be closed first: see executions_free. */
void parts_close(struct parts *parts);

/* Tells the host and the operators of refused input, or of trouble in the engine. */
void parts_notice(const struct parts *parts, const char *format, ...) PRINTF_LIKE(2);
/* The gate itself, with whoever started it behind it. */
struct actor parts_actor(const struct parts *parts);
/* The sandbox that a proposal would run in. It borrows from the parts. */
struct profile parts_profile(const struct parts *parts, const struct proposed *proposed);
/* The program that runs the language, or NULL with the cause and the cure. */
const char *parts_interpreter(const struct parts *parts, enum language language,
                              struct error *error);
/*
 * Adds to --expose until the gate stops, on record and in the profile, and gives the real paths.
 * If any of them is refused, none is added.
 */
bool parts_expose(struct parts *parts, const struct strings *paths, const struct actor *actor,
                  struct strings *real_paths, struct error *error);
/* A story may have waited through a restart. Fails unless it is about this gate's workspace. */
bool parts_check_workspace(const struct parts *parts, const struct story *story,
                           struct error *error);
