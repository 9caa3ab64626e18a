/*
 * One round of keeping or undoing: which steps it takes, and in which direction.
 *
 * Whatever is added, removed or replaced belongs to a unit: a file, or a folder with all below it.
 * Each unit is built aside, under a temporary name next to its place, and one rename then swaps the
 * two. So the workspace never holds half a file, and what was displaced can be checked and put
 * back.
 */
#pragma once

#include "engine/base/tree.h"
#include "engine/workspace/changes/changeset.h"

enum mark { MARK_NOT_KEPT = '.', MARK_KEPT = 'k', MARK_THIS_ROUND = '+' };

/* A folder that its owner has made read-only, and that a round opens up while it lasts. */
struct lock {
    int64_t step;
    int64_t mode;
};

/* The journal of a round while it lasts, and the state of its change set afterwards. */
struct round {
    int64_t format;
    char *id;
    char *token;           /* random; part of the temporary names */
    enum held_state state; /* that it leads to */
    char *marks;           /* an enum mark for each step */
    struct {
        struct lock *items;
        size_t count;
    } locks; /* in the order of their steps */
};

struct plan {
    struct changeset set;
    struct round round;
    int top; /* the workspace */
    int git; /* the set's git_folder, or -1 */
};

enum where { IN_PLACE, ASIDE };

extern const struct schema round_schema;

#define OWNED_ROUND OWNED(round_free)
#define OWNED_PLAN(name)                                                                           \
    OWNED(plan_free) struct plan name = {.set.bundle = -1, .top = -1, .git = -1}

void round_free(struct round *round);
bool round_read(int folder, const char *name, struct round *round, struct error *error);
/* Has it, or an earlier one, taken any step? */
bool round_has_steps(const struct round *round);
void plan_free(struct plan *plan);
/* Loads the change set of the plan's round. */
bool plan_load(struct plan *plan, int folder, struct error *error);
bool plan_open_workspace(struct plan *plan, struct error *error);

/* As place_find, in the workspace or its repository. */
bool plan_find(const struct plan *plan, const char *path, struct tree_node *place,
               struct error *error);

char *plan_mark(const struct plan *plan, const struct step *step);
bool plan_takes(const struct plan *plan, const struct step *step);
bool plan_undoes(const struct plan *plan);
const struct imprint *plan_from(const struct plan *plan, const struct step *step);
const struct imprint *plan_to(const struct plan *plan, const struct step *step);

/* Is the step taken, and part of a unit? The others only set a mode or a time. */
bool plan_swaps(const struct plan *plan, const struct step *step);
/* Is it the top of a unit? */
bool plan_starts_unit(const struct plan *plan, const struct step *step);
/* The step after the last one at or below this one. */
const struct step *plan_end_of(const struct plan *plan, const struct step *step);
/* The temporary name of a unit, which the caller frees. */
char *plan_aside_name(const struct plan *plan, const struct step *unit);
/* The path of one of a unit's steps, which the caller frees. */
char *plan_path(const struct plan *plan, const struct step *unit, const struct step *step,
                enum where where);
