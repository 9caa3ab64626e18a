#include "engine/audit/audit.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "engine/audit/reader.h"
#include "engine/audit/reserve.h"
#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/base/u64_map.h"

/* Where 0.1.0 cached the index. */
#define STALE_INDEX_FILE "audit.index"

/* A record that has an id. They are numbered from 1, in the log's order. */
struct index_entry {
    int64_t offset;
    uint32_t previous; /* the story's record before this one, or 0 */
    bool is_last;
    bool is_open;
};

/* Finds a story's records without reading the log. It is built at each start. */
struct log_index {
    struct index_entry *items;
    size_t count;
    struct u64_map last; /* the number of each id's last entry */
};

struct audit {
    int state_folder;
    int log;
    ino_t inode;
    struct log_index index;
    struct checkpoint head; /* of the last whole line */
    int64_t end;            /* the offset after it */
    struct checkpoint synced;
    bool broken; /* nothing more can be written */
    struct error failure;
};

static struct index_entry *index_entry(const struct log_index *index, size_t number)
{
    return &index->items[number - 1];
}

static void index_add(struct log_index *index, const struct record *record)
{
    if (record->id.size == 0)
        return;
    int64_t *last = u64_map_place(&index->last, span_key(record->id));
    if (*last)
        index_entry(index, *last)->is_last = false;
    *list_add(index) = (struct index_entry){
        .offset = record->offset,
        .previous = *last,
        .is_last = true,
        .is_open = record_is_open(record),
    };
    *last = (int64_t)index->count;
}

/* After a failed write or sync nobody knows what the disk holds, so nothing more is written. */
static bool break_log(struct audit *audit, struct error *error)
{
    audit->broken = true;
    audit->failure = *error;
    return false;
}

static bool check_unbroken(const struct audit *audit, struct error *error)
{
    if (audit->broken)
        *error = audit->failure;
    return !audit->broken;
}

/* Records that went to a deleted or replaced file would be lost without a word. */
static bool check_untouched(const struct audit *audit, struct error *error)
{
    struct stat status;
    if (fstatat(audit->state_folder, AUDIT_FILE, &status, 0) == 0 &&
        status.st_ino == audit->inode && status.st_size == audit->end)
        return true;
    return error_set(error, "something else has moved or changed " AUDIT_FILE
                            "; run `signoff log verify`, and start the gate again");
}

/* Opens the log to write over whatever follows its last whole line. */
static int open_at_head(const struct audit *audit, struct error *error)
{
    OWNED_FD int file = openat(audit->state_folder, AUDIT_FILE, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    if (file >= 0 && lseek(file, audit->end, SEEK_SET) >= 0)
        return take_fd(&file);
    error_format_errno(error, "cannot open " AUDIT_FILE);
    return -1;
}

/* The last of the reserve is for a prune, and for the recovery that may have to come before it. */
static bool write_from_reserve(const struct audit *audit, const char *event,
                               const struct buffer *line, struct error *error)
{
    bool makes_room = text_equal(event, PRUNED_EVENT) || text_equal(event, RECOVERED_EVENT);
    if (!reserve_draw(audit->state_folder, makes_room ? RESERVE_FOR_PRUNE : RESERVE_FOR_RECORD,
                      (int64_t)line->size, error))
        return false;
    OWNED_FD int file = open_at_head(audit, error);
    return file >= 0 && fd_write_all(file, line->data, line->size, error);
}

/* Writes the next record at the offset of `file`. */
static bool write_record(struct audit *audit, int file, const struct audit_record *next,
                         struct error *error)
{
    OWNED_BUFFER struct buffer line = {0};
    if (!record_write(&line, &audit->head, next, error))
        return false;
    buffer_add_byte(&line, '\n');
    struct record record = {.line = {line.data, line.size - 1}, .offset = audit->end};
    if (!record_parse(&record, error))
        return false;
    if (!fd_write_all(file, line.data, line.size, error) &&
        !write_from_reserve(audit, next->event, &line, error)) {
        error_prefix(error, "cannot write to " AUDIT_FILE "%s",
                     error->number == ENOSPC ? " (`signoff log prune` makes room)" : "");
        return break_log(audit, error);
    }
    index_add(&audit->index, &record);
    audit->head = record_checkpoint(&record);
    audit->end = record_end(&record);
    return true;
}

bool audit_append(struct audit *audit, const struct audit_record *record, struct error *error)
{
    if (!check_unbroken(audit, error))
        return false;
    if (!check_untouched(audit, error))
        return break_log(audit, error);
    if (write_record(audit, audit->log, record, error))
        return true;
    /* Setting a long torn line aside would take room that a full disk does not have. */
    if (error->number == ENOSPC && ftruncate(audit->log, audit->end) < 0)
        error_prefix(error, "the last line is torn");
    return false;
}

bool audit_sync(struct audit *audit, struct error *error)
{
    if (!check_unbroken(audit, error))
        return false;
    if (audit->head.seq != audit->synced.seq && fdatasync(audit->log) < 0) {
        error_format_errno(error, "cannot sync " AUDIT_FILE);
        /* Pages that failed to reach the disk count as clean; the next start must not see them. */
        posix_fadvise(audit->log, 0, 0, POSIX_FADV_DONTNEED);
        return break_log(audit, error);
    }
    audit->synced = audit->head;
    return true;
}

/* The new record goes over the torn bytes, so no crash leaves a log that hides the first crash. */
static bool replace_torn_line(struct audit *audit, const json_t *body, struct error *error)
{
    OWNED_FD int file = open_at_head(audit, error);
    struct audit_record record = {.time = clock_now(), .event = RECOVERED_EVENT, .body = body};
    if (file < 0 || !write_record(audit, file, &record, error))
        return false;
    return ftruncate(file, audit->end) == 0 || error_system(error, "cannot shorten " AUDIT_FILE);
}

static bool recover(struct audit *audit, struct span torn, struct error *error)
{
    OWNED_CONTENT struct content content = {0};
    if (torn.size == 0)
        return true;
    struct blobs *blobs = blobs_open(audit->state_folder, error);
    bool stored = blobs && blobs_put_urgently(blobs, torn.data, torn.size, &content, error);
    blobs_close(blobs);
    if (!stored)
        return false;
    OWNED_JSON json_t *body = json_pack("{snso}", ERASABLE_KEY, "torn",
                                        schema_to_json(&content_schema, &content));
    return replace_torn_line(audit, body, error) ||
           error_wrap(error, "cannot set a torn last line aside");
}

static bool replay_record(void *context, const struct record *record, struct error *error)
{
    struct audit *audit = context;
    if (record->seq != audit->head.seq + 1)
        return error_set(error,
                         "at byte %" PRId64 " of " AUDIT_FILE ", record %" PRId64
                         " follows record %" PRId64 " (see `signoff log verify`)",
                         record->offset, record->seq, audit->head.seq);
    index_add(&audit->index, record);
    audit->head.seq = record->seq;
    audit->end = record_end(record);
    return true;
}

/* Hashing would be most of the work, so only the last line is hashed. */
static bool replay(struct audit *audit, struct reader *reader, struct error *error)
{
    return (reader_each(reader, replay_record, audit, error) &&
            reader_find_head(reader, &audit->head, error)) ||
           error_wrap(error,
                      "cannot carry the log on; restore it, or move it aside to start a new one");
}

static bool open_log(struct audit *audit, int state_folder, struct error *error)
{
    struct stat status;
    audit->state_folder = openat(state_folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (audit->state_folder < 0)
        return error_system(error, "cannot open the state folder");
    audit->log = openat(state_folder, AUDIT_FILE,
                        O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (audit->log < 0 || fstat(audit->log, &status) < 0)
        return error_system(error, "cannot open " AUDIT_FILE);
    if (!S_ISREG(status.st_mode))
        return error_set(error, AUDIT_FILE " is not a regular file");
    if (status.st_size == 0 && fsync(audit->state_folder) < 0)
        return error_system(error, "cannot sync the state folder");
    audit->inode = status.st_ino;
    return file_check_private(audit->log, AUDIT_FILE, error);
}

static bool start(struct audit *audit, int state_folder, struct error *error)
{
    if (!open_log(audit, state_folder, error) || !blobs_sweep(audit->state_folder, error))
        return false;
    unlinkat(state_folder, STALE_INDEX_FILE, 0);
    OWNED_READER struct reader reader = {.log = audit->log};
    if (!replay(audit, &reader, error) || !recover(audit, reader_torn(&reader), error))
        return false;
    reserve_refill(audit->state_folder, &(struct error){0}); /* a full disk must still be pruned */
    return audit_sync(audit, error);
}

struct audit *audit_open(int state_folder, struct error *error)
{
    struct audit *audit = NEW(struct audit);
    *audit = (struct audit){.state_folder = -1, .log = -1};
    audit->head = audit->synced = checkpoint_origin;
    if (start(audit, state_folder, error))
        return audit;
    audit_close(audit);
    return NULL;
}

void audit_close(struct audit *audit)
{
    if (!audit)
        return;
    free(audit->index.items);
    u64_map_free(&audit->index.last);
    fd_close(&audit->log);
    fd_close(&audit->state_folder);
    free(audit);
}

json_t *audit_story(struct audit *audit, const char *id, struct error *error)
{
    const struct log_index *index = &audit->index;
    OWNED_READER struct reader reader = {.log = audit->log};
    OWNED_JSON json_t *story = must_exist(json_array());
    for (size_t number = u64_map_get(&index->last, text_key(id)); number > 0;
         number = index_entry(index, number)->previous) {
        struct record record;
        if (!reader_at(&reader, index_entry(index, number)->offset, &record, error))
            return NULL;
        if (span_is(record.id, id) &&
            json_array_insert_new(story, 0, record_json(&record, error)) < 0)
            return NULL;
    }
    return take(story);
}

/* Going backwards, the mark of each story that is wanted moves from its last entry to its first. */
bool audit_ids(struct audit *audit, size_t recent, struct strings *ids, struct error *error)
{
    const struct log_index *index = &audit->index;
    OWNED_MEMORY bool *marked = must_allocate(index->count + 1, sizeof(*marked));
    for (size_t number = index->count; number > 0; number--) {
        const struct index_entry *entry = index_entry(index, number);
        if (entry->is_last && (entry->is_open || recent > 0)) {
            marked[number] = true;
            recent -= !entry->is_open;
        }
        if (entry->previous)
            marked[entry->previous] = take(marked[number]);
    }
    OWNED_READER struct reader reader = {.log = audit->log};
    for (size_t number = 1; number <= index->count; number++) {
        struct record record;
        if (!marked[number])
            continue;
        if (!reader_at(&reader, index_entry(index, number)->offset, &record, error))
            return false;
        strings_add_owned(ids, text_slice(record.id.data, record.id.size));
    }
    return true;
}

char *audit_checkpoint(const struct audit *audit)
{
    return checkpoint_text(&audit->synced);
}

int audit_folder(const struct audit *audit)
{
    return audit->state_folder;
}

static bool copy_file(int file, int folder, const char *name, struct error *error)
{
    struct stat status;
    OWNED_FD int copy = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (copy < 0 || fstat(file, &status) < 0)
        return error_system(error, "cannot copy %s", name);
    return !S_ISREG(status.st_mode) || fd_copy(file, copy, status.st_size, error) >= 0 ||
           error_wrap(error, "cannot copy %s", name);
}

static bool copy_blob(void *to, int folder, const char *sha256, struct error *error)
{
    OWNED_FD int file = openat(folder, sha256, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return errno == ELOOP || error_system(error, "cannot open " BLOBS_FOLDER "/%s", sha256);
    return copy_file(file, *(int *)to, sha256, error);
}

/*
 * A blob is stored before its record is written, so the log goes first. The shared lock keeps a
 * prune from removing a blob by a record that the copy lacks.
 */
bool audit_copy(int from, int to, struct error *error)
{
    OWNED_FD int lock = blobs_open_folder(from);
    if (lock >= 0 && flock(lock, LOCK_SH) < 0)
        return error_system(error, "cannot lock " BLOBS_FOLDER "/");
    OWNED_FD int log = reader_open_log(from, error);
    if (log < 0 || !copy_file(log, to, AUDIT_FILE, error))
        return false;
    OWNED_FD int folder = folder_ensure(to, BLOBS_FOLDER, 0777, error);
    return folder >= 0 && blobs_each(from, copy_blob, &folder, error);
}
