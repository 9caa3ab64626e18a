#include "engine/gate/review.h"

#include "engine/audit/stories.h"
#include "engine/base/path.h"

enum { SEEN_FILES_LIMIT = 2000, NAMED_CONFLICTS = 5 };

/* Work on an entry's held changes that a record has announced. It holds the entry. */
struct application {
    struct review *review;
    struct entry *entry;
    enum event event; /* EVENT_KEEPING, EVENT_UNDOING or EVENT_DISCARDED */
    struct ticket ticket;
    struct error failure;
    STAILQ_ENTRY(application) link;
};

/* The workspace has one writer at a time, so applications take turns. */
struct review {
    struct parts *parts;
    struct sessions *sessions;
    STAILQ_HEAD(, application) applications;
    bool is_applying; /* the first */
};

struct review *review_new(struct sessions *sessions)
{
    struct review *review = NEW(struct review);
    *review = (struct review){sessions->parts, sessions};
    STAILQ_INIT(&review->applications);
    return review;
}

static void end_first(struct review *review)
{
    OWNED_MEMORY struct application *first = STAILQ_FIRST(&review->applications);
    STAILQ_REMOVE_HEAD(&review->applications, link);
    review->is_applying = false;
    entry_release(first->entry);
}

void review_free(struct review *review)
{
    while (!review_is_idle(review))
        end_first(review);
    free(review);
}

bool review_is_idle(const struct review *review)
{
    return STAILQ_EMPTY(&review->applications);
}

/* Queues what the entry's last record announced. */
static void queue_application(struct review *review, struct entry *entry, struct ticket ticket)
{
    struct application *application = NEW(struct application);
    *application = (struct application){review, entry, entry->story->last_event, ticket};
    entry_hold(entry);
    STAILQ_INSERT_TAIL(&review->applications, application, link);
}

bool review_discard(struct review *review, struct entry *entry, const struct vote *vote,
                    struct error *error)
{
    if (!story_allows(entry->story, EVENT_DISCARDED, error))
        return false;
    if (entry_vote(entry, EVENT_DISCARDED, vote))
        queue_application(review, entry, (struct ticket){0});
    return true;
}

bool review_undo(struct review *review, struct entry *entry, const struct actor *actor,
                 struct ticket ticket, struct error *error)
{
    if (!story_allows(entry->story, EVENT_UNDOING, error) ||
        !parts_check_workspace(review->parts, entry->story, error))
        return false;
    if (!review->parts->settings->workspace)
        return error_set(error,
                         "the files of %s went to its proposer; there is no workspace to restore",
                         entry->row.id);
    if (entry_remark(entry, EVENT_UNDOING, actor, NULL))
        queue_application(review, entry, ticket);
    return true;
}

/* A vote on the changes, which takes reading all of them to make: an operator's, or the policy's.
 */
struct ballot {
    struct review *review;
    struct entry *entry;
    struct vote vote; /* the operator's; else zeroed */
    struct ticket ticket;
    bool is_unseen;
};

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

static bool check_no_warning(const struct story *story, struct error *error)
{
    list_each (change, &story->finished.changes) {
        if (change->warning)
            return error_set(error, "look at %s first, in `signoff show %s`: %s", change->path,
                             story->id, change->warning);
    }
    return true;
}

static bool fill_ballot(void *context, void *answer, struct error *error)
{
    const struct ballot *ballot = context;
    const struct parts *parts = ballot->review->parts;
    struct story *story = ballot->entry->story;
    struct vote *vote = answer;
    if (!story_load(parts->blobs, story, error) ||
        !check_paths(story, &ballot->vote.paths, error) ||
        (ballot->is_unseen && !check_no_warning(story, error)))
        return false;
    if (ballot->vote.actor.kind)
        schema_copy(&vote_schema, vote, &ballot->vote);
    else
        vote->in_favour = policy_vote_on_keep(&parts->policy, story, vote) == POLICY_APPROVE;
    story_part_unload(parts->blobs, &vote_schema, vote, "paths");
    return true;
}

static bool cast(const struct ballot *ballot, struct vote *vote, struct error *error)
{
    struct entry *entry = ballot->entry;
    if (!vote->actor.kind)
        return true; /* the policy leaves it to a person */
    if (!take(vote->in_favour))
        return review_discard(ballot->review, entry, vote, error);
    if (!story_allows(entry->story, EVENT_KEEPING, error) ||
        !parts_check_workspace(ballot->review->parts, entry->story, error))
        return false;
    if (entry_vote(entry, EVENT_KEEPING, vote))
        queue_application(ballot->review, entry, ballot->ticket);
    return true;
}

static void on_ballot_filled(void *context, void *vote, const struct error *failure)
{
    OWNED_MEMORY struct ballot *ballot = context;
    struct error error;
    entry_set_busy(ballot->entry, false);
    if (failure || !cast(ballot, vote, &error))
        ticket_conclude(ballot->ticket, failure ?: &error);
    entry_release(ballot->entry);
    schema_free(&vote_schema, &ballot->vote);
}

/* Takes its vote. */
static void start_ballot(struct ballot given)
{
    static const struct task_type type = {&vote_schema, fill_ballot, on_ballot_filled};
    struct ballot *ballot = NEW(struct ballot);
    *ballot = given;
    entry_hold(given.entry);
    entry_set_busy(given.entry, true);
    task_group_run(&given.review->parts->tasks, story_overflows(given.entry->story), &type, ballot);
}

void review_by_policy(struct review *review, struct entry *entry)
{
    start_ballot((struct ballot){review, entry});
}

bool review_keep_unseen(struct review *review, struct entry *entry, const struct actor *actor,
                        struct ticket ticket, struct error *error)
{
    if (!story_allows(entry->story, EVENT_KEEPING, error))
        return false;
    start_ballot(
        (struct ballot){review, entry, {.in_favour = true, .actor = *actor}, ticket, true});
    return true;
}

bool review_keep(struct review *review, struct entry *entry, const struct actor *actor,
                 const struct control_request *request, struct ticket ticket, struct error *error)
{
    if (!entry_check(entry, EVENT_KEEPING, QUESTION_KEEP, request->digest, error))
        return false;
    struct vote vote = {.in_favour = true, .actor = *actor, .message = text_copy(request->text)};
    list_each (path, &request->paths)
        strings_add_owned(&vote.paths, path_tidy(*path));
    start_ballot((struct ballot){review, entry, vote, ticket});
    return true;
}

/* A policy that the gate now has does not reach back; the terms of an approval or withdrawal do. */
void review_resume(struct review *review, struct entry *entry)
{
    const struct story *story = entry->story;
    if (story->last_event == EVENT_KEEPING || story->last_event == EVENT_UNDOING)
        queue_application(review, entry, (struct ticket){0});
    else if (story->status == STATUS_HELD && story->last_event == EVENT_FINISHED &&
             (story_vote(story, QUESTION_RUN)->keep ||
              story->cancelled.actor.kind == ACTOR_PROPOSER))
        review_by_policy(review, entry);
}

/* How an application ended, as the event and the remark to log. */
struct ending {
    enum event event;
    struct remark remark;
    char *refusal; /* for the operator, if nothing was changed */
};

static const struct schema ending_schema = SCHEMA(ending,
    FIELD(ending, event, FIELD_CHOICE, .choices = event_names),
    FIELD(ending, remark, FIELD_OBJECT, .schema = &remark_schema),
    FIELD(ending, refusal, FIELD_STRING));

/* The state that the announced work leads to. */
static enum held_state goal_of(const struct application *application)
{
    if (application->event == EVENT_UNDOING)
        return HELD_UNDONE;
    return policy_keeps_early(story_vote(application->entry->story, QUESTION_KEEP)) ? HELD_WAITING
                                                                                    : HELD_KEPT;
}

static char *describe_conflict(const struct applied *applied)
{
    const struct strings *paths = &applied->conflicts;
    struct strings named = {paths->items,
                            paths->count < NAMED_CONFLICTS ? paths->count : NAMED_CONFLICTS};
    OWNED_MEMORY char *listed = strings_join(&named, ", ");
    const char *more = paths->count > named.count ? " and more" : "";
    if (applied->in_use)
        return text_format("conflict: another process is using %s%s (open for writing or locked, "
                           "or beside a database that is), so nothing was overwritten; close it "
                           "first",
                           listed, more);
    return text_format("conflict: someone else has changed %s%s, so nothing was overwritten",
                       listed, more);
}

/* Takes what was applied. */
static void describe_ending(const struct application *application, struct applied *applied,
                            struct ending *ending)
{
    static const enum event successes[] = {
        [HELD_WAITING] = EVENT_KEPT_NEW, [HELD_KEPT] = EVENT_KEPT, [HELD_UNDONE] = EVENT_UNDONE};
    bool is_keep = application->event == EVENT_KEEPING;
    if (applied->conflicts.count == 0) {
        ending->event = successes[goal_of(application)];
        ending->remark.paths = take(applied->paths);
    } else {
        ending->event = is_keep ? EVENT_CONFLICT : EVENT_NOT_APPLIED;
        ending->refusal = describe_conflict(applied);
        ending->remark.message = !is_keep || applied->in_use ? text_copy(ending->refusal) : NULL;
        ending->remark.paths = take(applied->conflicts);
    }
    schema_free(&applied_schema, applied);
    story_part_unload(application->review->parts->blobs, &remark_schema, &ending->remark, "paths");
}

static bool apply(void *context, void *ending, struct error *error)
{
    const struct application *application = context;
    const struct parts *parts = application->review->parts;
    struct story *story = application->entry->story;
    const struct vote *vote = story_vote(story, QUESTION_KEEP);
    enum held_state goal = goal_of(application);
    struct applied applied = {0};
    if (!parts_check_workspace(parts, story, error) ||
        (goal != HELD_UNDONE && vote->overflow.count > 0 &&
         !story_load(parts->blobs, story, error)))
        return false;
    const struct strings *chosen = vote->paths.count > 0 ? &vote->paths : NULL;
    bool worked = goal == HELD_UNDONE ? held_undo(parts->held, story->id, &applied, error)
                  : goal == HELD_WAITING
                      ? held_keep_early(parts->held, story->id, chosen, &applied, error)
                      : held_keep(parts->held, story->id, chosen, &applied, error);
    describe_ending(application, &applied, ending);
    return worked;
}

static void remember_seen_files(struct strings *seen, const struct changes *changes,
                                const struct strings *kept)
{
    if (seen->count + changes->count > SEEN_FILES_LIMIT)
        strings_free(seen);
    list_each (change, changes) {
        if (change->after.sha256 && changes->count <= SEEN_FILES_LIMIT &&
            strings_contain(kept, change->path))
            strings_add(seen, change->after.sha256);
    }
}

static void conclude(struct application *application, struct ending *ending)
{
    struct review *review = application->review;
    struct entry *entry = application->entry;
    const struct story *story = entry->story;
    struct ticket ticket = application->ticket;
    ending->remark.actor = application->event == EVENT_UNDOING
                               ? story->undone.actor
                               : story_vote(story, QUESTION_KEEP)->actor;
    if (ending->event == EVENT_KEPT && ticket.server && !story_is_fetch(story))
        remember_seen_files(&review->parts->seen_files, &story->finished.changes,
                            &ending->remark.paths);
    entry_record(entry, ending->event, &ending->remark);
    if (ending->refusal && !ticket.server)
        parts_notice(review->parts, "the changes of %s were not applied: %s", entry->row.id,
                     ending->refusal);
    ticket_conclude_with(ticket, ending->refusal);
    sessions_settle(review->sessions, story);
    end_first(review);
    if (ending->event == EVENT_KEPT_NEW)
        review_by_policy(review, entry);
}

static bool roll_back(void *context, UNUSED void *answer, struct error *error)
{
    return held_settle(((struct application *)context)->review->parts->held, error);
}

/* A task may have died after its work took effect, and the log must say what is so. */
static void on_rolled_back(void *context, UNUSED void *answer, const struct error *failure)
{
    struct application *application = context;
    const struct parts *parts = application->review->parts;
    struct applied applied = {0};
    struct ending ending = {EVENT_NOT_APPLIED};
    if (failure)
        parts_notice(parts, "no script can run for now: %s", failure->text);
    if (held_took_effect(parts->held, application->entry->row.id, goal_of(application), &applied)) {
        describe_ending(application, &applied, &ending);
    } else {
        ending.refusal = text_copy(application->failure.text);
        ending.remark.message = text_copy(ending.refusal);
    }
    conclude(application, &ending);
    schema_free(&applied_schema, &applied);
    schema_free(&ending_schema, &ending);
}

static void on_applied(void *context, void *ending, const struct error *failure)
{
    static const struct task_type rolling_back = {&no_answer, roll_back, on_rolled_back};
    struct application *application = context;
    if (!failure) {
        conclude(application, ending);
        return;
    }
    application->failure = *failure;
    task_group_start(&application->review->parts->tasks, &rolling_back, application);
}

static bool remove_discarded(void *context, UNUSED void *answer, struct error *error)
{
    const struct application *application = context;
    return held_discard(application->review->parts->held, application->entry->row.id, error);
}

static void on_removed(void *context, UNUSED void *answer, const struct error *failure)
{
    struct review *review = ((struct application *)context)->review;
    if (failure)
        parts_notice(review->parts, "cannot remove discarded files: %s", failure->text);
    sessions_settle(review->sessions, ((struct application *)context)->entry->story);
    end_first(review);
}

static void on_refreshed(void *context, const struct error *failure)
{
    static const struct task_type applying = {&ending_schema, apply, on_applied};
    struct application *application = context;
    if (failure)
        on_applied(application, NULL, failure);
    else
        task_group_start(&application->review->parts->tasks, &applying, application);
}

bool review_apply_next(struct review *review)
{
    static const struct task_type removing = {&no_answer, remove_discarded, on_removed};
    struct application *application = STAILQ_FIRST(&review->applications);
    if (!application || review->is_applying)
        return false;
    review->is_applying = true;
    if (application->event == EVENT_DISCARDED)
        task_group_start(&review->parts->tasks, &removing, application);
    else
        workspace_await(review->parts->workspace, on_refreshed, application);
    return true;
}
