/* Source text as a document: numbered, coloured, flagged, and compared with an earlier version. */
#pragma once

#include "engine/base/diff/diff.h"
#include "engine/model/language.h"
#include "tui/console/widgets/document.h"

struct listing_source {
    const struct buffer *text;
    enum language language;
    struct flags flags; /* borrowed; each gets a mark whose id is its index */
    const bool *is_new; /* for each flag, or NULL */
};

void listing_add(struct document *document, const struct listing_source *source);
/*
 * `diff` leads from `before` to the source. Unchanged lines far from a change or a flag are folded,
 * and so is everything after `most_changes` changed lines.
 */
void listing_add_diff(struct document *document, const struct buffer *before,
                      const struct listing_source *source, const struct diff *diff,
                      size_t most_changes);

/* Adds "HIGH network: sends a request". */
void listing_add_flag(struct document *document, const struct flag *flag, bool is_new);
