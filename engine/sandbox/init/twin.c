#include "engine/sandbox/init/twin.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/base/tree.h"
#include "engine/sandbox/init/overlay.h"
#include "engine/sandbox/kernel.h"

struct twinning {
    const struct pacer *pacer;
    int folder; /* the twin of the folder that is being walked */
};

static bool go_on(const struct twinning *twinning)
{
    return twinning->pacer->go_on(twinning->pacer->context);
}

static bool step_into(struct twinning *twinning, const char *name)
{
    OWNED_FD int from = twinning->folder;
    twinning->folder = openat(from, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return twinning->folder >= 0;
}

/* The kernel grants a read lease only on a regular file that nobody has open for writing. */
static bool is_finished_file(int file)
{
    return fcntl(file, F_SETLEASE, F_RDLCK) == 0 && fcntl(file, F_SETLEASE, F_UNLCK) == 0;
}

static bool copy_file(const struct twinning *twinning, const struct tree_node *node,
                      const char *name)
{
    enum { PIECE = 8 << 20 };
    struct error ignored;
    OWNED_FD int from = openat(node->folder, node->name,
                               O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (!is_finished_file(from))
        return false;
    OWNED_FD int to = openat(twinning->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int64_t copied = to < 0 ? -1 : PIECE;
    while (copied == PIECE && go_on(twinning))
        copied = fd_copy(from, to, PIECE, &ignored);
    struct timespec times[] = {node->status.st_atim, node->status.st_mtim};
    return copied >= 0 && fchmod(to, node->status.st_mode & ALLPERMS) == 0 &&
           futimens(to, times) == 0;
}

static bool copy_link(const struct twinning *twinning, const struct tree_node *node,
                      const char *name)
{
    char target[PATH_MAX] = "";
    return readlinkat(node->folder, node->name, target, sizeof target - 1) > 0 &&
           symlinkat(target, twinning->folder, name) == 0;
}

/* Linking a file copies it up in an overlay, and keeps it the same file for whoever has it open. */
static bool add_node(struct twinning *twinning, const struct tree_node *node, const char *name)
{
    mode_t mode = node->status.st_mode;
    if (mount_id(node->folder, node->name) != mount_id(node->folder, ""))
        return false;
    if (S_ISDIR(mode))
        return mkdirat(twinning->folder, name, 0700) == 0 && step_into(twinning, name);
    return linkat(node->folder, node->name, twinning->folder, name, 0) == 0 ||
           (errno == EXDEV && (S_ISLNK(mode) ? copy_link(twinning, node, name)
                                             : S_ISREG(mode) && copy_file(twinning, node, name)));
}

static enum tree_step enter_node(void *context, const struct tree_node *node,
                                 UNUSED struct error *error)
{
    return add_node(context, node, node->name) && go_on(context) ? TREE_CONTINUE : TREE_FAIL;
}

static enum tree_step leave_folder(void *context, const struct tree_node *node,
                                   UNUSED struct error *error)
{
    struct twinning *twinning = context;
    return copy_attributes(twinning->folder, ".", &node->status) && step_into(twinning, "..")
               ? TREE_CONTINUE
               : TREE_FAIL;
}

static bool add_contents(struct twinning *twinning, const struct tree_node *top)
{
    struct error ignored;
    OWNED_FD int folder = openat(top->folder, top->name,
                                 O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return tree_walk(folder, enter_node, leave_folder, twinning, &ignored) &&
           copy_attributes(twinning->folder, ".", &top->status);
}

char *twin_make(int from, const char *name, int to, const struct pacer *pacer)
{
    struct error ignored;
    struct tree_node top = {from, name};
    struct twinning twinning = {pacer, fcntl(to, F_DUPFD_CLOEXEC, 0)};
    OWNED_MEMORY char *twin = text_format(".signoff-%s", hash_random(16).hex);
    bool made = fstatat(from, name, &top.status, AT_SYMLINK_NOFOLLOW) == 0 &&
                add_node(&twinning, &top, twin) &&
                (!S_ISDIR(top.status.st_mode) || add_contents(&twinning, &top)) && go_on(&twinning);
    fd_close(&twinning.folder);
    if (!made)
        folder_remove(to, twin, &ignored);
    return made ? take(twin) : NULL;
}
