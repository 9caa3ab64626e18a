/*
 * The Git repositories in a draft. Each is a real one that the sandbox owns, and all in it is
 * hostile. Every name `.git`, with all below it, belongs to this module: the draft neither copies,
 * compares nor removes one, except in scratch, where it is an ordinary name that is not copied in.
 *
 * Calls are synchronous. Where nothing has changed they take microseconds and start no process.
 * Paths are relative to the workspace, and notes are for the proposer.
 */
#pragma once

#include "engine/workspace/git/git_changes.h"
#include "engine/workspace/git/ignores.h"
#include "engine/workspace/git/index_file.h"

struct repositories;

/* What a draft's root stands for: the workspace, or its repository's top. The caller frees it. */
char *repositories_top(const char *workspace);

struct repositories_setup {
    const char *workspace;
    const char *folder; /* the draft's own; the name "git" in it is this module's */
    const char *root;   /* the host folder, already made, that stands for repositories_top */
};

struct repositories *repositories_open(const struct repositories_setup *setup, struct error *error);
void repositories_close(struct repositories *repositories);

/*
 * Says that a `.git`, such as "lib/.git", is there, has come or has gone, on either side and not in
 * scratch. Repeats are cheap. Those that were met are remembered from one opening to the next.
 */
void repositories_meet(struct repositories *repositories, const char *path);
/* Call it after the files have followed. `hidden` is the path set of those that were left out. */
bool repositories_follow(struct repositories *repositories, const struct strings *hidden,
                         struct strings *notes, struct error *error);

struct repositories_status {
    bool unkept;        /* some repository differs from the workspace's */
    bool unheld;        /* in a way that no waiting set has */
    bool has_leftovers; /* a clean has something to do, even if nothing is unkept */
    const char *hidden; /* the path of one that is hidden now, but stays for its unkept work */
    int64_t version;    /* changes whenever the differences do; 0 for none */
};

struct repositories_status repositories_status(struct repositories *repositories);
/*
 * Gives what no other waiting set has, for finished_run.git_changes, and notes that the set `id`
 * has it. If that set is then not stored, settle it with `stays`. Of a repository that cannot be
 * kept there is a note.
 */
bool repositories_collect(struct repositories *repositories, const char *id,
                          struct git_changes *git_changes, struct strings *notes,
                          struct error *error);
/*
 * As DRAFT_SETTLE and DRAFT_CLEAN; what was kept is seen in the workspace. Call these before the
 * files are taken out, since they remove the `.git` of a new repository, and follow afterwards.
 */
bool repositories_settle(struct repositories *repositories, const char *id, bool stays,
                         struct strings *notes, struct error *error);
bool repositories_clean(struct repositories *repositories, struct error *error);
/* After a first follow: forgets the sets that a crash kept from being stored. */
bool repositories_forget_others(struct repositories *repositories, const struct strings *ids,
                                struct error *error);

/* Fails, with the cause, unless the workspace is in a repository that scripts can be given. */
bool repositories_check(const char *workspace, struct index_file *tracked, struct error *error);
/*
 * Puts the user's settings and lists, as the draft in `folder` last found them, in a sandbox's home
 * folder. They are for the repositories that are made inside.
 */
bool repositories_furnish_home(const char *folder, int home, struct error *error);
