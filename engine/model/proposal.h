/* What a proposer asks for. */
#pragma once

#include "engine/base/schema.h"
#include "engine/model/language.h"

enum {
    SCRIPT_LIMIT = 4 << 20,
    INPUTS_LIMIT = 256 << 20,
    JSON_LIMIT = 32 << 20, /* of one proposal, with any inputs that are written in it */
    JSON_VALUES_LIMIT = 100000,
    PENDING_LIMIT = 10000,
    /* A command's standard input comes in pieces, each of which is a record. */
    INPUT_PIECE_SIZE = 64 << 10,
    INPUT_PIECES_LIMIT = 4096,
    INPUT_LIMIT = 64 << 20,
    ID_LIMIT = 128,
};

/* How it came: from our own client, or written to the pipe as JSON or as a bare script. */
enum route { ROUTE_CLIENT, ROUTE_JSON, ROUTE_RAW };

extern const char *const route_names[];

struct proposal {
    struct buffer code;
    char *language; /* as the proposer spelled it */
    char *id;
    char *name;
    char *agent;
    char *reason;
    struct buffer context;
    char *session;
    char *shell;    /* a subagent's id: it has a folder and variables of its own in the session */
    char *cwd;      /* the proposer's current folder */
    bool fixed_cwd; /* start there, wherever the session has moved to */
    bool takes_input;
    struct strings args;
    struct strings hosts;
    int64_t timeout; /* milliseconds; 0 for the gate's own limit */
    int64_t memory;
    struct strings withheld; /* secrets that the proposer left out of its inputs */
};

extern const struct schema proposal_schema;

#define OWNED_PROPOSAL OWNED(proposal_free)

void proposal_free(struct proposal *proposal);

/*
 * Reads a proposal's public JSON. Its "inputs" become a bundle in *inputs, which is else -1. They
 * are {"PATH": "TEXT"}, or a list of {"path", "content" or "content_base64", "executable"}.
 * Free the proposal whether or not this fails.
 */
bool proposal_from_json(const json_t *object, struct proposal *proposal, int *inputs,
                        struct error *error);

/* About how many bytes of memory it holds. */
size_t proposal_size(const struct proposal *proposal);

/* Is it usable as an id, and so as a file name? */
bool proposal_id_is_valid(const char *id);

/* Undoes what saving and pasting do to a script (BOM, CRLF, a Markdown fence), or refuses it. */
bool script_tidy(struct buffer *code, struct error *error);

/* Checks every field against its limit, tidies the code and finds the language, if any is named. */
bool proposal_prepare(struct proposal *proposal, enum language *language, struct error *error);
