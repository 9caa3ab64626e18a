#include "engine/workspace/git/stand_in/roles.h"

#include <fnmatch.h>
#include <string.h>

#include "engine/base/path.h"
#include "engine/workspace/git/stand_in/settings.h"

/* The first glob that matches the path, or a folder above it, decides. */
static const struct git_role_rule {
    enum git_role role;
    bool per_worktree;
    const char *const *globs;
} roles[] = {
    {GIT_IGNORED, false, WORDS("*.lock", "*/.*")},
    {GIT_OBJECT, false,
     WORDS("objects/[0-9a-f][0-9a-f]", "objects/pack/pack-*.pack", "objects/pack/pack-*.idx")},
    {GIT_FOREIGN, false, WORDS("objects/info/*alternates", "refs/replace", "logs/refs/replace")},
    {GIT_IGNORED, false,
     WORDS("objects", "COMMIT_EDITMSG", "TAG_EDITMSG", "FETCH_HEAD", "MERGE_RR", "gc.*",
           "info/refs", "index.*")},
    {GIT_SHOWN, false, WORDS("shallow", "info/exclude", "info/attributes")},
    {GIT_REF, true, WORDS("HEAD", "refs/bisect", "refs/worktree", "refs/rewritten")},
    {GIT_REF, false, WORDS("refs", "packed-refs")},
    {GIT_INDEX, true, WORDS("index")},
    {GIT_LOG, true, WORDS("logs/HEAD", "logs/refs/bisect", "logs/refs/worktree")},
    {GIT_LOG, false, WORDS("logs/refs")},
    {GIT_PSEUDOREF, true, WORDS("ORIG_HEAD", "AUTO_MERGE")},
    {GIT_STATE, true,
     WORDS("MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "MERGE_AUTOSTASH", "SQUASH_MSG",
           "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "BISECT_*")},
    {GIT_SEQUENCER, true, WORDS("rebase-merge", "rebase-apply", "sequencer")},
    {GIT_FOREIGN, false, NULL},
};

static const struct git_role_rule *find_role(const char *path)
{
    const struct git_role_rule *rule = roles;
    for (; rule->globs; rule++) {
        for (const char *const *glob = rule->globs; *glob; glob++) {
            if (fnmatch(*glob, path, FNM_LEADING_DIR) == 0)
                return rule;
        }
    }
    return rule;
}

enum git_role git_role_of(const char *path)
{
    return find_role(path)->role;
}

bool git_is_per_worktree(const char *path)
{
    return find_role(path)->per_worktree;
}

bool git_files_write(const struct git_files *files, int bundle, struct error *error)
{
    struct bundle_writer writer = {bundle, INT64_MAX};
    list_each (file, files) {
        struct bundle_entry entry = {file->path, FILE_REGULAR, file->mode ? file->mode : 0644,
                                     file->modified, (int64_t)file->content.size};
        if (!bundle_add(&writer, &entry, file->content.data, error))
            return false;
    }
    return true;
}

bool git_files_read(struct git_files *files, int bundle, struct error *error)
{
    OWNED_ENTRIES struct bundle_entries entries = {0};
    bool read = bundle_list(bundle, &entries, error);
    list_each (entry, &entries) {
        struct git_file *file = git_files_set(files, entry->path, "", 0);
        file->mode = entry->mode;
        file->modified = entry->modified;
        read = read && bundle_read(bundle, entry, INT32_MAX, &file->content, error);
    }
    return read;
}

/* A list without its header need not be sorted, nor say what its tags point to. */
static void pack_refs(struct git_files *files)
{
    OWNED_GIT_FILES struct git_files loose = {0};
    OWNED_BUFFER struct buffer packed = {0};
    list_each (file, files) {
        const char *value = file->content.data;
        if ((path_below("refs/remotes", file->path) || path_below("refs/tags", file->path)) &&
            *value && !text_starts(value, "ref: ")) {
            git_files_set(&loose, file->path, "", 0);
            buffer_format(&packed, "%.*s %s\n", (int)strcspn(value, "\n"), value, file->path);
        }
    }
    if (loose.count == 0)
        return;
    OWNED_MEMORY char *lines = text_copy(git_files_content(files, "packed-refs")->data);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        const char *space = strchr(line, ' ');
        if (space && *line != '#' && !git_files_find(&loose, space + 1))
            buffer_format(&packed, "%s\n", line);
    }
    for (size_t i = loose.count; i-- > 0;)
        git_files_remove(files, loose.items[i].path);
    git_files_set(files, "packed-refs", packed.data, packed.size);
}

void git_files_present(struct git_files *files)
{
    git_files_remove(files, "logs/refs/remotes");
    pack_refs(files);
    list_each (file, files) {
        if (git_role_of(file->path) != GIT_LOG)
            continue;
        OWNED_BUFFER struct buffer text = take(file->content);
        buffer_reserve(&file->content, text.size);
        git_add_scrubbed(&file->content, text.data, text.size);
    }
}

static bool have_same_bytes(const struct git_file *left, const struct git_file *right)
{
    return left->content.size == right->content.size &&
           memcmp(left->content.data, right->content.data, left->content.size) == 0;
}

void git_files_compare(const struct git_files *left, const struct git_files *right,
                       struct strings *paths)
{
    for (size_t i = 0, j = 0; i < left->count || j < right->count;) {
        int order = i == left->count    ? 1
                    : j == right->count ? -1
                                        : path_compare(left->items[i].path, right->items[j].path);
        if (order || !have_same_bytes(&left->items[i], &right->items[j]))
            strings_add(paths, order <= 0 ? left->items[i].path : right->items[j].path);
        i += order <= 0;
        j += order >= 0;
    }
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
