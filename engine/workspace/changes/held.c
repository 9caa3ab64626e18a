#include "engine/workspace/changes/held.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/workspace/apply/transaction.h"
#include "engine/workspace/changes/blocks.h"
#include "engine/workspace/changes/collect.h"
#include "engine/workspace/changes/patch.h"

#define HELD_FOLDER "held"

enum { TOKEN_DIGITS = 12 };

struct held {
    int folder;
    struct workspace *workspace;
};

const struct schema applied_schema = SCHEMA(applied,
    FIELD(applied, paths, FIELD_STRINGS),
    FIELD(applied, conflicts, FIELD_STRINGS),
    FIELD(applied, in_use, FIELD_BOOL));

static bool check_id(const char *id, struct error *error)
{
    return (*id && !strchr(id, '/') && !text_starts(id, UNFINISHED_PREFIX)) ||
           error_set(error, "\"%s\" is not an id", id);
}

/* Waits for any other keep or undo. The lock lasts until the descriptor is closed. */
static int lock_folder(int folder, int kind, struct error *error)
{
    OWNED_FD int lock = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock >= 0 && TEMP_FAILURE_RETRY(flock(lock, kind)) == 0)
        return take_fd(&lock);
    error_format_errno(error, "cannot lock the held changes");
    return -1;
}

static int lock_and_recover(const struct held *held, struct error *error)
{
    OWNED_FD int lock = lock_folder(held->folder, LOCK_EX, error);
    return lock >= 0 && transaction_recover(held->folder, error) ? take_fd(&lock) : -1;
}

bool held_is_unsettled(const struct held *held)
{
    return transaction_is_open(held->folder, NULL);
}

bool held_settle(struct held *held, struct error *error)
{
    OWNED_FD int lock = lock_and_recover(held, error);
    return lock >= 0;
}

int held_pause(struct held *held, struct error *error)
{
    for (;;) {
        OWNED_FD int lock = lock_folder(held->folder, LOCK_SH, error);
        if (lock < 0 || !held_is_unsettled(held))
            return take_fd(&lock);
        fd_close(&lock);
        if (!held_settle(held, error))
            return -1;
    }
}

static bool read_progress(const struct held *held, const char *id, struct journal *journal,
                          struct error *error)
{
    return check_id(id, error) && transaction_read_progress(held->folder, id, journal, error);
}

static bool has_kept_any(const struct journal *journal)
{
    return journal->marks && strpbrk(journal->marks, (char[]){MARK_KEPT, MARK_PLANNED, '\0'});
}

/* Loads a change set with what has been kept of it, as a plan that includes nothing yet. */
static bool load_plan(const struct held *held, const char *id, struct plan *plan,
                      struct error *error)
{
    if (!read_progress(held, id, &plan->journal, error) || !plan_load(plan, held->folder, error))
        return false;
    for (char *mark = plan->journal.marks; (mark = strchr(mark, MARK_PLANNED));)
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

struct held *held_attach(int state_folder, struct workspace *workspace, struct error *error)
{
    struct held *held = NEW(struct held);
    *held = (struct held){folder_ensure(state_folder, HELD_FOLDER, 0700, error), workspace};
    if (held->folder < 0)
        held_close(take(held));
    return held;
}

struct held *held_open(int state_folder, struct workspace *workspace, struct error *error)
{
    struct held *held = held_attach(state_folder, workspace, error);
    OWNED_FD int lock = held ? lock_and_recover(held, error) : -1;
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

bool held_collect(struct held *held, const struct finished_run *run, struct changes *changes,
                  struct error *error)
{
    return check_id(run->id, error) &&
           collect_changes(held->folder, held->workspace, run, changes, error);
}

enum held_state held_state(struct held *held, const char *id)
{
    struct error ignored;
    OWNED_MEMORY char *name = text_format(CHANGESET_NAME, id);
    OWNED_JOURNAL struct journal journal = {0};
    bool known = read_progress(held, id, &journal, &ignored) &&
                 faccessat(held->folder, name, F_OK, 0) == 0;
    return known ? journal.state : HELD_UNKNOWN;
}

bool held_load(struct held *held, const char *id, struct changeset *set, struct error *error)
{
    return check_id(id, error) && changeset_load(held->folder, id, set, error);
}

bool held_list_kept(struct held *held, const char *id, struct strings *paths, struct error *error)
{
    OWNED_JOURNAL struct journal last = {0};
    OWNED_PLAN(plan);
    if (!read_progress(held, id, &last, error))
        return false;
    if (!has_kept_any(&last) || held_state(held, id) == HELD_UNKNOWN)
        return true;
    if (!load_plan(held, id, &plan, error))
        return false;
    list_each (delta, &plan.set.deltas) {
        if (*plan_mark(&plan, delta) == MARK_KEPT)
            strings_add(paths, delta->path);
    }
    return true;
}

int held_open_file(struct held *held, const char *id, const char *path, enum side side,
                   struct error *error)
{
    OWNED_PLAN(plan);
    if (!load_plan(held, id, &plan, error))
        return -1;
    const struct delta *delta = deltas_find(&plan.set.deltas, path);
    if (delta && side == SIDE_BEFORE)
        delta = delta_origin(&plan.set.deltas, delta);
    if (delta && delta_side(delta, side)->content)
        return blocks_open(&plan.set, delta, side, held->folder, error);
    error_format(error, "the changes hold no file %s from %s the run", path,
                 side == SIDE_AFTER ? "after" : "before");
    return -1;
}

int held_patch(struct held *held, const char *id, struct error *error)
{
    OWNED_PLAN(plan);
    OWNED_BUFFER struct buffer patch = {0};
    if (!load_plan(held, id, &plan, error) || !patch_write(&patch, &plan.set, error))
        return -1;
    return fd_from_bytes(patch.data, patch.size, error);
}

static bool add_kept(struct bundle_writer *writer, const struct changeset *set,
                     const struct delta *delta, struct error *error)
{
    const struct file_state *state = &delta->after.state;
    const struct bundle_entry *content = changeset_content(set, &delta->after);
    struct bundle_entry entry = {delta->path,
                                 state->type,
                                 state->mode,
                                 file_version_time(&delta->after),
                                 state->size,
                                 state->target,
                                 content ? content->data_offset : 0};
    return bundle_add_from(writer, set->bundle, &entry, error);
}

/* It has no deletions: the folder that it is unpacked in is not the one that the run saw. */
int held_kept_bundle(struct held *held, const char *id, struct error *error)
{
    OWNED_PLAN(plan);
    if (!load_plan(held, id, &plan, error))
        return -1;
    OWNED_FD int bundle = fd_from_bytes(NULL, 0, error);
    struct bundle_writer writer = {bundle, INT64_MAX};
    bool written = bundle >= 0;
    list_each (delta, &plan.set.deltas) {
        if (*plan_mark(&plan, delta) == MARK_KEPT && !delta->quiet &&
            delta->after.state.type != FILE_NONE)
            written = written && add_kept(&writer, &plan.set, delta, error);
    }
    return written && lseek(bundle, 0, SEEK_SET) == 0 ? take_fd(&bundle) : -1;
}

static void list_applied(const struct plan *plan, struct applied *applied)
{
    list_each (delta, &plan->set.deltas) {
        if (!applied->conflicts.count && delta_is_listed(delta) &&
            *plan_mark(plan, delta) != MARK_NOT_KEPT)
            strings_add(&applied->paths, delta->path);
    }
}

/* Without a workspace there is only the outcome to store. */
static bool carry_out(const struct held *held, struct plan *plan, enum held_state outcome,
                      struct applied *applied, struct error *error)
{
    plan->journal.state = outcome;
    text_replace(&plan->journal.token, hash_random(TOKEN_DIGITS).hex);
    return plan->set.workspace
               ? transaction_run(held->folder, plan, held->workspace, applied, error)
               : transaction_write_progress(held->folder, &plan->journal, error);
}

static bool keep(struct held *held, const char *id, const struct strings *chosen,
                 enum held_state outcome, struct applied *applied, struct error *error)
{
    OWNED_FD int lock = lock_and_recover(held, error);
    OWNED_PLAN(plan);
    if (lock < 0 || !load_plan(held, id, &plan, error))
        return false;
    if (plan.journal.state == HELD_UNDONE)
        return error_set(error, "these changes were kept and then undone");
    if (plan.journal.state == HELD_WAITING &&
        !(plan_choose(&plan, chosen, error) && carry_out(held, &plan, outcome, applied, error)))
        return false;
    list_applied(&plan, applied);
    return true;
}

bool held_keep(struct held *held, const char *id, const struct strings *chosen,
               struct applied *applied, struct error *error)
{
    return keep(held, id, chosen, HELD_KEPT, applied, error);
}

bool held_keep_early(struct held *held, const char *id, const struct strings *chosen,
                     struct applied *applied, struct error *error)
{
    return keep(held, id, chosen, HELD_WAITING, applied, error);
}

bool held_undo(struct held *held, const char *id, struct applied *applied, struct error *error)
{
    OWNED_FD int lock = lock_and_recover(held, error);
    OWNED_PLAN(plan);
    if (lock < 0 || !load_plan(held, id, &plan, error))
        return false;
    if (!plan.set.workspace)
        return error_set(error, "these files went back to the proposer, out of the gate's reach");
    if (plan.journal.state == HELD_WAITING)
        return error_set(error, "these changes still wait: keep or discard them first");
    if (plan.journal.state == HELD_KEPT) {
        for (char *mark = plan.journal.marks; *mark; mark++)
            *mark = *mark == MARK_KEPT ? MARK_PLANNED : MARK_NOT_KEPT;
        if (!carry_out(held, &plan, HELD_UNDONE, applied, error))
            return false;
    }
    list_applied(&plan, applied);
    return true;
}

bool held_took_effect(struct held *held, const char *id, enum held_state goal,
                      struct applied *applied)
{
    struct error ignored;
    OWNED_JOURNAL struct journal last = {0};
    OWNED_PLAN(plan);
    if (!read_progress(held, id, &last, &ignored) || last.state != goal ||
        (goal == HELD_WAITING && !has_kept_any(&last)))
        return false;
    if (load_plan(held, id, &plan, &ignored))
        list_applied(&plan, applied);
    return true;
}

/* The contents go first, so that a kept set is never taken for one that waits. */
static bool drop(int folder, const char *id, struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    strings_add_owned(&names, text_format(CHANGESET_NAME, id));
    strings_add_owned(&names, text_format(PROGRESS_NAME, id));
    strings_add_owned(&names, text_format(UNFINISHED_PREFIX CHANGESET_NAME, id));
    strings_add_owned(&names, text_format(INPUTS_NAME, id));
    bool dropped = check_id(id, error);
    list_each (name, &names)
        dropped = dropped && folder_remove(folder, *name, error);
    return dropped;
}

/* Recovery needs the change set, so a transaction of it must end first. */
bool held_drop(struct held *held, const char *id, struct error *error)
{
    OWNED_FD int lock = -1;
    return (!transaction_is_open(held->folder, id) ||
            (lock = lock_and_recover(held, error)) >= 0) &&
           drop(held->folder, id, error);
}

bool held_discard(struct held *held, const char *id, struct error *error)
{
    OWNED_JOURNAL struct journal journal = {0};
    OWNED_FD int lock = -1;
    if (transaction_is_open(held->folder, id) && (lock = lock_and_recover(held, error)) < 0)
        return false;
    if (!read_progress(held, id, &journal, error))
        return false;
    if (journal.state != HELD_WAITING)
        return true;
    if (!has_kept_any(&journal))
        return drop(held->folder, id, error);
    journal.state = HELD_KEPT;
    return transaction_write_progress(held->folder, &journal, error);
}

static bool was_changed_since(int folder, const char *name, int64_t time)
{
    struct stat status;
    return fstatat(folder, name, &status, 0) == 0 && clock_milliseconds(status.st_mtim) >= time;
}

/* Under the lock, since an undo of it may begin at any moment. */
static bool drop_if_old(int folder, const char *id, int64_t before, struct error *error)
{
    OWNED_MEMORY char *changes = text_format(CHANGESET_NAME, id);
    OWNED_MEMORY char *progress = text_format(PROGRESS_NAME, id);
    OWNED_FD int lock = lock_folder(folder, LOCK_EX, error);
    return lock >= 0 && (was_changed_since(folder, changes, before) ||
                         was_changed_since(folder, progress, before) ||
                         transaction_is_open(folder, id) || drop(folder, id, error));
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
