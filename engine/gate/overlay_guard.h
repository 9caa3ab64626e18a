/*
 * A session's overlays show parts of the workspace itself, so a secret that appears there can be
 * read at once. This mounts them with the known secrets hidden, watches for a new one as for a
 * one-off, and knows the last moment at which there was none.
 */
#pragma once

#include "engine/gate/parts.h"
#include "engine/sandbox/session.h"
#include "engine/workspace/draft/draft.h"

struct overlay_guard;

struct overlay_guard_events {
    /*
     * The sandbox must be closed. What its processes wrote from `since` on (as by clock_now) may
     * hold the secret; that is 0 if none could have read it.
     */
    void (*on_secret)(void *context, const char *path, int64_t since);
    /* Is it certain that no process runs? */
    bool (*is_idle)(void *context);
    void *context;
};

struct overlay_guard *overlay_guard_new(struct parts *parts,
                                        const struct overlay_guard_events *events);
void overlay_guard_free(struct overlay_guard *guard);

/*
 * Before each command, just after a refresh of the workspace: mounts what a DRAFT_FOLLOW gave, if
 * that is news. `folder` is the session's own, in the state folder.
 */
bool overlay_guard_mount(struct overlay_guard *guard, struct session_sandbox *sandbox,
                         const char *folder, const struct draft_reply *draft, struct error *error);
/* The sandbox has been closed. A secret that appeared before that is still reported. */
void overlay_guard_unmount(struct overlay_guard *guard);
/* Moves the last safe moment up to now, if no secret has appeared. */
void overlay_guard_check(struct overlay_guard *guard);
