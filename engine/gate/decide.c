#include "engine/gate/decide.h"

#include "engine/audit/stories.h"
#include "engine/base/clock.h"
#include "engine/gate/prepare.h"
#include "engine/model/statement.h"

struct decisions {
    struct queue *queue;
    struct standing_book *standing;
    struct executions *executions;
    struct timer *expiry_timer;
    bool expiry_due;
};

static void expire(void *context)
{
    struct decisions *decisions = context;
    const struct policy *policy = &decisions->queue->parts->policy;
    struct actor actor = actor_as(ACTOR_POLICY, "expire", &policy->author);
    OWNED_MEMORY char *message = text_format("nobody decided within %s",
                                             duration_label(policy->expire).text);
    struct entry *entry;
    decisions->expiry_due = false;
    TAILQ_FOREACH (entry, &decisions->queue->entries, link) {
        if (entry->row.status != STATUS_PENDING)
            continue;
        int64_t left = entry->row.proposed_at + policy->expire - clock_now();
        if (left > 0) {
            decisions->expiry_due = true;
            timer_start(decisions->expiry_timer, left);
            return;
        }
        entry_remark(entry, EVENT_EXPIRED, &actor, message);
    }
}

static void watch_for_expiry(struct decisions *decisions)
{
    if (decisions->queue->parts->policy.expire && !decisions->expiry_due)
        expire(decisions);
}

struct decisions *decisions_new(struct queue *queue, struct standing_book *standing,
                                struct executions *executions)
{
    struct decisions *decisions = NEW(struct decisions);
    *decisions = (struct decisions){queue, standing, executions,
                                    timer_new(queue->parts->loop, expire, decisions)};
    return decisions;
}

void decisions_free(struct decisions *decisions)
{
    timer_free(decisions->expiry_timer);
    free(decisions);
}

/* Even if the log fails, a running entry has an execution. The turn then never starts it. */
static void approve(struct decisions *decisions, struct entry *entry, const struct vote *vote)
{
    entry_vote(entry, EVENT_APPROVED, vote);
    executions_add(decisions->executions, entry);
}

bool decide_reject(struct entry *entry, const struct vote *vote, struct error *error)
{
    if (!story_allows(entry->story, EVENT_REJECTED, error))
        return false;
    entry_vote(entry, EVENT_REJECTED, vote);
    return true;
}

/* A vote must name the sandbox that the script would now run in. */
static void restate(struct entry *entry)
{
    const struct parts *parts = entry->queue->parts;
    struct profile sandbox = parts_profile(parts, &entry->story->proposed);
    struct story now = *entry->story;
    ((struct version *)story_version(&now))->sandbox = sandbox;
    struct restated restated = {.digest = statement_digest(&now, QUESTION_RUN)};
    if (text_equal(restated.digest, entry->row.digest)) {
        free(restated.digest);
        return;
    }
    schema_copy(&profile_schema, &restated.sandbox, &sandbox);
    struct error error;
    if (version_is_format_1(story_version(entry->story)) &&
        !prepare_prefixes(parts, entry->story, &restated.prefixes, &error))
        parts_notice(parts, "no prefixes are offered for %s: %s", entry->row.id, error.text);
    entry_record(entry, EVENT_RESTATED, &restated);
}

/* The sandbox may have been widened while a task scanned this version. */
static void restate_if_wider(struct entry *entry)
{
    OWNED_MEMORY char *wider = profile_widening(&story_version(entry->story)->sandbox,
                                                &entry->queue->parts->profile);
    if (wider)
        restate(entry);
}

void decide_follow_profile(struct decisions *decisions)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &decisions->queue->entries, link) {
        if (entry->row.status == STATUS_PENDING)
            restate_if_wider(entry);
    }
}

void decide_by_policy(struct decisions *decisions, struct entry *entry)
{
    const struct parts *parts = decisions->queue->parts;
    const struct proposed *proposed = &entry->story->proposed;
    struct vote vote = {0};
    restate_if_wider(entry);
    enum policy_action action = policy_vote_on_run(&parts->policy, &decisions->standing->list,
                                                   proposed, &vote);
    struct actor gate = parts_actor(parts);
    struct error error;
    if (action == POLICY_REJECT)
        entry_vote(entry, EVENT_REJECTED, &vote);
    else if (!parts_interpreter(parts, proposed->language, &error))
        entry_remark(entry, EVENT_FAILED, &gate, error.text);
    else if (action == POLICY_APPROVE)
        approve(decisions, entry, &vote);
    else
        watch_for_expiry(decisions);
    schema_free(&vote_schema, &vote);
}

void decide_resume(struct decisions *decisions, struct entry *entry)
{
    if (entry->row.status != STATUS_PENDING)
        return;
    restate(entry);
    watch_for_expiry(decisions);
}

/* A proposal may have waited through a restart with other settings. */
static bool check_runnable(const struct parts *parts, const struct story *story,
                           struct error *error)
{
    const struct proposed *proposed = &story->proposed;
    if (parts->policy.dry_run)
        return error_set(error, "this gate is on a dry run, and runs nothing");
    if (parts->stopping)
        return error_set(error, "the gate is stopping");
    const char *interpreter = parts_interpreter(parts, proposed->language, error);
    if (interpreter && !text_equal(interpreter, proposed->interpreter))
        return error_set(error, "%s was proposed for %s, but this gate would run it with %s",
                         story->id, proposed->interpreter ?: "no interpreter", interpreter);
    return interpreter && parts_check_workspace(parts, story, error);
}

/* Without a digest, an operator can vouch only for the proposer's text or for their own edit. */
static bool check_edit_is_known(const struct story *story, const struct actor *approver,
                                const char *digest, struct error *error)
{
    const struct actor *editor = &story->edited.actor;
    return digest || !editor->kind ||
           (editor->uid == approver->uid && editor->login_uid == approver->login_uid) ||
           error_set(error,
                     "%s was edited by %s; read it with `signoff show`, and approve it with "
                     "--digest and the digest shown there",
                     story->id, actor_label(editor).text);
}

bool decide_approve(struct decisions *decisions, struct entry *entry, const struct actor *actor,
                    const struct control_request *request, struct error *error)
{
    const struct story *story = entry->story;
    if (!entry_check(entry, EVENT_APPROVED, QUESTION_RUN, request->digest, error) ||
        !check_edit_is_known(story, actor, request->digest, error) ||
        !check_runnable(decisions->queue->parts, story, error) ||
        !standing_check_request(decisions->standing, entry, request, error))
        return false;
    list_each (host, &request->hosts) {
        if (!strings_contain(&story->proposed.hosts, *host))
            return error_set(error, "%s did not ask for the host %s", story->id, *host);
    }
    approve(decisions, entry,
            &(struct vote){.actor = *actor,
                           .message = request->text,
                           .hosts = request->hosts,
                           .limits = story->proposed.limits,
                           .keep = request->keep});
    standing_add_from(decisions->standing, entry, actor, request);
    return true;
}

bool decide_withdraw(struct entry *entry, int64_t uid, const char *message, struct error *error)
{
    struct actor proposer = {.kind = ACTOR_PROPOSER, .uid = uid, .login_uid = -1};
    if (entry->row.status == STATUS_WITHDRAWN ||
        entry->story->cancelled.actor.kind == ACTOR_PROPOSER)
        return true;
    if (entry->row.status == STATUS_RUNNING)
        return execution_cancel(entry, &proposer, message, error);
    if (!story_allows(entry->story, EVENT_WITHDRAWN, error))
        return false;
    entry_remark(entry, EVENT_WITHDRAWN, &proposer, message);
    return true;
}

/* An edit while a task scans it. */
struct pending_edit {
    struct entry *entry;
    struct actor actor;
    struct buffer code;
    char *digest; /* of the version that was edited */
    struct ticket ticket;
};

static bool scan_edit(void *context, void *answer, struct error *error)
{
    const struct pending_edit *edit = context;
    const struct parts *parts = edit->entry->queue->parts;
    struct edited *edited = answer;
    edited->actor = edit->actor;
    return story_load(parts->blobs, edit->entry->story, error) &&
           prepare_edit(parts, &edit->entry->story->proposed, &edit->code, edited, error);
}

static void on_edit_scanned(void *context, void *answer, const struct error *failure)
{
    OWNED_MEMORY struct pending_edit *edit = context;
    struct edited *edited = answer;
    struct entry *entry = edit->entry;
    struct error error;
    if (!failure && !entry_check(entry, EVENT_EDITED, QUESTION_RUN, edit->digest, &error))
        failure = &error;
    if (!failure &&
        !text_equal(edited->version.script.sha256, story_version(entry->story)->script.sha256))
        entry_record(entry, EVENT_EDITED, edited);
    if (!failure)
        restate_if_wider(entry);
    ticket_conclude(edit->ticket, failure);
    entry_release(entry);
    free(edit->digest);
    buffer_free(&edit->code);
}

bool decide_edit(struct entry *entry, const struct actor *actor, struct control_request *request,
                 struct ticket ticket, struct error *error)
{
    static const struct task_type type = {&edited_schema, scan_edit, on_edit_scanned};
    if (!entry_check(entry, EVENT_EDITED, QUESTION_RUN, request->digest, error) ||
        !script_tidy(&request->code, error))
        return false;
    struct pending_edit *edit = NEW(struct pending_edit);
    *edit = (struct pending_edit){entry, *actor, take(request->code), text_copy(entry->row.digest),
                                  ticket};
    entry_hold(entry);
    entry->seen = true;
    task_group_start(&entry->queue->parts->tasks, &type, edit);
    return true;
}
