/*
 * What one keep or undo is to do, and whether the workspace allows it. Nothing here changes a file.
 *
 * Whatever is added, removed or replaced belongs to a unit: a file, or a folder with all below it.
 * Each unit is staged under a temporary name next to its place, and one rename then swaps the two.
 * So the workspace never holds half a file, and what was displaced can be checked and put back.
 */
#pragma once

#include "engine/workspace/changes/change_rules.h"

enum delta_mark { MARK_NOT_KEPT = '.', MARK_KEPT = 'k', MARK_PLANNED = '+' };

/* A folder that its owner has made read-only, and that is writable while a transaction lasts. */
struct readonly_folder {
    int64_t delta;
    int64_t mode;
};

/* The stored part of a plan: the journal of its transaction, and then its change set's progress. */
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
};

enum unit_location { IN_PLACE, STAGED };

extern const struct schema journal_schema;

#define OWNED_JOURNAL OWNED(journal_free)
#define OWNED_PLAN(name) OWNED(plan_free) struct plan name = {.set.bundle = -1, .top = -1}

void journal_free(struct journal *journal);
void plan_free(struct plan *plan);
/* Loads the change set that the plan's journal names, from the held folder. */
bool plan_load(struct plan *plan, int folder, struct error *error);
bool plan_open_workspace(struct plan *plan, struct error *error);
/* As node_find, in the workspace or its repository. */
bool plan_find(const struct plan *plan, const char *path, struct tree_node *node,
               struct error *error);

char *plan_mark(const struct plan *plan, const struct delta *delta);
bool plan_includes(const struct plan *plan, const struct delta *delta);
bool plan_undoes(const struct plan *plan);
const struct file_version *plan_from(const struct plan *plan, const struct delta *delta);
const struct file_version *plan_to(const struct plan *plan, const struct delta *delta);
/* Is the delta included, and part of a unit? The others only set a mode or a time. */
bool plan_swaps(const struct plan *plan, const struct delta *delta);
bool plan_starts_unit(const struct plan *plan, const struct delta *delta);
/* The path of one of a unit's deltas, which the caller frees. */
char *plan_path(const struct plan *plan, const struct delta *unit, const struct delta *delta,
                enum unit_location where);

/* Includes the unkept deltas at and below the paths (all, if NULL), and what they need. */
bool plan_choose(const struct plan *plan, const struct strings *chosen, struct error *error);
/*
 * Looks for conflicts before anything is touched, trusting sizes and times that have not changed.
 * Also leaves out folders that need no making or must stay, and lists the read-only ones.
 */
bool plan_check_before(struct plan *plan, const struct workspace *workspace,
                       struct applied *applied, struct error *error);
/* The check that decides: after the swap, reads all that was displaced. */
bool plan_check_after(const struct plan *plan, struct applied *applied, struct error *error);
/* Adds the paths where a unit is not exactly its plan_to side, or else its plan_from side. */
bool plan_check_unit(const struct plan *plan, const struct delta *unit, enum unit_location where,
                     bool to_side, struct strings *differences, struct error *error);
