#include "engine/sandbox/init/rename_fixup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/base/tree.h"

struct tree_copy {
    const struct progress_hook *progress;
    int folder; /* the copy of the folder that is being walked */
};

static bool go_on(const struct tree_copy *copy)
{
    return copy->progress->go_on(copy->progress->context);
}

static bool step_into(struct tree_copy *copy, const char *name)
{
    OWNED_FD int from = copy->folder;
    copy->folder = openat(from, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return copy->folder >= 0;
}

/* The kernel grants a read lease only on a regular file that nobody has open for writing. */
static bool is_finished_file(int file)
{
    return fcntl(file, F_SETLEASE, F_RDLCK) == 0 && fcntl(file, F_SETLEASE, F_UNLCK) == 0;
}

static bool copy_file(const struct tree_copy *copy, const struct tree_node *node, const char *name)
{
    enum { PIECE = 8 << 20 };
    struct error ignored;
    OWNED_FD int from = openat(node->folder, node->name,
                               O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (!is_finished_file(from))
        return false;
    OWNED_FD int to = openat(copy->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int64_t copied = to < 0 ? -1 : PIECE;
    while (copied == PIECE && go_on(copy))
        copied = fd_copy(from, to, PIECE, &ignored);
    struct timespec times[] = {node->status.st_atim, node->status.st_mtim};
    return copied >= 0 && fchmod(to, node->status.st_mode & ALLPERMS) == 0 &&
           futimens(to, times) == 0;
}

static bool copy_link(const struct tree_copy *copy, const struct tree_node *node, const char *name)
{
    char target[PATH_MAX] = "";
    return readlinkat(node->folder, node->name, target, sizeof target - 1) > 0 &&
           symlinkat(target, copy->folder, name) == 0;
}

/* Linking a file copies it up in an overlay, and keeps it the same file for whoever has it open. */
static bool add_node(struct tree_copy *copy, const struct tree_node *node, const char *name)
{
    mode_t mode = node->status.st_mode;
    if (mount_id(node->folder, node->name) != mount_id(node->folder, ""))
        return false;
    if (S_ISDIR(mode))
        return mkdirat(copy->folder, name, 0700) == 0 && step_into(copy, name);
    return linkat(node->folder, node->name, copy->folder, name, 0) == 0 ||
           (errno == EXDEV && (S_ISLNK(mode) ? copy_link(copy, node, name)
                                             : S_ISREG(mode) && copy_file(copy, node, name)));
}

static enum tree_step enter_node(void *context, const struct tree_node *node,
                                 UNUSED struct error *error)
{
    return add_node(context, node, node->name) && go_on(context) ? TREE_CONTINUE : TREE_FAIL;
}

static enum tree_step leave_folder(void *context, const struct tree_node *node,
                                   UNUSED struct error *error)
{
    struct tree_copy *copy = context;
    return copy_attributes(copy->folder, ".", &node->status) && step_into(copy, "..")
               ? TREE_CONTINUE
               : TREE_FAIL;
}

static bool add_contents(struct tree_copy *copy, const struct tree_node *top)
{
    struct error ignored;
    OWNED_FD int folder = openat(top->folder, top->name,
                                 O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return tree_walk(folder, enter_node, leave_folder, copy, &ignored) &&
           copy_attributes(copy->folder, ".", &top->status);
}

/*
 * Copies `name` into the folder `to` under a fresh name, which the caller frees. Files are linked,
 * unless `to` is on another mount. Gives NULL and leaves nothing if there is a mount in it, or a
 * file to be copied is special or open for writing.
 */
static char *copy_to_fresh_name(int from, const char *name, int to,
                                const struct progress_hook *progress)
{
    struct error ignored;
    struct tree_node top = {from, name};
    struct tree_copy copy = {progress, fcntl(to, F_DUPFD_CLOEXEC, 0)};
    OWNED_MEMORY char *fresh = text_format(".signoff-%s", hash_random(16).hex);
    bool made = fstatat(from, name, &top.status, AT_SYMLINK_NOFOLLOW) == 0 &&
                add_node(&copy, &top, fresh) &&
                (!S_ISDIR(top.status.st_mode) || add_contents(&copy, &top)) && go_on(&copy);
    fd_close(&copy.folder);
    if (!made)
        folder_remove(to, fresh, &ignored);
    return made ? take(fresh) : NULL;
}

/* An operand of a rename or a link. */
struct rename_operand {
    int folder;
    char name[PATH_MAX];
    bool exists;
    struct stat status;
};

static void entry_close(struct rename_operand *entry)
{
    fd_close(&entry->folder);
}

static bool entry_open(struct rename_operand *entry, const struct syscall_args *call,
                       struct path_operand operand)
{
    entry->folder = syscall_open_parent(call, operand, entry->name);
    entry->exists = entry->folder >= 0 &&
                    fstatat(entry->folder, entry->name, &entry->status, AT_SYMLINK_NOFOLLOW) == 0;
    return entry->folder >= 0;
}

static bool is_folder(const struct rename_operand *entry)
{
    return entry->exists && S_ISDIR(entry->status.st_mode);
}

/* An overlay gives a folder that is merged from several layers a link count of one. */
static bool has_lower_part(const struct workdir *folder, const struct rename_operand *entry)
{
    char parent[PATH_MAX] = "";
    if (!folder->is_overlay || folder->lowers.count == 0 || !entry->exists ||
        readlink(fd_path(entry->folder).text, parent, sizeof parent - 1) < 0)
        return false;
    OWNED_MEMORY char *real = text_format("%s/%s", parent, entry->name);
    const char *path = path_below(folder->path, real);
    int upper = folder->writes;
    struct stat ignored;
    if (!path || !*path)
        return false;
    if (!is_folder(entry))
        return layers_find(&folder->lowers, path, &ignored);
    return entry->status.st_nlink == 1 || !layers_find(&(struct layers){&upper, 1}, path, &ignored);
}

static void copy_up(const struct rename_fixup *fixup, const struct rename_operand *entry)
{
    struct error ignored;
    if (!has_lower_part(fixup->folder, entry))
        return;
    OWNED_MEMORY char *fresh = copy_to_fresh_name(entry->folder, entry->name, entry->folder,
                                                  &fixup->progress);
    if (fresh && folder_remove(entry->folder, entry->name, &ignored))
        renameat(entry->folder, fresh, entry->folder, entry->name);
}

static bool is_filled_folder(const struct rename_operand *entry)
{
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    OWNED_FD int folder = openat(entry->folder, entry->name,
                                 O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return folder_list(folder, &names, &ignored) && names.count > 0;
}

/* A copy-up strands whoever stands in the folder, so it is not done for a rename that must fail. */
static int copy_up_folder(const struct rename_fixup *fixup, const struct rename_operand *from,
                          const struct rename_operand *to, unsigned flags)
{
    if (to->exists && !(flags & RENAME_EXCHANGE)) {
        if (flags & RENAME_NOREPLACE || !is_folder(to) || from->status.st_ino == to->status.st_ino)
            return SYSCALL_CONTINUE;
        if (is_filled_folder(to))
            return -ENOTEMPTY;
    }
    copy_up(fixup, from);
    return SYSCALL_CONTINUE;
}

static bool on_device_of(int folder, int other)
{
    struct stat one;
    struct stat two;
    return fstat(folder, &one) == 0 && fstat(other, &two) == 0 && one.st_dev == two.st_dev;
}

/* Init can read more than the script, as in /proc, so it moves only the script's own files. */
static bool is_scripts_own(const struct workdir *folder, const struct rename_operand *entry)
{
    return (on_device_of(entry->folder, folder->top) ||
            on_device_of(entry->folder, folder->root->store)) &&
           faccessat(entry->folder, ".", W_OK, 0) == 0;
}

static int move_across(const struct rename_fixup *fixup, const struct rename_operand *from,
                       const struct rename_operand *to, unsigned flags)
{
    struct error ignored;
    if (flags & ~RENAME_NOREPLACE || !is_scripts_own(fixup->folder, from) ||
        !is_scripts_own(fixup->folder, to))
        return SYSCALL_CONTINUE;
    OWNED_MEMORY char *fresh = copy_to_fresh_name(from->folder, from->name, to->folder,
                                                  &fixup->progress);
    if (!fresh)
        return SYSCALL_CONTINUE;
    int result = renameat2(to->folder, fresh, to->folder, to->name, flags) == 0 ? 0 : -errno;
    folder_remove(result ? to->folder : from->folder, result ? fresh : from->name, &ignored);
    return result;
}

static struct emulated_move *latest_move(struct rename_fixup *fixup, pid_t thread)
{
    return &fixup->moves[(size_t)thread % COUNT_OF(fixup->moves)];
}

static int move_once(struct rename_fixup *fixup, const struct syscall_args *call,
                     const struct rename_operand *from, const struct rename_operand *to,
                     unsigned flags)
{
    struct emulated_move *latest = latest_move(fixup, call->thread);
    OWNED_MEMORY char *names = text_format("%s/%s", from->name, to->name);
    bool asks_again = latest->thread == call->thread && latest->interrupted && to->exists &&
                      text_equal(latest->names, names);
    int result = from->exists ? move_across(fixup, from, to, flags) : asks_again ? 0 : -ENOENT;
    if (result == 0) {
        free(latest->names);
        *latest = (struct emulated_move){call->thread, false, take(names)};
    }
    return result;
}

void rename_fixup_interrupted(struct rename_fixup *fixup, pid_t thread)
{
    struct emulated_move *latest = latest_move(fixup, thread);
    latest->interrupted |= latest->thread == thread;
}

static int fix_rename(struct rename_fixup *fixup, const struct syscall_args *call,
                      const struct rename_operand *from)
{
    unsigned flags = call->watched->number == SYS_renameat2 ? (unsigned)call->arguments[4] : 0;
    OWNED(entry_close) struct rename_operand to;
    if (!entry_open(&to, call, call->watched->destination))
        return SYSCALL_CONTINUE;
    if (mount_id(from->folder, "") != mount_id(to.folder, ""))
        return move_once(fixup, call, from, &to, flags);
    if (is_folder(&to) && flags & RENAME_EXCHANGE)
        copy_up(fixup, &to);
    return is_folder(from) ? copy_up_folder(fixup, from, &to, flags) : SYSCALL_CONTINUE;
}

int rename_fixup_syscall(struct rename_fixup *fixup, const struct syscall_args *call)
{
    OWNED(entry_close) struct rename_operand from;
    if (!entry_open(&from, call, call->watched->subject))
        return SYSCALL_CONTINUE;
    if (call->watched->purpose == SYSCALL_RENAME)
        return fix_rename(fixup, call, &from);
    if (!is_folder(&from))
        copy_up(fixup, &from);
    return SYSCALL_CONTINUE;
}
