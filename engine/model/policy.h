/* What may be decided without asking a person. These functions have no side effects. */
#pragma once

#include "engine/gate/control/protocol.h"
#include "engine/settings/settings.h"

struct verdict {
    enum action action;
    char *by;      /* as in "policy:unflagged"; NULL when a person is asked */
    char *message; /* the rule's reason for a rejection, or which rules approved */
    const struct standing *standing; /* behind an approval, or NULL */
    struct strings hosts;            /* granted */
    struct limits limits;            /* granted */
};

#define OWNED_VERDICT OWNED(verdict_free)

/* `code` is the script, or NULL if it is too long for a standing prefix to cover. */
struct verdict policy_judge(const struct settings *settings, const struct standings *standing,
                            const struct proposed *proposed, const struct buffer *code);
void verdict_free(struct verdict *verdict);

#define KEEP_NEW_POLICY "policy:keep-new"

enum changes_verdict { VERDICT_HOLD, VERDICT_KEEP, VERDICT_KEEP_NEW, VERDICT_DISCARD };

/*
 * What becomes of a finished run's changes. *by names the policy, or is NULL where whoever approved
 * or withdrew it has decided. For VERDICT_KEEP_NEW, `paths` gets those to keep ahead of the rest.
 */
enum changes_verdict policy_judge_changes(const struct settings *settings,
                                          const struct story *story, const char **by,
                                          struct strings *paths);

/* Sentences on behaviour that no flag predicted, and on repeated attempts. */
void policy_alerts(const struct story *story, const struct run_report *report,
                   struct strings *alerts);
