/* The life of a change set on disk. Keeping and undoing are in keep.c, and views in views.c. */
#include "engine/workspace/changes/held.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "engine/base/file.h"
#include "engine/workspace/apply/transaction.h"
#include "engine/workspace/changes/compare.h"
#include "engine/workspace/changes/flatten.h"
#include "engine/workspace/changes/shelf.h"
#include "engine/workspace/changes/store.h"
#include "engine/workspace/node.h"

#define HELD_FOLDER "held"
#define INPUTS_NAME UNFINISHED_PREFIX "%s.inputs"

static bool check_id(const char *id, struct error *error)
{
    return (*id && !strchr(id, '/') && !text_starts(id, UNFINISHED_PREFIX)) ||
           error_set(error, "\"%s\" is not an id", id);
}

static int lock_folder(int folder, struct error *error)
{
    OWNED_FD int lock = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock >= 0 && TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) == 0)
        return take_fd(&lock);
    error_format_errno(error, "cannot lock the held changes");
    return -1;
}

int shelf_lock(const struct held *held, struct error *error)
{
    OWNED_FD int lock = lock_folder(held->folder, error);
    return lock >= 0 && transaction_recover(held->folder, error) ? take_fd(&lock) : -1;
}

bool held_is_unsettled(const struct held *held)
{
    return transaction_exists(held->folder);
}

bool held_settle(struct held *held, struct error *error)
{
    OWNED_FD int lock = shelf_lock(held, error);
    return lock >= 0;
}

bool shelf_read_progress(const struct held *held, const char *id, struct journal *journal,
                         struct error *error)
{
    OWNED_MEMORY char *name = transaction_progress_name(id);
    *journal = (struct journal){HELD_FORMAT, text_copy(id), .state = HELD_WAITING};
    return check_id(id, error) &&
           (journal_read(held->folder, name, journal, error) || error->number == ENOENT);
}

bool shelf_load(const struct held *held, const char *id, struct plan *plan, struct error *error)
{
    if (!shelf_read_progress(held, id, &plan->journal, error) ||
        !plan_load(plan, held->folder, error))
        return false;
    for (char *mark = plan->journal.marks; (mark = strchr(mark, MARK_THIS_ROUND));)
        *mark = MARK_KEPT;
    plan->journal.readonly.count = 0;
    return true;
}

static bool sweep_unfinished(const struct held *held, struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    bool swept = folder_list(held->folder, &names, error);
    list_each (name, &names) {
        if (text_starts(*name, UNFINISHED_PREFIX))
            swept = swept && folder_remove(held->folder, *name, error);
    }
    return swept;
}

struct held *held_open(int state_folder, struct workspace *workspace, struct error *error)
{
    struct held *held = NEW(struct held);
    *held = (struct held){folder_ensure(state_folder, HELD_FOLDER, 0700, error), workspace};
    OWNED_FD int lock = held->folder < 0 ? -1 : shelf_lock(held, error);
    if (lock >= 0 && sweep_unfinished(held, error))
        return held;
    held_close(held);
    return NULL;
}

void held_close(struct held *held)
{
    if (held)
        fd_close(&held->folder);
    free(held);
}

static bool collect(struct held *held, const struct finished_run *run, int top,
                    struct changes *changes, struct error *error)
{
    struct baseline baseline = {held->workspace, run->view, top, run->scratch, run->git_changes};
    OWNED_CHANGESET(set);
    set.format = HELD_FORMAT;
    set.workspace = text_copy(workspace_settings(held->workspace)->path);
    set.workspace_birth = set.workspace ? node_birth(top) : 0;
    if (!changeset_from_bundle(run->written, &set, error) ||
        !compare_written(&baseline, &set, error) ||
        (set.deltas.count && !store_changeset(held->folder, run->id, &baseline, &set, error)))
        return false;
    compare_publish(&baseline, &set.deltas, changes);
    return true;
}

/* Without a workspace, the folder that the run began with is made again to compare against. */
static bool collect_over_inputs(struct held *held, const struct finished_run *run,
                                struct changes *changes, struct error *error)
{
    struct error ignored;
    OWNED_MEMORY char *name = text_format(INPUTS_NAME, run->id);
    OWNED_FD int top = folder_ensure(held->folder, name, 0700, error);
    bool collected = top >= 0 && bundle_unpack(run->inputs, top, error) &&
                     collect(held, &(struct finished_run){run->id, run->written}, top, changes,
                             error);
    folder_remove(held->folder, name, &ignored);
    return collected;
}

bool held_collect(struct held *held, const struct finished_run *run, struct changes *changes,
                  struct error *error)
{
    const char *workspace = workspace_settings(held->workspace)->path;
    if (!check_id(run->id, error))
        return false;
    if (run->written < 0)
        return true;
    if (!workspace)
        return run->inputs < 0 ? collect(held, run, -1, changes, error)
                               : collect_over_inputs(held, run, changes, error);
    OWNED_FD int top = open(workspace, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return top >= 0 ? collect(held, run, top, changes, error)
                    : error_system(error, "cannot open %s", workspace);
}

enum held_state held_state(struct held *held, const char *id)
{
    struct error ignored;
    OWNED_MEMORY char *name = changeset_file_name(id);
    OWNED_JOURNAL struct journal journal = {0};
    bool known = shelf_read_progress(held, id, &journal, &ignored) &&
                 faccessat(held->folder, name, F_OK, 0) == 0;
    return known ? journal.state : HELD_UNKNOWN;
}

/* The contents go first, so that a kept set is never taken for one that waits. */
bool held_drop(struct held *held, const char *id, struct error *error)
{
    OWNED_MEMORY char *changes = changeset_file_name(id);
    OWNED_MEMORY char *progress = transaction_progress_name(id);
    OWNED_MEMORY char *draft = text_format(UNFINISHED_PREFIX "%s", changes);
    OWNED_MEMORY char *inputs = text_format(INPUTS_NAME, id);
    OWNED_FD int lock = -1;
    if (transaction_concerns(held->folder, id) && (lock = shelf_lock(held, error)) < 0)
        return false;
    return check_id(id, error) && folder_remove(held->folder, changes, error) &&
           folder_remove(held->folder, progress, error) &&
           folder_remove(held->folder, draft, error) && folder_remove(held->folder, inputs, error);
}

bool held_discard(struct held *held, const char *id, struct error *error)
{
    OWNED_JOURNAL struct journal journal = {0};
    OWNED_FD int lock = -1;
    if (transaction_concerns(held->folder, id) && (lock = shelf_lock(held, error)) < 0)
        return false;
    if (!shelf_read_progress(held, id, &journal, error))
        return false;
    if (journal.state != HELD_WAITING)
        return true;
    if (!journal_has_deltas(&journal))
        return held_drop(held, id, error);
    journal.state = HELD_KEPT;
    return transaction_record(held->folder, &journal, error);
}

static bool was_changed_since(int folder, const char *name, int64_t time)
{
    struct stat status;
    return fstatat(folder, name, &status, 0) == 0 &&
           status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000 >= time;
}

/* Under the lock, since an undo of it may begin at any moment. */
static bool drop_if_old(int folder, const char *id, int64_t before, struct error *error)
{
    OWNED_MEMORY char *changes = changeset_file_name(id);
    OWNED_MEMORY char *progress = transaction_progress_name(id);
    OWNED_FD int lock = lock_folder(folder, error);
    return lock >= 0 &&
           (was_changed_since(folder, changes, before) ||
            was_changed_since(folder, progress, before) || transaction_concerns(folder, id) ||
            held_drop(&(struct held){folder}, id, error));
}

bool held_prune(int state_folder, int64_t before, const struct strings *spared, struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int folder = folder_ensure(state_folder, HELD_FOLDER, 0700, error);
    bool pruned = folder >= 0 && folder_list(folder, &names, error);
    list_each (name, &names) {
        const char *dot = strrchr(*name, '.');
        if (!dot || text_starts(*name, UNFINISHED_PREFIX))
            continue;
        OWNED_MEMORY char *id = text_slice(*name, dot - *name);
        pruned = pruned && (strings_contain(spared, id) || drop_if_old(folder, id, before, error));
    }
    return pruned;
}
