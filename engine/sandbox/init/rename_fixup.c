#include "engine/sandbox/init/rename_fixup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "engine/base/file.h"
#include "engine/sandbox/kernel.h"

/* An operand of a rename or a link. */
struct entry {
    int folder;
    char name[PATH_MAX];
    bool exists;
    struct stat status;
};

static void entry_close(struct entry *entry)
{
    fd_close(&entry->folder);
}

static bool entry_open(struct entry *entry, const struct call *call, struct operand operand)
{
    entry->folder = call_open_parent(call, operand, entry->name);
    entry->exists = entry->folder >= 0 &&
                    fstatat(entry->folder, entry->name, &entry->status, AT_SYMLINK_NOFOLLOW) == 0;
    return entry->folder >= 0;
}

static bool is_folder(const struct entry *entry)
{
    return entry->exists && S_ISDIR(entry->status.st_mode);
}

/* An overlay gives a folder that is merged from several layers a link count of one. */
static bool has_lower_part(const struct run_folder *folder, const struct entry *entry)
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

static void lift(const struct lifter *lifter, const struct entry *entry)
{
    struct error ignored;
    if (!has_lower_part(lifter->folder, entry))
        return;
    OWNED_MEMORY char *twin = twin_make(entry->folder, entry->name, entry->folder, &lifter->pacer);
    if (twin && folder_remove(entry->folder, entry->name, &ignored))
        renameat(entry->folder, twin, entry->folder, entry->name);
}

static bool is_filled_folder(const struct entry *entry)
{
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    OWNED_FD int folder = openat(entry->folder, entry->name,
                                 O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return folder_list(folder, &names, &ignored) && names.count > 0;
}

/* Lifting strands whoever stands in the folder, so it is not done for a rename that must fail. */
static int lift_folder(const struct lifter *lifter, const struct entry *from,
                       const struct entry *to, unsigned flags)
{
    if (to->exists && !(flags & RENAME_EXCHANGE)) {
        if (flags & RENAME_NOREPLACE || !is_folder(to) || from->status.st_ino == to->status.st_ino)
            return CALL_GO_ON;
        if (is_filled_folder(to))
            return -ENOTEMPTY;
    }
    lift(lifter, from);
    return CALL_GO_ON;
}

static bool on_device_of(int folder, int other)
{
    struct stat one;
    struct stat two;
    return fstat(folder, &one) == 0 && fstat(other, &two) == 0 && one.st_dev == two.st_dev;
}

/* Init can read more than the script, as in /proc, so it moves only the script's own files. */
static bool is_scripts_own(const struct run_folder *folder, const struct entry *entry)
{
    return (on_device_of(entry->folder, folder->top) ||
            on_device_of(entry->folder, folder->stage->store)) &&
           faccessat(entry->folder, ".", W_OK, 0) == 0;
}

static int move_across(const struct lifter *lifter, const struct entry *from,
                       const struct entry *to, unsigned flags)
{
    struct error ignored;
    if (flags & ~RENAME_NOREPLACE || !is_scripts_own(lifter->folder, from) ||
        !is_scripts_own(lifter->folder, to))
        return CALL_GO_ON;
    OWNED_MEMORY char *twin = twin_make(from->folder, from->name, to->folder, &lifter->pacer);
    if (!twin)
        return CALL_GO_ON;
    int result = renameat2(to->folder, twin, to->folder, to->name, flags) == 0 ? 0 : -errno;
    folder_remove(result ? to->folder : from->folder, result ? twin : from->name, &ignored);
    return result;
}

static struct move *latest_move(struct lifter *lifter, pid_t thread)
{
    return &lifter->moves[(size_t)thread % COUNT_OF(lifter->moves)];
}

static int move_once(struct lifter *lifter, const struct call *call, const struct entry *from,
                     const struct entry *to, unsigned flags)
{
    struct move *latest = latest_move(lifter, call->thread);
    OWNED_MEMORY char *names = text_format("%s/%s", from->name, to->name);
    bool asks_again = latest->thread == call->thread && latest->interrupted && to->exists &&
                      text_equal(latest->names, names);
    int result = from->exists ? move_across(lifter, from, to, flags) : asks_again ? 0 : -ENOENT;
    if (result == 0) {
        free(latest->names);
        *latest = (struct move){call->thread, false, take(names)};
    }
    return result;
}

void lift_note_interruption(struct lifter *lifter, pid_t thread)
{
    struct move *latest = latest_move(lifter, thread);
    latest->interrupted |= latest->thread == thread;
}

static int lift_for_rename(struct lifter *lifter, const struct call *call, const struct entry *from)
{
    unsigned flags = call->watched->number == SYS_renameat2 ? (unsigned)call->arguments[4] : 0;
    OWNED(entry_close) struct entry to;
    if (!entry_open(&to, call, call->watched->destination))
        return CALL_GO_ON;
    if (mount_id(from->folder, "") != mount_id(to.folder, ""))
        return move_once(lifter, call, from, &to, flags);
    if (is_folder(&to) && flags & RENAME_EXCHANGE)
        lift(lifter, &to);
    return is_folder(from) ? lift_folder(lifter, from, &to, flags) : CALL_GO_ON;
}

int lift_for_call(struct lifter *lifter, const struct call *call)
{
    OWNED(entry_close) struct entry from;
    if (!entry_open(&from, call, call->watched->subject))
        return CALL_GO_ON;
    if (call->watched->purpose == CALL_RENAME)
        return lift_for_rename(lifter, call, &from);
    if (!is_folder(&from))
        lift(lifter, &from);
    return CALL_GO_ON;
}
