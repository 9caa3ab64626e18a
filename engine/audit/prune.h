/*
 * Logs, then removes, the blobs that were last stored before a time and that no open story and no
 * record since then names. It goes in steps, so that a gate can serve meanwhile:
 *
 *     prune_begin, prune_survey, then prune_batch and prune_clear in turn until prune_is_done
 *
 * The slow steps keep their results in files, and can run in a task. The others belong to the
 * log's writer.
 */
#pragma once

#include "engine/audit/audit.h"

struct prune;

/*
 * So that content on its way into a record is spared, `before` must be no later than the start of
 * any task that is still under way. The members of `actor` go into the records.
 */
struct prune *prune_begin(struct audit *audit, int64_t before, const json_t *actor,
                          struct error *error);
void prune_free(struct prune *prune);

/* Slow: reads the log and lists the blobs that could go. */
bool prune_survey(struct prune *prune, struct error *error);
/* Quick: logs some that still can, and moves them out of the store. Does nothing if that is busy.
 */
bool prune_batch(struct prune *prune, struct error *error);
/* Slow: frees their room, and waits until the store is no longer busy. */
bool prune_clear(struct prune *prune, struct error *error);

bool prune_is_done(const struct prune *prune);
int64_t prune_removed(const struct prune *prune);

/* All of the steps, here and now. */
bool audit_prune(struct audit *audit, int64_t before, const json_t *actor, int64_t *removed,
                 struct error *error);
