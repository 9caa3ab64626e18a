#include "engine/workspace/changes/content.h"

#include <string.h>
#include <sys/param.h>

#include "engine/base/hash.h"
#include "engine/workspace/node.h"

#define WITH_GAPS "gaps:"

enum { BLOCK = 64 << 10 };

static bool is_zero(const char *data, size_t size)
{
    return data[0] == 0 && memcmp(data, data + 1, size - 1) == 0;
}

/* The start of the next block that has data, or of the last part, which is less than a block. */
static int64_t skip_holes(const struct extents *content, int64_t offset)
{
    int64_t data = extents_next_data(content, offset);
    return MAX(offset, data - data % BLOCK);
}

/* `places` hashes where each block of `data` lies, which matters only if some were left out. */
static char *spell_digest(struct hasher *data, struct hasher *places, bool has_gaps)
{
    struct hash plain = hasher_finish(data);
    hasher_add(places, plain.hex, HASH_LENGTH);
    return has_gaps ? text_format(WITH_GAPS "%s", hasher_finish(places).hex) : text_copy(plain.hex);
}

static bool digest(const struct extents *content, struct file_state *state, struct error *error)
{
    char block[BLOCK];
    struct hasher data;
    struct hasher places;
    bool has_gaps = false;
    hasher_start(&data);
    hasher_start(&places);
    state->size = content->size;
    for (int64_t at = 0; at < state->size;) {
        int64_t count = MIN(state->size - at, BLOCK);
        if (!extents_read(content, at, block, count, error))
            return false;
        state->binary = state->binary || memchr(block, 0, count);
        if (count == BLOCK && is_zero(block, count)) {
            has_gaps = true;
            at = skip_holes(content, at + count);
            continue;
        }
        hasher_add(&places, &at, sizeof(at));
        hasher_add(&data, block, count);
        at += count;
    }
    state->sha256 = spell_digest(&data, &places, has_gaps);
    return true;
}

int content_open_node(const struct tree_node *node, struct extents *content, struct error *error)
{
    OWNED_FD int file = node_open(node);
    if (file < 0)
        error_format_errno(error, "cannot open it");
    return file >= 0 && extents_of_file(file, node->status.st_size, content, error) ? take_fd(&file)
                                                                                    : -1;
}

static bool describe_node(const struct tree_node *node, struct file_state *state,
                          struct error *error)
{
    state->type = tree_node_type(node);
    state->mode = state->type == FILE_SYMLINK ? 0 : node->status.st_mode & ALLPERMS;
    if (state->type == FILE_SYMLINK)
        return (state->target = node_target(node)) || error_system(error, "cannot read it");
    if (state->type != FILE_REGULAR)
        return true;
    state->size = node->status.st_size;
    OWNED_EXTENTS struct extents content = {0};
    OWNED_FD int file = content_open_node(node, &content, error);
    return file >= 0 && digest(&content, state, error);
}

bool content_describe_node(const struct tree_node *node, struct file_state *state,
                           struct error *error)
{
    return describe_node(node, state, error) || error_wrap(error, "%s", node->path);
}

bool content_describe_entry(int bundle, const struct bundle_entry *entry, struct file_state *state,
                            struct error *error)
{
    state->type = entry->type;
    state->target = text_copy(entry->target);
    if (entry->type != FILE_SYMLINK && entry->type != FILE_NONE)
        state->mode = mode_without_set_id(entry->mode);
    if (entry->type != FILE_REGULAR)
        return true;
    OWNED_EXTENTS struct extents content = {0};
    return (bundle_extents(bundle, entry, &content, error) && digest(&content, state, error)) ||
           error_wrap(error, "%s", entry->path);
}

bool content_check(int file, const struct file_state *expected, bool *same, struct error *error)
{
    struct file_state state = {0};
    OWNED_EXTENTS struct extents content = {0};
    bool known = extents_of_file(file, expected->size, &content, error) &&
                 digest(&content, &state, error);
    *same = known && text_equal(state.sha256, expected->sha256);
    free(state.sha256);
    return known;
}

void file_state_publish(struct file_state *to, const struct file_state *from)
{
    schema_copy(&file_state_schema, to, from);
    if (to->sha256 && text_starts(to->sha256, WITH_GAPS))
        free(take(to->sha256));
}

bool content_equal(const struct file_state *left, const struct file_state *right)
{
    return left->type == right->type && left->size == right->size &&
           text_equal(left->sha256, right->sha256) && text_equal(left->target, right->target);
}

int64_t mode_without_set_id(int64_t mode)
{
    return mode & (ACCESSPERMS | S_ISVTX);
}
