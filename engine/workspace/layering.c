#include "engine/workspace/layering.h"

#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/glob.h"
#include "engine/workspace/git/stand_in/repository.h"
#include "engine/workspace/scratch.h"

#define GIT_RUNS "git" /* below the state folder, with a folder for each run */

struct layering {
    struct layering_settings settings;
    struct workspace *workspace;
    struct repository repository;
    struct scratch_layer scratch;
};

static bool open_repository(struct layering *layering, int state_folder, struct error *error)
{
    const struct workspace_settings *settings = workspace_settings(layering->workspace);
    if (globs_match(&settings->show, GIT_NAME) || globs_lead_into(&settings->show, GIT_NAME))
        return error_set(error, "it cannot be used while --show covers .git");
    return folder_remove(state_folder, GIT_RUNS, error) &&
           repository_open(&layering->repository, settings->path, error);
}

struct layering *layering_open(int state_folder, struct workspace *workspace,
                               const struct layering_settings *settings, struct error *error)
{
    struct layering *layering = NEW(struct layering);
    *layering = (struct layering){*settings, workspace};
    layering->scratch = (struct scratch_layer){state_folder, workspace_settings(workspace)->path,
                                               settings->scratch, settings->scratch_size};
    if (!settings->git || open_repository(layering, state_folder, error))
        return layering;
    error_prefix(error, "--git");
    layering_close(layering);
    return NULL;
}

void layering_close(struct layering *layering)
{
    if (layering)
        repository_free(&layering->repository);
    free(layering);
}

const char *layering_git_objects(const struct layering *layering)
{
    return layering->repository.objects;
}

static bool has_scratch(const struct layering *layering)
{
    return layering->settings.scratch->count > 0;
}

bool layering_is_used(const struct layering *layering)
{
    return layering->settings.git || has_scratch(layering);
}

static char *git_folder(const struct layering *layering, const char *id)
{
    return text_format("%s/" GIT_RUNS "/%s", layering->settings.state_path, id);
}

bool layering_prepare(const struct layering *layering, const char *id, struct error *error)
{
    OWNED_MEMORY char *folder = git_folder(layering, id);
    if (has_scratch(layering) && !scratch_prepare(&layering->scratch, error))
        return error_wrap(error, "the scratch layer (`signoff reset` empties it)");
    return !layering->settings.git ||
           repository_prepare(&layering->repository, folder, workspace_hidden(layering->workspace),
                              layering->settings.git_objects_inside, error) ||
           error_wrap(error, "--git");
}

void layering_list(const struct layering *layering, const char *id, struct strings *folders)
{
    OWNED_MEMORY char *folder = git_folder(layering, id);
    if (layering->settings.git)
        strings_add_owned(folders, path_join(folder, GIT_LAYER));
    if (has_scratch(layering))
        strings_add_owned(folders, path_join(layering->settings.state_path, SCRATCH_LAYER));
}

bool layering_collect(const struct layering *layering, struct held *held, struct finished_run run,
                      bool trusted, struct changes *changes, struct strings *notes,
                      struct error *error)
{
    OWNED_MEMORY char *folder = git_folder(layering, run.id);
    OWNED_GIT_CHANGES(git_changes);
    struct error why;
    if (has_scratch(layering) && trusted && !scratch_absorb(&layering->scratch, run.written, &why))
        strings_add_owned(notes,
                          text_format("What it wrote to scratch was not saved: %s.", why.text));
    if (layering->settings.git && !repository_collect(&layering->repository, folder, run.written,
                                                      &git_changes, notes, &why)) {
        git_changes_free(&git_changes);
        strings_add_owned(
            notes, text_format("What it did to the Git repository cannot be kept: %s.", why.text));
    }
    layering_finish(layering, run.id);
    run.scratch = layering->settings.scratch;
    run.git_changes = layering->settings.git ? &git_changes : NULL;
    return held_collect(held, &run, changes, error);
}

void layering_finish(const struct layering *layering, const char *id)
{
    struct error ignored;
    OWNED_MEMORY char *folder = layering->settings.git ? git_folder(layering, id) : NULL;
    if (folder)
        folder_remove(AT_FDCWD, folder, &ignored);
}

/* A link or a whiteout on the way stands for all below it. */
static bool find_in(int folder, const char *top_path, const char *path, struct tree_node *node,
                    struct error *error)
{
    OWNED_FD int top = openat(folder, top_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        OWNED_MEMORY char *above = text_slice(path, slash - path);
        OWNED_NODE(way);
        if (!node_find(top, above, &way, error))
            return false;
        if (tree_node_type(&way) != FILE_FOLDER) {
            node->status.st_mode = tree_node_type(&way) == FILE_REGULAR ? 0 : way.status.st_mode;
            return true;
        }
    }
    return node_find(top, path, node, error);
}

bool layering_find(const struct layering *layering, const char *path, struct tree_node *node,
                   struct error *error)
{
    const struct scratch_layer *scratch = &layering->scratch;
    if (globs_match(scratch->globs, path) &&
        !find_in(scratch->state_folder, SCRATCH_LAYER, path, node, error))
        return false;
    return tree_node_type(node) != FILE_NONE ||
           find_in(AT_FDCWD, scratch->workspace, path, node, error);
}
