#include "engine/model/policy.h"

#include <fnmatch.h>
#include <sys/param.h>

#include "engine/base/glob.h"
#include "engine/base/path.h"
#include "engine/model/grant.h"

enum { REPEATED_ATTEMPTS = 5 };

#define KEEP_NEW_POLICY "keep-new"

static bool covers(const struct policy_rule *rule, const struct flag *flag)
{
    return (!rule->category || text_equal(rule->category, category_names[flag->category])) &&
           (!rule->severity || rule->severity == flag->severity) &&
           (!rule->rule || fnmatch(rule->rule, flag->rule, 0) == 0);
}

/* What the policy rules say of a script's flags. */
struct rule_match {
    const struct policy_rule *strictest; /* or NULL if none matched */
    const struct flag *flag;             /* that it matched */
    bool all_covered;
};

static struct rule_match match_flags(const struct policy_rules *rules, const struct flags *flags)
{
    struct rule_match match = {.all_covered = true};
    list_each (flag, flags) {
        bool covered = false;
        list_each (rule, rules) {
            if (!covers(rule, flag))
                continue;
            covered = true;
            if (!match.strictest || rule->action > match.strictest->action) {
                match.strictest = rule;
                match.flag = flag;
            }
        }
        match.all_covered &= covered;
    }
    return match;
}

/* As in "rule:network+high". */
static char *rule_name(const struct policy_rule *rule)
{
    OWNED_STRINGS struct strings conditions = {0};
    if (rule->category)
        strings_add(&conditions, rule->category);
    if (rule->severity)
        strings_add(&conditions, severity_names[rule->severity]);
    if (rule->rule)
        strings_add(&conditions, rule->rule);
    OWNED_MEMORY char *joined = strings_join(&conditions, "+");
    return text_format("rule:%s", *joined ? joined : "any-flag");
}

static enum policy_action reject_by_rule(const struct policy *policy,
                                         const struct rule_match *match, struct vote *vote)
{
    const struct flag *flag = match->flag;
    OWNED_MEMORY char *name = rule_name(match->strictest);
    vote->actor = actor_as(ACTOR_POLICY, name, &policy->author);
    vote->message = text_copy(match->strictest->message)
                        ?: text_format("the policy forbids %s (line %lld): %s", flag->rule,
                                       (long long)flag->line, flag->message);
    return POLICY_REJECT;
}

static bool may_grant(const struct policy *policy, const char *host)
{
    list_each (allowed, &policy->allow_host) {
        if (grant_covers(*allowed, host))
            return true;
    }
    return false;
}

/* Input can be code that no rule has read, so only a policy that heeds no flag lets it in. */
static bool may_grant_input(const struct policy *policy)
{
    list_each (rule, &policy->rules) {
        if (rule->action != POLICY_APPROVE)
            return false;
    }
    return policy->approve == APPROVE_ALL;
}

static bool needs_a_grant(const struct policy *policy, const struct proposed *proposed)
{
    list_each (host, &proposed->hosts) {
        if (!may_grant(policy, *host))
            return true;
    }
    return proposed->raises_limits;
}

/* A policy grants only listed hosts, and never more than the gate's own limits. */
static enum policy_action approve(const struct policy *policy, const char *name,
                                  const struct actor *author, const struct proposed *proposed,
                                  struct vote *vote)
{
    const struct limits *usual = &proposed->version.sandbox.limits;
    vote->actor = actor_as(ACTOR_POLICY, name, author);
    vote->refuses_input = proposed->takes_input && !may_grant_input(policy);
    vote->limits = proposed->limits;
    vote->limits.timeout = MIN(vote->limits.timeout, usual->timeout);
    vote->limits.memory = MIN(vote->limits.memory, usual->memory);
    list_each (host, &proposed->hosts) {
        if (may_grant(policy, *host))
            strings_add(&vote->hosts, *host);
    }
    return POLICY_APPROVE;
}

/* A person gave these terms. */
static enum policy_action approve_again(const struct standing *exact,
                                        const struct proposed *proposed, struct vote *vote)
{
    vote->actor = actor_as(ACTOR_POLICY, exact->id, &exact->actor);
    vote->limits = proposed->limits;
    strings_add_all(&vote->hosts, &exact->hosts);
    return POLICY_APPROVE;
}

enum policy_action policy_vote_on_run(const struct policy *policy, const struct standings *standing,
                                      const struct proposed *proposed, struct vote *vote)
{
    if (policy->dry_run) {
        vote->actor = actor_as(ACTOR_POLICY, "dry-run", &policy->author);
        vote->message = text_copy("this gate is on a dry run, and runs nothing");
        return POLICY_REJECT;
    }
    struct rule_match match = match_flags(&policy->rules, &proposed->version.flags);
    enum policy_action strictest = match.strictest ? match.strictest->action : POLICY_APPROVE;
    if (strictest == POLICY_REJECT)
        return reject_by_rule(policy, &match, vote);
    if (strictest == POLICY_ASK || proposed->route == ROUTE_RAW)
        return POLICY_ASK;

    const struct standing *exact = standing_exact(standing, proposed);
    if (exact)
        return approve_again(exact, proposed, vote);
    if (proposed->takes_input && !proposed->input_is_optional && !may_grant_input(policy))
        return POLICY_ASK;
    if (policy->approve == APPROVE_ALL)
        return approve(policy, "all", &policy->author, proposed, vote);
    if (policy->approve == APPROVE_UNFLAGGED && match.all_covered &&
        !needs_a_grant(policy, proposed)) {
        OWNED_MEMORY char *name = match.strictest ? rule_name(match.strictest) : NULL;
        return approve(policy, name ?: "unflagged", &policy->author, proposed, vote);
    }
    const struct standing *prefix = standing_by_prefix(standing, proposed);
    return prefix ? approve(policy, prefix->id, &prefix->actor, proposed, vote) : POLICY_ASK;
}

static bool needs_a_person(const struct story *story)
{
    const struct finished *finished = &story->finished;
    if (story->cancelled.actor.kind)
        return true;
    list_each (change, &finished->changes) {
        if (change->warning)
            return true;
    }
    return finished->report.stop_reason != STOP_EXIT && finished->report.stop_reason != STOP_SIGNAL;
}

/* Lists the new files that --keep-new covers. Is that all, but for the folders that hold them? */
static bool list_new_files(const struct strings *globs, const struct changes *changes,
                           struct strings *paths)
{
    bool is_all = true;
    list_each (change, changes) {
        bool is_new = change->kind == CHANGE_ADDED && !change->warning && !change->skipped;
        if (is_new && change->after.type == FILE_REGULAR && globs_match(globs, change->path))
            strings_add(paths, change->path);
        else if (!is_new || change->after.type != FILE_FOLDER)
            is_all = false;
    }
    list_each (change, changes) {
        bool is_needed = !is_all || change->after.type != FILE_FOLDER;
        for (size_t i = 0; !is_needed && i < paths->count; i++)
            is_needed = path_below(change->path, paths->items[i]);
        is_all &= is_needed || globs_match(globs, change->path);
    }
    return is_all;
}

static bool is_routine(const struct changes *changes)
{
    list_each (change, changes) {
        if (!change->routine)
            return false;
    }
    return true;
}

enum policy_action policy_vote_on_keep(const struct policy *policy, const struct story *story,
                                       struct vote *vote)
{
    const struct finished *finished = &story->finished;
    const struct vote *approval = story_vote(story, QUESTION_RUN);
    struct actor by_mode = actor_as(ACTOR_POLICY, "changes", &policy->author);
    if (story->cancelled.actor.kind == ACTOR_PROPOSER) {
        vote->actor = story->cancelled.actor;
        return POLICY_REJECT;
    }
    if ((approval->keep || policy->changes == MODE_KEEP) && !needs_a_person(story)) {
        vote->actor = approval->keep ? approval->actor : by_mode;
        return POLICY_APPROVE;
    }
    if (policy->changes != MODE_DISCARD && is_routine(&finished->changes) &&
        !needs_a_person(story)) {
        vote->actor = actor_as(ACTOR_POLICY, "routine", &policy->author);
        return POLICY_APPROVE;
    }
    OWNED_STRINGS struct strings new_files = {0};
    bool is_whole = finished->report.stop_reason == STOP_EXIT && !story->cancelled.actor.kind;
    bool is_all = is_whole && list_new_files(&policy->keep_new, &finished->changes, &new_files);
    if (new_files.count > 0 && !story->kept_new.actor.kind) {
        vote->actor = actor_as(ACTOR_POLICY, KEEP_NEW_POLICY, &policy->author);
        if (!is_all)
            vote->paths = take(new_files);
        return POLICY_APPROVE;
    }
    if (policy->changes != MODE_DISCARD || approval->keep)
        return POLICY_ASK;
    vote->actor = by_mode;
    return POLICY_REJECT;
}

bool policy_keeps_early(const struct vote *vote)
{
    return vote->actor.kind == ACTOR_POLICY && text_equal(vote->actor.name, KEEP_NEW_POLICY) &&
           overflow_count(&vote->overflow, vote->paths.count) > 0;
}

static const struct {
    enum category predicted_by;
    const char *deed;
} behaviours[] = {
    [OBSERVED_EXEC] = {CATEGORY_SUBPROCESS, "started"},
    [OBSERVED_CONNECT] = {CATEGORY_NETWORK, "tried to reach"},
    [OBSERVED_WRITE_OUTSIDE] = {CATEGORY_PATH_ESCAPE, "tried to write to"},
};

static void alert_on_kind(const struct story *story, const struct run_report *report,
                          enum observed_kind kind, struct strings *alerts)
{
    const struct observation *first = NULL;
    long long attempts = 0;
    list_each (seen, &report->observed) {
        if (seen->kind == kind && !seen->allowed) {
            first = first ? first : seen;
            attempts += seen->count;
        }
    }
    bool is_usual = kind == OBSERVED_EXEC && language_is_shell(story->proposed.language);
    if (!first || is_usual)
        return;
    const char *deed = behaviours[kind].deed;
    if (!flags_have(&story_version(story)->flags, behaviours[kind].predicted_by))
        strings_add_owned(alerts,
                          text_format("It %s %s, which no flag predicted.", deed, first->target));
    if (kind != OBSERVED_EXEC && attempts >= REPEATED_ATTEMPTS)
        strings_add_owned(alerts, text_format("It made %lld attempts; it first %s %s.", attempts,
                                              deed, first->target));
}

void policy_alerts(const struct story *story, const struct run_report *report,
                   struct strings *alerts)
{
    for (size_t kind = 0; kind < COUNT_OF(behaviours); kind++)
        alert_on_kind(story, report, kind, alerts);
}
