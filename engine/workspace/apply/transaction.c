#include "engine/workspace/apply/transaction.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "engine/base/file.h"
#include "engine/workspace/apply/check.h"
#include "engine/workspace/apply/in_use.h"
#include "engine/workspace/apply/settle.h"
#include "engine/workspace/apply/stage.h"
#include "engine/workspace/apply/swap.h"

#define JOURNAL "journal"
#define SWAPPING "swapping"

char *transaction_progress_name(const char *id)
{
    return text_format("%s.progress", id);
}

static struct buffer spell(const struct journal *journal)
{
    OWNED_JSON json_t *json = schema_to_json(&journal_schema, journal);
    struct buffer text = {0};
    json_write(&text, json);
    return text;
}

bool transaction_record(int folder, const struct journal *journal, struct error *error)
{
    OWNED_MEMORY char *name = transaction_progress_name(journal->id);
    OWNED_BUFFER struct buffer text = spell(journal);
    return file_replace(folder, name, text.data, text.size, 0600, error);
}

static bool begin(int folder, const struct journal *journal, struct error *error)
{
    OWNED_BUFFER struct buffer text = spell(journal);
    OWNED_FD int file = openat(folder, JOURNAL, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return error_system(error, "cannot create the journal");
    if (!fd_write_all(file, text.data, text.size, error))
        return error_wrap(error, "the journal");
    return fsync(file) == 0 || error_system(error, "cannot sync the journal");
}

/* `result` is that of a call that changed a name in the folder. */
static bool advance(int folder, int result, struct error *error)
{
    return (result == 0 && fsync(folder) == 0) || error_system(error, "cannot update the journal");
}

static bool stage_all(const struct plan *plan, struct error *error)
{
    OWNED_FLUSH struct flush flush = {0};
    list_each (delta, &plan->set.deltas) {
        if (plan_starts_unit(plan, delta) && !stage_unit(plan, delta, &flush, error))
            return false;
    }
    return flush_finish(&flush, error);
}

/* What was displaced is checked afterwards, when nobody can reach it by its name any more. */
static bool swap_all(const struct plan *plan, struct applied *applied, struct error *error)
{
    struct strings *conflicts = &applied->conflicts;
    OWNED_FLUSH struct flush flush = {0};
    list_each (delta, &plan->set.deltas) {
        if (plan_starts_unit(plan, delta) && !swap_in(plan, delta, &flush, conflicts, error))
            return false;
        if (conflicts->count)
            return true;
    }
    if (!flush_finish(&flush, error))
        return false;
    if (in_use_find(plan, STAGED, applied))
        return true;
    list_each (delta, &plan->set.deltas) {
        if (plan_starts_unit(plan, delta) &&
            !check_unit(plan, delta, STAGED, false, conflicts, error))
            return false;
    }
    return true;
}

static bool roll_back(int folder, const struct plan *plan, struct error *error)
{
    OWNED_FLUSH struct flush flush = {0};
    if (faccessat(folder, SWAPPING, F_OK, 0) < 0)
        return errno == ENOENT || error_system(error, "cannot read the journal");
    list_each (delta, &plan->set.deltas) {
        if (plan_starts_unit(plan, delta) && !swap_back(plan, delta, &flush, error))
            return false;
    }
    return flush_finish(&flush, error) && advance(folder, unlinkat(folder, SWAPPING, 0), error);
}

/* One file system stores changes to names in order, so there the tidying needs no sync. */
static bool tidy(int folder, const struct plan *plan, bool took_effect, struct error *error)
{
    OWNED_FLUSH struct flush flush = {0};
    struct stat ours;
    struct stat theirs;
    bool together = fstat(folder, &ours) == 0 && fstat(plan->top, &theirs) == 0 &&
                    ours.st_dev == theirs.st_dev;
    return settle_round(plan, took_effect, together ? NULL : &flush, error) &&
           flush_finish(&flush, error);
}

static bool end(int folder, struct error *error)
{
    return unlinkat(folder, JOURNAL, 0) == 0 || error_system(error, "cannot remove the journal");
}

/* Sets `took_effect` even if it fails. */
static bool attempt(int folder, const struct plan *plan, struct applied *applied, bool *took_effect,
                    struct error *error)
{
    OWNED_MEMORY char *progress = transaction_progress_name(plan->journal.id);
    if (!begin(folder, &plan->journal, error) || !settle_unlock(plan, error) ||
        !stage_all(plan, error) ||
        !advance(folder, linkat(folder, JOURNAL, folder, SWAPPING, 0), error) ||
        !swap_all(plan, applied, error))
        return false;
    if (applied->conflicts.count)
        return true;
    int result = renameat(folder, SWAPPING, folder, progress);
    *took_effect = result == 0;
    return advance(folder, result, error);
}

bool transaction_run(int folder, const struct plan *plan, struct applied *applied,
                     struct error *error)
{
    struct error later;
    bool took_effect = false;
    bool went_well = attempt(folder, plan, applied, &took_effect, error);
    if (went_well && took_effect && tidy(folder, plan, true, &later) && end(folder, &later))
        return true;
    if (transaction_recover(folder, &later) || took_effect)
        return went_well || took_effect;
    *error = later;
    return false;
}

static bool has_taken_effect(int folder, const struct journal *journal, bool *took_effect,
                             struct error *error)
{
    OWNED_MEMORY char *name = transaction_progress_name(journal->id);
    OWNED_JOURNAL struct journal last = {0};
    if (!journal_read(folder, name, &last, error) && error->number != ENOENT)
        return false;
    *took_effect = text_equal(last.token, journal->token);
    return true;
}

/* Tidying that cannot be done must not stop every later keep, unless it only waits for room. */
static bool recover(int folder, struct plan *plan, struct error *error)
{
    bool took_effect;
    if (!plan_load(plan, folder, error) || !plan_open_workspace(plan, error) ||
        !has_taken_effect(folder, &plan->journal, &took_effect, error) ||
        !roll_back(folder, plan, error) || !advance(folder, 0, error))
        return false;
    bool tidied = settle_unlock(plan, error);
    tidied &= tidy(folder, plan, took_effect, error);
    return (tidied || (error->number != ENOSPC && error->number != EDQUOT)) && end(folder, error);
}

/* Nothing is done before the journal is whole, so one that is cut short means nothing. */
static bool is_cut_short(int folder)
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
    return (found ? recover(folder, &plan, error) : is_cut_short(folder) && end(folder, error)) ||
           error_wrap(error, "a keep or an undo was cut short, and cannot be cleared up yet");
}

bool transaction_exists(int folder)
{
    return faccessat(folder, JOURNAL, F_OK, 0) == 0;
}

bool transaction_concerns(int folder, const char *id)
{
    struct error ignored;
    OWNED_JOURNAL struct journal journal = {0};
    return journal_read(folder, JOURNAL, &journal, &ignored) && text_equal(journal.id, id);
}
