/* A project with a draft, for tests that stand in for both the sandbox and the gate. */
#pragma once

#include "engine/workspace/draft/draft.h"
#include "tests/unit/project.h"

#define OWNED_DRAFTING OWNED(drafting_free)

struct drafting {
    struct project project;
    struct draft_setup setup; /* may be changed until it is opened; it owns no list */
    struct draft *draft;
    char *files;
    struct draft_reply reply; /* the last, without its file */
    struct error failure;     /* likewise; empty if there was none */
    char *notes;              /* of all replies since they were last read */
    int written;              /* how often on_written was called */
    bool has_died;
    char *said;
};

/* The workspace is spelled as in project.h. */
struct drafting drafting_new(const char *entries);
void drafting_free(struct drafting *drafting);
/* Kills the process, if there is one, and starts the next. */
void drafting_open(struct drafting *drafting);
/* Opens the draft if need be, and waits for the answer. */
bool drafting_try(struct drafting *drafting, struct draft_request request);
void drafting_ask(struct drafting *drafting, struct draft_request request);
/* Follows, and returns the draft's files as project_tree does. */
const char *drafting_follow(struct drafting *drafting);
const char *drafting_tree(struct drafting *drafting);
/* Runs a shell command in the draft. */
void drafting_shell(const struct drafting *drafting, const char *command);
/* Collects as the author `id` into the set `id`, and returns the changes as project_collect does.
 */
const char *drafting_collect(struct drafting *drafting, const char *id);
const char *drafting_changes(struct drafting *drafting);
/* These settle the set too, unless there are conflicts, which they return. */
const char *drafting_keep(struct drafting *drafting, const char *id, const struct strings *chosen);
void drafting_discard(struct drafting *drafting, const char *id);
const char *drafting_notes(struct drafting *drafting);
