/* Refs are compared by value, so that packing them is no change, and written back by us. */
#include <string.h>

#include "engine/workspace/git/stand_in/collect.h"

#define PACKED "packed-refs"

bool refs_is_object_name(const struct git_collection *collection, const char *text, size_t length)
{
    return length == 2 * (size_t)collection->call.repository->hash_size &&
           strspn(text, "0123456789abcdef") >= length && strspn(text, "0") < length;
}

/* By the rules of git-check-ref-format(1). */
static bool is_ref_name(const char *name)
{
    for (const char *at = name; *at; at++) {
        if ((unsigned char)*at <= ' ' || strchr("\x7f~^:?*[\\", *at))
            return false;
    }
    return text_starts(name, "refs/") && tree_path_is_plain(name) && !strstr(name, "..") &&
           !strstr(name, "@{") && !text_ends(name, ".") && git_role_of(name) == GIT_REF;
}

static size_t line_length(const char *text)
{
    size_t length = strcspn(text, "\n");
    return length + (text[length] == '\n');
}

/* The name on a line of packed-refs, which the caller frees; NULL for a line that has none. */
static char *packed_name(const char *line)
{
    size_t value = strcspn(line, " \n");
    return strchr("#^", *line) || line[value] != ' '
               ? NULL
               : text_slice(line + value + 1, strcspn(line + value + 1, "\n"));
}

/* As files without their newlines, whether loose or packed. */
static void list_refs(const struct git_files *files, struct git_files *refs)
{
    for (const char *line = git_files_content(files, PACKED)->data; *line;
         line += line_length(line)) {
        OWNED_MEMORY char *name = packed_name(line);
        if (name)
            git_files_set(refs, name, line, strcspn(line, " "));
    }
    list_each (file, files) {
        if (git_role_of(file->path) == GIT_REF && !text_equal(file->path, PACKED))
            git_files_set(refs, file->path, file->content.data, strcspn(file->content.data, "\n"));
    }
}

/* The line after a tag's, which starts with ^, goes with it. */
static void unpack_deleted(struct git_files *kept, const struct git_files *refs)
{
    const struct git_file *packed = git_files_find(kept, PACKED);
    OWNED_BUFFER struct buffer rest = {0};
    bool stays = true;
    if (!packed)
        return;
    for (const char *line = packed->content.data; *line; line += line_length(line)) {
        OWNED_MEMORY char *name = packed_name(line);
        if (*line != '^')
            stays = !name || git_files_find(refs, name);
        if (stays)
            buffer_add(&rest, line, line_length(line));
    }
    if (rest.size != packed->content.size)
        git_files_set(kept, PACKED, buffer_text(&rest), rest.size);
}

static bool check_move(const struct git_collection *collection, const struct ref_move *move,
                       struct error *error)
{
    const struct git_files *refs = &collection->refs;
    const char *to = move->to;
    bool is_head = text_equal(move->name, "HEAD");
    if (is_head ? !to : !is_ref_name(move->name))
        return error_set(error, is_head ? "%s is gone" : "%.200s is not a ref to keep", move->name);
    OWNED_MEMORY char *above = text_copy(move->name);
    bool clashes = git_files_have_below(refs, move->name);
    for (char *slash; !clashes && (slash = strrchr(above, '/'));) {
        *slash = '\0';
        clashes = git_files_find(refs, above) != NULL;
    }
    bool sound = !to || (!clashes && (text_starts(to, GIT_SYMBOLIC)
                                          ? is_ref_name(to + strlen(GIT_SYMBOLIC))
                                          : refs_is_object_name(collection, to, strlen(to))));
    return sound || error_set(error, "%.200s is damaged", move->name);
}

static void apply_move(struct git_collection *collection, const struct ref_move *move)
{
    if (!move->to) {
        OWNED_MEMORY char *log = text_format("logs/%s", move->name);
        for (const char *const *path = WORDS(move->name, log); *path; path++) {
            if (git_files_find(&collection->kept, *path))
                git_files_remove(&collection->kept, *path);
        }
        return;
    }
    OWNED_MEMORY char *line = text_format("%s\n", move->to);
    git_files_set(&collection->kept, move->name, line, strlen(line));
    bool is_branch = text_equal(move->name, "HEAD") || text_starts(move->name, "refs/heads/");
    if (!text_starts(move->to, GIT_SYMBOLIC))
        buffer_format(&collection->needed, "%s%s\n", move->to, is_branch ? "^{commit}" : "");
}

static char *value_of(const struct git_files *refs, const char *name)
{
    const struct git_file *ref = git_files_find(refs, name);
    return ref ? text_copy(ref->content.data) : NULL;
}

bool refs_collect(struct git_collection *collection, struct error *error)
{
    OWNED_GIT_FILES struct git_files old = {0};
    struct git_files *new = &collection->refs;
    OWNED_STRINGS struct strings names = {0};
    list_refs(&collection->original, &old);
    list_refs(&collection->left, new);
    git_files_compare(&old, new, &names);
    list_each (name, &names) {
        struct ref_move *move = list_add(&collection->moves);
        *move = (struct ref_move){text_copy(*name), value_of(&old, *name), value_of(new, *name)};
        if (!check_move(collection, move, error))
            return false;
        apply_move(collection, move);
    }
    unpack_deleted(&collection->kept, new);
    return true;
}
