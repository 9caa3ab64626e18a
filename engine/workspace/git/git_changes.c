/*
 * From the real files as they were and as they are to be, to steps. Their paths start with .git,
 * which stands for the repository's common folder wherever that lies.
 */
#include <fcntl.h>
#include <string.h>
#include <time.h>

#include "engine/base/file.h"
#include "engine/workspace/changes/content.h"
#include "engine/workspace/git/collect.h"
#include "engine/workspace/git/index_file.h"
#include "engine/workspace/paths.h"
#include "engine/workspace/place.h"

struct grafting {
    const struct harvest *harvest;
    struct graft *graft;
    struct stat common; /* whose owner and mode new files follow */
    struct timespec now;
    struct bundle_writer writer;
    int64_t count; /* of its entries */
};

void graft_free(struct graft *graft)
{
    schema_free_list(&step_schema, &graft->steps);
    fd_close(&graft->contents);
    free(take(graft->description));
}

static struct step *add_step(struct grafting *grafting, char *path)
{
    struct step *step = list_add(&grafting->graft->steps);
    *step = (struct step){.path = path,
                          .owner = grafting->common.st_uid,
                          .group = grafting->common.st_gid,
                          .repository = true};
    return step;
}

static char *step_path(const struct repository *repository, const char *path)
{
    const char *own = git_is_own(path) ? path_below(repository->common, repository->own) : "";
    OWNED_MEMORY char *below = path_join(own, path);
    return path_join(GIT_NAME, below);
}

static bool set_file(struct grafting *grafting, const struct git_file *file, bool stored,
                     struct imprint *side, struct error *error)
{
    struct hash digest = hash_bytes(file->content.data, file->content.size);
    if (text_equal(file->path, "index") &&
        !staged_digest(&file->content, grafting->graft->repository->hash_size, &digest, error))
        return false;
    side->state = (struct file_state){
        FILE_REGULAR, file->mode ? file->mode : grafting->common.st_mode & DEFFILEMODE,
        (int64_t)file->content.size, text_copy(digest.hex)};
    imprint_set_time(side, file->modified.tv_sec ? file->modified : grafting->now);
    if (!stored)
        return true;
    side->content = ++grafting->count;
    struct bundle_entry entry = {"content", FILE_REGULAR, .size = side->state.size};
    return bundle_add(&grafting->writer, &entry, file->content.data, error);
}

/* A file that does not change is a guard: a keep conflicts unless it is still so. */
static bool add_file(struct grafting *grafting, const char *path, bool changes, struct error *error)
{
    const struct git_file *before = git_files_find(&grafting->harvest->original, path);
    const struct git_file *after = git_files_find(&grafting->harvest->kept, path);
    struct step *step = add_step(grafting, step_path(grafting->graft->repository, path));
    step->quiet = !changes;
    return (!before || set_file(grafting, before, changes, &step->before, error)) &&
           (!after || set_file(grafting, after, changes, &step->after, error));
}

static bool add_files(struct grafting *grafting, struct error *error)
{
    OWNED_STRINGS struct strings paths = {0};
    bool added = true;
    git_files_compare(&grafting->harvest->original, &grafting->harvest->kept, &paths);
    list_each (path, &paths)
        added = added && add_file(grafting, *path, true, error);
    for (const char *const *guard = WORDS("HEAD", "packed-refs"); *guard; guard++)
        added = added &&
                (strings_contain(&paths, *guard) || add_file(grafting, *guard, false, error));
    return added;
}

static enum tree_step add_object(void *context, const struct tree_node *node, struct error *error)
{
    struct grafting *grafting = context;
    if (tree_node_type(node) == FILE_FOLDER)
        return strlen(node->path) == 2 ? TREE_CONTINUE : TREE_SKIP;
    struct imprint *after = &add_step(grafting, path_join(GIT_OBJECTS, node->path))->after;
    after->content = ++grafting->count;
    imprint_set_time(after, grafting->now);
    bool added = content_describe_place(node, &after->state, error) &&
                 bundle_add_file(&grafting->writer, node->folder, node->name, "content", error);
    after->state.mode = grafting->common.st_mode & (S_IRUSR | S_IRGRP | S_IROTH);
    return added ? TREE_CONTINUE : TREE_FAIL;
}

static void set_folder(const struct grafting *grafting, struct imprint *side, bool exists)
{
    if (exists)
        side->state = (struct file_state){FILE_FOLDER, grafting->common.st_mode & ALLPERMS};
}

/* Git takes a rebase to be under way while its folder exists, so emptied folders go. */
static void shape_folder(const struct grafting *grafting, const struct git_files sides[2],
                         struct step *step)
{
    bool before = git_files_have_below(&sides[SIDE_BEFORE], step->path);
    bool after = git_files_have_below(&sides[SIDE_AFTER], step->path);
    const char *in_refs = path_below(GIT_NAME "/refs", step->path);
    bool is_fixture = before && in_refs && !strchr(in_refs, '/');
    after = after || is_fixture || path_below(GIT_OBJECTS, step->path);
    set_folder(grafting, &step->before, before);
    set_folder(grafting, &step->after, after);
    step->quiet = before && after;
}

static void list_paths(const struct repository *repository, const struct git_files *files,
                       struct git_files *paths)
{
    list_each (file, files) {
        OWNED_MEMORY char *path = step_path(repository, file->path);
        git_files_set(paths, path, "", 0);
    }
}

static void add_folders(struct grafting *grafting)
{
    struct steps *steps = &grafting->graft->steps;
    OWNED_GIT_FILES struct git_files folders = {0};
    struct git_files sides[2] = {0};
    list_paths(grafting->graft->repository, &grafting->harvest->original, &sides[SIDE_BEFORE]);
    list_paths(grafting->graft->repository, &grafting->harvest->kept, &sides[SIDE_AFTER]);
    steps_sort(steps);
    list_each (step, steps) {
        for (const char *slash = strchr(step->path, '/'); slash; slash = strchr(slash + 1, '/')) {
            OWNED_MEMORY char *path = text_slice(step->path, slash - step->path);
            git_files_set(&folders, path, "", 0);
        }
    }
    size_t files = steps->count;
    list_each (folder, &folders) {
        struct step *step = steps_find(&(struct steps){steps->items, files}, folder->path);
        shape_folder(grafting, sides, step ? step : add_step(grafting, text_copy(folder->path)));
    }
    git_files_free(&sides[SIDE_BEFORE]);
    git_files_free(&sides[SIDE_AFTER]);
    steps_sort(steps);
}

bool harvest_graft(const struct harvest *harvest, struct graft *graft, struct error *error)
{
    graft->contents = fd_from_bytes(NULL, 0, error);
    struct grafting grafting = {harvest, graft, .writer = {graft->contents, INT64_MAX}};
    OWNED_FD int objects = openat(harvest->folder, GIT_CHECKED_OBJECTS, O_RDONLY | O_CLOEXEC);
    if (graft->contents < 0 || objects < 0 || stat(graft->repository->common, &grafting.common) < 0)
        return error_system(error, "cannot read the repository");
    clock_gettime(CLOCK_REALTIME, &grafting.now);
    if (!add_files(&grafting, error) || !tree_walk(objects, add_object, NULL, &grafting, error))
        return false;
    add_folders(&grafting);
    graft->steps.items[0].warning = harvest->warning;
    return true;
}
