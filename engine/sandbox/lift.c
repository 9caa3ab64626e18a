#include "engine/sandbox/lift.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/base/tree.h"
#include "engine/sandbox/kernel.h"

struct lifting {
    const struct run_folder *folder;
    const struct call *call;
    lift_pacer *pace;
    void *context;
};

struct twinning {
    const struct lifting *lifting;
    int twin; /* of the folder that is being walked */
};

static bool step_into(struct twinning *twinning, const char *name)
{
    OWNED_FD int from = twinning->twin;
    twinning->twin = openat(from, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return twinning->twin >= 0;
}

/* Linking a file copies it up, and keeps it the same file for whoever has it open. */
static enum tree_step enter_twin(void *context, const struct tree_node *node,
                                 UNUSED struct error *error)
{
    struct twinning *twinning = context;
    bool made =
        S_ISDIR(node->status.st_mode)
            ? mkdirat(twinning->twin, node->name, 0700) == 0 && step_into(twinning, node->name)
            : linkat(node->folder, node->name, twinning->twin, node->name, 0) == 0;
    return made && twinning->lifting->pace(twinning->lifting->context) ? TREE_CONTINUE : TREE_FAIL;
}

static enum tree_step leave_twin(void *context, const struct tree_node *node,
                                 UNUSED struct error *error)
{
    struct twinning *twinning = context;
    return copy_attributes(twinning->twin, ".", &node->status) && step_into(twinning, "..")
               ? TREE_CONTINUE
               : TREE_FAIL;
}

static bool make_twin_folder(const struct lifting *lifting, int folder, int parent,
                             const char *name)
{
    struct error ignored;
    struct stat status;
    struct twinning twinning = {lifting, fcntl(parent, F_DUPFD_CLOEXEC, 0)};
    bool made = fstat(folder, &status) == 0 && mkdirat(parent, name, 0700) == 0 &&
                step_into(&twinning, name) &&
                tree_walk(folder, enter_twin, leave_twin, &twinning, &ignored) &&
                copy_attributes(twinning.twin, ".", &status);
    fd_close(&twinning.twin);
    return made;
}

/* An overlay gives a folder that is merged from several layers a link count of one. */
static bool has_lower_part(const struct run_folder *folder, const char *path,
                           const struct stat *status)
{
    int upper = folder->writes;
    struct stat ignored;
    if (!S_ISDIR(status->st_mode))
        return layers_find(&folder->lowers, path, &ignored);
    return status->st_nlink == 1 || !layers_find(&(struct layers){&upper, 1}, path, &ignored);
}

static void replace_by_twin(const struct lifting *lifting, int file, const char *path,
                            bool is_folder)
{
    const char *name;
    struct error ignored;
    OWNED_FD int parent = tree_open_parent(lifting->folder->top, path, false, &name, &ignored);
    OWNED_MEMORY char *twin = text_format(".signoff-%s", hash_random(16).hex);
    if (parent < 0)
        return;
    if (is_folder ? !make_twin_folder(lifting, file, parent, twin)
                  : linkat(parent, name, parent, twin, 0) < 0)
        folder_remove(parent, twin, &ignored);
    else if (folder_remove(parent, name, &ignored))
        renameat(parent, twin, parent, name);
}

static void lift(const struct lifting *lifting, struct operand operand, bool is_folder)
{
    char real[PATH_MAX] = "";
    struct stat status;
    OWNED_FD int file = call_open(lifting->call, operand, O_NOFOLLOW);
    if (file < 0 || fstat(file, &status) < 0 || S_ISDIR(status.st_mode) != is_folder ||
        readlink(fd_path(file).text, real, sizeof real - 1) < 0)
        return;
    const char *path = path_below(lifting->folder->path, real);
    if (path && *path && has_lower_part(lifting->folder, path, &status))
        replace_by_twin(lifting, file, path, is_folder);
}

void lift_for_call(const struct run_folder *folder, const struct call *call, lift_pacer *pace,
                   void *context)
{
    const struct watched_call *watched = call->watched;
    struct lifting lifting = {folder, call, pace, context};
    if (!folder->is_overlay || folder->lowers.count == 0)
        return;
    if (watched->purpose == CALL_RENAME || watched->purpose == CALL_LINK)
        lift(&lifting, watched->subject, watched->purpose == CALL_RENAME);
    if (watched->number == SYS_renameat2 && call->arguments[4] & RENAME_EXCHANGE)
        lift(&lifting, watched->destination, true);
}
