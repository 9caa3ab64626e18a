/*
 * The second look. A keep or an undo is logged before the workspace is touched and again after,
 * and one that a crash cut short is carried out at the next start.
 */
#include "engine/gate/core.h"

#include "engine/base/file.h"
#include "engine/gate/policy.h"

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

static bool apply(void *context, void *applied, struct error *error)
{
    const struct entry *entry = context;
    const struct story *story = entry->story;
    const struct strings *paths = &story->reviewed.paths;
    struct held *held = entry->gate->held;
    if (!decide_check_workspace(entry, error))
        return false;
    if (story->last_event == EVENT_UNDOING)
        return held_undo(held, story->id, applied, error);
    if (is_keeping_early(story))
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

static void describe_conflict(const struct strings *paths, struct error *error)
{
    struct strings named = {paths->items,
                            paths->count < NAMED_CONFLICTS ? paths->count : NAMED_CONFLICTS};
    OWNED_MEMORY char *listed = strings_join(&named, ", ");
    error_format(error, "conflict: someone else has changed %s%s, so nothing was overwritten",
                 listed, paths->count > named.count ? " and more" : "");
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

static void on_applied(void *context, void *answer, const struct error *failure)
{
    struct entry *entry = context;
    struct gate *gate = entry->gate;
    struct story *story = entry->story;
    struct applied *applied = answer;
    struct ticket ticket = take(entry->ticket);
    struct error conflict;
    gate->applying = false;
    if (!failure && applied->conflicts.count > 0) {
        describe_conflict(&applied->conflicts, &conflict);
        failure = &conflict;
    }
    if (!failure && ticket.operator_serial && story->last_event == EVENT_KEEPING)
        remember_seen_files(entry, &applied->paths);
    if (!failure)
        log_success(entry, &applied->paths);
    else if (failure == &conflict && story->last_event == EVENT_KEEPING)
        log_ending(entry, EVENT_CONFLICT, &story->reviewed, NULL, &applied->conflicts);
    else
        log_ending(entry, EVENT_NOT_APPLIED, &story->not_applied, failure->text,
                   &applied->conflicts);
    if (failure && !ticket.operator_serial)
        gate_notice(gate, "the changes of %s were not applied: %s", entry->row.id, failure->text);
    operators_conclude(gate, ticket, failure);
}

bool review_apply_next(struct gate *gate)
{
    static const struct task_type dropping = {&no_answer, drop_discarded, on_dropped};
    static const struct task_type applying = {&applied_schema, apply, on_applied};
    struct entry *entry = TAILQ_FIRST(&gate->to_apply);
    struct error error;
    if (!entry || gate->applying)
        return false;
    TAILQ_REMOVE(&gate->to_apply, entry, work_link);
    gate->applying = true;
    if (!workspace_refresh(gate->workspace, &error))
        gate_break(gate, &error);
    else
        gate_task(gate, entry->dropping ? &dropping : &applying, entry);
    return true;
}
