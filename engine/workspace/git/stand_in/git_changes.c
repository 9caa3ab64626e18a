/*
 * From the real files as they were and as they are to be, to deltas. Their paths start with .git,
 * which stands for the repository's common folder wherever that lies.
 */
#include <fcntl.h>
#include <string.h>
#include <time.h>

#include "engine/base/file.h"
#include "engine/workspace/changes/content.h"
#include "engine/workspace/git/index_file.h"
#include "engine/workspace/git/stand_in/collect.h"
#include "engine/workspace/node.h"

struct git_changes_builder {
    const struct git_collection *collection;
    struct git_changes *git_changes;
    struct stat common; /* whose owner and mode new files follow */
    struct timespec now;
    struct bundle_writer writer;
    int64_t count; /* of its entries */
};

static struct delta *add_delta(struct git_changes_builder *builder, char *path)
{
    struct delta *delta = list_add(&builder->git_changes->deltas);
    *delta = (struct delta){.path = path,
                            .owner = builder->common.st_uid,
                            .group = builder->common.st_gid,
                            .repository = true};
    return delta;
}

static char *delta_path(const struct repository *repository, const char *path)
{
    const char *own = git_is_per_worktree(path) ? path_below(repository->common, repository->own)
                                                : "";
    OWNED_MEMORY char *below = path_join(own, path);
    return path_join(GIT_NAME, below);
}

static bool set_file(struct git_changes_builder *builder, const struct git_file *file, bool stored,
                     struct file_version *side, struct error *error)
{
    struct hash digest = hash_bytes(file->content.data, file->content.size);
    if (text_equal(file->path, "index") &&
        !index_file_digest(&file->content, builder->collection->call.repository->hash_size, &digest,
                           error))
        return false;
    side->state = (struct file_state){
        FILE_REGULAR, file->mode ? file->mode : builder->common.st_mode & DEFFILEMODE,
        (int64_t)file->content.size, text_copy(digest.hex)};
    file_version_set_time(side, file->modified.tv_sec ? file->modified : builder->now);
    if (!stored)
        return true;
    side->content = ++builder->count;
    struct bundle_entry entry = {"content", FILE_REGULAR, .size = side->state.size};
    return bundle_add(&builder->writer, &entry, file->content.data, error);
}

/* A file that does not change is a guard: a keep conflicts unless it is still so. */
static bool add_file(struct git_changes_builder *builder, const char *path, bool changes,
                     struct error *error)
{
    const struct git_file *before = git_files_find(&builder->collection->original, path);
    const struct git_file *after = git_files_find(&builder->collection->kept, path);
    struct delta *delta = add_delta(builder,
                                    delta_path(builder->collection->call.repository, path));
    delta->quiet = !changes;
    return (!before || set_file(builder, before, changes, &delta->before, error)) &&
           (!after || set_file(builder, after, changes, &delta->after, error));
}

static bool add_files(struct git_changes_builder *builder, struct error *error)
{
    OWNED_STRINGS struct strings paths = {0};
    bool added = true;
    git_files_compare(&builder->collection->original, &builder->collection->kept, &paths);
    list_each (path, &paths)
        added = added && add_file(builder, *path, true, error);
    for (const char *const *guard = WORDS("HEAD", "packed-refs"); *guard; guard++)
        added = added &&
                (strings_contain(&paths, *guard) || add_file(builder, *guard, false, error));
    return added;
}

static enum tree_step add_object(void *context, const struct tree_node *node, struct error *error)
{
    struct git_changes_builder *builder = context;
    if (tree_node_type(node) == FILE_FOLDER)
        return strlen(node->path) == 2 ? TREE_CONTINUE : TREE_SKIP;
    struct file_version *after = &add_delta(builder, path_join(GIT_OBJECTS, node->path))->after;
    after->content = ++builder->count;
    file_version_set_time(after, builder->now);
    bool added = content_describe_node(node, &after->state, error) &&
                 bundle_add_file(&builder->writer, node->folder, node->name, "content", error);
    after->state.mode = builder->common.st_mode & (S_IRUSR | S_IRGRP | S_IROTH);
    return added ? TREE_CONTINUE : TREE_FAIL;
}

/* Git takes a rebase to be under way while its folder exists, so emptied folders go. */
static void shape_folder(const struct git_changes_builder *builder, const struct git_files sides[2],
                         struct delta *delta)
{
    bool before = git_files_have_below(&sides[SIDE_BEFORE], delta->path);
    bool after = git_files_have_below(&sides[SIDE_AFTER], delta->path);
    const char *in_refs = path_below(GIT_NAME "/refs", delta->path);
    bool is_fixture = before && in_refs && !strchr(in_refs, '/');
    after = after || is_fixture || path_below(GIT_OBJECTS, delta->path);
    struct file_state folder = {FILE_FOLDER, builder->common.st_mode & ALLPERMS};
    if (before)
        delta->before.state = folder;
    if (after)
        delta->after.state = folder;
    delta->quiet = before && after;
}

static void list_paths(const struct repository *repository, const struct git_files *files,
                       struct git_files *paths)
{
    list_each (file, files) {
        OWNED_MEMORY char *path = delta_path(repository, file->path);
        git_files_set(paths, path, "", 0);
    }
}

static void add_folders(struct git_changes_builder *builder)
{
    struct deltas *deltas = &builder->git_changes->deltas;
    OWNED_GIT_FILES struct git_files folders = {0};
    struct git_files sides[2] = {0};
    list_paths(builder->collection->call.repository, &builder->collection->original,
               &sides[SIDE_BEFORE]);
    list_paths(builder->collection->call.repository, &builder->collection->kept,
               &sides[SIDE_AFTER]);
    deltas_sort(deltas);
    list_each (delta, deltas) {
        for (const char *slash = strchr(delta->path, '/'); slash; slash = strchr(slash + 1, '/')) {
            OWNED_MEMORY char *path = text_slice(delta->path, slash - delta->path);
            git_files_set(&folders, path, "", 0);
        }
    }
    size_t files = deltas->count;
    list_each (folder, &folders) {
        struct delta *delta = deltas_find(&(struct deltas){deltas->items, files}, folder->path);
        shape_folder(builder, sides, delta ? delta : add_delta(builder, text_copy(folder->path)));
    }
    git_files_free(&sides[SIDE_BEFORE]);
    git_files_free(&sides[SIDE_AFTER]);
    deltas_sort(deltas);
}

bool git_changes_build(const struct git_collection *collection, struct git_changes *git_changes,
                       struct error *error)
{
    git_changes->contents = fd_from_bytes(NULL, 0, error);
    struct git_changes_builder builder = {collection, git_changes,
                                          .writer = {git_changes->contents, INT64_MAX}};
    OWNED_FD int objects = openat(collection->folder, GIT_CHECKED_OBJECTS, O_RDONLY | O_CLOEXEC);
    if (git_changes->contents < 0 || objects < 0 ||
        stat(collection->call.repository->common, &builder.common) < 0)
        return error_system(error, "cannot read the repository");
    clock_gettime(CLOCK_REALTIME, &builder.now);
    if (!add_files(&builder, error) || !tree_walk(objects, add_object, NULL, &builder, error))
        return false;
    add_folders(&builder);
    git_changes->warning = collection->warning;
    *list_add(&git_changes->folders) = (struct git_folder){
        text_copy(GIT_NAME), text_copy(collection->call.repository->common)};
    deltas_mark_git_files(&git_changes->deltas, collection->call.repository->hash_size);
    return true;
}
