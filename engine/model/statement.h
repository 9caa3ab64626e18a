/*
 * The statement of a question: all that an operator is shown of it, as one canonical text. A vote
 * names its SHA-256, the digest. Stored digests depend on every byte, so a change to what an
 * existing story's statement reads needs a new STATEMENT_VERSION.
 */
#pragma once

#include "engine/model/story.h"

enum { STATEMENT_VERSION = 1 };

/* A list that may be long, by the hash of what overflow_write makes of it. */
struct list_digest {
    int64_t count;
    char *sha256;
};

/* Content is named by its hash. */
struct run_statement {
    int64_t uid;
    char *agent;
    char *reason;
    char *context;
    char *name;
    bool named;
    char *script;
    struct actor editor;
    struct flags flags;
    enum language language;
    char *interpreter;
    struct strings args;
    bool takes_input;
    struct list_digest inputs;
    struct strings withheld;
    struct strings hosts;
    struct limits limits;
    char *workspace;
    char *start;
    char *session;
    struct strings variables;
    char *tmp;
    struct profile sandbox;
};

struct keep_statement {
    char *run;            /* the digest of its statement */
    struct strings input; /* the hash of each piece, or else its kind */
    int64_t exit_code;
    enum stop_reason stop_reason;
    struct observations observed;
    struct strings alerts;
    char *out;
    char *err;
    struct list_digest changes;
    char *patch;
    char *workspace;
    struct profile sandbox;
};

extern const struct schema run_statement_schema;
extern const struct schema keep_statement_schema;

/* Adds the text: JSON in ASCII on one line, with sorted keys, and "v" and "question" among them. */
void statement_write(struct buffer *out, const struct story *story, enum question question);
/* The caller frees these. */
char *statement_digest(const struct story *story, enum question question);
/* See version.work_digest. The inputs must be loaded. */
char *work_digest(const struct proposed *proposed, const struct content *script);
/* See proposed.fingerprint. It covers only what was sent, so it is the same under any settings. */
char *sent_digest(const struct proposed *proposed, const struct proposal *proposal);
