/*
 * Chooses records. Times choose single records; the other conditions choose whole stories, so the
 * filter learns the log in one pass before it judges records in a second.
 */
#pragma once

#include "tui/cli/log/source.h"

struct filter_options {
    char *since;
    char *until;
    char *agent;
    int outcome;
    char *category;
    char *grep;
};

extern const struct schema filter_options_schema;

struct filter;

#define OWNED_FILTER OWNED(filter_release)

/* Borrows the blobs. `id` is the one story to choose, or NULL. */
struct filter *filter_new(const struct filter_options *options, const char *id, struct blobs *blobs,
                          struct error *error);
void filter_release(struct filter **filter);
bool filter_is_empty(const struct filter *filter);

/* The first pass, over the whole log. */
bool filter_learn_log(struct filter *filter, int log, struct error *error);
/*
 * Learns a record, unless it has already. If that makes its story chosen, returns the offset of the
 * story's first record; otherwise -1.
 */
int64_t filter_learn(struct filter *filter, const struct record *record);
bool filter_passes(struct filter *filter, const struct record *record);
