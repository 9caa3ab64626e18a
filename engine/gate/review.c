/*
 * The second look. A keep or an undo is logged before the workspace is touched and again after,
 * and one that a crash of the gate cut short is carried out at the next start. One that fails is
 * rolled back before anyone hears of it, and is over.
 */
#include "engine/gate/core.h"

#include "engine/base/file.h"
#include "engine/model/policy.h"

enum { SEEN_FILES_LIMIT = 2000, NAMED_CONFLICTS = 5 };

void review_queue(struct entry *entry)
{
    TAILQ_INSERT_TAIL(&entry->gate->to_apply, entry, work_link);
}

static void announce_work(struct entry *entry, enum event event, struct ticket ticket)
{
    entry->ticket = ticket;
    if (journal_event(entry, event))
        review_queue(entry);
}

static bool check_paths(const struct story *story, const struct strings *paths, struct error *error)
{
    const struct changes *changes = &story->finished.changes;
    size_t at = 0; /* paths tend to come in the changes' order, so each search resumes */
    list_each (path, paths) {
        size_t tried = 0;
        for (; tried < changes->count && !path_below(*path, changes->items[at].path); tried++)
            at = (at + 1) % changes->count;
        if (tried == changes->count)
            return error_set(error, "%s did not change %s", story->id, *path);
    }
    return true;
}

bool review_keep(struct entry *entry, const struct actor *actor, const struct strings *paths,
                 struct ticket ticket, struct error *error)
{
    struct story *story = entry->story;
    OWNED_STRINGS struct strings chosen = {0};
    list_each (path, paths)
        strings_add_owned(&chosen, path_tidy(*path));
    if (!story_allows(story, EVENT_KEEPING, error) || !decide_check_workspace(entry, error) ||
        !check_paths(story, &chosen, error))
        return false;
    remark_set(&story->reviewed, actor, NULL);
    strings_add_all(&story->reviewed.paths, &chosen);
    announce_work(entry, EVENT_KEEPING, ticket);
    return true;
}

bool review_undo(struct entry *entry, const struct actor *actor, struct ticket ticket,
                 struct error *error)
{
    if (!story_allows(entry->story, EVENT_UNDOING, error) || !decide_check_workspace(entry, error))
        return false;
    if (entry->dropping)
        return error_set(error, "the rest of %s is still being discarded; try again",
                         entry->row.id);
    if (!entry->gate->settings->workspace)
        return error_set(error,
                         "the files of %s went to its proposer; there is no workspace to restore",
                         entry->row.id);
    remark_set(&entry->story->undone, actor, NULL);
    announce_work(entry, EVENT_UNDOING, ticket);
    return true;
}

static bool drop_discarded(void *context, UNUSED void *answer, struct error *error)
{
    const struct entry *entry = context;
    return held_discard(entry->gate->held, entry->row.id, error);
}

static void on_dropped(void *context, UNUSED void *answer, const struct error *failure)
{
    struct entry *entry = context;
    if (failure)
        gate_notice(entry->gate, "cannot remove discarded files: %s", failure->text);
    entry->gate->applying = false;
    entry->dropping = false;
    entry->holds--;
    journal_visit(entry);
}

bool review_discard(struct entry *entry, const struct actor *actor, const char *message,
                    struct error *error)
{
    if (!story_allows(entry->story, EVENT_DISCARDED, error))
        return false;
    remark_set(&entry->story->reviewed, actor, message);
    if (journal_event(entry, EVENT_DISCARDED)) {
        entry->holds++;
        entry->dropping = true;
        review_queue(entry);
    }
    return true;
}

void review_by_policy(struct entry *entry)
{
    const struct story *story = entry->story;
    OWNED_STRINGS struct strings paths = {0};
    const char *policy;
    enum changes_verdict verdict = policy_judge_changes(entry->gate->settings, story, &policy,
                                                        &paths);
    struct actor actor = policy                       ? gate_actor(entry->gate, policy)
                         : verdict == VERDICT_DISCARD ? story->cancelled.actor
                                                      : story->decided.actor;
    struct error error;
    if (verdict == VERDICT_KEEP)
        strings_free(&paths);
    if (verdict == VERDICT_DISCARD)
        review_discard(entry, &actor, NULL, &error);
    else if (verdict != VERDICT_HOLD)
        review_keep(entry, &actor, &paths, (struct ticket){0}, &error);
}

/* --keep-new names paths only when others are left to wait. */
static bool is_keeping_early(const struct story *story)
{
    return story->reviewed.paths.count > 0 && text_equal(story->reviewed.actor.by, KEEP_NEW_POLICY);
}

/* The state that the announced work leads to. */
static enum held_state goal_of(const struct story *story)
{
    if (story->last_event == EVENT_UNDOING)
        return HELD_UNDONE;
    return is_keeping_early(story) ? HELD_WAITING : HELD_KEPT;
}

/* A keep or an undo under way. */
struct application {
    struct entry *entry;
    struct error failure;
};

static bool apply(void *context, void *applied, struct error *error)
{
    const struct entry *entry = ((struct application *)context)->entry;
    const struct story *story = entry->story;
    const struct strings *paths = &story->reviewed.paths;
    struct held *held = entry->gate->held;
    if (!decide_check_workspace(entry, error))
        return false;
    if (goal_of(story) == HELD_UNDONE)
        return held_undo(held, story->id, applied, error);
    if (goal_of(story) == HELD_WAITING)
        return held_keep_early(held, story->id, paths, applied, error);
    return held_keep(held, story->id, paths->count > 0 ? paths : NULL, applied, error);
}

static void remember_seen_files(struct entry *entry, const struct strings *kept)
{
    struct strings *seen = &entry->gate->seen_files;
    const struct changes *changes = &entry->story->finished.changes;
    if (seen->count + changes->count > SEEN_FILES_LIMIT)
        strings_free(seen);
    list_each (change, changes) {
        if (change->after.sha256 && changes->count <= SEEN_FILES_LIMIT &&
            strings_contain(kept, change->path))
            strings_add(seen, change->after.sha256);
    }
}

static void describe_conflict(const struct applied *applied, struct error *error)
{
    const struct strings *paths = &applied->conflicts;
    struct strings named = {paths->items,
                            paths->count < NAMED_CONFLICTS ? paths->count : NAMED_CONFLICTS};
    OWNED_MEMORY char *listed = strings_join(&named, ", ");
    const char *more = paths->count > named.count ? " and more" : "";
    if (applied->in_use)
        error_format(error,
                     "conflict: another process is using %s%s (open for writing or locked, or "
                     "beside a database that is), so nothing was overwritten; close it first",
                     listed, more);
    else
        error_format(error, "conflict: someone else has changed %s%s, so nothing was overwritten",
                     listed, more);
}

/* The remark that announced the work says whose it is. */
static void log_ending(struct entry *entry, enum event event, struct remark *remark,
                       const char *message, struct strings *paths)
{
    const struct story *story = entry->story;
    const struct remark *announced = story->last_event == EVENT_UNDOING ? &story->undone
                                                                        : &story->reviewed;
    remark_set(remark, &announced->actor, message);
    remark->paths = take(*paths);
    journal_event(entry, event);
}

static void log_success(struct entry *entry, struct strings *paths)
{
    struct story *story = entry->story;
    if (story->last_event == EVENT_UNDOING) {
        log_ending(entry, EVENT_UNDONE, &story->undone, NULL, paths);
    } else if (is_keeping_early(story)) {
        log_ending(entry, EVENT_KEPT_NEW, &story->kept_new, NULL, paths);
        review_by_policy(entry);
    } else {
        log_ending(entry, EVENT_KEPT, &story->reviewed, NULL, paths);
    }
}

static void conclude(struct entry *entry, struct applied *applied, const struct error *failure)
{
    struct gate *gate = entry->gate;
    struct story *story = entry->story;
    struct ticket ticket = take(entry->ticket);
    struct error conflict;
    gate->applying = false;
    if (!failure && applied->conflicts.count > 0) {
        describe_conflict(applied, &conflict);
        failure = &conflict;
    }
    if (!failure && ticket.operator_serial && story->last_event == EVENT_KEEPING)
        remember_seen_files(entry, &applied->paths);
    if (!failure)
        log_success(entry, &applied->paths);
    else if (failure == &conflict && story->last_event == EVENT_KEEPING)
        log_ending(entry, EVENT_CONFLICT, &story->conflict, applied->in_use ? conflict.text : NULL,
                   &applied->conflicts);
    else
        log_ending(entry, EVENT_NOT_APPLIED, &story->not_applied, failure->text,
                   &applied->conflicts);
    if (failure && !ticket.operator_serial)
        gate_notice(gate, "the changes of %s were not applied: %s", entry->row.id, failure->text);
    operators_conclude(gate, ticket, failure);
}

static bool roll_back(void *context, UNUSED void *answer, struct error *error)
{
    return held_settle(((struct application *)context)->entry->gate->held, error);
}

/* A task may have died after its work took effect, and the log must say what is so. */
static void on_rolled_back(void *context, UNUSED void *answer, const struct error *failure)
{
    OWNED_MEMORY struct application *application = context;
    struct entry *entry = application->entry;
    struct applied applied = {0};
    if (failure)
        gate_notice(entry->gate, "no script can run for now: %s", failure->text);
    bool took_effect = held_took_effect(entry->gate->held, entry->row.id, goal_of(entry->story),
                                        &applied);
    conclude(entry, &applied, took_effect ? NULL : &application->failure);
    schema_free(&applied_schema, &applied);
}

static void fail(struct application *application, const struct error *failure)
{
    static const struct task_type rolling_back = {&no_answer, roll_back, on_rolled_back};
    application->failure = *failure;
    gate_task(application->entry->gate, &rolling_back, application);
}

static void on_applied(void *context, void *applied, const struct error *failure)
{
    struct application *application = context;
    if (failure) {
        fail(application, failure);
        return;
    }
    conclude(application->entry, applied, NULL);
    free(application);
}

static void begin_applying(void *context, const struct error *failure)
{
    static const struct task_type applying = {&applied_schema, apply, on_applied};
    struct application *application = context;
    if (failure)
        fail(application, failure);
    else
        gate_task(application->entry->gate, &applying, application);
}

bool review_apply_next(struct gate *gate)
{
    static const struct task_type dropping = {&no_answer, drop_discarded, on_dropped};
    struct entry *entry = TAILQ_FIRST(&gate->to_apply);
    if (!entry || gate->applying)
        return false;
    TAILQ_REMOVE(&gate->to_apply, entry, work_link);
    gate->applying = true;
    if (entry->dropping) {
        gate_task(gate, &dropping, entry);
        return true;
    }
    struct application *application = NEW(struct application);
    application->entry = entry;
    gate_refresh(gate, begin_applying, application);
    return true;
}
