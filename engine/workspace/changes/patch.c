#include "engine/workspace/changes/patch.h"

#include <errno.h>

#include "engine/base/diff/diff.h"
#include "engine/base/file.h"
#include "engine/workspace/changes/blocks.h"
#include "engine/workspace/changes/content.h"

enum { TEXT_LIMIT = 64 << 20, PATCH_LIMIT = 256 << 20, CONTEXT_ALLOWANCE = 1 << 20 };

/* Git's names for an empty file and for none. patch(1) needs them to delete an empty file. */
#define EMPTY_BLOB "e69de29"
#define NO_BLOB "0000000"

/* One file's part of the patch. Either side may be NULL. */
struct patch_section {
    const struct changeset *set;
    const char *old_path;
    const char *new_path;
    const struct file_version *before;
    const struct file_version *after;
    const struct delta *in_part; /* if only the blocks that differ are held */
};

static const struct file_version *if_file(const struct file_version *side)
{
    return side->state.type == FILE_REGULAR || side->state.type == FILE_SYMLINK ? side : NULL;
}

static unsigned git_mode(const struct file_version *side)
{
    return side->state.type == FILE_SYMLINK ? S_IFLNK : S_IFREG | (side->state.mode & ACCESSPERMS);
}

static bool is_text(const struct file_version *side)
{
    return !side || (!side->state.binary && side->state.size <= TEXT_LIMIT);
}

static bool is_empty_file(const struct file_version *side)
{
    return side && side->state.type == FILE_REGULAR && side->state.size == 0;
}

static bool read_side(const struct patch_section *section, enum side side, struct buffer *text,
                      struct error *error)
{
    const struct changeset *set = section->set;
    const struct file_version *version = side == SIDE_BEFORE ? section->before : section->after;
    if (section->in_part) {
        OWNED_FD int file = blocks_open(set, section->in_part, side, -1, error);
        return file >= 0 && fd_read_all(file, TEXT_LIMIT, text, error);
    }
    if (version && version->state.type == FILE_SYMLINK)
        buffer_add_text(text, version->state.target);
    return !version || version->state.type == FILE_SYMLINK ||
           bundle_read(set->bundle, changeset_content(set, version), TEXT_LIMIT, text, error);
}

static void add_line(struct buffer *out, const char *start, const char *name, const char *rest)
{
    buffer_add_text(out, start);
    diff_add_name(out, name);
    buffer_add_text(out, rest);
}

static void add_facts(struct buffer *out, const struct patch_section *section)
{
    const struct file_version *before = section->before;
    const struct file_version *after = section->after;
    if (!before)
        buffer_format(out, "new file mode %o\n", git_mode(after));
    else if (!after)
        buffer_format(out, "deleted file mode %o\n", git_mode(before));
    else if (git_mode(before) != git_mode(after))
        buffer_format(out, "old mode %o\nnew mode %o\n", git_mode(before), git_mode(after));
    if (!after && is_empty_file(before))
        buffer_add_text(out, "index " EMPTY_BLOB ".." NO_BLOB "\n");
    if (!text_equal(section->old_path, section->new_path)) {
        add_line(out, "rename from ", section->old_path, "\n");
        add_line(out, "rename to ", section->new_path, "\n");
    }
}

static bool add_hunks(struct buffer *out, const struct patch_section *section, const char *old_name,
                      const char *new_name, struct error *error)
{
    OWNED_BUFFER struct buffer before = {0};
    OWNED_BUFFER struct buffer after = {0};
    if (!read_side(section, SIDE_BEFORE, &before, error) ||
        !read_side(section, SIDE_AFTER, &after, error))
        return false;
    OWNED_DIFF struct diff diff = diff_lines(buffer_text(&before), before.size, buffer_text(&after),
                                             after.size);
    diff_unified(out, &diff, section->before ? old_name : "/dev/null",
                 section->after ? new_name : "/dev/null");
    return true;
}

/* Very long lines would bring back, as context, all that was saved by holding blocks. */
static bool is_in_proportion(const struct patch_section *section, size_t size)
{
    if (!section->in_part)
        return true;
    int64_t held = section->before->state.size + section->after->state.size -
                   2 * blocks_shared_size(&section->in_part->shared);
    return (int64_t)size <= 2 * held + CONTEXT_ALLOWANCE;
}

static bool leave_out(struct buffer *out, const struct patch_section *section, const char *reason)
{
    buffer_format(out, "# Not in this patch, as %s", reason);
    add_line(out, ": ", section->new_path, "\n");
    return true;
}

static bool add_section(struct buffer *out, const struct patch_section *section,
                        struct error *error)
{
    OWNED_MEMORY char *old_name = text_format("a/%s", section->old_path);
    OWNED_MEMORY char *new_name = text_format("b/%s", section->new_path);
    bool same = section->before && section->after &&
                content_equal(&section->before->state, &section->after->state);
    if (!section->before && !section->after)
        return true;
    bool fits = is_text(section->before) && is_text(section->after) && out->size < PATCH_LIMIT;
    OWNED_BUFFER struct buffer hunks = {0};
    if (!same && fits && !add_hunks(&hunks, section, old_name, new_name, error))
        return error->number == ESTALE && leave_out(out, section, "someone else has changed it");
    if (!same && !(fits && is_in_proportion(section, hunks.size)))
        return leave_out(out, section, "it is binary or too large");
    add_line(out, "diff --git ", old_name, " ");
    add_line(out, "", new_name, "\n");
    add_facts(out, section);
    buffer_add(out, buffer_text(&hunks), hunks.size);
    return true;
}

/* patch(1) neither moves nor edits a link, so there one goes and another comes. */
static bool add_delta(struct buffer *out, const struct changeset *set, const struct delta *delta,
                      struct error *error)
{
    const struct delta *origin = delta_origin(&set->deltas, delta);
    const struct file_version *before = if_file(&origin->before);
    const struct file_version *after = if_file(&delta->after);
    if (origin->before.state.type == FILE_REGULAR && delta->after.state.type == FILE_REGULAR)
        return add_section(out,
                           &(struct patch_section){set, origin->path, delta->path, before, after,
                                                   delta->shared.count ? delta : NULL},
                           error);
    return add_section(out, &(struct patch_section){set, origin->path, origin->path, before},
                       error) &&
           add_section(out, &(struct patch_section){set, delta->path, delta->path, NULL, after},
                       error);
}

bool patch_write(struct buffer *out, const struct changeset *set, struct error *error)
{
    list_each (delta, &set->deltas) {
        if (delta_is_listed(delta) && !delta->skipped && !add_delta(out, set, delta, error))
            return false;
    }
    return true;
}
