/* Reads what a run left in its stand-in for .git, and works out what the real files become. */
#include "engine/workspace/git/collect.h"

#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/tree.h"
#include "engine/workspace/changes/flatten.h"
#include "engine/workspace/git/index_file.h"
#include "engine/workspace/paths.h"

enum { STATE_LIMIT = 512 << 20, NAMED_LIMIT = 5 };

static void harvest_free(struct harvest *harvest)
{
    fd_close(&harvest->folder);
    git_files_free(&harvest->original);
    git_files_free(&harvest->left);
    git_files_free(&harvest->kept);
    list_each (move, &harvest->moves) {
        free(move->name);
        free(move->from);
        free(move->to);
    }
    free(harvest->moves.items);
    buffer_free(&harvest->tips);
    buffer_free(&harvest->needed);
    buffer_free(&harvest->mentioned);
    strings_free(&harvest->staged);
}

static bool write_file(const struct harvest *harvest, const char *path, int *file,
                       struct error *error)
{
    const char *name;
    OWNED_FD int folder = tree_open_parent(harvest->folder, path, true, &name, error);
    if (folder < 0)
        return false;
    *file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return *file >= 0 || error_system(error, "cannot write %s", path);
}

/* The reading of one run's bundle. */
struct gathering {
    struct harvest *harvest;
    int bundle;
    size_t room;
    struct strings refused;
};

/* Git writes its settings again, unchanged, when it deletes a branch. */
static void refuse(struct gathering *gathering, const struct step *step,
                   const struct buffer *content)
{
    struct error missing;
    OWNED_MEMORY char *path = path_join(GIT_LAYER, step->path);
    OWNED_BUFFER struct buffer given = {0};
    bool same = file_read(gathering->harvest->folder, path, content->size, &given, &missing) &&
                text_equal(given.data, buffer_text(content));
    if (!same && gathering->refused.count < NAMED_LIMIT)
        strings_add(&gathering->refused, step->path);
}

static bool gather_object(const struct gathering *gathering, const struct step *step,
                          struct error *error)
{
    OWNED_MEMORY char *path = path_join(GIT_WRITTEN_OBJECTS,
                                        path_below(GIT_NAME "/objects", step->path));
    OWNED_FD int file = -1;
    return write_file(gathering->harvest, path, &file, error) &&
           bundle_extract(gathering->bundle, step->written, file, error);
}

static bool gather(struct gathering *gathering, const struct step *step, struct error *error)
{
    struct git_files *left = &gathering->harvest->left;
    const char *path = path_below(GIT_NAME, step->path);
    enum file_type type = step->after.state.type;
    enum git_role role = git_role_of(path);
    OWNED_BUFFER struct buffer content = {0};
    if (step->cleared && *path)
        git_files_remove(left, path);
    else if (step->cleared)
        git_files_free(left);
    if (type == FILE_NONE || type == FILE_FOLDER || role == GIT_LITTER)
        return true;
    if (type != FILE_REGULAR && role > GIT_SHOWN)
        return error_set(error, "%.200s is not a regular file", step->path);
    if (role == GIT_OBJECT)
        return gather_object(gathering, step, error);
    if (!bundle_read(gathering->bundle, step->written, gathering->room, &content, error))
        return false;
    gathering->room -= content.size;
    if (role <= GIT_SHOWN)
        refuse(gathering, step, &content);
    else
        git_files_set(left, path, content.data, content.size);
    return true;
}

static bool gather_all(struct harvest *harvest, const struct changeset *run, struct strings *notes,
                       struct error *error)
{
    struct gathering gathering = {harvest, run->bundle, STATE_LIMIT};
    bool gathered = true;
    git_files_copy(&harvest->left, &harvest->original);
    git_files_present(&harvest->left);
    list_each (step, &run->steps) {
        if (path_below(GIT_NAME, step->path))
            gathered = gathered && gather(&gathering, step, error);
    }
    OWNED_MEMORY char *refused = strings_join(&gathering.refused, ", ");
    if (*refused)
        strings_add_owned(
            notes, text_format("Git's settings, hooks and the like are never kept: %s.", refused));
    strings_free(&gathering.refused);
    return gathered;
}

static void note_mentions(struct harvest *harvest, const char *text)
{
    while (*text) {
        size_t length = strspn(text, "0123456789abcdef");
        if (harvest_is_object_name(harvest, text, length))
            buffer_format(&harvest->mentioned, "%.*s\n", (int)length, text);
        text += length ? length : 1;
    }
}

/* The lines that a run adds go after the real log, whose credentials it did not see. */
static void keep_text(struct harvest *harvest, const char *path, const struct buffer *seen)
{
    const struct git_file *left = git_files_find(&harvest->left, path);
    const struct buffer *real = git_files_content(&harvest->original, path);
    bool is_log = git_role_of(path) == GIT_LOG;
    bool appends = is_log && left->content.size >= seen->size &&
                   memcmp(left->content.data, seen->data, seen->size) == 0;
    size_t known = appends ? seen->size : 0;
    struct git_file *kept = git_files_set(&harvest->kept, path, real->data,
                                          appends ? real->size : 0);
    buffer_add(&kept->content, left->content.data + known, left->content.size - known);
    note_mentions(harvest, left->content.data + known);
    if (is_log && !appends && !text_equal(path, "logs/refs/stash"))
        harvest->warning = "it rewrites a reflog, which is how lost commits are found again";
    if (git_role_of(path) == GIT_PLAN)
        harvest->warning = "Git runs what an unfinished rebase lists, when that is continued";
}

/* Says whether any of these files is worth a second look by itself. */
static bool harvest_texts(struct harvest *harvest)
{
    OWNED_GIT_FILES struct git_files seen = {0};
    OWNED_STRINGS struct strings paths = {0};
    bool matters = false;
    git_files_copy(&seen, &harvest->original);
    git_files_present(&seen);
    git_files_compare(&seen, &harvest->left, &paths);
    list_each (path, &paths) {
        enum git_role role = git_role_of(*path);
        if (role < GIT_LOG)
            continue;
        matters |= role >= GIT_STATE || text_equal(*path, "logs/refs/stash");
        if (git_files_find(&harvest->left, *path))
            keep_text(harvest, *path, git_files_content(&seen, *path));
        else
            git_files_remove(&harvest->kept, *path);
    }
    return matters;
}

static bool compare_index(struct harvest *harvest, struct buffer *orders, struct error *error)
{
    OWNED_STAGED struct staged old = {0};
    OWNED_STAGED struct staged new = {0};
    size_t hash_size = harvest->call.repository->hash_size;
    if (!staged_parse(git_files_content(&harvest->original, "index"), hash_size, &old, error) ||
        !staged_parse(git_files_content(&harvest->left, "index"), hash_size, &new, error))
        return false;
    staged_difference(&old, &new, orders, &harvest->staged, &harvest->needed);
    return true;
}

/*
 * The run's own index is never kept: its cached trees and flags could hide what a later commit
 * holds. The new one has the old one's time, so that Git still doubts the files that it doubted.
 */
static bool rebuild_index(struct harvest *harvest, const struct buffer *orders, struct error *error)
{
    const struct git_file *old = git_files_find(&harvest->original, "index");
    OWNED_FD int file = -1;
    if (old && !(write_file(harvest, GIT_NEW_INDEX, &file, error) &&
                 fd_write_all(file, old->content.data, old->content.size, error)))
        return false;
    harvest->call.index = GIT_NEW_INDEX;
    struct git_file *new = git_files_set(&harvest->kept, "index", "", 0);
    if (old)
        new->modified = old->modified;
    return git_run(&harvest->call,
                   WORDS("update-index", "--add", "--replace", "-z", "--index-info"), orders, NULL,
                   error) &&
           file_read(harvest->folder, GIT_NEW_INDEX, INT32_MAX, &new->content, error);
}

static bool sift(struct harvest *harvest, struct graft *graft, struct error *error)
{
    OWNED_BUFFER struct buffer orders = {0};
    OWNED_BUFFER struct buffer description = {0};
    git_files_copy(&harvest->kept, &harvest->original);
    if (!harvest_refs(harvest, error) || !compare_index(harvest, &orders, error))
        return false;
    if (!harvest_texts(harvest) && !harvest->moves.count && !orders.size)
        return true;
    if (!harvest_objects(harvest, error) ||
        (orders.size && !rebuild_index(harvest, &orders, error)) ||
        !harvest_describe(harvest, &description, error))
        return false;
    graft->description = buffer_take(&description);
    return harvest_graft(harvest, graft, error);
}

bool repository_collect(const struct repository *repository, const char *folder, int written,
                        struct graft *graft, struct strings *notes, struct error *error)
{
    OWNED_CHANGESET(run);
    OWNED(harvest_free) struct harvest harvest = {{repository, folder, GIT_CHECKED_OBJECTS}, -1};
    graft->repository = repository;
    if (!flatten_bundle(written, &run, error))
        return false;
    if (!steps_find(&run.steps, GIT_NAME))
        return true;
    harvest.folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_FD int original = openat(harvest.folder, GIT_ORIGINAL, O_RDONLY | O_CLOEXEC);
    if (original < 0)
        return error_system(error, "cannot read %s", folder);
    return git_files_read(&harvest.original, original, error) &&
           gather_all(&harvest, &run, notes, error) && sift(&harvest, graft, error);
}
