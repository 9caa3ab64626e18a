/* Stories as they are stored: their records in the log, and their long lists in blobs. */
#pragma once

#include "engine/audit/audit.h"
#include "engine/model/story.h"

/* Fills a zeroed story from the log. Fails with ENOENT if the id is unused. */
bool story_read(struct audit *audit, const char *id, struct story *story, struct error *error);

/*
 * Slow: if the list `key` of a part is long, moves it to a blob that the part's overflow names.
 * Where that cannot be stored the list stays, which is slower but as right.
 */
void story_part_unload(struct blobs *blobs, const struct schema *schema, void *part,
                       const char *key);
/* Has it a list that is not loaded? */
bool story_overflows(const struct story *story);
/* Slow: loads each such list. Fails if one was pruned, having loaded the others. */
bool story_load(struct blobs *blobs, struct story *story, struct error *error);

/* Slow: story_result, with the lists and the content. A note stands for what was pruned. */
void story_whole_result(struct blobs *blobs, struct story *story, struct result *result);
bool story_result_is_large(const struct story *story);
