/*
 * What an engine and a worker say to each other over a channel. Each message has a "type".
 *
 *     engine: hello, [inputs], [tmp], [folder], job, [cancel]
 *     worker: hello, any of alive and output, ended, then [written], [tmp], outcome; or failure
 *
 * Those in brackets but cancel carry a bundle. A worker whose input closes ends its run.
 */
#pragma once

#include "engine/base/channel.h"
#include "engine/sandbox/job.h"

enum {
    WIRE_PROTOCOL = 1,
    WIRE_ALIVE_MS = 5000,
    WIRE_FOLDER_LIMIT = 256 << 20, /* what travels of a workspace, with its layers */
};

enum wire_type {
    WIRE_UNKNOWN = -1,
    WIRE_HELLO,
    WIRE_INPUTS,
    WIRE_TMP,
    WIRE_FOLDER,
    WIRE_JOB,
    WIRE_CANCEL,
    WIRE_ALIVE,
    WIRE_OUTPUT,
    WIRE_ENDED,
    WIRE_WRITTEN,
    WIRE_OUTCOME,
    WIRE_FAILURE,
};

struct wire_job {
    struct sandbox_plan plan;
    struct job job;
};

struct wire_output {
    bool err;
    struct buffer data;
};

extern const struct schema wire_job_schema;
extern const struct schema wire_output_schema;

enum wire_type wire_type_of(const json_t *message);
/* Takes `body`, an object or NULL. */
void wire_send(struct channel *channel, enum wire_type type, json_t *body);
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

/* Writes the folder as a script would see it, less the `concealed` host paths. Slow. */
bool wire_pack_folder(const struct job_folder *folder, const struct strings *concealed, int bundle,
                      struct error *error);
/* Fails if the bundle is malformed or changes a read-only path. Slow. */
bool wire_check_written(int bundle, const struct strings *read_only, struct error *error);
