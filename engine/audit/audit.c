#include "engine/audit/audit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "engine/audit/index.h"
#include "engine/audit/reserve.h"
#include "engine/base/clock.h"
#include "engine/base/file.h"

struct audit {
    int state_folder;
    int log;
    ino_t inode;
    struct blobs *blobs;
    struct index *index;
    struct checkpoint synced;
    bool broken; /* nothing more can be written */
    bool lost;   /* nor found */
    struct error failure;
};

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
        status.st_ino == audit->inode && status.st_size == index_head(audit->index)->end)
        return true;
    return error_set(error, "something else has moved or changed " AUDIT_FILE
                            "; run `signoff log verify`, and start the gate again");
}

/* Opens the log to write over whatever follows its last whole line. */
static int open_at_head(const struct audit *audit, struct error *error)
{
    OWNED_FD int file = openat(audit->state_folder, AUDIT_FILE, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    if (file >= 0 && lseek(file, index_head(audit->index)->end, SEEK_SET) >= 0)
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
    const struct log_head *head = index_head(audit->index);
    OWNED_BUFFER struct buffer line = {0};
    if (!record_write(&line, &head->checkpoint, next, error))
        return false;
    buffer_add_byte(&line, '\n');
    struct record record = {.line = {line.data, line.size - 1}, .offset = head->end};
    if (!record_parse(&record, error))
        return false;
    if (!fd_write_all(file, line.data, line.size, error) &&
        !write_from_reserve(audit, next->event, &line, error)) {
        error_prefix(error, "cannot write to " AUDIT_FILE "%s",
                     error->number == ENOSPC ? " (`signoff log prune` makes room)" : "");
        return break_log(audit, error);
    }
    index_add(audit->index, &record);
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
    if (error->number == ENOSPC && ftruncate(audit->log, index_head(audit->index)->end) < 0)
        error_prefix(error, "the last line is torn");
    return false;
}

bool audit_sync(struct audit *audit, struct error *error)
{
    const struct checkpoint *last = &index_head(audit->index)->checkpoint;
    if (!check_unbroken(audit, error))
        return false;
    if (last->seq != audit->synced.seq && fdatasync(audit->log) < 0) {
        error_format_errno(error, "cannot sync " AUDIT_FILE);
        /* Pages that failed to reach the disk count as clean; the next start must not see them. */
        posix_fadvise(audit->log, 0, 0, POSIX_FADV_DONTNEED);
        return break_log(audit, error);
    }
    audit->synced = *last;
    return true;
}

/* The new record goes over the torn bytes, so no crash leaves a log that hides the first crash. */
static bool replace_torn_line(struct audit *audit, const json_t *body, struct error *error)
{
    OWNED_FD int file = open_at_head(audit, error);
    struct audit_record record = {.time = clock_now(), .event = RECOVERED_EVENT, .body = body};
    if (file < 0 || !write_record(audit, file, &record, error))
        return false;
    return ftruncate(file, index_head(audit->index)->end) == 0 ||
           error_system(error, "cannot shorten " AUDIT_FILE);
}

static bool recover(struct audit *audit, struct error *error)
{
    OWNED_READER struct reader reader = {.log = audit->log, .start = index_head(audit->index)->end};
    OWNED_CONTENT struct content content = {0};
    struct record none;
    if (reader_next(&reader, &none, error) == READ_FAILED)
        return false;
    struct span torn = reader_torn(&reader);
    if (torn.size == 0)
        return true;
    if (!blobs_put_urgently(audit->blobs, torn.data, torn.size, &content, error))
        return false;
    OWNED_JSON json_t *body = json_pack("{so}", "torn", schema_to_json(&content_schema, &content));
    return replace_torn_line(audit, body, error) ||
           error_wrap(error, "cannot set a torn last line aside");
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
    if (!open_log(audit, state_folder, error))
        return false;
    audit->blobs = blobs_open(audit->state_folder, error);
    if (!audit->blobs || !blobs_sweep(audit->blobs, error))
        return false;
    audit->index = index_open(state_folder, audit->log, error);
    if (!audit->index)
        return error_wrap(error, "cannot carry the log on; restore it, or move it aside to start "
                                 "a new one");
    if (!recover(audit, error))
        return false;
    reserve_refill(audit->state_folder, &(struct error){0}); /* a full disk must still be pruned */
    return audit_sync(audit, error);
}

struct audit *audit_open(int state_folder, struct error *error)
{
    struct audit *audit = NEW(struct audit);
    *audit = (struct audit){.state_folder = -1, .log = -1, .synced = checkpoint_origin};
    if (start(audit, state_folder, error))
        return audit;
    audit_close(audit);
    return NULL;
}

void audit_close(struct audit *audit)
{
    if (!audit)
        return;
    index_close(audit->index);
    blobs_close(audit->blobs);
    fd_close(&audit->log);
    fd_close(&audit->state_folder);
    free(audit);
}

/* An index that fails has forgotten the log, and would call every id new from then on. */
static bool find(struct audit *audit, const char *id, struct offsets *found, struct error *error)
{
    if (audit->lost)
        return check_unbroken(audit, error);
    audit->lost = !index_find(audit->index, span_of(id), found, error);
    return !audit->lost || break_log(audit, error);
}

json_t *audit_story(struct audit *audit, const char *id, struct error *error)
{
    OWNED_OFFSETS struct offsets found = {0};
    OWNED_READER struct reader reader = {.log = audit->log};
    OWNED_JSON json_t *story = must_exist(json_array());
    if (!find(audit, id, &found, error))
        return NULL;
    list_each (offset, &found) {
        struct record record;
        if (!reader_at(&reader, *offset, &record, error))
            return NULL;
        if (span_is(record.id, id) && json_array_append_new(story, record_json(&record, error)) < 0)
            return NULL;
    }
    return take(story);
}

static int compare_offsets(const void *left, const void *right)
{
    int64_t difference = *(const int64_t *)left - *(const int64_t *)right;
    return (difference > 0) - (difference < 0);
}

static bool add_ids(const struct audit *audit, const struct offsets *offsets, struct strings *ids,
                    struct error *error)
{
    OWNED_READER struct reader reader = {.log = audit->log};
    list_each (offset, offsets) {
        struct record record;
        if (!reader_at(&reader, *offset, &record, error))
            return false;
        strings_add_owned(ids, text_slice(record.id.data, record.id.size));
    }
    return true;
}

bool audit_ids(struct audit *audit, size_t recent, struct strings *ids, struct error *error)
{
    OWNED_OFFSETS struct offsets last = {0};
    OWNED_OFFSETS struct offsets first = {0};
    OWNED_STRINGS struct strings unordered = {0};
    index_open_stories(audit->index, &last);
    index_recent_stories(audit->index, recent, &last);
    if (!add_ids(audit, &last, &unordered, error))
        return false;
    list_each (id, &unordered) {
        OWNED_OFFSETS struct offsets found = {0};
        if (!find(audit, *id, &found, error))
            return false;
        if (found.count > 0)
            *list_add(&first) = found.items[0];
    }
    if (first.count > 0)
        qsort(first.items, first.count, sizeof(*first.items), compare_offsets);
    return add_ids(audit, &first, ids, error);
}

char *audit_checkpoint(const struct audit *audit)
{
    return checkpoint_text(&audit->synced);
}

int audit_folder(const struct audit *audit)
{
    return audit->state_folder;
}
