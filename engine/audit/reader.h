/* Reads a log a record at a time, in memory bounded by its longest line. It takes no lock. */
#pragma once

#include "engine/audit/record.h"

/* Starts as {.log = descriptor}, which it borrows and reads with pread. */
struct reader {
    int log;
    bool lenient;    /* reader_each passes over damaged lines, */
    int64_t damaged; /* and counts them */
    int64_t start;   /* the offset of the first byte in `bytes` */
    size_t used;
    struct buffer bytes;
};

#define OWNED_READER OWNED(reader_free)

struct offsets {
    int64_t *items;
    size_t count;
};

void offsets_free(struct offsets *offsets);

enum reading {
    READ_RECORD,
    READ_END,     /* no whole line is left; reading may go on once the log has grown */
    READ_DAMAGED, /* the line at record->offset is not a record; reading may go on after it */
    READ_FAILED,
};

/* Opens the log in a state folder or an export for reading. */
int reader_open_log(int folder, struct error *error);
void reader_free(struct reader *reader);

/* The record lasts until the next call. The last two outcomes set the error. */
enum reading reader_next(struct reader *reader, struct record *record, struct error *error);
/* After READ_END: the bytes that follow the last newline. */
struct span reader_torn(const struct reader *reader);

int64_t reader_offset(const struct reader *reader);
void reader_seek(struct reader *reader, int64_t offset);
/* Moves to the start of the last `count` whole lines. */
bool reader_seek_last(struct reader *reader, int64_t count, struct error *error);

/* Visits every record from here to the end. */
typedef bool record_visitor(void *context, const struct record *record, struct error *error);
bool reader_each(struct reader *reader, record_visitor *visit, void *context, struct error *error);
/* The record at an offset where one is known to start. */
bool reader_at(struct reader *reader, int64_t offset, struct record *record, struct error *error);
/* Gives the last record's checkpoint. An empty log leaves it as it is. */
bool reader_find_head(struct reader *reader, struct checkpoint *head, struct error *error);
