/*
 * The file is a header and then records, of which the last for a path counts. It is appended to,
 * and now and then written whole. A torn end is cut off. Numbers are in this machine's byte order.
 */
#include "engine/workspace/draft/index.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>

#include "engine/base/file.h"
#include "engine/base/u64_map.h"
#include "engine/workspace/changes/content.h"

#define INDEX_NAME "index"
#define INDEX_HEADER "signoff draft index 1\n"

enum { RECORD_OWN = 1, RECORD_UNLOCKED = 2, RECORD_ANNOUNCES = 4 };
enum { SLACK = 1 << 20 }; /* by which the file may outgrow twice its whole size */

/* The path and then each author follow it, each with a NUL. */
struct index_record {
    uint64_t check; /* of all that follows */
    uint32_t text_size;
    uint16_t flags;
    uint16_t locked_mode;
    uint64_t stamps[DRAFT_SIDES]; /* in an announcement, the first is the inode */
    struct draft_version base;
};

struct draft_version version_of_state(const struct file_state *state)
{
    struct draft_version version = {state->size, mode_without_set_id(state->mode), state->type};
    const char *content = state->target ? state->target : state->sha256;
    if (content) {
        struct sha256_ctx hasher;
        sha256_init(&hasher);
        sha256_update(&hasher, strlen(content), (const uint8_t *)content);
        sha256_digest(&hasher, sizeof(version.digest), version.digest);
        version.has_digest = true;
    }
    return version;
}

bool versions_resemble(const struct draft_version *left, const struct draft_version *right)
{
    return left->type == right->type && left->mode == right->mode && left->size == right->size;
}

bool version_has_content(const struct draft_version *version)
{
    return version->type == FILE_SYMLINK || (version->type == FILE_REGULAR && version->size > 0);
}

bool versions_equal(const struct draft_version *left, const struct draft_version *right)
{
    return versions_resemble(left, right) &&
           (!version_has_content(left) ||
            (left->has_digest && right->has_digest &&
             !memcmp(left->digest, right->digest, sizeof(left->digest))));
}

static int compare_name(const struct draft_entry *entry, const char *name, size_t length)
{
    return strncmp(entry->name, name, length) ?: entry->name[length] != '\0';
}

/* Walks and the file bring names in order, so the last place is tried first. */
static size_t child_position(const struct draft_entry *folder, const char *name, size_t length)
{
    size_t low = 0;
    size_t high = folder->children.count;
    int last = high ? compare_name(folder->children.items[high - 1], name, length) : -1;
    if (last <= 0)
        return high - (last == 0);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_name(folder->children.items[middle], name, length) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct draft_entry *entry_child(struct draft_entry *folder, const char *name, size_t length,
                                bool make)
{
    size_t count = folder->children.count;
    size_t at = child_position(folder, name, length);
    if (at < count && compare_name(folder->children.items[at], name, length) == 0)
        return folder->children.items[at];
    if (!make || folder->depth == DRAFT_DEPTH_LIMIT)
        return NULL;
    struct draft_entry *child = must_allocate(1, sizeof(*child) + length + 1);
    child->parent = folder;
    child->depth = folder->depth + 1;
    memcpy(child->name, name, length);
    list_add(&folder->children);
    struct draft_entry **place = folder->children.items + at;
    memmove(place + 1, place, (count - at) * sizeof(struct draft_entry *));
    return *place = child;
}

struct draft_entry *index_find(const struct draft_index *index, const char *path, bool make)
{
    struct draft_entry *entry = index->top;
    while (entry && *path) {
        size_t length = strcspn(path, "/");
        entry = entry_child(entry, path, length, make);
        path += length + (path[length] == '/');
    }
    return entry;
}

void entry_free(struct draft_entry *entry)
{
    list_each (child, &entry->children)
        entry_free(*child);
    free(entry->children.items);
    strings_free(&entry->authors);
    free(entry);
}

char *entry_path(const struct draft_entry *entry)
{
    size_t size = 0;
    for (const struct draft_entry *at = entry; at->parent; at = at->parent)
        size += strlen(at->name) + 1;
    char *path = must_allocate(size + 1, 1);
    for (const struct draft_entry *at = entry; at->parent; at = at->parent) {
        size_t length = strlen(at->name);
        path[--size] = at == entry ? '\0' : '/';
        size -= length;
        memcpy(path + size, at->name, length);
    }
    return path;
}

void entry_mark(struct draft_entry *entry, unsigned marks)
{
    entry->marks |= marks;
    for (; entry; entry = entry->parent)
        entry->marks |= MARK_VISIT;
}

void entry_each(struct draft_entry *top, entry_visitor *visit, void *context)
{
    list_each (child, &top->children) {
        if (visit(context, *child))
            entry_each(*child, visit, context);
    }
}

static uint64_t checksum(const char *record, size_t size)
{
    uint64_t check = size;
    for (size_t at = sizeof(check); at < size; at += sizeof(check)) {
        uint64_t word = 0;
        memcpy(&word, record + at, MIN(sizeof(word), size - at));
        check = fingerprint_add(check, word);
    }
    return check;
}

static void add_record(struct buffer *out, const struct draft_entry *entry,
                       const struct index_record *record)
{
    OWNED_MEMORY char *path = entry_path(entry);
    size_t start = out->size;
    buffer_add(out, record, sizeof(*record));
    buffer_add(out, path, strlen(path) + 1);
    list_each (author, &entry->authors)
        buffer_add(out, *author, strlen(*author) + 1);
    uint32_t text_size = out->size - start - sizeof(*record);
    memcpy(out->data + start + offsetof(struct index_record, text_size), &text_size,
           sizeof(text_size));
    uint64_t check = checksum(out->data + start, out->size - start);
    memcpy(out->data + start, &check, sizeof(check));
}

static void add_entry(struct buffer *out, const struct draft_entry *entry)
{
    struct index_record record = {
        .flags = (entry->is_own ? RECORD_OWN : 0) | (entry->is_unlocked ? RECORD_UNLOCKED : 0),
        .locked_mode = entry->locked_mode,
        .stamps = {entry->base_stamps[IN_DRAFT], entry->base_stamps[IN_WORKSPACE]},
        .base = entry->base,
    };
    add_record(out, entry, &record);
}

static bool add_if_stored(void *out, struct draft_entry *entry)
{
    if (entry->base.type != FILE_NONE || entry->authors.count || entry->is_own ||
        entry->is_unlocked)
        add_entry(out, entry);
    return true;
}

bool index_write(struct draft_index *index, struct error *error)
{
    OWNED_BUFFER struct buffer whole = {0};
    buffer_add_text(&whole, INDEX_HEADER);
    entry_each(index->top, add_if_stored, &whole);
    if (!file_replace(index->folder, INDEX_NAME, whole.data, whole.size, 0600, error))
        return false;
    buffer_free(&index->pending);
    index->size = index->whole_size = (int64_t)whole.size;
    fd_close(&index->file);
    index->file = openat(index->folder, INDEX_NAME, O_WRONLY | O_CLOEXEC);
    return index->file >= 0 || error_system(error, "cannot open its index");
}

void index_save(struct draft_index *index, const struct draft_entry *entry)
{
    if (index->size > 0)
        add_entry(&index->pending, entry);
}

/* What a failed write left is written over by the next, which begins with the same bytes. */
static bool append(struct draft_index *index, struct error *error)
{
    if (index->pending.size == 0)
        return true;
    lseek(index->file, index->size, SEEK_SET);
    if (!fd_write_all(index->file, index->pending.data, index->pending.size, error))
        return error_wrap(error, "its index");
    index->size += (int64_t)index->pending.size;
    buffer_resize(&index->pending, 0);
    return true;
}

bool index_flush(struct draft_index *index, struct error *error)
{
    struct error ignored;
    if (!append(index, error))
        return false;
    if (index->size > 2 * index->whole_size + SLACK && !index_write(index, &ignored))
        index->whole_size = index->size;
    return true;
}

bool index_announce(struct draft_index *index, const struct draft_entry *entry,
                    const struct draft_version *version, uint64_t inode, struct error *error)
{
    struct index_record record = {.flags = RECORD_ANNOUNCES, .stamps = {inode}, .base = *version};
    add_record(&index->pending, entry, &record);
    return append(index, error);
}

static void take_record(struct draft_index *index, struct draft_entry *entry,
                        const struct index_record *record, const char *text)
{
    index->unconfirmed = NULL;
    if (record->flags & RECORD_ANNOUNCES) {
        index->unconfirmed = entry;
        index->unconfirmed_version = record->base;
        index->unconfirmed_inode = record->stamps[0];
        return;
    }
    entry->is_own = record->flags & RECORD_OWN;
    entry->is_unlocked = record->flags & RECORD_UNLOCKED;
    entry->locked_mode = record->locked_mode;
    entry->base = record->base;
    for (int side = 0; side < DRAFT_SIDES; side++) {
        entry->base_stamps[side] = record->stamps[side];
        entry->now[side] = (struct sighting){record->base, record->stamps[side]};
    }
    strings_free(&entry->authors);
    for (size_t at = strlen(text) + 1; at < record->text_size; at += strlen(text + at) + 1)
        strings_add(&entry->authors, text + at);
}

/* Returns the record's size, or 0 at the end of what is sound. */
static size_t read_record(struct draft_index *index, const char *data, size_t left)
{
    struct index_record record;
    if (left < sizeof(record))
        return 0;
    memcpy(&record, data, sizeof(record));
    size_t size = sizeof(record) + record.text_size;
    const char *path = data + sizeof(record);
    if (size > left || record.text_size == 0 || record.check != checksum(data, size) ||
        data[size - 1] != '\0' || !tree_path_is_plain(path))
        return 0;
    struct draft_entry *entry = index_find(index, path, true);
    if (!entry)
        return 0;
    if (entry->base.type == FILE_NONE)
        index->whole_size += (int64_t)size;
    take_record(index, entry, &record, path);
    return size;
}

bool index_load(struct draft_index *index, int folder, struct error *error)
{
    OWNED_BUFFER struct buffer text = {0};
    *index = (struct draft_index){must_allocate(1, sizeof(struct draft_entry) + 1), folder, -1};
    index->top->class = CLASS_ORDINARY;
    index->top->now[IN_DRAFT].version.type = index->top->now[IN_WORKSPACE].version.type =
        FILE_FOLDER;
    index->file = openat(folder, INDEX_NAME, O_RDWR | O_CLOEXEC);
    if (index->file < 0)
        return errno == ENOENT || error_system(error, "cannot open its index");
    if (!fd_read_all(index->file, SIZE_MAX, &text, error))
        return error_wrap(error, "its index");
    if (!text_starts(buffer_text(&text), INDEX_HEADER))
        return error_set(error, "its index has a format that this signoff does not read");
    size_t at = strlen(INDEX_HEADER);
    for (size_t size; (size = read_record(index, text.data + at, text.size - at));)
        at += size;
    index->size = (int64_t)at;
    return true;
}

void index_free(struct draft_index *index)
{
    if (index->top)
        entry_free(take(index->top));
    buffer_free(&index->pending);
    fd_close(&index->file);
}

bool index_remove(int folder, struct error *error)
{
    return folder_remove(folder, INDEX_NAME, error);
}
