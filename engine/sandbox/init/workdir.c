#include "engine/sandbox/init/workdir.h"

#include <errno.h>
#include <fcntl.h>

#include "engine/base/file.h"
#include "engine/base/mounts.h"
#include "engine/base/tree.h"
#include "engine/sandbox/kernel.h"

static int make_in(int folder, const char *name, struct error *error)
{
    return folder_ensure(folder, name, 0755, error);
}

/* This run's folder on disk, or the store where there is no spool. */
static int open_spool(struct run_folder *folder, struct error *error)
{
    const char *spool = folder->commission->site->setup.plan.spool;
    if (!spool)
        return folder->stage->store;
    OWNED_MEMORY char *path = text_format("%s/%s", spool, folder->commission->name.text);
    if (folder->spool < 0)
        folder->spool = folder_ensure(AT_FDCWD, path, 0700, error);
    return folder->spool;
}

static bool add_host_folder(struct layers *layers, const char *path, struct error *error)
{
    *list_add(layers) = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return layers->items[layers->count - 1] >= 0 || error_system(error, "cannot open %s", path);
}

static const char *host_path(const struct job_folder *folder)
{
    return folder->source ? folder->source : folder->path;
}

static int unpack_inputs(struct stage *stage, int inputs, struct error *error)
{
    OWNED_FD int folder = stage_new_tmpfs(stage, error);
    if (folder >= 0 && bundle_unpack(inputs, folder, error))
        return take_fd(&folder);
    error_prefix(error, "cannot unpack the inputs");
    return -1;
}

static bool open_sources(struct run_folder *folder, const struct job *job, struct layers *sources,
                         struct error *error)
{
    list_each (path, &job->folder.layers) {
        if (!add_host_folder(sources, *path, error))
            return false;
    }
    if (job->folder.path)
        return add_host_folder(sources, host_path(&job->folder), error);
    return job->inputs < 0 ||
           (*list_add(sources) = unpack_inputs(folder->stage, job->inputs, error)) >= 0;
}

static void list_hidden(const struct run_folder *folder, const struct job *job,
                        struct strings *hidden)
{
    strings_add_all(hidden, &job->folder.hidden);
    list_each (path, &folder->commission->site->view.concealed) {
        const char *relative = job->folder.path ? path_below(host_path(&job->folder), *path) : NULL;
        if (relative)
            strings_add(hidden, relative);
    }
}

/* An overlay stops at a mount, and cannot write a file whose owner the script does not share. */
static bool suits_overlay(const struct job_folder *folder)
{
    OWNED_MOUNTS struct mounts mounts = {0};
    struct error ignored;
    return !folder->path || (!folder->mixed_owners && mounts_read(&mounts, &ignored) &&
                             !mounts_any_below(&mounts, host_path(folder)));
}

static bool add_adopted(struct run_folder *folder, int source)
{
    struct stat status;
    bool own = fstat(source, &status) == 0 && identity_owns(folder->stage->identity, &status);
    int lower = own ? fcntl(source, F_DUPFD_CLOEXEC, 0) : stage_adopt(folder->stage, source);
    *list_add(&folder->lowers) = lower;
    return lower >= 0;
}

static bool add_mask(struct run_folder *folder, int base, const struct strings *hidden,
                     struct error *error)
{
    int mask = *list_add(&folder->lowers) = stage_new_tmpfs(folder->stage, error);
    list_each (path, hidden) {
        if (mask < 0 || !layer_hide(mask, &(struct layers){&base, 1}, *path, error))
            return false;
    }
    return true;
}

static bool stack_sources(struct run_folder *folder, const struct layers *sources,
                          const struct strings *hidden, struct error *error)
{
    list_each (source, sources) {
        bool is_base = source == sources->items + sources->count - 1;
        if ((is_base && hidden->count > 0 && !add_mask(folder, *source, hidden, error)) ||
            !add_adopted(folder, *source))
            return false;
    }
    return true;
}

static bool stack_copy(struct run_folder *folder, const struct layers *sources,
                       const struct strings *hidden, struct error *error)
{
    layers_free(&folder->lowers);
    int spool = open_spool(folder, error);
    int copy = *list_add(&folder->lowers) = spool < 0 ? -1 : make_in(spool, "copy", error);
    return copy >= 0 && (sources->count == 0 || copy_flatten(sources, hidden, spool, copy, error));
}

/* The script lies where it starts, if that is a folder of the stack, and else at the top. */
static void choose_script_place(struct run_folder *folder, const char *start)
{
    const char *place = start ? path_below(folder->path, start) : NULL;
    struct stat status;
    bool usable = place && tree_path_is_plain(place) &&
                  layers_find(&folder->lowers, place, &status) && S_ISDIR(status.st_mode);
    text_replace(&folder->script_place, usable ? place : "");
}

static char *overlay_options(const struct run_folder *folder, int script, int work)
{
    OWNED_BUFFER struct buffer options = {0};
    buffer_format(&options, "userxattr,volatile,upperdir=%s,workdir=%s,lowerdir=%s",
                  fd_path(folder->writes).text, fd_path(work).text, fd_path(script).text);
    list_each (lower, &folder->lowers)
        buffer_format(&options, ":%s", fd_path(*lower).text);
    return buffer_take(&options);
}

/* `attempt` keeps what a failed mount left behind out of the next one. */
static bool mount_overlay(struct run_folder *folder, const char *attempt, const char *start,
                          int point, struct error *error)
{
    int store = folder->stage->store;
    bool in_memory = folder->commission->site->tmpfs_has_xattrs;
    int host = in_memory ? store : open_spool(folder, error);
    if (!in_memory && !folder_has_xattrs(host))
        return false;
    OWNED_FD int room = make_in(host, attempt, error);
    OWNED_FD int memory_room = make_in(store, attempt, error);
    OWNED_FD int work = make_in(room, "work", error);
    OWNED_FD int script = make_in(memory_room, "script", error);
    fd_close(&folder->writes);
    fd_close(&folder->script_home);
    choose_script_place(folder, start);
    folder->on_disk = !in_memory;
    folder->writes = make_in(room, "upper", error);
    folder->script_home = layer_mirror(script, &folder->lowers, folder->script_place, error);
    OWNED_MEMORY char *options = overlay_options(folder, script, work);
    return folder->is_overlay = folder->script_home >= 0 &&
                                mount_new("overlay", fd_path(point).text, MS_NODEV, options, error);
}

static bool mount_copy(struct run_folder *folder, const char *start, int point, struct error *error)
{
    fd_close(&folder->writes);
    fd_close(&folder->script_home);
    choose_script_place(folder, start);
    folder->on_disk = folder->spool >= 0;
    folder->writes = fcntl(folder->lowers.items[0], F_DUPFD_CLOEXEC, 0);
    folder->script_home = layer_mirror(folder->writes, &folder->lowers, folder->script_place,
                                       error);
    return folder->script_home >= 0 &&
           mount_bind(folder->writes, "", point, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, error);
}

static bool mount_stack(struct run_folder *folder, const struct job *job,
                        const struct layers *sources, struct error *error)
{
    OWNED_STRINGS struct strings hidden = {0};
    list_hidden(folder, job, &hidden);
    if (strings_contain(&hidden, ""))
        return error_set(error, "it is signoff's own folder");
    OWNED_FD int point = stage_mount_point(folder->stage, folder->path, error);
    if (point < 0)
        return false;
    if (suits_overlay(&job->folder) && stack_sources(folder, sources, &hidden, error) &&
        mount_overlay(folder, "direct", job->start, point, error))
        return true;
    return stack_copy(folder, sources, &hidden, error) &&
           (mount_overlay(folder, "copied", job->start, point, error) ||
            mount_copy(folder, job->start, point, error));
}

static bool protect(const struct run_folder *folder, const char *path, struct error *error)
{
    const char *name;
    struct stat status;
    OWNED_FD int parent = tree_open_parent(folder->top, path, false, &name, error);
    if (parent < 0)
        return tree_is_absent(error->number);
    OWNED_FD int target = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (target < 0 || fstat(target, &status) < 0)
        return errno == ENOENT || error_system(error, "cannot open %s", path);
    return S_ISLNK(status.st_mode) || mount_bind(target, "", target, MOUNT_HARMLESS, error) ||
           error_wrap(error, "cannot make %s read-only", path);
}

static bool mount_inputs(struct stage *stage, int bundle, struct error *error)
{
    OWNED_FD int inputs = unpack_inputs(stage, bundle, error);
    OWNED_FD int point = inputs < 0 ? -1 : stage_mount_point(stage, SANDBOX_INPUTS, error);
    return point >= 0 && mount_bind(inputs, "", point, MOUNT_HARMLESS, error);
}

static bool attach(struct run_folder *folder, const struct job *job, struct error *error)
{
    OWNED(layers_free) struct layers sources = {0};
    if (!open_sources(folder, job, &sources, error) || !mount_stack(folder, job, &sources, error) ||
        (folder->top = stage_mount_point(folder->stage, folder->path, error)) < 0)
        return false;
    struct stat status;
    if (job->folder.path && fstat(sources.items[sources.count - 1], &status) == 0)
        copy_attributes(folder->top, ".", &status);
    list_each (path, &job->folder.read_only) {
        if (!protect(folder, *path, error))
            return false;
    }
    return !job->folder.path || job->inputs < 0 || mount_inputs(folder->stage, job->inputs, error);
}

bool folder_attach(struct run_folder *folder, const struct job *job, struct error *error)
{
    static const struct job empty = {.inputs = -1};
    folder->path = job && job->folder.path ? job->folder.path : SANDBOX_FOLDER;
    folder->top = folder->spool = folder->writes = folder->script_home = -1;
    return attach(folder, job ? job : &empty, error) ||
           error_wrap(error, "cannot give the script %s", folder->path);
}
