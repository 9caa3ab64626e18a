#include "engine/model/policy.h"

#include <fnmatch.h>
#include <sys/param.h>

#include "engine/base/file.h"
#include "engine/base/glob.h"
#include "engine/model/grant.h"
#include "engine/model/prefix.h"

enum { REPEATED_ATTEMPTS = 5 };

static bool covers(const struct policy_rule *rule, const struct flag *flag)
{
    return (!rule->category || text_equal(rule->category, category_names[flag->category])) &&
           (!rule->severity || rule->severity == flag->severity) &&
           (!rule->rule || fnmatch(rule->rule, flag->rule, 0) == 0);
}

/* What the policy rules say of a script's flags. */
struct reading {
    const struct policy_rule *strictest; /* or NULL if none matched */
    const struct flag *flag;             /* that it matched */
    bool all_covered;
};

static struct reading read_flags(const struct policy_rules *rules, const struct flags *flags)
{
    struct reading reading = {.all_covered = true};
    list_each (flag, flags) {
        bool covered = false;
        list_each (rule, rules) {
            if (!covers(rule, flag))
                continue;
            covered = true;
            if (!reading.strictest || rule->action > reading.strictest->action) {
                reading.strictest = rule;
                reading.flag = flag;
            }
        }
        reading.all_covered &= covered;
    }
    return reading;
}

/* As in "policy:rule:network+high". */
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
    return text_format("policy:rule:%s", *joined ? joined : "any-flag");
}

static struct verdict rejection(const struct reading *reading)
{
    const struct flag *flag = reading->flag;
    const char *message = reading->strictest->message;
    return (struct verdict){
        .action = ACTION_REJECT,
        .by = rule_name(reading->strictest),
        .message = message ? text_copy(message)
                           : text_format("the policy forbids %s (line %lld): %s", flag->rule,
                                         (long long)flag->line, flag->message),
    };
}

/* A policy grants only listed hosts, and never more than the gate's own limits. */
static struct verdict approval(const struct settings *settings, const struct proposed *proposed,
                               char *by)
{
    struct verdict verdict = {.action = ACTION_APPROVE, .by = by, .limits = proposed->limits};
    verdict.limits.timeout = MIN(verdict.limits.timeout, settings->limits.timeout);
    verdict.limits.memory = MIN(verdict.limits.memory, settings->limits.memory);
    list_each (host, &proposed->hosts) {
        bool listed = false;
        list_each (allowed, &settings->allow_host)
            listed |= grant_covers(*allowed, *host);
        if (listed)
            strings_add(&verdict.hosts, *host);
    }
    return verdict;
}

static struct verdict exact_approval(const struct standing *standing,
                                     const struct proposed *proposed)
{
    struct verdict verdict = {
        .action = ACTION_APPROVE,
        .by = text_format("policy:%s", standing->id),
        .standing = standing,
        .limits = proposed->limits,
    };
    strings_add_all(&verdict.hosts, &standing->hosts);
    return verdict;
}

static struct verdict judge_by_mode(const struct settings *settings, const struct reading *reading,
                                    const struct proposed *proposed)
{
    if (settings->approve == APPROVE_ALL)
        return approval(settings, proposed, text_copy("policy:all"));
    if (settings->approve == APPROVE_ASK || !reading->all_covered || proposed->raises_limits)
        return (struct verdict){ACTION_ASK};
    OWNED_VERDICT struct verdict verdict = approval(
        settings, proposed,
        reading->strictest ? rule_name(reading->strictest) : text_copy("policy:unflagged"));
    return verdict.hosts.count == proposed->hosts.count ? take(verdict)
                                                        : (struct verdict){ACTION_ASK};
}

struct verdict policy_judge(const struct settings *settings, const struct standings *standing,
                            const struct proposed *proposed, const struct buffer *code)
{
    if (settings->dry_run)
        return (struct verdict){ACTION_REJECT, text_copy("policy:dry-run"),
                                text_copy("this gate is on a dry run, and runs nothing")};
    struct reading reading = read_flags(&settings->policy, &proposed->version.flags);
    enum action strictest = reading.strictest ? reading.strictest->action : ACTION_APPROVE;
    if (strictest == ACTION_REJECT)
        return rejection(&reading);
    if (strictest == ACTION_ASK || proposed->route == ROUTE_RAW)
        return (struct verdict){ACTION_ASK};
    list_each (exact, standing) {
        if (text_equal(exact->digest, proposed->version.digest) && standing_is_for(exact, proposed))
            return exact_approval(exact, proposed);
    }
    struct verdict verdict = judge_by_mode(settings, &reading, proposed);
    const struct standing *prefix = verdict.action == ACTION_ASK && code
                                        ? prefix_covering(standing, proposed, code)
                                        : NULL;
    if (prefix) {
        verdict = approval(settings, proposed, text_format("policy:%s", prefix->id));
        verdict.standing = prefix;
    }
    return verdict;
}

void verdict_free(struct verdict *verdict)
{
    free(take(verdict->by));
    free(take(verdict->message));
    strings_free(&verdict->hosts);
}

static bool needs_a_person(const struct story *story)
{
    const struct finished *finished = &story->finished;
    if (story->cancelled.actor.by)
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

enum changes_verdict policy_judge_changes(const struct settings *settings,
                                          const struct story *story, const char **by,
                                          struct strings *paths)
{
    const struct finished *finished = &story->finished;
    bool is_whole = finished->report.stop_reason == STOP_EXIT && !story->cancelled.actor.by;
    *by = NULL;
    if (text_equal(story->cancelled.actor.by, "proposer"))
        return VERDICT_DISCARD;
    if (story->decided.keep && !needs_a_person(story))
        return VERDICT_KEEP;
    *by = "policy:changes";
    if (settings->changes == MODE_KEEP && !needs_a_person(story))
        return VERDICT_KEEP;
    bool is_all = is_whole && list_new_files(&settings->keep_new, &finished->changes, paths);
    if (paths->count > 0 && story->kept_new.paths.count == 0) {
        *by = KEEP_NEW_POLICY;
        return is_all ? VERDICT_KEEP : VERDICT_KEEP_NEW;
    }
    return settings->changes == MODE_DISCARD && !story->decided.keep ? VERDICT_DISCARD
                                                                     : VERDICT_HOLD;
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
