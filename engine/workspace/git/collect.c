/* Reads what a run left in its stand-in for .git, and works out what the real files become. */
#include "engine/workspace/git/collect.h"

#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/tree.h"
#include "engine/workspace/changes/changeset.h"
#include "engine/workspace/git/index_file.h"
#include "engine/workspace/path_set.h"

enum { STATE_LIMIT = 512 << 20, NAMED_LIMIT = 5 };

static void collection_free(struct git_collection *collection)
{
    fd_close(&collection->folder);
    git_files_free(&collection->original);
    git_files_free(&collection->left);
    git_files_free(&collection->kept);
    list_each (move, &collection->moves) {
        free(move->name);
        free(move->from);
        free(move->to);
    }
    free(collection->moves.items);
    buffer_free(&collection->tips);
    buffer_free(&collection->needed);
    buffer_free(&collection->mentioned);
    strings_free(&collection->staged);
}

static bool write_file(const struct git_collection *collection, const char *path, int *file,
                       struct error *error)
{
    const char *name;
    OWNED_FD int folder = tree_open_parent(collection->folder, path, true, &name, error);
    if (folder < 0)
        return false;
    *file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return *file >= 0 || error_system(error, "cannot write %s", path);
}

/* The reading of one run's bundle. */
struct gathering {
    struct git_collection *collection;
    int bundle;
    size_t room;
    struct strings refused;
};

/* Git writes its settings again, unchanged, when it deletes a branch. */
static void refuse(struct gathering *gathering, const struct delta *delta,
                   const struct buffer *content)
{
    struct error missing;
    OWNED_MEMORY char *path = path_join(GIT_LAYER, delta->path);
    OWNED_BUFFER struct buffer given = {0};
    bool same = file_read(gathering->collection->folder, path, content->size, &given, &missing) &&
                text_equal(given.data, buffer_text(content));
    if (!same && gathering->refused.count < NAMED_LIMIT)
        strings_add(&gathering->refused, delta->path);
}

static bool gather_object(const struct gathering *gathering, const struct delta *delta,
                          struct error *error)
{
    OWNED_MEMORY char *path = path_join(GIT_WRITTEN_OBJECTS,
                                        path_below(GIT_NAME "/objects", delta->path));
    OWNED_FD int file = -1;
    return write_file(gathering->collection, path, &file, error) &&
           bundle_extract(gathering->bundle, delta->written, file, error);
}

static bool gather(struct gathering *gathering, const struct delta *delta, struct error *error)
{
    struct git_files *left = &gathering->collection->left;
    const char *path = path_below(GIT_NAME, delta->path);
    enum file_type type = delta->after.state.type;
    enum git_role role = git_role_of(path);
    OWNED_BUFFER struct buffer content = {0};
    if (delta->cleared && *path)
        git_files_remove(left, path);
    else if (delta->cleared)
        git_files_free(left);
    if (type == FILE_NONE || type == FILE_FOLDER || role == GIT_IGNORED)
        return true;
    if (type != FILE_REGULAR && role > GIT_SHOWN)
        return error_set(error, "%.200s is not a regular file", delta->path);
    if (role == GIT_OBJECT)
        return gather_object(gathering, delta, error);
    if (!bundle_read(gathering->bundle, delta->written, gathering->room, &content, error))
        return false;
    gathering->room -= content.size;
    if (role <= GIT_SHOWN)
        refuse(gathering, delta, &content);
    else
        git_files_set(left, path, content.data, content.size);
    return true;
}

static bool gather_all(struct git_collection *collection, const struct changeset *run,
                       struct strings *notes, struct error *error)
{
    struct gathering gathering = {collection, run->bundle, STATE_LIMIT};
    bool gathered = true;
    git_files_copy(&collection->left, &collection->original);
    git_files_present(&collection->left);
    list_each (delta, &run->deltas) {
        if (path_below(GIT_NAME, delta->path))
            gathered = gathered && gather(&gathering, delta, error);
    }
    OWNED_MEMORY char *refused = strings_join(&gathering.refused, ", ");
    if (*refused)
        strings_add_owned(
            notes, text_format("Git's settings, hooks and the like are never kept: %s.", refused));
    strings_free(&gathering.refused);
    return gathered;
}

static void note_mentions(struct git_collection *collection, const char *text)
{
    while (*text) {
        size_t length = strspn(text, "0123456789abcdef");
        if (harvest_is_object_name(collection, text, length))
            buffer_format(&collection->mentioned, "%.*s\n", (int)length, text);
        text += length ? length : 1;
    }
}

/* The lines that a run adds go after the real log, whose credentials it did not see. */
static void keep_text(struct git_collection *collection, const char *path,
                      const struct buffer *seen)
{
    const struct git_file *left = git_files_find(&collection->left, path);
    const struct buffer *real = git_files_content(&collection->original, path);
    bool is_log = git_role_of(path) == GIT_LOG;
    bool appends = is_log && left->content.size >= seen->size &&
                   memcmp(left->content.data, seen->data, seen->size) == 0;
    size_t known = appends ? seen->size : 0;
    struct git_file *kept = git_files_set(&collection->kept, path, real->data,
                                          appends ? real->size : 0);
    buffer_add(&kept->content, left->content.data + known, left->content.size - known);
    note_mentions(collection, left->content.data + known);
    if (is_log && !appends && !text_equal(path, "logs/refs/stash"))
        collection->warning = "it rewrites a reflog, which is how lost commits are found again";
    if (git_role_of(path) == GIT_SEQUENCER)
        collection->warning = "Git runs what an unfinished rebase lists, when that is continued";
}

/* Says whether any of these files is worth a second look by itself. */
static bool collect_texts(struct git_collection *collection)
{
    OWNED_GIT_FILES struct git_files seen = {0};
    OWNED_STRINGS struct strings paths = {0};
    bool matters = false;
    git_files_copy(&seen, &collection->original);
    git_files_present(&seen);
    git_files_compare(&seen, &collection->left, &paths);
    list_each (path, &paths) {
        enum git_role role = git_role_of(*path);
        if (role < GIT_LOG)
            continue;
        matters |= role >= GIT_STATE || text_equal(*path, "logs/refs/stash");
        if (git_files_find(&collection->left, *path))
            keep_text(collection, *path, git_files_content(&seen, *path));
        else
            git_files_remove(&collection->kept, *path);
    }
    return matters;
}

static bool compare_index(struct git_collection *collection, struct buffer *index_info,
                          struct error *error)
{
    OWNED_INDEX_FILE struct index_file old = {0};
    OWNED_INDEX_FILE struct index_file new = {0};
    size_t hash_size = collection->call.repository->hash_size;
    if (!index_file_parse(git_files_content(&collection->original, "index"), hash_size, &old,
                          error) ||
        !index_file_parse(git_files_content(&collection->left, "index"), hash_size, &new, error))
        return false;
    index_file_difference(&old, &new, index_info, &collection->staged, &collection->needed);
    return true;
}

/*
 * The run's own index is never kept: its cached trees and flags could hide what a later commit
 * holds. The new one has the old one's time, so that Git still doubts the files that it
 * maybe_links.
 */
static bool rebuild_index(struct git_collection *collection, const struct buffer *index_info,
                          struct error *error)
{
    const struct git_file *old = git_files_find(&collection->original, "index");
    OWNED_FD int file = -1;
    if (old && !(write_file(collection, GIT_NEW_INDEX, &file, error) &&
                 fd_write_all(file, old->content.data, old->content.size, error)))
        return false;
    collection->call.index = GIT_NEW_INDEX;
    struct git_file *new = git_files_set(&collection->kept, "index", "", 0);
    if (old)
        new->modified = old->modified;
    return git_run(&collection->call,
                   WORDS("update-index", "--add", "--replace", "-z", "--index-info"), index_info,
                   NULL, error) &&
           file_read(collection->folder, GIT_NEW_INDEX, INT32_MAX, &new->content, error);
}

static bool sift(struct git_collection *collection, struct git_changes *git_changes,
                 struct error *error)
{
    OWNED_BUFFER struct buffer index_info = {0};
    OWNED_BUFFER struct buffer description = {0};
    git_files_copy(&collection->kept, &collection->original);
    if (!harvest_refs(collection, error) || !compare_index(collection, &index_info, error))
        return false;
    if (!collect_texts(collection) && !collection->moves.count && !index_info.size)
        return true;
    if (!check_objects(collection, error) ||
        (index_info.size && !rebuild_index(collection, &index_info, error)) ||
        !git_describe(collection, &description, error))
        return false;
    git_changes->description = buffer_take(&description);
    return git_changes_build(collection, git_changes, error);
}

bool repository_collect(const struct repository *repository, const char *folder, int written,
                        struct git_changes *git_changes, struct strings *notes, struct error *error)
{
    OWNED_CHANGESET(run);
    OWNED(collection_free)
    struct git_collection collection = {{repository, folder, GIT_CHECKED_OBJECTS}, -1};
    git_changes->repository = repository;
    if (!changeset_from_bundle(written, &run, error))
        return false;
    if (!deltas_find(&run.deltas, GIT_NAME))
        return true;
    collection.folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_FD int original = openat(collection.folder, GIT_ORIGINAL, O_RDONLY | O_CLOEXEC);
    if (original < 0)
        return error_system(error, "cannot read %s", folder);
    return git_files_read(&collection.original, original, error) &&
           gather_all(&collection, &run, notes, error) && sift(&collection, git_changes, error);
}
