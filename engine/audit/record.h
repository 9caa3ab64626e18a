/*
 * One line of audit.jsonl. It starts with the envelope, in this exact spelling,
 *
 *     {"v":2,"seq":N,"prev":"...","prev_kept":"...","time":"...","event":"...","id":"...",
 *      "status":"...",
 *
 * and goes on with the event's own keys. Those that hold a proposer's or a script's content come
 * last, after the marker, whose value is the SHA-256 of all that follows it:
 *
 *     "erasable":"...","salt":"...",
 *
 * The line up to the end of the marker is its kept part. docs/audit.md says what the hashes cover,
 * and why. Version 1 had neither prev_kept nor a marker.
 *
 * Records that share an id are a story, which is open while its last status is pending, running,
 * held or active. Records about the gate itself have neither.
 *
 * Because the spelling is fixed, a long log is indexed, filtered and verified without a JSON
 * parser.
 */
#pragma once

#include "engine/base/hash.h"
#include "engine/base/schema.h"

#define AUDIT_FILE "audit.jsonl"

#define STARTED_EVENT "started"

/* The log's own events. */
#define PRUNED_EVENT "pruned"       /* who, "before", and "blobs": the hashes that go */
#define RECOVERED_EVENT "recovered" /* "torn": the content of a line that a crash cut short */

/* The keys that record_write sets, the marker and the salt among them. Ends with NULL. */
extern const char *const record_envelope_keys[];

enum { AUDIT_VERSION = 2, RECORD_LIMIT = 256 << 20, RECORD_WORD_LIMIT = 128 };

/* Borrowed bytes, with no NUL after them. */
struct span {
    const char *data;
    size_t size;
};

struct span span_of(const char *text);
bool span_is(struct span span, const char *text);

static inline uint64_t span_key(struct span span)
{
    return hash_keyed(span.data, span.size);
}

/* A place in the chain: a record's number and the SHA-256 of its line, less the newline. */
struct checkpoint {
    int64_t seq;
    struct hash hash;
    struct hash kept; /* the next record's prev_kept; a checkpoint's text lacks it */
};

/* What the first record follows. */
extern const struct checkpoint checkpoint_origin;

/* As in 42:9f86d0... The caller frees it. */
char *checkpoint_text(const struct checkpoint *checkpoint);
/* Finds the checkpoint in a word, or at the end of the line that it was printed in. */
bool checkpoint_parse(const char *text, struct checkpoint *checkpoint, struct error *error);

/* A record to write. Its event, id and status are printable ASCII with no quote or backslash. */
struct audit_record {
    int64_t time;
    const char *event;
    const char *id;     /* or NULL */
    const char *status; /* or NULL */
    const json_t *body; /* or NULL; see schema_to_record. Envelope keys are left out */
};

/* Adds the line that follows `previous`, without a newline. */
bool record_write(struct buffer *out, const struct checkpoint *previous,
                  const struct audit_record *record, struct error *error);

/* A record that was read. It points into its line. */
struct record {
    struct span line; /* without the newline */
    int64_t offset;   /* of the line in the log */
    int64_t version;
    int64_t seq;
    struct span prev;
    struct span prev_kept; /* empty in version 1 */
    struct span time;
    struct span event;
    struct span id; /* empty for a record about the gate */
    struct span status;
    struct span body;
};

/* Reads the envelope of record->line. */
bool record_parse(struct record *record, struct error *error);
json_t *record_json(const struct record *record, struct error *error);
struct checkpoint record_checkpoint(const struct record *record);
/* Is its erasable part, if it has one, what the marker says? */
bool record_matches_marker(const struct record *record);
/* The offset of the next line. */
int64_t record_end(const struct record *record);
bool record_is_open(const struct record *record);
/* Does its body hold these bytes? No proposer's text can pass for any with a "key": in them. */
bool record_has(const struct record *record, const char *text);
bool record_is_before(const struct record *record, const struct label *time);

/* Content that a record names and does not hold. */
struct blob_name {
    struct hash hash;
    int64_t size;
};

/* Finds the next one in `rest`, which starts as a record's body and is moved past it. */
bool record_next_blob(struct span *rest, struct blob_name *name);
