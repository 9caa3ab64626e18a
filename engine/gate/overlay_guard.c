#include "engine/gate/overlay_guard.h"

#include <time.h>

#include "engine/base/clock.h"
#include "engine/base/hash.h"
#include "engine/base/path.h"

/* In milliseconds. While a process runs, so much of its work can be lost to a new secret. */
enum { CHECK_PAUSE = 1000 };
enum { WORK_DIGITS = 12 };

struct overlay_guard {
    struct parts *parts; /* NULL once it has been freed, while a check is under way */
    struct overlay_guard_events events;
    struct run_view *view;
    struct timer *timer;
    int checks;      /* under way */
    int64_t safe_at; /* 0 while no process has run since a check */
    int64_t commands;

    /* Of the sandbox at hand. */
    int64_t version; /* 0 before its first mount */
    struct strings mounted;
    struct strings reach;  /* the path set of all that it has had, and a process may still hold */
    struct u64_map inodes; /* of the same, since an overlay follows a folder that is renamed */
};

/* Files are dated by the coarse clock, so no later write has an earlier time than this. */
static int64_t file_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return clock_milliseconds(now);
}

static uint64_t inode_at(const struct overlay_guard *guard, const char *path)
{
    OWNED_MEMORY char *whole = path_join(guard->parts->settings->workspace, path);
    struct stat status;
    return lstat(whole, &status) == 0 ? fingerprint_inode(&status) : 0;
}

static bool reaches(void *context, const char *path)
{
    const struct overlay_guard *guard = context;
    OWNED_MEMORY char *above = path_parent(path);
    return path_set_holds(&guard->reach, path) ||
           u64_map_get(&guard->inodes, inode_at(guard, path)) ||
           (*above && reaches(context, above));
}

static void forget_view(struct overlay_guard *guard)
{
    workspace_leave(guard->parts->workspace, take(guard->view));
    strings_free(&guard->reach);
    u64_map_free(&guard->inodes);
}

static void on_secret(void *context, const char *path)
{
    struct overlay_guard *guard = context;
    forget_view(guard);
    timer_stop(guard->timer);
    guard->events.on_secret(guard->events.context, path, take(guard->safe_at));
}

struct overlay_check {
    struct overlay_guard *guard;
    int64_t began;
    int64_t commands;
    bool was_idle;
};

static void on_checked(void *context, const struct error *failure)
{
    OWNED_MEMORY struct overlay_check *check = context;
    struct overlay_guard *guard = check->guard;
    if (--guard->checks == 0 && !guard->parts) {
        free(guard);
        return;
    }
    if (!guard->parts || !guard->safe_at)
        return;
    if (!failure)
        guard->safe_at = check->was_idle && check->commands == guard->commands ? 0 : check->began;
    if (guard->safe_at)
        timer_start(guard->timer, CHECK_PAUSE);
}

void overlay_guard_check(struct overlay_guard *guard)
{
    if (!guard || !guard->safe_at)
        return;
    struct overlay_check *check = NEW(struct overlay_check);
    *check = (struct overlay_check){guard, file_clock(), guard->commands,
                                    guard->events.is_idle(guard->events.context)};
    guard->checks++;
    workspace_await(guard->parts->workspace, on_checked, check);
}

static void on_timer(void *guard)
{
    overlay_guard_check(guard);
}

struct overlay_guard *overlay_guard_new(struct parts *parts,
                                        const struct overlay_guard_events *events)
{
    struct overlay_guard *guard = NEW(struct overlay_guard);
    *guard = (struct overlay_guard){parts, *events,
                                    .timer = timer_new(parts->loop, on_timer, guard)};
    return guard;
}

void overlay_guard_free(struct overlay_guard *guard)
{
    if (!guard)
        return;
    overlay_guard_unmount(guard);
    forget_view(guard);
    timer_free(guard->timer);
    guard->parts = NULL;
    if (guard->checks == 0)
        free(guard);
}

void overlay_guard_unmount(struct overlay_guard *guard)
{
    if (guard) {
        guard->version = 0;
        strings_free(&guard->mounted);
    }
}

/* A path counts as hidden only if it is so in every overlay that a process may hold. */
static void adopt_view(struct overlay_guard *guard, struct run_view *view)
{
    OWNED_STRINGS struct strings hidden = take(view->hidden);
    if (guard->version == 0)
        forget_view(guard);
    list_each (path, &hidden) {
        if (!guard->view || !reaches(guard, *path) || path_set_holds(&guard->view->hidden, *path))
            strings_add(&view->hidden, *path);
    }
    workspace_leave(guard->parts->workspace, guard->view);
    guard->view = view;
    view->reaches = reaches;
}

static bool remount(struct overlay_guard *guard, struct session_sandbox *sandbox,
                    const char *folder, const struct draft_reply *draft, struct error *error)
{
    const struct parts *parts = guard->parts;
    struct run_view *view = workspace_enter(parts->workspace, on_secret, guard, error);
    if (!view)
        return false;
    OWNED_STRINGS struct strings hidden = {0};
    OWNED_STRINGS struct strings removed = {0};
    OWNED_STRINGS struct strings before = take(guard->mounted);
    strings_add_all(&hidden, &view->hidden);
    strings_add_all(&hidden, &draft->withheld);
    adopt_view(guard, view);
    list_each (mount, &draft->overlays) {
        uint64_t inode = inode_at(guard, mount->path);
        strings_add(&guard->mounted, mount->path);
        path_set_add(&guard->reach, mount->path);
        if (inode)
            u64_map_set(&guard->inodes, inode, true);
    }
    list_each (path, &before) {
        if (!strings_contain(&guard->mounted, *path))
            strings_add(&removed, *path);
    }
    OWNED_MEMORY char *work = text_format("%s/overlays/%s", path_below(parts->state.path, folder),
                                          hash_random(WORK_DIGITS).hex);
    struct session_overlays overlays = {
        parts->settings->workspace, parts->state.path, work, draft->overlays, hidden, removed};
    if (!session_overlay(sandbox, &overlays, error))
        return false;
    guard->version = draft->overlays_version;
    return true;
}

bool overlay_guard_mount(struct overlay_guard *guard, struct session_sandbox *sandbox,
                         const char *folder, const struct draft_reply *draft, struct error *error)
{
    guard->commands++;
    guard->safe_at = guard->safe_at ?: file_clock();
    timer_start(guard->timer, CHECK_PAUSE);
    return draft->overlays_version <= guard->version ||
           remount(guard, sandbox, folder, draft, error);
}
