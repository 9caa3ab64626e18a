/*
 * Two names in the held folder tell recovery how far a transaction came:
 *
 *   journal      temporary names may exist, and read-only folders may be writable: clean up
 *   swapping     a second name for the journal. Units may be swapped: first swap them back
 *
 * The commit is the rename of `swapping` to ID.progress.
 */
#include "engine/workspace/apply/transaction.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "engine/base/file.h"
#include "engine/workspace/apply/apply.h"
#include "engine/workspace/node.h"

#define JOURNAL "journal"
#define SWAPPING "swapping"

static bool journal_read(int folder, const char *name, struct journal *journal, struct error *error)
{
    OWNED_BUFFER struct buffer text = {0};
    if (!file_read(folder, name, INT32_MAX, &text, error))
        return false;
    OWNED_JSON json_t *json = json_parse_object(text.data, text.size, error);
    return (json && changeset_check_format(json, error) &&
            schema_from_json(&journal_schema, json, journal, error)) ||
           error_wrap(error, "held/%s", name);
}

static struct buffer journal_text(const struct journal *journal)
{
    OWNED_JSON json_t *json = schema_to_json(&journal_schema, journal);
    struct buffer text = {0};
    json_write(&text, json);
    return text;
}

bool transaction_read_progress(int folder, const char *id, struct journal *journal,
                               struct error *error)
{
    OWNED_MEMORY char *name = text_format(PROGRESS_NAME, id);
    *journal = (struct journal){.format = HELD_FORMAT, .id = text_copy(id), .state = HELD_WAITING};
    return journal_read(folder, name, journal, error) || error->number == ENOENT;
}

bool transaction_write_progress(int folder, const struct journal *journal, struct error *error)
{
    OWNED_MEMORY char *name = text_format(PROGRESS_NAME, journal->id);
    OWNED_BUFFER struct buffer text = journal_text(journal);
    return file_replace(folder, name, text.data, text.size, 0600, error);
}

static bool write_journal(int folder, const struct journal *journal, struct error *error)
{
    OWNED_BUFFER struct buffer text = journal_text(journal);
    OWNED_FD int file = openat(folder, JOURNAL, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return error_system(error, "cannot create the journal");
    if (!fd_write_all(file, text.data, text.size, error))
        return error_wrap(error, "the journal");
    return fsync(file) == 0 || error_system(error, "cannot sync the journal");
}

/* `result` is that of a call that changed a name in the folder. */
static bool sync_after(int folder, int result, struct error *error)
{
    return (result == 0 && fsync(folder) == 0) || error_system(error, "cannot update the journal");
}

/* One file system stores changes to names in order, so there the clean-up needs no sync. */
static bool clean_up(int folder, const struct plan *plan, bool committed, struct error *error)
{
    struct stat ours;
    struct stat theirs;
    bool together = fstat(folder, &ours) == 0 && fstat(plan->top, &theirs) == 0 &&
                    ours.st_dev == theirs.st_dev;
    return apply_clean_up(plan, committed, !together, error);
}

static bool remove_journal(int folder, struct error *error)
{
    return unlinkat(folder, JOURNAL, 0) == 0 || error_system(error, "cannot remove the journal");
}

/* Sets `committed` even if it then fails. */
static bool try_to_commit(int folder, const struct plan *plan, struct applied *applied,
                          bool *committed, struct error *error)
{
    /* 1. The journal comes first, since only it tells recovery what there is to clean up. */
    if (!write_journal(folder, &plan->journal, error))
        return false;
    /* 2. Staging makes only new names. A crash or a full disk here costs nobody a file. */
    if (!apply_make_writable(plan, error) || !apply_stage(plan, &applied->conflicts, error))
        return false;
    if (applied->conflicts.count)
        return true;
    /* 3. Only now that every unit is whole on disk can recovery tell a swapped one by content. */
    if (!sync_after(folder, linkat(folder, JOURNAL, folder, SWAPPING, 0), error))
        return false;
    /* 4. Swaps destroy nothing: each old file lives on under its unit's temporary name. */
    if (!apply_swap(plan, &applied->conflicts, error))
        return false;
    /* 5. Nobody can open the old files by their own names now, so no edit can follow this check. */
    if (!applied->conflicts.count && !plan_check_after(plan, applied, error))
        return false;
    if (applied->conflicts.count)
        return true;
    /* 6. The swaps are on disk. One rename both records the outcome and calls off the rollback. */
    OWNED_MEMORY char *progress = text_format(PROGRESS_NAME, plan->journal.id);
    int result = renameat(folder, SWAPPING, folder, progress);
    *committed = result == 0;
    return sync_after(folder, result, error);
}

static bool open_workspace(struct plan *plan, const struct workspace *workspace,
                           struct error *error)
{
    if (!text_equal(plan->set.workspace, workspace_settings(workspace)->path))
        return error_set(error, "these changes belong to the workspace %s", plan->set.workspace);
    if (!plan_open_workspace(plan, error))
        return false;
    int64_t birth = node_birth(plan->top);
    return !birth || !plan->set.workspace_birth || birth == plan->set.workspace_birth ||
           error_set(error,
                     "the workspace %s has been replaced by another folder since the run; put "
                     "it back, or apply `signoff show %s --patch` by hand",
                     plan->set.workspace, plan->journal.id);
}

bool transaction_run(int folder, struct plan *plan, const struct workspace *workspace,
                     struct applied *applied, struct error *error)
{
    if (!open_workspace(plan, workspace, error) ||
        !plan_check_before(plan, workspace, applied, error))
        return false;
    if (applied->conflicts.count)
        return true;
    struct error later;
    bool committed = false;
    bool went_well = try_to_commit(folder, plan, applied, &committed, error);
    /* 7. The old files go only once the commit is on disk, and the journal goes last. */
    if (went_well && committed && clean_up(folder, plan, true, &later) &&
        remove_journal(folder, &later))
        return true;
    /* A conflict or a failure ends as a crash does. What is committed stands in any case. */
    if (transaction_recover(folder, &later) || committed)
        return went_well || committed;
    *error = later;
    return false;
}

/* `swapping` goes before the temporary names do, since swapping back judges by them. */
static bool roll_back(int folder, const struct plan *plan, struct error *error)
{
    if (faccessat(folder, SWAPPING, F_OK, 0) < 0)
        return errno == ENOENT || error_system(error, "cannot read the journal");
    return apply_swap_back(plan, error) && sync_after(folder, unlinkat(folder, SWAPPING, 0), error);
}

/* Every step can be repeated, so a crash during recovery is one more crash. */
static bool recover(int folder, struct plan *plan, struct error *error)
{
    OWNED_JOURNAL struct journal last = {0};
    if (!plan_load(plan, folder, error) || !plan_open_workspace(plan, error) ||
        !transaction_read_progress(folder, plan->journal.id, &last, error) ||
        !roll_back(folder, plan, error))
        return false;
    /* The crash may have come between the commit and its sync. */
    if (!sync_after(folder, 0, error))
        return false;
    bool clean = apply_make_writable(plan, error);
    clean &= clean_up(folder, plan, text_equal(last.token, plan->journal.token), error);
    /* A clean-up that cannot be done must not stop every later keep, unless it waits for room. */
    return (clean || (error->number != ENOSPC && error->number != EDQUOT)) &&
           remove_journal(folder, error);
}

/* Nothing is done before the journal is whole, so one that is cut short means nothing. */
static bool is_torn(int folder)
{
    struct error error;
    OWNED_BUFFER struct buffer text = {0};
    if (!file_read(folder, JOURNAL, INT32_MAX, &text, &error))
        return false;
    OWNED_JSON json_t *json = json_parse_object(text.data, text.size, &error);
    return !json && faccessat(folder, SWAPPING, F_OK, 0) < 0;
}

bool transaction_recover(int folder, struct error *error)
{
    OWNED_PLAN(plan);
    bool found = journal_read(folder, JOURNAL, &plan.journal, error);
    if (!found && error->number == ENOENT)
        return true;
    return (found ? recover(folder, &plan, error)
                  : is_torn(folder) && remove_journal(folder, error)) ||
           error_wrap(error, "a keep or an undo was cut short, and cannot be cleared up yet");
}

bool transaction_is_open(int folder, const char *id)
{
    struct error ignored;
    OWNED_JOURNAL struct journal journal = {0};
    return id ? journal_read(folder, JOURNAL, &journal, &ignored) && text_equal(journal.id, id)
              : faccessat(folder, JOURNAL, F_OK, 0) == 0;
}
