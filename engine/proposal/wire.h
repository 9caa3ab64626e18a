/*
 * What our own client and the engine say to each other.
 *
 * A request has an unguessable token, and files in the proposers' folder that are named after it.
 * The client announces it with one atomic write to the inbox:
 *
 *     MARKER TOKEN [ENVELOPE] newline
 *
 * An envelope too large for that is the first line of the body file, and the script's bytes follow.
 */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "engine/proposal/server/inbox.h"

#define WIRE_MARKER "\x1esignoff "
#define TOKEN_DIGITS "0123456789abcdef"
#define WIRE_REPLY ".reply"
#define WIRE_BODY ".body"
#define WIRE_INPUTS ".inputs"
#define WIRE_PROGRESS "progress" /* the one key of a message that is no `struct reply` */

enum {
    WIRE_VERSION = 1,
    MARKER_LENGTH = sizeof(WIRE_MARKER) - 1,
    TOKEN_LENGTH = 32,
    ANNOUNCEMENT_LIMIT = PIPE_BUF,
    ENVELOPE_LIMIT = 2 << 20, /* in a body file; it is parsed in the engine's loop */
    /* Only its owner can set this bit, so nobody can pass off another's pipe as their reply pipe.
     */
    REPLY_MODE_BIT = S_ISVTX,
};

enum { PIPE_READ_FLAGS = O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC };

struct envelope {
    int64_t version;
    enum request_kind kind;
    bool detached;
    bool wants_files;
    bool claims;
    bool wants_progress;
    bool relays;
    enum stdin_state stdin_state;
    bool has_inputs;
    int64_t sent_at;
    struct proposal proposal;
};

/* A message on the reply pipe: a refusal, or a result that may be the last. */
struct reply {
    char *refusal;
    bool last;
    struct result result;
};

extern const char *const wire_endings[];
extern const struct schema envelope_schema;
extern const struct schema reply_schema;

/* Is it the name of one of a request's files? */
bool wire_is_request_file(const char *name);

/* Asked before parsing, as three bytes of "{}," cost the parser some hundreds. */
bool wire_check_values(const char *data, size_t size, struct error *error);
/* json_parse_object for what a proposer sent, in memory that is bounded by its size. */
json_t *wire_parse(const char *data, size_t size, struct error *error);

/*
 * Reply pipes that are used again. A new inode can cost more than all the rest of a request: ext4
 * takes a millisecond over it for some seconds after many files were deleted. Only a folder that is
 * not shared has spares, as their names can be guessed.
 */
void spares_stock(int folder);
/* The engine's side: moves a pipe that it is done with, if there is room for it. */
bool spare_return(int folder, const char *name);
/* The client's side: moves an idle spare to `path` and returns its reading end, or -1 for none. */
int spare_claim(const char *folder, const char *path);
