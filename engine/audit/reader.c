#include "engine/audit/reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

/* Reads start small, for whoever wants one record, and double. */
enum { SMALLEST_READ = 4096, LARGEST_READ = 256 << 10 };

void offsets_free(struct offsets *offsets)
{
    free(take(*offsets).items);
}

int reader_open_log(int folder, struct error *error)
{
    OWNED_FD int log = openat(folder, AUDIT_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (log < 0 || fstat(log, &status) < 0)
        error_format_errno(error, "cannot open " AUDIT_FILE);
    else if (!S_ISREG(status.st_mode))
        error_format(error, AUDIT_FILE " is not a regular file");
    else
        return take_fd(&log);
    return -1;
}

void reader_free(struct reader *reader)
{
    buffer_free(&reader->bytes);
}

int64_t reader_offset(const struct reader *reader)
{
    return reader->start + (int64_t)reader->used;
}

void reader_seek(struct reader *reader, int64_t offset)
{
    reader->start = offset;
    reader->used = reader->bytes.size = 0;
}

struct span reader_torn(const struct reader *reader)
{
    return (struct span){buffer_text(&reader->bytes), reader->used ? 0 : reader->bytes.size};
}

/* Drops what was used and reads on. Returns how many bytes came, or -1. */
static ssize_t read_more(struct reader *reader, struct error *error)
{
    struct buffer *bytes = &reader->bytes;
    size_t wanted = bytes->size < LARGEST_READ / 2 ? 2 * bytes->size + SMALLEST_READ : LARGEST_READ;
    if (reader->used > 0)
        buffer_drop_front(bytes, reader->used);
    reader->start += (int64_t)take(reader->used);
    if (bytes->size >= RECORD_LIMIT) {
        error_format(error, "the line at byte %" PRId64 " of " AUDIT_FILE " is longer than %s",
                     reader->start, size_label(RECORD_LIMIT).text);
        return -1;
    }
    char *room = buffer_reserve(bytes, wanted);
    ssize_t got = pread(reader->log, room, wanted, reader->start + (int64_t)bytes->size);
    if (got < 0)
        error_format_errno(error, "cannot read " AUDIT_FILE);
    else
        buffer_resize(bytes, bytes->size + got);
    return got;
}

static const char *find_newline(const struct buffer *bytes, size_t from)
{
    return memchr(buffer_text(bytes) + from, '\n', bytes->size - from);
}

enum reading reader_next(struct reader *reader, struct record *record, struct error *error)
{
    const char *newline = find_newline(&reader->bytes, reader->used);
    /* A torn line is read afresh, since a restarted engine writes over it. */
    if (!newline && reader->used == 0)
        reader_seek(reader, reader->start);
    while (!newline) {
        ssize_t got = read_more(reader, error);
        if (got <= 0)
            return got < 0 ? READ_FAILED : READ_END;
        newline = find_newline(&reader->bytes, reader->bytes.size - got);
    }
    const char *line = reader->bytes.data + reader->used;
    *record = (struct record){.line = {line, newline - line}, .offset = reader_offset(reader)};
    reader->used += record->line.size + 1;
    return record_parse(record, error) ? READ_RECORD : READ_DAMAGED;
}

bool reader_seek_last(struct reader *reader, int64_t count, struct error *error)
{
    char chunk[SMALLEST_READ];
    int64_t start = lseek(reader->log, 0, SEEK_END);
    while (start > 0) {
        size_t size = start < SMALLEST_READ ? (size_t)start : SMALLEST_READ;
        start -= (int64_t)size;
        ssize_t got = pread(reader->log, chunk, size, start);
        if (got < 0)
            return error_system(error, "cannot read " AUDIT_FILE);
        for (const char *end = chunk + got; (end = memrchr(chunk, '\n', end - chunk));)
            if (count-- == 0) {
                reader_seek(reader, start + (end - chunk) + 1);
                return true;
            }
    }
    reader_seek(reader, 0);
    return start == 0 || error_system(error, "cannot read " AUDIT_FILE);
}

static bool explain_damage(int64_t offset, struct error *error)
{
    return error_wrap(error,
                      "the line at byte %" PRId64 " of " AUDIT_FILE
                      " is damaged (see `signoff log verify`)",
                      offset);
}

bool reader_each(struct reader *reader, record_visitor *visit, void *context, struct error *error)
{
    struct record record;
    enum reading reading;
    while ((reading = reader_next(reader, &record, error)) != READ_END) {
        if (reading == READ_DAMAGED && reader->lenient)
            reader->damaged++;
        else if (reading == READ_DAMAGED)
            return explain_damage(record.offset, error);
        else if (reading == READ_FAILED || !visit(context, &record, error))
            return false;
    }
    return true;
}

bool reader_at(struct reader *reader, int64_t offset, struct record *record, struct error *error)
{
    reader_seek(reader, offset);
    enum reading reading = reader_next(reader, record, error);
    if (reading == READ_END)
        error_format(error, "it has been cut off");
    return reading == READ_RECORD || (reading != READ_FAILED && explain_damage(offset, error));
}

static bool note_head(void *head, const struct record *record, UNUSED struct error *error)
{
    *(struct checkpoint *)head = record_checkpoint(record);
    return true;
}

bool reader_find_head(struct reader *reader, struct checkpoint *head, struct error *error)
{
    return reader_seek_last(reader, 1, error) && reader_each(reader, note_head, head, error);
}
