#include "engine/audit/verify.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "engine/audit/blobs.h"
#include "engine/audit/reader.h"
#include "engine/base/u64_map.h"

/* What is known of a blob: its size if it is right, or -1 - the offset of a record that lacks it.
 */
enum { BLOB_UNSEEN = 0 };
#define BLOB_PRUNED INT64_MAX

struct checker {
    const struct checkpoint *expected;
    struct verdict *verdict;
    int folder;
    struct reader reader;
    struct blobs *blobs;
    struct u64_map seen;
    int64_t last;    /* the offset of the last record that was accepted */
    int64_t version; /* its format */
};

static void checker_free(struct checker *checker)
{
    reader_free(&checker->reader);
    fd_close(&checker->reader.log);
    blobs_close(checker->blobs);
    u64_map_free(&checker->seen);
}

bool verdict_is_good(const struct verdict *verdict)
{
    return verdict->fault.text[0] == '\0';
}

/* Keeps the earliest fault; of two in one record the later, as a changed record explains a blob. */
static bool blame(struct verdict *verdict, int64_t seq, const struct error *fault)
{
    if (verdict_is_good(verdict) || (seq > 0 && seq <= verdict->bad_record)) {
        verdict->bad_record = seq;
        verdict->fault = *fault;
    }
    return false;
}

/* It is false, so that `return fault_at(...)` also stops the walk. */
#define fault_at(checker, seq, ...)                                                                \
    ({                                                                                             \
        struct error fault_;                                                                       \
        error_format(&fault_, __VA_ARGS__);                                                        \
        blame((checker)->verdict, seq, &fault_);                                                   \
    })

/* What the next record, or else the checkpoint, says that this record's hash is. */
static bool find_witness(struct checker *checker, int64_t seq, struct hash *hash)
{
    struct record next;
    struct error ignored;
    if (reader_next(&checker->reader, &next, &ignored) == READ_RECORD) {
        memcpy(hash->hex, next.prev.data, HASH_LENGTH);
        return true;
    }
    if (!checker->expected || checker->expected->seq != seq)
        return false;
    *hash = checker->expected->hash;
    return true;
}

/* Either end of a broken link may have changed. It is this end if mending the link mends the line.
 */
static bool blame_link(struct checker *checker, const struct record *record)
{
    const struct checkpoint *head = &checker->verdict->head;
    int64_t seq = record->seq;
    OWNED_BUFFER struct buffer mended = {0};
    buffer_add(&mended, record->line.data, record->line.size);
    memcpy(mended.data + (record->prev.data - record->line.data), head->hash.hex, HASH_LENGTH);
    struct hash witness = {0};
    bool witnessed = find_witness(checker, seq, &witness);
    if (seq == 1 || text_equal(hash_bytes(mended.data, mended.size).hex, witness.hex))
        return fault_at(checker, seq, "its link to the record before it has been changed");
    return fault_at(checker, seq - 1,
                    "it has been changed: record %" PRId64 " holds another hash%s", seq,
                    witnessed ? " for it" : " for it (or that last record has been changed)");
}

static bool check_link(struct checker *checker, const struct record *record)
{
    struct checkpoint *head = &checker->verdict->head;
    if (record->seq != head->seq + 1)
        return fault_at(checker, head->seq + 1,
                        "it is missing or out of order: record %" PRId64 " stands in its place",
                        record->seq);
    if (!span_is(record->prev, head->hash.hex))
        return blame_link(checker, record);
    if (record->version < checker->version)
        return fault_at(checker, record->seq, "its format is older than that of the one before it");
    /* The record before is known to be whole by now, so the fault is in this one. */
    if (record->version > 1 && !span_is(record->prev_kept, head->kept.hex))
        return fault_at(checker, record->seq, "its prev_kept does not fit the record before it");
    if (!record_matches_marker(record))
        return fault_at(checker, record->seq,
                        "it has been changed: its content does not have the hash in its marker");
    *head = record_checkpoint(record);
    checker->version = record->version;
    checker->last = record->offset;
    return true;
}

static bool check_anchor(struct checker *checker)
{
    const struct checkpoint *head = &checker->verdict->head;
    const struct checkpoint *expected = checker->expected;
    return !expected || expected->seq != head->seq ||
           text_equal(expected->hash.hex, head->hash.hex) ||
           text_equal(expected->hash.hex, head->kept.hex) ||
           fault_at(checker, head->seq,
                    "it is not the record of the checkpoint: the log has been rewritten here or "
                    "earlier, or the checkpoint is another log's");
}

static void check_blob(struct checker *checker, const struct record *record, struct blob_name *name)
{
    int64_t *known = u64_map_place(&checker->seen, text_key(name->hash.hex));
    if (*known == name->size || *known < 0)
        return;
    struct error fault;
    struct content content = {name->hash.hex, name->size};
    OWNED_FD int file = blobs_open_file(checker->blobs, &content, &fault);
    bool missing = file < 0 && fault.number == ENOENT;
    *known = missing ? -1 - record->offset : name->size;
    checker->verdict->blobs += file >= 0;
    if (file < 0 && !missing)
        blame(checker->verdict, record->seq, &fault);
}

static bool excuse_pruned(struct checker *checker, const struct record *record)
{
    struct error fault;
    OWNED_JSON json_t *object = record_json(record, &fault);
    if (!object)
        return fault_at(checker, record->seq, "it is not valid JSON");
    const json_t *hashes = json_object_get(object, "blobs");
    for (size_t i = 0; i < json_array_size(hashes); i++) {
        const char *hash = json_string_value(json_array_get(hashes, i));
        if (hash && u64_map_get(&checker->seen, text_key(hash)) < 0)
            u64_map_set(&checker->seen, text_key(hash), BLOB_PRUNED);
    }
    return true;
}

static bool check_record(struct checker *checker, const struct record *record)
{
    if (!check_link(checker, record))
        return false;
    struct blob_name name;
    for (struct span rest = record->body; record_next_blob(&rest, &name);)
        check_blob(checker, record, &name);
    checker->verdict->recoveries += span_is(record->event, RECOVERED_EVENT);
    return check_anchor(checker) &&
           (!span_is(record->event, PRUNED_EVENT) || excuse_pruned(checker, record));
}

/* No link vouches for the last record that was accepted, so it is at least parsed. */
static bool check_last(struct checker *checker, struct error *error)
{
    int64_t seq = checker->verdict->head.seq;
    struct record last;
    if (seq == 0 || !reader_at(&checker->reader, checker->last, &last, error))
        return seq == 0;
    OWNED_JSON json_t *object = record_json(&last, error);
    if (!object)
        fault_at(checker, seq, "it has been changed: it is not valid JSON");
    return true;
}

static void check_end(struct checker *checker)
{
    struct verdict *verdict = checker->verdict;
    verdict->torn_bytes = (int64_t)reader_torn(&checker->reader).size;
    if (checker->expected && checker->expected->seq > verdict->head.seq)
        fault_at(checker, verdict->head.seq + 1,
                 "it is missing: the log has been cut short of the checkpoint at record %" PRId64,
                 checker->expected->seq);
}

static bool check_missing(struct checker *checker, struct error *error)
{
    int64_t first = INT64_MIN;
    list_each (slot, &checker->seen) {
        int64_t known = slot->value;
        checker->verdict->pruned += known == BLOB_PRUNED;
        first = known < 0 && known > first ? known : first;
    }
    struct record record;
    if (first == INT64_MIN || !reader_at(&checker->reader, -1 - first, &record, error))
        return first == INT64_MIN;
    struct blob_name name = {0};
    for (struct span rest = record.body; record_next_blob(&rest, &name);)
        if (u64_map_get(&checker->seen, text_key(name.hash.hex)) == first)
            break;
    fault_at(checker, record.seq, BLOBS_FOLDER "/%s is missing, and no record prunes it",
             name.hash.hex);
    return true;
}

/* A crash can leave a blob that no record names, but never one under a wrong name. */
static bool check_stray(void *context, int folder UNUSED, const char *sha256,
                        struct error *error UNUSED)
{
    struct checker *checker = context;
    if (u64_map_get(&checker->seen, text_key(sha256)) != BLOB_UNSEEN)
        return true;
    struct error fault;
    struct content content = {(char *)sha256, -1};
    OWNED_FD int file = blobs_open_file(checker->blobs, &content, &fault);
    checker->verdict->blobs += file >= 0;
    if (file < 0 && fault.number != ENOENT)
        blame(checker->verdict, 0, &fault);
    return true;
}

static bool check_log(struct checker *checker, struct error *error)
{
    struct record record;
    enum reading reading;
    if (!check_anchor(checker))
        return true;
    while ((reading = reader_next(&checker->reader, &record, error)) == READ_RECORD)
        if (!check_record(checker, &record))
            return true;
    if (reading == READ_DAMAGED)
        blame(checker->verdict, checker->verdict->head.seq + 1, error);
    if (reading != READ_END)
        return reading == READ_DAMAGED;
    check_end(checker);
    return check_missing(checker, error) &&
           blobs_each(checker->folder, check_stray, checker, error);
}

bool audit_verify(int folder, const struct checkpoint *expected, struct verdict *verdict,
                  struct error *error)
{
    *verdict = (struct verdict){.head = checkpoint_origin};
    OWNED(checker_free) struct checker checker = {expected, verdict, folder};
    checker.reader.log = reader_open_log(folder, error);
    if (checker.reader.log < 0)
        return false;
    checker.blobs = blobs_open(folder, error);
    return checker.blobs && check_log(&checker, error) && check_last(&checker, error);
}
