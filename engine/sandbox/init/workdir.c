#include "engine/sandbox/init/workdir.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/file.h"
#include "engine/base/mounts.h"
#include "engine/base/overlay_marks.h"
#include "engine/base/tree.h"
#include "engine/sandbox/kernel.h"

static int make_in(int folder, const char *name, struct error *error)
{
    return folder_ensure(folder, name, 0755, error);
}

/* This run's folder on disk, or the store where there is no spool. */
static int open_spool(struct workdir *folder, struct error *error)
{
    const char *spool = folder->args->state->setup.plan.spool;
    if (!spool)
        return folder->root->store;
    OWNED_MEMORY char *path = text_format("%s/%s", spool, folder->args->name.text);
    if (folder->spool < 0)
        folder->spool = folder_ensure(AT_FDCWD, path, 0700, error);
    return folder->spool;
}

static int unpack_inputs(struct new_root *root, int inputs, struct error *error)
{
    OWNED_FD int folder = mount_apply_tmpfs(root, error);
    if (folder >= 0 && bundle_unpack(inputs, folder, error))
        return take_fd(&folder);
    error_prefix(error, "cannot unpack the inputs");
    return -1;
}

/* An overlay stops at a mount, and cannot write a file whose owner the script does not share. */
static bool suits_overlay(const struct job_folder *folder)
{
    OWNED_MOUNTS struct mounts mounts = {0};
    struct error ignored;
    return !folder->path || (!folder->mixed_owners && mounts_read(&mounts, &ignored) &&
                             !mounts_any_below(&mounts, folder->source ?: folder->path));
}

static bool add_lower(struct workdir *folder, int source)
{
    struct stat status;
    bool own = fstat(source, &status) == 0 && identity_owns(folder->root->identity, &status);
    int lower = own ? fcntl(source, F_DUPFD_CLOEXEC, 0) : mount_apply_idmap(folder->root, source);
    *list_add(&folder->lowers) = lower;
    return lower >= 0;
}

static bool add_mask(struct workdir *folder, int base, const struct strings *hidden,
                     struct error *error)
{
    int mask = *list_add(&folder->lowers) = mount_apply_tmpfs(folder->root, error);
    list_each (path, hidden) {
        if (mask < 0 || !layer_hide(mask, &(struct layers){&base, 1}, *path, error))
            return false;
    }
    return true;
}

static bool stack_base(struct workdir *folder, int base, const struct strings *hidden,
                       struct error *error)
{
    return base < 0 || ((hidden->count == 0 || add_mask(folder, base, hidden, error)) &&
                        add_lower(folder, base));
}

static bool fill_copy(int base, const struct strings *hidden, int spool, int copy,
                      struct error *error)
{
    struct bundle_writer writer = {.limit = INT64_C(8) << 30};
    OWNED_FD int bundle = writer.fd = openat(spool, "bundle", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                                             0600);
    if (bundle < 0 || unlinkat(spool, "bundle", 0) < 0)
        return error_system(error, "cannot copy the workspace");
    return (bundle_add_visible(&writer, base, hidden, error) &&
            bundle_unpack(bundle, copy, error)) ||
           error_wrap(error, "cannot copy the workspace, which no overlay can show");
}

static bool stack_copy(struct workdir *folder, int base, const struct strings *hidden,
                       struct error *error)
{
    layers_free(&folder->lowers);
    int spool = open_spool(folder, error);
    int copy = *list_add(&folder->lowers) = spool < 0 ? -1 : make_in(spool, "copy", error);
    return copy >= 0 && (base < 0 || fill_copy(base, hidden, spool, copy, error));
}

/* The script lies where it starts, if that is a folder of the stack, and else at the top. */
static void choose_script_place(struct workdir *folder, const char *start)
{
    const char *place = start ? path_below(folder->path, start) : NULL;
    struct stat status;
    bool usable = place && tree_path_is_plain(place) &&
                  layers_find(&folder->lowers, place, &status) && S_ISDIR(status.st_mode);
    text_replace(&folder->script_place, usable ? place : "");
}

static char *overlay_options(const struct workdir *folder, int script, int work)
{
    OWNED_BUFFER struct buffer options = {0};
    buffer_format(&options, "userxattr,volatile,upperdir=%s,workdir=%s,lowerdir=%s",
                  fd_path(folder->writes).text, fd_path(work).text, fd_path(script).text);
    list_each (lower, &folder->lowers)
        buffer_format(&options, ":%s", fd_path(*lower).text);
    return buffer_take(&options);
}

/* `attempt` keeps what a failed mount left behind out of the next one. */
static bool mount_overlay(struct workdir *folder, const char *attempt, const char *start, int point,
                          struct error *error)
{
    int store = folder->root->store;
    bool in_memory = folder->args->state->tmpfs_has_xattrs;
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

static bool mount_copy(struct workdir *folder, const char *start, int point, struct error *error)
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

static bool mount_stack(struct workdir *folder, const struct sandbox_spec *spec, int base,
                        const struct strings *hidden, struct error *error)
{
    if (strings_contain(hidden, ""))
        return error_set(error, "it is signoff's own folder");
    OWNED_FD int point = mount_apply_point(folder->root, folder->path, error);
    if (point < 0)
        return false;
    if (suits_overlay(&spec->folder) && stack_base(folder, base, hidden, error) &&
        mount_overlay(folder, "direct", spec->script_folder, point, error))
        return true;
    return stack_copy(folder, base, hidden, error) &&
           (mount_overlay(folder, "copied", spec->script_folder, point, error) ||
            mount_copy(folder, spec->script_folder, point, error));
}

static bool protect(const struct workdir *folder, const char *path, struct error *error)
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

static bool mount_inputs(struct new_root *root, int bundle, struct error *error)
{
    OWNED_FD int inputs = unpack_inputs(root, bundle, error);
    OWNED_FD int point = inputs < 0 ? -1 : mount_apply_point(root, SANDBOX_INPUTS, error);
    return point >= 0 && mount_bind(inputs, "", point, MOUNT_HARMLESS, error);
}

static bool attach(struct workdir *folder, const struct sandbox_spec *spec, struct error *error)
{
    OWNED_STRINGS struct strings hidden = {0};
    const struct strings *concealed = &folder->args->state->mounts.concealed;
    OWNED_FD int base = -1;
    if (spec->folder.path)
        base = job_folder_open(&spec->folder, concealed, &hidden, error);
    else if (spec->inputs >= 0)
        base = unpack_inputs(folder->root, spec->inputs, error);
    if (base < 0 && (spec->folder.path || spec->inputs >= 0))
        return false;
    if (!mount_stack(folder, spec, base, &hidden, error) ||
        (folder->top = mount_apply_point(folder->root, folder->path, error)) < 0)
        return false;
    struct stat status;
    if (spec->folder.path && fstat(base, &status) == 0)
        copy_attributes(folder->top, ".", &status);
    list_each (path, &spec->folder.read_only) {
        if (!protect(folder, *path, error))
            return false;
    }
    return !spec->folder.path || spec->inputs < 0 ||
           mount_inputs(folder->root, spec->inputs, error);
}

bool workdir_mount(struct workdir *folder, const struct sandbox_spec *spec, struct error *error)
{
    folder->path = spec->folder.path ?: SANDBOX_FOLDER;
    folder->top = folder->spool = folder->writes = folder->script_home = -1;
    return attach(folder, spec, error) ||
           error_wrap(error, "cannot give the script %s", folder->path);
}

/* The script stands in for a file of its name only if that file is the same script. */
static char *free_script_path(const struct workdir *folder, const struct command_spec *command)
{
    struct stat status;
    char *path = path_join(folder->script_place, command->name);
    while (layers_find(&folder->lowers, path, &status) &&
           !layers_hold(&folder->lowers, path, &command->script)) {
        OWNED_MEMORY char *name = text_format("proposed-%s", path_name(path));
        free(path);
        path = path_join(folder->script_place, name);
    }
    return path;
}

static bool write_script(int home, const char *name, const struct buffer *script,
                         struct error *error)
{
    unlinkat(home, name, 0);
    OWNED_FD int file = openat(home, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0755);
    if (file < 0)
        return error_system(error, "cannot create the script");
    return fd_write_all(file, buffer_text(script), script->size, error) ||
           error_wrap(error, "the script does not fit within the disk limit");
}

/* An overlay remembers a file that is held open, so the script opens by name but is not listed. */
static bool unlist_script(const struct workdir *folder, const char *path, struct error *error)
{
    int held_for_good = openat(folder->top, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return (held_for_good >= 0 && unlinkat(folder->script_home, path_name(path), 0) == 0) ||
           error_system(error, "cannot place the script");
}

/* `word` names the script in the command's argv. */
static bool place_script(struct workdir *folder, const struct command_spec *command, char **word,
                         struct error *error)
{
    struct stat namesake;
    OWNED_MEMORY char *path = free_script_path(folder, command);
    OWNED_MEMORY char *whole = text_format("%s/%s", folder->path, path);
    const char *name = path_name(path);
    if (!text_equal(path_below(folder->path, command->start), folder->script_place))
        text_replace(word, whole);
    else if (!text_equal(name, command->name))
        text_replace(word, name);
    bool stands_in = layers_find(&folder->lowers, path, &namesake);
    if (!write_script(folder->script_home, name, &command->script, error))
        return false;
    if (stands_in && !copy_attributes(folder->script_home, name, &namesake))
        return error_system(error, "cannot create the script");
    return folder->is_overlay ? stands_in || unlist_script(folder, path, error)
                              : snapshot_take(folder->writes, &folder->snapshot, error);
}

bool start_settle(struct command_spec *command, const char *usual, struct error *error)
{
    if (strchr(command->name, '/') || !tree_path_is_plain(command->name))
        return error_set(error, "the script's name \"%s\" is not a plain file name", command->name);
    /* Through /proc/self/fd, init would look at what the script cannot see. */
    OWNED_FD int start = kernel_open_path(AT_FDCWD, command->start ?: "", RESOLVE_NO_MAGICLINKS);
    struct stat status;
    if (fstat(start, &status) < 0 || !S_ISDIR(status.st_mode))
        text_replace(&command->start, usual);
    return true;
}

void start_explain(const char *wanted, const char *start, struct strings *notes)
{
    if (wanted && !text_equal(wanted, start))
        strings_add_owned(notes,
                          text_format("%s is no folder in the sandbox, so the script started in %s",
                                      wanted, start));
}

bool workdir_add_script(struct workdir *folder, struct exec_request *request, struct error *error)
{
    struct command_spec *command = &request->command;
    if (!start_settle(command, folder->path, error))
        return false;
    char **word = &request->argv.items[request->argv.count - command->arguments.count - 1];
    folder->has_script = true;
    return place_script(folder, command, word, error);
}

struct disk_use {
    const struct snapshot *snapshot;
    int64_t bytes;
};

static enum tree_step measure_node(void *context, const struct tree_node *node,
                                   UNUSED struct error *error)
{
    enum { SMALLEST = 4096 };
    struct disk_use *measuring = context;
    const struct stat *status = &node->status;
    /* A file with several names is met once for each. */
    if (snapshot_is_older(measuring->snapshot, status))
        measuring->bytes += MAX(status->st_blocks * S_BLKSIZE / MAX((int64_t)status->st_nlink, 1),
                                SMALLEST);
    return TREE_CONTINUE;
}

int64_t workdir_disk_use(const struct workdir *folder)
{
    struct disk_use measuring = {&folder->snapshot};
    struct error ignored;
    if (folder->on_disk)
        tree_walk(folder->writes, measure_node, NULL, &measuring, &ignored);
    return measuring.bytes;
}

bool workdir_bundle(struct workdir *folder, struct bundle_writer *writer, struct error *error)
{
    if (!folder->has_script)
        return true;
    return folder->is_overlay ? layer_bundle(folder->writes, &folder->lowers, writer, error)
                              : snapshot_bundle(&folder->snapshot, folder->writes, writer, error);
}
