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

/*
 * The user's settings, for repositories that are made inside. The sandbox binds this folder of the
 * draft's read-only at GIT_USER_INSIDE, and has GIT_USER_VARIABLE in its environment.
 */
#define GIT_USER_FOLDER "git/user"
#define GIT_USER_INSIDE "/run/git"
#define GIT_USER_VARIABLE "GIT_CONFIG_SYSTEM=" GIT_USER_INSIDE "/config"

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
    bool unkept;     /* some repository differs from the workspace's */
    bool unheld;     /* in a way that no waiting set has */
    int64_t version; /* changes whenever the differences do; 0 for none */
};

struct repositories_status repositories_status(struct repositories *repositories);
/*
 * Gives what no other waiting set has, for finished_run.git_changes, and notes that the set `id`
 * has it. If that set is then not stored, settle it with `stays`. A failure is a refusal.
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

/*
 * What Git ignores, for --scratch-ignored, with or without --git. Only the workspace's own rules
 * count, never the draft's. Files are read as they are first needed.
 */
struct git_ignores;

struct git_ignores *git_ignores_open(const char *workspace);
void git_ignores_close(struct git_ignores *ignores);
/* Also true below an ignored folder. Never for a tracked file, or a folder that holds one. */
bool git_ignores_match(struct git_ignores *ignores, const char *path, bool is_folder);
/* Has a file that was read changed? If so it is read again, and answers may now differ. */
bool git_ignores_refresh(struct git_ignores *ignores);
