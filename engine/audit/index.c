/*
 * Each record with an id is an entry: a keyed hash of the id, and an offset. Entries gather in
 * memory, in buckets by key, and every so often go to the end of the file as one block. A lookup
 * reads one bucket of each block, and a start reads the blocks' headers and the log after the last.
 */
#include "engine/audit/index.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "engine/audit/keys.h"

enum { INDEX_VERSION = 1, BLOCK_RECORDS = 32768, BLOCK_LOG_BYTES = 32 << 20 };

/* After its buckets a block has two more parts: the open stories, and the last to close. */
enum { BUCKETS = 512, PART_OPEN = BUCKETS, PART_CLOSED, PARTS };

struct entry {
    uint64_t key;
    int64_t offset;
};

struct entries {
    struct entry *items;
    size_t count;
};

struct part {
    int64_t offset; /* in the index file */
    uint64_t count;
    uint64_t checksum;
};

struct block {
    uint64_t version;
    struct key_secret secret;
    struct log_head head; /* of the log when the block was written */
    struct part parts[PARTS];
    uint64_t checksum; /* of the members above */
};

struct index {
    int file; /* or -1: then all stays in memory */
    pid_t owner;
    int log;
    struct key_secret secret;
    struct log_head head;
    struct log_head saved; /* the head when a block was last due */
    struct {
        struct block *items;
        size_t count;
    } blocks;
    struct entries unsaved[BUCKETS];
    struct entries open[BUCKETS];
    struct entries closed;
};

static void entries_free(struct entries *entries)
{
    free(take(*entries).items);
}

static struct entry *entries_find(const struct entries *entries, uint64_t key)
{
    list_each (entry, entries)
        if (entry->key == key)
            return entry;
    return NULL;
}

static uint64_t block_checksum(const struct block *block)
{
    return key_of(&block->secret, block, offsetof(struct block, checksum));
}

static int64_t file_end(const struct index *index)
{
    if (index->blocks.count == 0)
        return 0;
    const struct part *last = &index->blocks.items[index->blocks.count - 1].parts[PARTS - 1];
    return last->offset + (int64_t)(last->count * sizeof(struct entry));
}

static void add_part(const struct index *index, struct buffer *out, struct part *part,
                     const struct entries *lists, size_t count)
{
    size_t start = out->size;
    for (size_t i = 0; i < count; i++)
        if (lists[i].count > 0)
            buffer_add(out, lists[i].items, lists[i].count * sizeof(struct entry));
    part->offset = file_end(index) + (int64_t)start;
    part->count = (out->size - start) / sizeof(struct entry);
    part->checksum = key_of(&index->secret, out->data + start, out->size - start);
}

/* If the write fails, the entries stay in memory and go into the next block. */
static void save_block(struct index *index)
{
    struct block block = {INDEX_VERSION, index->secret, index->head};
    OWNED_BUFFER struct buffer out = {0};
    buffer_add(&out, &block, sizeof(block));
    for (size_t i = 0; i < BUCKETS; i++)
        add_part(index, &out, &block.parts[i], &index->unsaved[i], 1);
    add_part(index, &out, &block.parts[PART_OPEN], index->open, BUCKETS);
    add_part(index, &out, &block.parts[PART_CLOSED], &index->closed, 1);
    block.checksum = block_checksum(&block);
    memcpy(out.data, &block, sizeof(block));
    index->saved = index->head;
    if (pwrite(index->file, out.data, out.size, file_end(index)) != (ssize_t)out.size)
        return;
    *list_add(&index->blocks) = block;
    for (size_t i = 0; i < BUCKETS; i++)
        entries_free(&index->unsaved[i]);
}

static bool load_part(const struct index *index, const struct part *part, struct entries *entries)
{
    size_t size = part->count * sizeof(struct entry);
    *entries = (struct entries){must_allocate(part->count + 1, sizeof(struct entry)), part->count};
    return pread(index->file, entries->items, size, part->offset) == (ssize_t)size &&
           key_of(&index->secret, entries->items, size) == part->checksum;
}

static void note_closed(struct entries *closed, struct entry entry)
{
    if (closed->count == (size_t)2 * INDEX_RECENT) {
        memmove(closed->items, closed->items + INDEX_RECENT, INDEX_RECENT * sizeof(entry));
        closed->count = INDEX_RECENT;
    }
    *list_add(closed) = entry;
}

static void note_story(struct index *index, const struct record *record)
{
    struct entry entry = {key_of(&index->secret, record->id.data, record->id.size), record->offset};
    *list_add(&index->unsaved[entry.key % BUCKETS]) = entry;
    if (record->status.size == 0)
        return;
    struct entries *open = &index->open[entry.key % BUCKETS];
    struct entry *known = entries_find(open, entry.key);
    if (known)
        list_remove(open, known - open->items);
    if (record_is_open(record))
        *list_add(open) = entry;
    else
        note_closed(&index->closed, entry);
}

static bool block_is_due(const struct index *index, const struct record *record)
{
    return record->seq - index->saved.checkpoint.seq >= BLOCK_RECORDS ||
           record_end(record) - index->saved.end >= BLOCK_LOG_BYTES;
}

void index_add(struct index *index, const struct record *record)
{
    if (record->id.size > 0)
        note_story(index, record);
    index->head = (struct log_head){record_checkpoint(record), record->offset, record_end(record)};
    if (block_is_due(index, record))
        save_block(index);
}

/* Hashing would be most of the work, so only a block's last line is hashed here. */
static bool replay_record(void *context, const struct record *record, struct error *error)
{
    struct index *index = context;
    if (record->seq != index->head.checkpoint.seq + 1)
        return error_set(error,
                         "at byte %" PRId64 " of " AUDIT_FILE ", record %" PRId64
                         " follows record %" PRId64 " (see `signoff log verify`)",
                         record->offset, record->seq, index->head.checkpoint.seq);
    if (block_is_due(index, record)) {
        index_add(index, record);
        return true;
    }
    if (record->id.size > 0)
        note_story(index, record);
    index->head = (struct log_head){{record->seq}, record->offset, record_end(record)};
    return true;
}

static bool replay(struct index *index, struct error *error)
{
    OWNED_READER struct reader reader = {.log = index->log, .start = index->head.end};
    struct record last;
    if (!reader_each(&reader, replay_record, index, error))
        return false;
    if (index->head.end == 0)
        return true;
    if (!reader_at(&reader, index->head.last, &last, error))
        return false;
    index->head.checkpoint = record_checkpoint(&last);
    return true;
}

static void forget(struct index *index)
{
    for (size_t i = 0; i < BUCKETS; i++) {
        entries_free(&index->unsaved[i]);
        entries_free(&index->open[i]);
    }
    entries_free(&index->closed);
    free(take(index->blocks).items);
    index->secret = key_secret_new();
    index->head = index->saved = (struct log_head){checkpoint_origin};
}

/* The hash of one line vouches for all before it, so a block of another log never passes. */
static bool log_agrees(const struct index *index, const struct log_head *head)
{
    OWNED_READER struct reader reader = {.log = index->log};
    struct record record;
    struct error ignored;
    return reader_at(&reader, head->last, &record, &ignored) &&
           strcmp(record_checkpoint(&record).hash.hex, head->checkpoint.hash.hex) == 0;
}

static bool load_block(struct index *index)
{
    struct block block;
    if (pread(index->file, &block, sizeof(block), file_end(index)) != sizeof(block) ||
        block.version != INDEX_VERSION || block.checksum != block_checksum(&block) ||
        !log_agrees(index, &block.head))
        return false;
    /* After a crash, a block of an earlier index may lie beyond those of the present one. */
    if (index->blocks.count > 0 && memcmp(&block.secret, &index->secret, sizeof(block.secret)) != 0)
        return false;
    *list_add(&index->blocks) = block;
    index->secret = block.secret;
    index->head = index->saved = block.head;
    return true;
}

static bool load(struct index *index)
{
    while (load_block(index))
        continue;
    if (index->blocks.count == 0)
        return false;
    const struct part *parts = index->blocks.items[index->blocks.count - 1].parts;
    OWNED(entries_free) struct entries open = {0};
    OWNED(entries_free) struct entries closed = {0};
    if (!load_part(index, &parts[PART_OPEN], &open) ||
        !load_part(index, &parts[PART_CLOSED], &closed))
        return false;
    list_each (entry, &open)
        *list_add(&index->open[entry->key % BUCKETS]) = *entry;
    list_each (entry, &closed)
        *list_add(&index->closed) = *entry;
    return true;
}

static bool catch_up(struct index *index, struct error *error)
{
    if (ftruncate(index->file, file_end(index)) < 0) {
        fd_close(&index->file);
        forget(index);
    }
    return replay(index, error);
}

struct index *index_open(int state_folder, int log, struct error *error)
{
    struct index *index = NEW(struct index);
    index->file = openat(state_folder, INDEX_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    index->owner = getpid();
    index->log = log;
    if (!load(index))
        forget(index);
    if (catch_up(index, error))
        return index;
    index_close(index);
    return NULL;
}

void index_close(struct index *index)
{
    if (!index)
        return;
    forget(index);
    fd_close(&index->file);
    free(index);
}

const struct log_head *index_head(const struct index *index)
{
    return &index->head;
}

static void add_matches(const struct entries *entries, uint64_t key, struct offsets *found)
{
    list_each (entry, entries)
        if (entry->key == key)
            *list_add(found) = entry->offset;
}

static bool look_up(const struct index *index, struct span id, struct offsets *found)
{
    uint64_t key = key_of(&index->secret, id.data, id.size);
    list_each (block, &index->blocks) {
        OWNED(entries_free) struct entries bucket = {0};
        if (!load_part(index, &block->parts[key % BUCKETS], &bucket))
            return false;
        add_matches(&bucket, key, found);
    }
    add_matches(&index->unsaved[key % BUCKETS], key, found);
    return true;
}

bool index_find(struct index *index, struct span id, struct offsets *found, struct error *error)
{
    if (look_up(index, id, found))
        return true;
    offsets_free(found);
    if (getpid() != index->owner) /* a task leaves the file to the engine */
        fd_close(&index->file);
    forget(index);
    if (!catch_up(index, error))
        return false;
    return look_up(index, id, found) ||
           error_set(error, INDEX_FILE " does not read back as it was written");
}

void index_open_stories(const struct index *index, struct offsets *found)
{
    for (size_t i = 0; i < BUCKETS; i++)
        list_each (entry, &index->open[i])
            *list_add(found) = entry->offset;
}

void index_recent_stories(const struct index *index, size_t count, struct offsets *found)
{
    OWNED(entries_free) struct entries seen = {0};
    for (size_t i = index->closed.count; i > 0 && seen.count < count; i--) {
        struct entry entry = index->closed.items[i - 1];
        if (entries_find(&seen, entry.key) ||
            entries_find(&index->open[entry.key % BUCKETS], entry.key))
            continue;
        *list_add(&seen) = entry;
        *list_add(found) = entry.offset;
    }
}
