/*
 * One transaction of keeping or undoing: which deltas it takes, and in which direction.
 *
 * Whatever is added, removed or replaced belongs to a unit: a file, or a folder with all below it.
 * Each unit is built aside, under a temporary name next to its place, and one rename then swaps the
 * two. So the workspace never holds half a file, and what was displaced can be checked and put
 * back.
 */
#pragma once

#include "engine/base/tree.h"
#include "engine/workspace/changes/changeset.h"

enum delta_mark { MARK_NOT_KEPT = '.', MARK_KEPT = 'k', MARK_THIS_ROUND = '+' };

/* A folder that its owner has made read-only, and that a transaction opens up while it lasts. */
struct readonly_folder {
    int64_t delta;
    int64_t mode;
};

/* The journal of a transaction while it lasts, and the state of its change set afterwards. */
struct journal {
    int64_t format;
    char *id;
    char *token;           /* random; part of the temporary names */
    enum held_state state; /* that it leads to */
    char *marks;           /* an enum delta_mark for each delta */
    struct {
        struct readonly_folder *items;
        size_t count;
    } readonly; /* in the order of their deltas */
};

struct plan {
    struct changeset set;
    struct journal journal;
    int top; /* the workspace */
    int git; /* the set's git_folder, or -1 */
};

enum unit_location { IN_PLACE, STAGED };

extern const struct schema journal_schema;

#define OWNED_JOURNAL OWNED(journal_free)
#define OWNED_PLAN(name)                                                                           \
    OWNED(plan_free) struct plan name = {.set.bundle = -1, .top = -1, .git = -1}

void journal_free(struct journal *journal);
bool journal_read(int folder, const char *name, struct journal *journal, struct error *error);
/* Has it, or an earlier one, taken any delta? */
bool journal_has_deltas(const struct journal *journal);
void plan_free(struct plan *plan);
/* Loads the change set of the plan's transaction. */
bool plan_load(struct plan *plan, int folder, struct error *error);
bool plan_open_workspace(struct plan *plan, struct error *error);

/* As node_find, in the workspace or its repository. */
bool plan_find(const struct plan *plan, const char *path, struct tree_node *node,
               struct error *error);

char *plan_mark(const struct plan *plan, const struct delta *delta);
bool plan_takes(const struct plan *plan, const struct delta *delta);
bool plan_undoes(const struct plan *plan);
const struct file_version *plan_from(const struct plan *plan, const struct delta *delta);
const struct file_version *plan_to(const struct plan *plan, const struct delta *delta);

/* Is the delta taken, and part of a unit? The others only set a mode or a time. */
bool plan_swaps(const struct plan *plan, const struct delta *delta);
/* Is it the top of a unit? */
bool plan_starts_unit(const struct plan *plan, const struct delta *delta);
/* The delta after the last one at or below this one. */
const struct delta *plan_end_of(const struct plan *plan, const struct delta *delta);
/* The temporary name of a unit, which the caller frees. */
char *plan_staged_name(const struct plan *plan, const struct delta *unit);
/* The path of one of a unit's deltas, which the caller frees. */
char *plan_path(const struct plan *plan, const struct delta *unit, const struct delta *delta,
                enum unit_location where);
