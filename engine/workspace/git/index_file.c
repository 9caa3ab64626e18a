/* The format is that of gitformat-index(5), versions 2 to 4. */
#include "engine/workspace/git/index_file.h"

#include <limits.h>
#include <nettle/base16.h>
#include <string.h>

enum {
    MODE_OFFSET = 24,
    STATUS_SIZE = 40,
    ASSUME_UNCHANGED = 0x8000,
    EXTENDED = 0x4000,
    STAGE_SHIFT = 12,
    SKIP_WORKTREE = 0x4000,
    INTENT_TO_ADD = 0x2000,
    PATHS_LIMIT = 512 << 20,
};

struct index_reader {
    const unsigned char *at;
    const unsigned char *end;
    size_t hash_size;
    unsigned version;
    size_t paths_size;
    bool overrun;
};

static const unsigned char *take_bytes(struct index_reader *reader, size_t size)
{
    static const unsigned char zeros[64];
    reader->overrun |= size > (size_t)(reader->end - reader->at);
    if (reader->overrun)
        return zeros;
    reader->at += size;
    return reader->at - size;
}

static unsigned take_number(struct index_reader *reader, size_t size)
{
    const unsigned char *bytes = take_bytes(reader, size);
    unsigned number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << CHAR_BIT | bytes[i];
    return number;
}

/* Version 4 says how much of the previous path to drop. */
static size_t take_shared_length(struct index_reader *reader, const char *previous)
{
    unsigned byte = take_number(reader, 1);
    size_t dropped = byte & 0x7f;
    while (byte & 0x80 && dropped < PATHS_LIMIT) {
        byte = take_number(reader, 1);
        dropped = (dropped + 1) << 7 | (byte & 0x7f);
    }
    reader->overrun |= dropped > strlen(previous);
    return reader->overrun ? 0 : strlen(previous) - dropped;
}

static void take_entry(struct index_reader *reader, const char *previous,
                       struct index_file_entry *entry)
{
    const unsigned char *start = reader->at;
    take_bytes(reader, MODE_OFFSET);
    entry->mode = take_number(reader, 4);
    take_bytes(reader, STATUS_SIZE - MODE_OFFSET - 4);
    base16_encode_update(entry->object.hex, reader->hash_size,
                         take_bytes(reader, reader->hash_size));
    entry->object.hex[2 * reader->hash_size] = '\0';
    unsigned flags = take_number(reader, 2);
    unsigned more = flags & EXTENDED ? take_number(reader, 2) : 0;
    entry->stage = flags >> STAGE_SHIFT & 3;
    entry->only_intended = more & INTENT_TO_ADD;
    entry->assumed_unchanged = flags & ASSUME_UNCHANGED || more & SKIP_WORKTREE;
    size_t shared = reader->version == 4 ? take_shared_length(reader, previous) : 0;
    size_t length = strnlen((const char *)reader->at, reader->end - reader->at);
    const char *rest = (const char *)take_bytes(reader, length + 1);
    entry->path = text_format("%.*s%s", (int)shared, previous, rest);
    reader->paths_size += shared + length;
    if (reader->version < 4)
        take_bytes(reader, (8 - (reader->at - start) % 8) % 8);
}

static int by_path_and_stage(const struct index_file_entry *left,
                             const struct index_file_entry *right)
{
    int order = strcmp(left->path, right->path);
    return order ? order : (int)left->stage - (int)right->stage;
}

/* One whose name starts with a small letter changes what the entries mean. */
static bool check_extensions(struct index_reader *reader, struct error *error)
{
    while (!reader->overrun && (size_t)(reader->end - reader->at) > reader->hash_size) {
        const unsigned char *name = take_bytes(reader, 4);
        if (*name >= 'a' && *name <= 'z')
            return error_set(error, "the index is split or sparse");
        take_bytes(reader, take_number(reader, 4));
    }
    return !reader->overrun || error_set(error, "the index is damaged");
}

bool index_file_parse(const struct buffer *index, size_t hash_size, struct index_file *entries,
                      struct error *error)
{
    if (index->size == 0)
        return true;
    const unsigned char *data = (const unsigned char *)index->data;
    struct index_reader reader = {data, data + index->size, hash_size};
    bool signed_right = memcmp(take_bytes(&reader, 4), "DIRC", 4) == 0;
    reader.version = take_number(&reader, 4);
    if (!signed_right || reader.version < 2 || reader.version > 4)
        return error_set(error, "the index has an unknown format");
    for (unsigned left = take_number(&reader, 4); left > 0 && !reader.overrun; left--) {
        struct index_file_entry *entry = list_add(entries);
        bool is_first = entries->count == 1;
        take_entry(&reader, is_first ? "" : entry[-1].path, entry);
        reader.overrun |= reader.paths_size > PATHS_LIMIT;
        if (!is_first && *entry->path && by_path_and_stage(entry - 1, entry) >= 0)
            reader.overrun = true;
    }
    return check_extensions(&reader, error);
}

void index_file_free(struct index_file *entries)
{
    list_each (entry, entries)
        free(entry->path);
    free(take(*entries).items);
}

bool index_file_digest(const struct buffer *index, size_t hash_size, struct hash *digest,
                       struct error *error)
{
    OWNED_INDEX_FILE struct index_file entries = {0};
    struct hasher hasher;
    if (!index_file_parse(index, hash_size, &entries, error))
        return false;
    hasher_start(&hasher);
    list_each (entry, &entries) {
        unsigned facts[] = {entry->mode, entry->stage, entry->only_intended,
                            entry->assumed_unchanged};
        hasher_add(&hasher, facts, sizeof(facts));
        hasher_add(&hasher, entry->object.hex, 2 * hash_size);
        hasher_add(&hasher, entry->path, strlen(entry->path) + 1);
    }
    *digest = hasher_finish(&hasher);
    return true;
}

/* The entries from `at` on that are for this path: one, or the sides of a conflict. */
static struct index_file take_path(const struct index_file *entries, size_t *at, const char *path)
{
    size_t first = *at;
    while (*at < entries->count && text_equal(entries->items[*at].path, path))
        ++*at;
    return (struct index_file){*at > first ? entries->items + first : NULL, *at - first};
}

static bool are_alike(const struct index_file *left, const struct index_file *right)
{
    bool alike = left->count == right->count;
    for (size_t i = 0; alike && i < left->count; i++) {
        const struct index_file_entry *one = &left->items[i];
        const struct index_file_entry *other = &right->items[i];
        alike = one->mode == other->mode && one->stage == other->stage &&
                one->only_intended == other->only_intended &&
                text_equal(one->object.hex, other->object.hex);
    }
    return alike;
}

static void add_index_info(struct buffer *index_info, const struct index_file_entry *entry,
                           unsigned mode)
{
    buffer_format(index_info, "%o %s %u\t%s", mode, entry->object.hex, entry->stage, entry->path);
    buffer_add_byte(index_info, '\0');
}

void index_file_difference(const struct index_file *from, const struct index_file *to,
                           struct buffer *index_info, struct strings *paths, struct buffer *objects)
{
    enum { SUBMODULE = 0160000 };
    for (size_t i = 0, j = 0; i < from->count || j < to->count;) {
        bool old_first = j == to->count ||
                         (i < from->count && strcmp(from->items[i].path, to->items[j].path) < 0);
        const char *path = old_first ? from->items[i].path : to->items[j].path;
        struct index_file old = take_path(from, &i, path);
        struct index_file new = take_path(to, &j, path);
        if (are_alike(&old, &new))
            continue;
        if (old.count)
            add_index_info(index_info, old.items, 0);
        list_each (entry, &new) {
            if (entry->only_intended)
                continue;
            add_index_info(index_info, entry, entry->mode);
            strings_add(paths, path);
            if (entry->mode != SUBMODULE)
                buffer_format(objects, "%s\n", entry->object.hex);
        }
    }
}
