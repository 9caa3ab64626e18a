/*
 * What an engine and a worker say to each other over a channel. Each message has a "type".
 *
 * Both begin with hello. A worker sends alive all along, may end with failure at any time, and ends
 * all that it runs when its input closes. For a one-off:
 *
 *     engine: [inputs], [tmp], [folder], job, [cancel]
 *     worker: any of output, ended, then [written], [tmp], outcome
 *
 * Those in brackets but cancel carry a bundle. For a session the engine sends open, and then:
 *
 *     engine                      worker
 *     changes                     [sending], changes (see exchange.h)
 *     run, with any inputs        any of output, then outcome or refused
 *     input                       taken
 *     cancel, interrupt, stop
 *     inspect                     inspected
 *     finish
 *     dial; data, passed, reset   the last three too (see tunnel.h)
 *                                 status, background, note; ended, if its sandbox has failed
 */
#pragma once

#include "engine/base/channel.h"
#include "engine/sandbox/session.h"

enum {
    WIRE_PROTOCOL = 2,
    WIRE_ALIVE_MS = 5000,
    WIRE_FOLDER_LIMIT = 256 << 20, /* what travels of a workspace */
    WIRE_WINDOW = 1 << 20,         /* of a stream's bytes that are sent and not yet taken */
    WIRE_TEXT_LIMIT = 4096,
    WIRE_CONTESTED_LIMIT = 100,
};

/* In the bundle that comes with `open`. */
#define WIRE_HOME_FOLDER "home"
#define WIRE_TMP_FOLDER "tmp"

enum wire_type {
    WIRE_UNKNOWN = -1,
    WIRE_HELLO,
    WIRE_INPUTS,
    WIRE_FOLDER,
    WIRE_JOB,
    WIRE_CANCEL,
    WIRE_ALIVE,
    WIRE_OUTPUT,
    WIRE_ENDED,
    WIRE_WRITTEN,
    WIRE_OUTCOME,
    WIRE_FAILURE,
    WIRE_OPEN,
    WIRE_CHANGES,
    WIRE_SENDING,
    WIRE_RUN,
    WIRE_REFUSED,
    WIRE_INPUT,
    WIRE_TAKEN,
    WIRE_INTERRUPT,
    WIRE_STOP,
    WIRE_INSPECT,
    WIRE_INSPECTED,
    WIRE_FINISH,
    WIRE_STATUS,
    WIRE_BACKGROUND,
    WIRE_NOTE,
    WIRE_DIAL,
    WIRE_DATA,
    WIRE_PASSED,
    WIRE_RESET,
};

struct wire_job {
    struct sandbox_plan plan;
    struct job job;
};

struct wire_session {
    struct sandbox_plan plan;
    struct session_spec spec;
};

struct wire_command {
    int64_t id;
    struct command_spec command;
    struct limits limits;
};

struct wire_changes {
    bool more;                /* pieces follow this one */
    bool wants_back;          /* the worker's changes, after the engine's last piece */
    int64_t clock;            /* the engine's, when it began to send its own; or 0 */
    struct strings contested; /* paths at which the engine refused the worker's last change */
};

/* Any of the small messages. */
struct wire_item {
    int64_t id; /* of a command, a connection or a process */
    int64_t number;
    bool err;
    struct buffer data;
};

extern const struct schema wire_job_schema;
extern const struct schema wire_session_schema;
extern const struct schema wire_command_schema;
extern const struct schema wire_changes_schema;
extern const struct schema wire_item_schema;

enum wire_type wire_type_of(const json_t *message);
/* Takes `body`, an object or NULL. */
void wire_send(struct channel *channel, enum wire_type type, json_t *body);
/* Takes the attachment too, which may be -1. */
void wire_send_with(struct channel *channel, enum wire_type type, json_t *body, int attachment);
void wire_send_hello(struct channel *channel);
/* Sends a copy of the descriptor, unless it is -1. */
bool wire_send_bundle(struct channel *channel, enum wire_type type, int bundle,
                      struct error *error);
/* Keeps a copy of a message's attachment in *place, which must be -1. */
bool wire_keep_bundle(int attachment, int *place, struct error *error);

/* Fails, naming both versions, unless the `peer` speaks this protocol. */
bool wire_check_hello(const json_t *message, const char *peer, struct error *error);
/* Reads into an empty outcome, and fails if no sandbox with these limits could have given it. */
bool wire_read_outcome(const json_t *message, const struct limits *limits, struct outcome *outcome,
                       struct error *error);
/* The same for a session's status, in which no port is forwarded. */
bool wire_read_status(const json_t *message, struct session_status *status, struct error *error);

/* Writes the folder as a script would see it, less the `concealed` host paths. Slow. */
bool wire_pack_folder(const struct job_folder *folder, const struct strings *concealed, int bundle,
                      struct error *error);
/* Fails if the bundle is malformed or changes a read-only path. Slow. */
bool wire_check_written(int bundle, const struct strings *read_only, struct error *error);
