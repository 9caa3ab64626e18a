/* The first look: what ends a proposal's wait. */
#include "engine/gate/core.h"

#include "engine/base/clock.h"
#include "engine/model/policy.h"

static void set_decider(struct entry *entry, const struct actor *actor, const char *message)
{
    struct decided *decided = &entry->story->decided;
    actor_set(&decided->actor, actor->by, actor);
    text_replace(&decided->message, message && *message ? message : NULL);
    text_replace(&decided->digest, story_version(entry->story)->digest);
    decided->settings = entry->gate->started_at;
}

static void approve(struct entry *entry, const struct actor *actor, const struct strings *hosts,
                    const struct limits *limits)
{
    set_decider(entry, actor, NULL);
    strings_add_all(&entry->story->decided.hosts, hosts);
    entry->story->decided.limits = *limits;
    if (journal_event(entry, EVENT_APPROVED))
        execution_queue(entry);
}

bool decide_against(struct entry *entry, enum event event, const struct actor *actor,
                    const char *message, struct error *error)
{
    if (!story_allows(entry->story, event, error))
        return false;
    set_decider(entry, actor, message);
    journal_event(entry, event);
    return true;
}

void decide_fail(struct entry *entry, const char *message)
{
    struct actor gate = gate_actor(entry->gate, "gate");
    remark_set(&entry->story->failed, &gate, message);
    journal_event(entry, EVENT_FAILED);
}

void decide_expire(void *context)
{
    struct gate *gate = context;
    int64_t allowed = gate->settings->expire;
    struct actor policy = gate_actor(gate, "policy:expire");
    OWNED_MEMORY char *message = text_format("nobody decided within %s",
                                             duration_label(allowed).text);
    struct error error;
    struct entry *entry;
    gate->expiry_due = false;
    TAILQ_FOREACH (entry, &gate->entries, link) {
        if (!allowed || entry->row.status != STATUS_PENDING)
            continue;
        int64_t left = entry->row.proposed_at + allowed - clock_now();
        if (left > 0) {
            gate->expiry_due = true;
            timer_start(gate->expiry_timer, left);
            return;
        }
        decide_against(entry, EVENT_EXPIRED, &policy, message, &error);
    }
}

void decide_by_policy(struct entry *entry, const struct buffer *code)
{
    struct gate *gate = entry->gate;
    const struct proposed *proposed = &entry->story->proposed;
    OWNED_VERDICT struct verdict verdict = policy_judge(gate->settings, &gate->standing, proposed,
                                                        code);
    struct actor policy = verdict.standing ? verdict.standing->actor : gate->starter;
    policy.by = verdict.by;
    struct error error;
    if (verdict.action == ACTION_REJECT)
        decide_against(entry, EVENT_REJECTED, &policy, verdict.message, &error);
    else if (!gate_interpreter(gate, proposed->language, &error))
        decide_fail(entry, error.text);
    else if (verdict.action == ACTION_APPROVE)
        approve(entry, &policy, &verdict.hosts, &verdict.limits);
    else if (gate->settings->expire && !gate->expiry_due)
        decide_expire(gate);
}

bool decide_check_digest(const struct entry *entry, const char *digest, struct error *error)
{
    return !digest || text_equal(digest, entry->row.digest) ||
           error_set(error, "%s does not have that digest: it has changed, so read it again",
                     entry->row.id);
}

bool decide_check_workspace(const struct entry *entry, struct error *error)
{
    const char *then = entry->story->proposed.workspace;
    return text_equal(then, entry->gate->settings->workspace) ||
           error_set(error, "%s was proposed to a gate with %s%s; start the gate that way again",
                     entry->row.id, then ? "the workspace " : "no workspace", then ?: "");
}

/* A proposal may have waited through a restart with other settings. */
static bool check_as_shown(const struct entry *entry, struct error *error)
{
    const struct proposed *proposed = &entry->story->proposed;
    if (entry->gate->settings->dry_run)
        return error_set(error, "this gate is on a dry run, and runs nothing");
    if (entry->gate->stopping)
        return error_set(error, "the gate is stopping");
    const char *interpreter = gate_interpreter(entry->gate, proposed->language, error);
    if (interpreter && !text_equal(interpreter, proposed->interpreter))
        return error_set(error, "%s was proposed for %s, but this gate would run it with %s",
                         entry->row.id, proposed->interpreter ?: "no interpreter", interpreter);
    return interpreter && decide_check_workspace(entry, error);
}

/* Without a digest, an operator can vouch only for the proposer's text or for their own edit. */
static bool check_edit_is_known(const struct entry *entry, const struct actor *approver,
                                const char *digest, struct error *error)
{
    const struct actor *editor = &entry->story->edited.actor;
    return digest || !editor->by ||
           (editor->uid == approver->uid && editor->login_uid == approver->login_uid) ||
           error_set(error,
                     "%s was edited by %s; read it with `signoff show`, and approve it with "
                     "--digest and the digest shown there",
                     entry->row.id, editor->by);
}

bool decide_approve(struct entry *entry, const struct actor *actor, const struct order *order,
                    struct error *error)
{
    struct story *story = entry->story;
    if (!story_allows(story, EVENT_APPROVED, error) ||
        !decide_check_digest(entry, order->digest, error) ||
        !check_edit_is_known(entry, actor, order->digest, error) || !check_as_shown(entry, error) ||
        !standing_check_order(entry, order, error))
        return false;
    list_each (host, &order->hosts) {
        if (!strings_contain(&story->proposed.hosts, *host))
            return error_set(error, "%s did not ask for the host %s", story->id, *host);
    }
    story->decided.keep = order->keep;
    approve(entry, actor, &order->hosts, &story->proposed.limits);
    standing_add_from(entry, actor, order);
    return true;
}

bool decide_withdraw(struct entry *entry, int64_t uid, const char *message, struct error *error)
{
    struct actor proposer = {"proposer", uid, -1};
    if (entry->row.status == STATUS_WITHDRAWN ||
        text_equal(entry->story->cancelled.actor.by, proposer.by))
        return true;
    if (entry->row.status == STATUS_RUNNING)
        return execution_cancel(entry, &proposer, message, error);
    return decide_against(entry, EVENT_WITHDRAWN, &proposer, message, error);
}
