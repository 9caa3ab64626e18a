/* The format is that of gitformat-index(5), versions 2 to 4. */
#include "engine/workspace/git/index_file.h"

#include <limits.h>
#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <string.h>

enum {
    NAME_MASK = 0xfff,
    ASSUME_UNCHANGED = 0x8000,
    EXTENDED = 0x4000,
    STAGE_SHIFT = 12,
    SKIP_WORKTREE = 0x4000,
    INTENT_TO_ADD = 0x2000,
    PATHS_LIMIT = 512 << 20,
};

/* With which an entry starts. */
#define NUMBERS_OF(entry)                                                                          \
    {                                                                                              \
        &(entry)->status.changed[0], &(entry)->status.changed[1], &(entry)->status.modified[0],    \
            &(entry)->status.modified[1], &(entry)->status.device, &(entry)->status.inode,         \
            &(entry)->mode, &(entry)->status.owner, &(entry)->status.group, &(entry)->status.size  \
    }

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
    uint32_t *numbers[] = NUMBERS_OF(entry);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = take_number(reader, 4);
    base16_encode_update(entry->object.hex, reader->hash_size,
                         take_bytes(reader, reader->hash_size));
    entry->object.hex[2 * reader->hash_size] = '\0';
    unsigned flags = take_number(reader, 2);
    unsigned more = flags & EXTENDED ? take_number(reader, 2) : 0;
    entry->stage = flags >> STAGE_SHIFT & 3;
    entry->only_intended = more & INTENT_TO_ADD;
    entry->assumed_unchanged = flags & ASSUME_UNCHANGED;
    entry->skipped = more & SKIP_WORKTREE;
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
static bool take_extensions(struct index_reader *reader, struct index_file *entries,
                            struct error *error)
{
    while (!reader->overrun && (size_t)(reader->end - reader->at) > reader->hash_size) {
        const unsigned char *name = take_bytes(reader, 4);
        if (*name >= 'a' && *name <= 'z' && memcmp(name, "sdir", 4) != 0)
            return error_set(error, "the index is split; run `git update-index --no-split-index`");
        size_t size = take_number(reader, 4);
        const unsigned char *data = take_bytes(reader, size);
        if (!reader->overrun && memcmp(name, "TREE", 4) == 0)
            buffer_add(&entries->trees, data, size);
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
    return take_extensions(&reader, entries, error);
}

void index_file_free(struct index_file *entries)
{
    list_each (entry, entries)
        free(entry->path);
    buffer_free(&entries->trees);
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
                            entry->assumed_unchanged || entry->skipped};
        hasher_add(&hasher, facts, sizeof(facts));
        hasher_add(&hasher, entry->object.hex, 2 * hash_size);
        hasher_add(&hasher, entry->path, strlen(entry->path) + 1);
    }
    *digest = hasher_finish(&hasher);
    return true;
}

static int compare_entries(const void *left, const void *right)
{
    return by_path_and_stage(left, right);
}

void index_file_sort(struct index_file *entries)
{
    if (entries->count)
        qsort(entries->items, entries->count, sizeof(*entries->items), compare_entries);
}

/* The first entry that does not sort before the path, or NULL. */
static struct index_file_entry *seek(const struct index_file *entries, const char *path)
{
    size_t low = 0;
    for (size_t high = entries->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(entries->items[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < entries->count ? &entries->items[low] : NULL;
}

struct index_file_entry *index_file_find(const struct index_file *entries, const char *path)
{
    struct index_file_entry *entry = seek(entries, path);
    return entry && text_equal(entry->path, path) ? entry : NULL;
}

struct index_file_entry *index_file_find_below(const struct index_file *entries, const char *folder)
{
    OWNED_MEMORY char *prefix = text_format("%s/", folder);
    struct index_file_entry *entry = seek(entries, prefix);
    return entry && text_starts(entry->path, prefix) ? entry : NULL;
}

struct index_file_status index_file_status_of(const struct stat *status)
{
    return (struct index_file_status){{status->st_ctim.tv_sec, status->st_ctim.tv_nsec},
                                      {status->st_mtim.tv_sec, status->st_mtim.tv_nsec},
                                      status->st_dev,
                                      status->st_ino,
                                      status->st_uid,
                                      status->st_gid,
                                      status->st_size};
}

static void put_number(struct buffer *out, unsigned number, size_t size)
{
    while (size-- > 0)
        buffer_add_byte(out, (char)(number >> size * CHAR_BIT));
}

static void put_hash(struct buffer *out, const struct hash *hash)
{
    struct base16_decode_ctx decoder;
    uint8_t bytes[GIT_SHA256_SIZE];
    size_t size = sizeof(bytes);
    base16_decode_init(&decoder);
    base16_decode_update(&decoder, &size, bytes, strlen(hash->hex), hash->hex);
    buffer_add(out, bytes, size);
}

static unsigned extended_flags(const struct index_file_entry *entry)
{
    return (entry->skipped ? SKIP_WORKTREE : 0) | (entry->only_intended ? INTENT_TO_ADD : 0);
}

static void put_entry(struct buffer *out, const struct index_file_entry *entry)
{
    size_t start = out->size;
    size_t length = strlen(entry->path);
    const uint32_t *numbers[] = NUMBERS_OF(entry);
    unsigned more = extended_flags(entry);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        put_number(out, *numbers[i], 4);
    put_hash(out, &entry->object);
    put_number(out,
               (entry->assumed_unchanged ? ASSUME_UNCHANGED : 0) | (more ? EXTENDED : 0) |
                   entry->stage << STAGE_SHIFT | (length < NAME_MASK ? length : NAME_MASK),
               2);
    put_number(out, more, more ? 2 : 0);
    buffer_add(out, entry->path, length + 1);
    while ((out->size - start) % 8)
        buffer_add_byte(out, '\0');
}

/* The entries that only one of them has. They borrow their paths. */
static void list_unlike(const struct index_file *left, const struct index_file *right,
                        struct index_file *unlike)
{
    for (size_t i = 0, j = 0; i < left->count || j < right->count;) {
        int order = i == left->count    ? 1
                    : j == right->count ? -1
                                        : by_path_and_stage(&left->items[i], &right->items[j]);
        const struct index_file_entry *one = order <= 0 ? &left->items[i] : &right->items[j];
        const struct index_file_entry *other = order == 0 ? &right->items[j] : one;
        if (order || one->mode != other->mode || one->only_intended != other->only_intended ||
            !text_equal(one->object.hex, other->object.hex))
            *list_add(unlike) = *one;
        i += order <= 0;
        j += order >= 0;
    }
}

/*
 * Copies the record of one folder and those below it. Each is a name, a count of entries that is -1
 * where the tree is unknown, a count of subfolders, and the tree.
 */
static void copy_tree(struct index_reader *reader, const char *above,
                      const struct index_file *unlike, struct buffer *out)
{
    const char *name = (const char *)reader->at;
    take_bytes(reader, strlen(name) + 1);
    if (reader->overrun)
        return;
    char *end;
    long count = strtol((const char *)reader->at, &end, 10);
    long subfolders = strtol(end, &end, 10);
    take_bytes(reader, end + 1 - (const char *)reader->at);
    const unsigned char *tree = take_bytes(reader, count < 0 ? 0 : reader->hash_size);
    OWNED_MEMORY char *folder = text_format("%s%s", above, name);
    OWNED_MEMORY char *prefix = text_format("%s%s", folder, *folder ? "/" : "");
    bool holds = count >= 0 && (*folder ? !index_file_find_below(unlike, folder) : !unlike->count);
    buffer_add(out, name, strlen(name) + 1);
    buffer_format(out, "%ld %ld\n", holds ? count : -1, subfolders);
    buffer_add(out, tree, holds ? reader->hash_size : 0);
    reader->overrun |= strlen(prefix) > PATH_MAX || (*above && !*name);
    while (subfolders-- > 0 && !reader->overrun) {
        reader->overrun = *reader->at == '\0';
        copy_tree(reader, prefix, unlike, out);
    }
}

static void put_trees(struct buffer *out, const struct index_file *entries,
                      const struct index_file *model, size_t hash_size)
{
    const unsigned char *data = (const unsigned char *)buffer_text(&model->trees);
    struct index_reader reader = {data, data + model->trees.size, hash_size};
    struct index_file unlike = {0};
    OWNED_BUFFER struct buffer trees = {0};
    list_unlike(entries, model, &unlike);
    copy_tree(&reader, "", &unlike, &trees);
    free(unlike.items);
    if (reader.overrun)
        return;
    buffer_add_text(out, "TREE");
    put_number(out, trees.size, 4);
    buffer_add(out, trees.data, trees.size);
}

void index_file_write(const struct index_file *entries, const struct index_file *model,
                      size_t hash_size, struct buffer *index)
{
    bool is_extended = false;
    bool is_sparse = false;
    list_each (entry, entries) {
        is_extended |= extended_flags(entry) != 0;
        is_sparse |= entry->mode == S_IFDIR;
    }
    buffer_add_text(index, "DIRC");
    put_number(index, is_extended ? 3 : 2, 4);
    put_number(index, entries->count, 4);
    list_each (entry, entries)
        put_entry(index, entry);
    if (model->trees.size)
        put_trees(index, entries, model, hash_size);
    if (is_sparse)
        buffer_add(index, "sdir\0\0\0\0", 8);
    struct git_hasher hasher;
    git_hasher_start(&hasher, hash_size);
    git_hasher_add(&hasher, index->data, index->size);
    struct hash checksum = git_hasher_finish(&hasher);
    put_hash(index, &checksum);
}

_Static_assert(sizeof(struct sha1_ctx) <= sizeof(struct sha256_ctx), "a git_hasher holds either");

void git_hasher_start(struct git_hasher *hasher, size_t hash_size)
{
    hasher->kind = hash_size == GIT_SHA1_SIZE ? &nettle_sha1 : &nettle_sha256;
    hasher->kind->init(&hasher->state);
}

void git_hasher_add(struct git_hasher *hasher, const void *data, size_t size)
{
    hasher->kind->update(&hasher->state, size, data);
}

struct hash git_hasher_finish(struct git_hasher *hasher)
{
    uint8_t digest[GIT_SHA256_SIZE];
    struct hash hash = {0};
    NETTLE_DIGEST(hasher->kind->digest, &hasher->state, hasher->kind->digest_size, digest);
    base16_encode_update(hash.hex, hasher->kind->digest_size, digest);
    return hash;
}
