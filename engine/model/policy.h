/* What may be decided without asking a person. */
#pragma once

#include "engine/model/standing.h"

enum approve_mode { APPROVE_ASK, APPROVE_UNFLAGGED, APPROVE_ALL };
enum changes_mode { MODE_REVIEW, MODE_KEEP, MODE_DISCARD, MODE_LATER };

/* From the most lenient to the strictest. */
enum policy_action { POLICY_APPROVE, POLICY_ASK, POLICY_REJECT };

/* Covers each flag that meets all the conditions that are given. */
struct policy_rule {
    char *category;
    enum severity severity;
    char *rule; /* an id or a glob */
    enum policy_action action;
    char *message;
};

struct policy_rules {
    struct policy_rule *items;
    size_t count;
};

/* The settings that decide. */
struct policy {
    enum approve_mode approve;
    enum changes_mode changes;
    bool dry_run;
    int64_t expire; /* milliseconds, or 0 for never */
    struct policy_rules rules;
    struct strings keep_new;
    struct strings allow_host; /* hosts that it may grant */
    struct actor author;       /* who set it */
};

/*
 * The policy's vote on whether a script runs. Unless a person is asked, this fills a zeroed vote,
 * which the caller frees.
 */
enum policy_action policy_vote_on_run(const struct policy *policy, const struct standings *standing,
                                      const struct proposed *proposed, struct vote *vote);
/*
 * Likewise on whether a finished run's changes, which must be loaded, are kept. The vote may be
 * that of whoever approved the script with its changes, or withdrew it.
 */
enum policy_action policy_vote_on_keep(const struct policy *policy, const struct story *story,
                                       struct vote *vote);
/* Is this --keep-new's vote for some of the changes, which leaves the rest waiting? */
bool policy_keeps_early(const struct vote *vote);

/* Sentences on behaviour that no flag predicted, and on repeated attempts. */
void policy_alerts(const struct story *story, const struct run_report *report,
                   struct strings *alerts);
