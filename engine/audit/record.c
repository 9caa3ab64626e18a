#include "engine/audit/record.h"

#include <inttypes.h>
#include <string.h>

#include "engine/base/clock.h"

#define MARKER ",\"" ERASABLE_KEY "\":\""
#define NO_HASH "0000000000000000000000000000000000000000000000000000000000000000"

enum { NUMBER_DIGITS = 18, SALT_DIGITS = 32 };

const struct checkpoint checkpoint_origin = {.hash = {NO_HASH}, .kept = {NO_HASH}};

const char *const record_envelope_keys[] = {
    "v", "seq", "prev", "prev_kept", "time", "event", "id", "status", ERASABLE_KEY, "salt", NULL,
};

struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

bool span_is(struct span span, const char *text)
{
    return span.size == strlen(text) && (span.size == 0 || memcmp(span.data, text, span.size) == 0);
}

static void advance(struct span *rest, size_t size)
{
    rest->data += size;
    rest->size -= size;
}

static bool skip(struct span *rest, const char *text)
{
    size_t size = strlen(text);
    if (rest->size < size || memcmp(rest->data, text, size) != 0)
        return false;
    advance(rest, size);
    return true;
}

static bool read_number(struct span *rest, int64_t *number)
{
    size_t size = 0;
    *number = 0;
    while (size < rest->size && rest->data[size] >= '0' && rest->data[size] <= '9') {
        if (size == NUMBER_DIGITS)
            return false;
        *number = *number * 10 + (rest->data[size++] - '0');
    }
    advance(rest, size);
    return size > 0;
}

static bool read_hash(struct span *rest, struct hash *hash)
{
    if (rest->size < HASH_LENGTH)
        return false;
    memcpy(hash->hex, rest->data, HASH_LENGTH);
    hash->hex[HASH_LENGTH] = '\0';
    advance(rest, HASH_LENGTH);
    return hash_is_valid(hash->hex);
}

/* Reads the rest of a string that has no escapes, and its closing quote. */
static bool read_word(struct span *rest, struct span *word)
{
    const char *quote = memchr(rest->data, '"', rest->size);
    if (!quote)
        return false;
    *word = (struct span){rest->data, quote - rest->data};
    advance(rest, word->size + 1);
    return word->size > 0 && word->size <= RECORD_WORD_LIMIT;
}

char *checkpoint_text(const struct checkpoint *checkpoint)
{
    return text_format("%" PRId64 ":%s", checkpoint->seq, checkpoint->hash.hex);
}

bool checkpoint_parse(const char *text, struct checkpoint *checkpoint, struct error *error)
{
    const char *start = strrchr(text, ':');
    while (start && start > text && start[-1] >= '0' && start[-1] <= '9')
        start--;
    struct span rest = span_of(start ? start : "");
    if (read_number(&rest, &checkpoint->seq) && skip(&rest, ":") &&
        read_hash(&rest, &checkpoint->hash) && strspn(rest.data, " \t\r\n") == rest.size)
        return true;
    return error_set(error,
                     "\"%.100s\" is not a checkpoint: `signoff log checkpoint` prints one as a "
                     "number, a colon and 64 hex digits",
                     text);
}

static bool is_word(const char *text)
{
    size_t size = strlen(text);
    for (size_t i = 0; i < size; i++)
        if (text[i] < ' ' || text[i] > '~' || text[i] == '"' || text[i] == '\\')
            return false;
    return size > 0 && size <= RECORD_WORD_LIMIT;
}

static bool add_word(struct buffer *out, const char *key, const char *word, struct error *error)
{
    if (!word)
        return true;
    if (!is_word(word))
        return error_set(error, "a record's %s cannot be \"%.200s\"", key, word);
    buffer_format(out, ",\"%s\":\"%s\"", key, word);
    return true;
}

/* Without the salt, a guess at erased content could be checked against the hashes that stay. */
static void split_body(const json_t *body, struct buffer *kept, struct buffer *erasable)
{
    struct buffer *part = kept;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)body, key, value) {
        if (text_equal(key, ERASABLE_KEY)) {
            part = erasable;
            buffer_format(part, ",\"salt\":\"%s\"", hash_random(SALT_DIGITS).hex);
        } else if (text_index(record_envelope_keys, key) < 0) {
            buffer_format(part, ",\"%s\":", key);
            json_write(part, value);
        }
    }
    buffer_add_byte(part, '}');
}

bool record_write(struct buffer *out, const struct checkpoint *previous,
                  const struct audit_record *record, struct error *error)
{
    buffer_format(out, "{\"v\":%d,\"seq\":%" PRId64, AUDIT_VERSION, previous->seq + 1);
    buffer_format(out, ",\"prev\":\"%s\",\"prev_kept\":\"%s\",\"time\":\"%s\"", previous->hash.hex,
                  previous->kept.hex, clock_label(record->time).text);
    if (!add_word(out, "event", record->event, error) || !add_word(out, "id", record->id, error) ||
        !add_word(out, "status", record->status, error))
        return false;
    OWNED_BUFFER struct buffer erasable = {0};
    split_body(record->body, out, &erasable);
    if (strstr(out->data, MARKER))
        return error_set(error, "a record cannot hold a key \"" ERASABLE_KEY "\" of its own");
    if (erasable.size > 0) {
        buffer_format(out, MARKER "%s\"", hash_bytes(erasable.data, erasable.size).hex);
        buffer_add(out, erasable.data, erasable.size);
    }
    if (out->size >= RECORD_LIMIT)
        return error_set(error, "a record may be at most %s", size_label(RECORD_LIMIT).text);
    return true;
}

static bool read_link(struct span *rest, const char *opening, struct span *hash)
{
    return skip(rest, opening) && read_word(rest, hash) && hash->size == HASH_LENGTH;
}

static bool read_envelope(struct span *rest, struct record *record)
{
    return skip(rest, ",\"seq\":") && read_number(rest, &record->seq) &&
           read_link(rest, ",\"prev\":\"", &record->prev) &&
           (record->version == 1 || read_link(rest, ",\"prev_kept\":\"", &record->prev_kept)) &&
           skip(rest, ",\"time\":\"") && read_word(rest, &record->time) &&
           skip(rest, ",\"event\":\"") && read_word(rest, &record->event) &&
           (!skip(rest, ",\"id\":\"") || read_word(rest, &record->id)) &&
           (!skip(rest, ",\"status\":\"") || read_word(rest, &record->status));
}

bool record_parse(struct record *record, struct error *error)
{
    struct span rest = record->line;
    record->prev_kept = record->id = record->status = span_of("");
    bool versioned = skip(&rest, "{\"v\":") && read_number(&rest, &record->version);
    if (versioned && (record->version < 1 || record->version > AUDIT_VERSION))
        return error_set(error, "it has format version %" PRId64 ", and this signoff reads 1 to %d",
                         record->version, AUDIT_VERSION);
    if (!versioned || !read_envelope(&rest, record))
        return error_set(error, "it does not start as a record does");
    if (rest.size == 0 || rest.data[rest.size - 1] != '}')
        return error_set(error, "it does not end as a record does");
    record->body = rest;
    return true;
}

json_t *record_json(const struct record *record, struct error *error)
{
    json_t *object = json_parse_object(record->line.data, record->line.size, error);
    if (!object)
        error_prefix(error, "record %" PRId64 " of " AUDIT_FILE " is damaged", record->seq);
    return object;
}

/*
 * Gives what follows the marker, which is nothing if there is none, and the hash in the marker.
 * Inside a JSON string every quote is escaped, so no text can pass for a marker.
 */
static struct span erasable_part(const struct record *record, struct span *hash)
{
    struct span rest = record->body;
    const char *marker = memmem(rest.data, rest.size, MARKER, strlen(MARKER));
    advance(&rest, marker ? (size_t)(marker - rest.data) : rest.size);
    if (!read_link(&rest, MARKER, hash))
        advance(&rest, rest.size);
    return rest;
}

bool record_matches_marker(const struct record *record)
{
    struct span hash;
    struct span erasable = erasable_part(record, &hash);
    return erasable.size == 0 || span_is(hash, hash_bytes(erasable.data, erasable.size).hex);
}

struct checkpoint record_checkpoint(const struct record *record)
{
    struct span erasable = erasable_part(record, &(struct span){0});
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add(&hasher, record->line.data, record->line.size - erasable.size);
    struct hasher kept_part = hasher;
    hasher_add(&hasher, erasable.data, erasable.size);
    struct hash whole = hasher_finish(&hasher);
    if (record->version == 1)
        return (struct checkpoint){record->seq, whole, whole};
    hasher_start(&hasher);
    hasher_add(&hasher, record->prev_kept.data, HASH_LENGTH);
    hasher_add(&hasher, hasher_finish(&kept_part).hex, HASH_LENGTH);
    return (struct checkpoint){record->seq, whole, hasher_finish(&hasher)};
}

int64_t record_end(const struct record *record)
{
    return record->offset + (int64_t)record->line.size + 1;
}

bool record_is_open(const struct record *record)
{
    return span_is(record->status, "pending") || span_is(record->status, "running") ||
           span_is(record->status, "held") || span_is(record->status, "active");
}

bool record_has(const struct record *record, const char *text)
{
    return memmem(record->body.data, record->body.size, text, strlen(text)) != NULL;
}

/* Times are all spelled alike, so they sort as text. */
bool record_is_before(const struct record *record, const struct label *time)
{
    return strncmp(record->time.data, time->text, record->time.size) < 0;
}

/*
 * Inside a JSON string every quote is escaped, so these bytes can only be the start of an object,
 * whatever a proposer wrote. Inline content has a third key, and a file's state starts otherwise.
 */
bool record_next_blob(struct span *rest, struct blob_name *name)
{
    static const char opening[] = "{\"sha256\":\"";
    const char *found = NULL;
    while ((found = memmem(rest->data, rest->size, opening, strlen(opening)))) {
        advance(rest, found - rest->data + strlen(opening));
        if (read_hash(rest, &name->hash) && skip(rest, "\",\"size\":") &&
            read_number(rest, &name->size) && name->size > 0 && skip(rest, "}"))
            return true;
    }
    return false;
}
