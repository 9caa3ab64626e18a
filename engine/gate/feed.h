/* What a proposer sends to its running command. Each piece is on record before it is passed on. */
#pragma once

#include "engine/gate/queue.h"

struct feed;

/* Some input cannot be passed on, so the command must not go on without it. */
typedef void feed_failure_handler(struct entry *entry, const struct error *failure);

/* Free it before the run is gone. */
struct feed *feed_new(struct entry *entry, struct run *run, feed_failure_handler *on_failure);
void feed_free(struct feed *feed);

/* Does the command take input that has not ended? */
bool feed_is_open(const struct feed *feed);
/* Has it yet to take the last piece? The entry is unsettled once it has. */
bool feed_is_full(const struct feed *feed);

/* No bytes is the end, after which more is ignored. A failure here is the sender's alone. */
bool feed_add(struct feed *feed, const struct buffer *data, struct error *error);
bool feed_interrupt(struct feed *feed, struct error *error);
