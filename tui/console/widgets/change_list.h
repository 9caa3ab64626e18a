/* A run's changes as rows that fold, and which of them the operator means to keep. */
#pragma once

#include "engine/model/story.h"
#include "tui/console/widgets/document.h"

enum preview_state { PREVIEW_WANTED, PREVIEW_LOADING, PREVIEW_READY };

struct change_item {
    const struct change *change;
    bool left_out;
    bool conflicts;
    bool already_kept; /* by --keep-new */
    bool is_newer;     /* than the snapshot of a draft that was shown before */
    bool open;         /* its folder is unfolded, or its whole diff is shown */
    bool abridged;     /* its preview has more to open */
    enum preview_state state;
    struct buffer before; /* while the other side loads */
    struct document preview;
};

/* A row stands for the `count` items from the `first`. */
struct change_row {
    size_t first;
    size_t count;
    int depth;
    bool folds; /* a new or removed folder of many files */
};

struct change_list {
    struct change_item *items; /* in tree order */
    size_t count;
    struct {
        struct change_row *items;
        size_t count;
    } rows;
    bool patch_wanted;
    struct document patch; /* all that is left to show of discarded changes */
};

struct change_tally {
    size_t files; /* all but folders */
    size_t choosable;
    size_t chosen;
    size_t warnings;
    size_t conflicts;
    size_t newer;
    int64_t size;
};

/*
 * Borrows the story's changes. While they wait, what the `earlier` list left out stays out; the
 * story that it borrowed from must still be there.
 */
void change_list_fill(struct change_list *list, const struct story *story,
                      const struct change_list *earlier);
void change_list_free(struct change_list *list);

bool change_is_chosen(const struct change_item *item);
struct change_tally change_list_tally(const struct change_list *list, size_t first, size_t count);
/* Folds or unfolds, after which all rows are new. */
void change_list_flip(struct change_list *list, const struct change_row *row);
/* Leaves all of a stretch out, or if it is, takes all of it back in. */
void change_list_toggle(struct change_list *list, size_t first, size_t count);
/* Adds the paths that keep what is chosen and nothing else; none if that is everything. */
void change_list_paths(const struct change_list *list, struct strings *paths);
