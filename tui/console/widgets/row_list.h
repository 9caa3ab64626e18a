/* Proposals in the order of the queue: waiting and running oldest first, then done newest first. */
#pragma once

#include "engine/gate/control/protocol.h"

enum queue_section { SECTION_WAITING, SECTION_RUNNING, SECTION_DONE };

/* Is it a session's changes, still held? No agent waits for those, so they come after the rest. */
bool row_is_growing(const struct row *row);
enum queue_section row_section(const struct row *row);

struct row *row_list_find(const struct rows *rows, const char *id);
size_t row_list_count(const struct rows *rows, enum queue_section section);
/* Takes the row, in place of any with its id. */
void row_list_put(struct rows *rows, struct row *row);
/* Takes the rows, in place of all. */
void row_list_fill(struct rows *rows, struct rows *from);
/* Forgets the distant past, but for one id. */
void row_list_trim(struct rows *rows, const char *spared);
/* The first waiting row that was proposed after a time, or else the first of all; or NULL. */
const struct row *row_list_next_waiting(const struct rows *rows, int64_t time);
