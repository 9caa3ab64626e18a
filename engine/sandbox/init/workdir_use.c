/* A mounted run's folder: the script goes in, and what the run wrote comes out. */
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/file.h"
#include "engine/base/tree.h"
#include "engine/sandbox/init/workdir.h"

static char *script_path(const struct run_folder *folder, const char *name)
{
    return text_format("%s%s%s", folder->script_place, *folder->script_place ? "/" : "", name);
}

/* The script stands in for a file of its name only if that file is the same script. */
static char *free_script_path(const struct run_folder *folder, const struct job *job)
{
    struct stat status;
    char *path = script_path(folder, job->name);
    while (layers_find(&folder->lowers, path, &status) &&
           !layers_hold(&folder->lowers, path, &job->script)) {
        OWNED_MEMORY char *name = text_format("proposed-%s", path_name(path));
        free(path);
        path = script_path(folder, name);
    }
    return path;
}

static bool write_script(const struct run_folder *folder, const char *name,
                         const struct buffer *script, const struct stat *twin, struct error *error)
{
    unlinkat(folder->script_home, name, 0);
    OWNED_FD int file = openat(folder->script_home, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               0755);
    if (file < 0)
        return error_system(error, "cannot create the script");
    if (!fd_write_all(file, buffer_text(script), script->size, error))
        return error_wrap(error, "the script does not fit within the disk limit");
    return !twin || copy_attributes(folder->script_home, name, twin) ||
           error_system(error, "cannot create the script");
}

/* An overlay remembers a file that is held open, so the script opens by name but is not listed. */
static bool unlist_script(const struct run_folder *folder, const char *path, struct error *error)
{
    int held_for_good = openat(folder->top, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return (held_for_good >= 0 && unlinkat(folder->script_home, path_name(path), 0) == 0) ||
           error_system(error, "cannot place the script");
}

static void aim_launch(const struct run_folder *folder, const struct job *job, const char *path,
                       struct launch *launch)
{
    struct stat status;
    bool exists = job->start && stat(job->start, &status) == 0 && S_ISDIR(status.st_mode);
    launch->start = text_copy(exists ? job->start : folder->path);
    bool at_hand = text_equal(path_below(folder->path, launch->start), folder->script_place);
    if (at_hand && text_equal(path_name(path), job->name))
        return;
    char **word = &launch->argv.items[launch->argv.count - job->arguments.count - 1];
    free(*word);
    *word = at_hand ? text_copy(path_name(path)) : text_format("%s/%s", folder->path, path);
}

bool folder_add_script(struct run_folder *folder, const struct job *job, struct launch *launch,
                       struct error *error)
{
    if (strchr(job->name, '/') || !tree_path_is_plain(job->name))
        return error_set(error, "the script's name \"%s\" is not a plain file name", job->name);
    struct stat status;
    OWNED_MEMORY char *path = free_script_path(folder, job);
    bool taken = layers_find(&folder->lowers, path, &status);
    if (!write_script(folder, path_name(path), &job->script, taken ? &status : NULL, error))
        return false;
    bool placed = folder->is_overlay ? taken || unlist_script(folder, path, error)
                                     : snapshot_take(folder->writes, &folder->snapshot, error);
    aim_launch(folder, job, path, launch);
    return placed;
}

struct measuring {
    const struct snapshot *snapshot;
    int64_t bytes;
};

static enum tree_step measure_node(void *context, const struct tree_node *node,
                                   UNUSED struct error *error)
{
    enum { SMALLEST = 4096 };
    struct measuring *measuring = context;
    const struct stat *status = &node->status;
    /* A file with several names is met once for each. */
    if (snapshot_is_older(measuring->snapshot, status))
        measuring->bytes += MAX(status->st_blocks * S_BLKSIZE / MAX((int64_t)status->st_nlink, 1),
                                SMALLEST);
    return TREE_CONTINUE;
}

int64_t folder_disk_use(const struct run_folder *folder)
{
    struct measuring measuring = {&folder->snapshot};
    struct error ignored;
    if (folder->on_disk)
        tree_walk(folder->writes, measure_node, NULL, &measuring, &ignored);
    return measuring.bytes;
}

bool folder_bundle(struct run_folder *folder, struct bundle_writer *writer, struct error *error)
{
    return folder->is_overlay ? layer_bundle(folder->writes, &folder->lowers, writer, error)
                              : snapshot_bundle(&folder->snapshot, folder->writes, writer, error);
}
