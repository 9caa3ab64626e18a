#include "engine/workspace/workspace.h"

#include <fcntl.h>
#include <sys/param.h>

#include "engine/base/clock.h"
#include "engine/base/path.h"
#include "engine/workspace/secrets/secret_scan.h"

enum {
    IDLE_PAUSE = 200,   /* milliseconds for events to gather while no run is under way */
    POLL_PAUSE = 100,   /* the least between walks, where watching fails */
    POLL_SHARE = 10,    /* such walks take at most one part in this many of the time */
    SLICE = 3,          /* milliseconds of work before the loop has its turn */
    MOST_REFRESHES = 3, /* that anyone waits through, however busy the folder is */
};

struct active_run {
    struct run_view *view;
    secret_handler *on_secret; /* NULL once it has been called */
    void *context;
};

struct refresh_waiter {
    refresh_handler *handler;
    void *context;
    int64_t first_refresh; /* that began after it came */
};

/* A refresh takes in what had happened when it began. It is done in slices. */
struct refresh {
    int64_t number;
    bool under_way;
    bool is_long; /* took more than one slice, so more may have happened since */
    int64_t work_time;
    struct u64_map snapshot; /* where watching fails */
};

struct workspace {
    struct workspace_settings settings;
    struct strings own_files; /* concealed, less their second mounts */
    struct loop *loop;
    struct watch *watch;
    struct timer *timer;
    struct secret_scan scan; /* its folder and watcher are ours */
    struct u64_map snapshot; /* from the last walk, where watching fails */
    bool has_snapshot;
    int64_t walk_time;
    struct {
        struct active_run *items;
        size_t count;
    } runs;
    struct {
        struct refresh_waiter *items;
        size_t count;
    } waiters;
    struct refresh refresh;
    bool in_slice;         /* a handler that is called meanwhile cannot begin another */
    struct strings hidden; /* as of the last refresh */
};

static void stop_watching(struct workspace *workspace)
{
    watch_free(take(workspace->watch));
    watcher_free(take(workspace->scan.watcher));
}

static void lose_track(struct workspace *workspace)
{
    list_each (run, &workspace->runs)
        run->view->edits.incomplete = true;
    workspace->scan.stale = true;
}

static void on_event(void *context, const struct file_event *event)
{
    struct workspace *workspace = context;
    list_each (run, &workspace->runs) {
        if (event->content != CONTENT_CLOSED && !run->view->reaches)
            concurrent_edits_add(&run->view->edits, fingerprint_path(event->path), event->kind);
    }
    secret_scan_event(&workspace->scan, event);
}

static void adopt_snapshot(struct workspace *workspace)
{
    struct refresh *refresh = &workspace->refresh;
    list_each (run, &workspace->runs) {
        if (workspace->has_snapshot && !run->view->reaches)
            concurrent_edits_add_differences(&run->view->edits, &workspace->snapshot,
                                             &refresh->snapshot);
    }
    u64_map_free(&workspace->snapshot);
    workspace->snapshot = take(refresh->snapshot);
    workspace->has_snapshot = true;
}

static void on_readable(void *context, int events);

/* Opens and watches the folder: at first, and when it was replaced or changed its owner. */
static bool attach(struct workspace *workspace, struct error *error)
{
    struct secret_scan *scan = &workspace->scan;
    struct error why;
    stop_watching(workspace);
    lose_track(workspace);
    workspace->has_snapshot = false;
    fd_close(&scan->top);
    free(take(scan->unwatchable));
    scan->top = open(workspace->settings.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (scan->top < 0)
        return error_system(error, "cannot open it");
    scan->watcher = watcher_new(scan->top, &why);
    if (scan->watcher)
        workspace->watch = watch_new(workspace->loop, watcher_descriptor(scan->watcher), POLLIN,
                                     on_readable, workspace);
    else
        scan->unwatchable = text_copy(why.text);
    return true;
}

static bool is_attached(const struct workspace *workspace)
{
    const struct stat *known = &workspace->scan.top_status;
    struct stat now;
    return workspace->scan.top >= 0 && stat(workspace->settings.path, &now) == 0 &&
           fingerprint_inode(&now) == fingerprint_inode(known) && now.st_uid == known->st_uid &&
           now.st_gid == known->st_gid;
}

/* Is `path` the folder, or a bind mount of it? */
static bool is_or_shows(const struct mounts *mounts, const char *folder, const char *path)
{
    OWNED_ALIASES struct aliases aliases = {0};
    bool same = text_equal(folder, path);
    aliases_find(mounts, folder, &aliases);
    list_each (alias, &aliases)
        same |= text_equal(alias->path, path) && text_equal(alias->original, folder);
    return same;
}

/* Lists signoff's own files and the home folder, under every path that the mounts give them. */
static bool find_concealed(struct workspace *workspace, struct error *error)
{
    struct workspace_settings *settings = &workspace->settings;
    OWNED_MEMORY char *home = realpath(path_home(), NULL);
    OWNED_MOUNTS struct mounts mounts = {0};
    OWNED_ALIASES struct aliases homes = {0};
    OWNED_STRINGS struct strings concealed = {0};
    if (!mounts_read(&mounts, error))
        return false;
    if (is_or_shows(&mounts, "/", settings->path))
        return error_set(error, "a workspace cannot be /: name the folder of one project");
    if (home && is_or_shows(&mounts, home, settings->path))
        return error_set(error,
                         "a workspace cannot be the home folder: name the folder of one project");
    list_each (path, &workspace->own_files) {
        strings_add(&concealed, *path);
        aliases_add_paths(&mounts, *path, &concealed);
    }
    list_each (path, &concealed) {
        if (path_below(*path, settings->path))
            return error_set(error, "it lies in %s, which scripts must not see", *path);
    }
    if (home && path_below(settings->path, home))
        strings_add(&concealed, home);
    if (home)
        aliases_find(&mounts, home, &homes);
    list_each (alias, &homes) {
        if (text_equal(alias->original, home) && path_below(settings->path, alias->path))
            strings_add(&concealed, alias->path);
    }
    strings_free(&settings->concealed);
    settings->concealed = take(concealed);
    return true;
}

static bool begin_refresh(struct workspace *workspace, struct error *error)
{
    struct secret_scan *scan = &workspace->scan;
    u64_map_free(&workspace->refresh.snapshot);
    workspace->refresh = (struct refresh){workspace->refresh.number + 1, .under_way = true};
    if (!is_attached(workspace) && !attach(workspace, error))
        return false;
    if (scan->watcher && !watcher_fetch(scan->watcher))
        lose_track(workspace);
    scan->stale |= !scan->watcher || watcher_saw_mount(scan->watcher);
    return true;
}

/* Does the next small part of the refresh, or ends it. */
static bool step(struct workspace *workspace, struct error *error)
{
    struct secret_scan *scan = &workspace->scan;
    struct refresh *refresh = &workspace->refresh;
    if (scan->pass)
        return secret_scan_step(scan, error);
    if (scan->watcher && watcher_step(scan->watcher, on_event, workspace))
        return true;
    if (scan->watcher && scan->unwatchable) {
        stop_watching(workspace);
        lose_track(workspace);
    }
    if (scan->stale) {
        scan->snapshot = scan->watcher ? NULL : &refresh->snapshot;
        return find_concealed(workspace, error) && secret_scan_begin(scan, error);
    }
    if (!scan->watcher)
        adopt_snapshot(workspace);
    strings_free(&workspace->hidden);
    strings_add_all(&workspace->hidden, &scan->hidden);
    workspace->walk_time = refresh->work_time;
    refresh->under_way = false;
    return true;
}

static const char *first_exposed(const struct active_run *run, const struct strings *secrets)
{
    list_each (secret, secrets) {
        if (run->on_secret && !path_set_holds(&run->view->hidden, *secret) &&
            (!run->view->reaches || run->view->reaches(run->context, *secret)))
            return *secret;
    }
    return NULL;
}

/* A handler may end any view, so the search starts over after each. */
static void report_exposed(struct workspace *workspace)
{
    OWNED_STRINGS struct strings exposed = take(workspace->scan.exposed);
    for (size_t i = 0; i < workspace->runs.count;) {
        struct active_run *run = &workspace->runs.items[i++];
        const char *path = first_exposed(run, &exposed);
        if (path) {
            take(run->on_secret)(run->context, path);
            i = 0;
        }
    }
}

/* Begins a refresh if none is under way. A failure ends it, and leaves the scan stale. */
static bool work_a_slice(struct workspace *workspace, struct error *error)
{
    struct refresh *refresh = &workspace->refresh;
    int64_t began = clock_steady();
    refresh->is_long = true;
    bool going = refresh->under_way || begin_refresh(workspace, error);
    while (going && refresh->under_way) {
        going = step(workspace, error);
        if (clock_steady() - began >= SLICE)
            break;
    }
    refresh->work_time += clock_steady() - began;
    refresh->under_way &= going;
    workspace->scan.stale |= !going;
    report_exposed(workspace);
    return going || error_wrap(error, "the workspace %s", workspace->settings.path);
}

static bool finish_refresh(struct workspace *workspace, struct error *error)
{
    bool going;
    do
        going = work_a_slice(workspace, error);
    while (workspace->refresh.under_way);
    return going;
}

/* After a long refresh a short one follows where it can, for what happened in the meantime. */
static bool is_served(const struct workspace *workspace, const struct refresh_waiter *waiter,
                      bool failed)
{
    int64_t refreshes = workspace->refresh.number - waiter->first_refresh + 1;
    bool wants_more = workspace->refresh.is_long && workspace->scan.watcher && !failed;
    return refreshes >= (wants_more ? MOST_REFRESHES : 1);
}

static void answer_waiters(struct workspace *workspace, const struct error *failure)
{
    while (workspace->waiters.count > 0 &&
           is_served(workspace, workspace->waiters.items, failure != NULL)) {
        struct refresh_waiter waiter = workspace->waiters.items[0];
        list_remove(&workspace->waiters, 0);
        waiter.handler(waiter.context, failure);
    }
}

static bool is_busy(const struct workspace *workspace)
{
    return workspace->refresh.under_way || workspace->waiters.count > 0;
}

/* Does anyone need to hear of a change at once? */
static bool is_attended(const struct workspace *workspace)
{
    return workspace->runs.count > 0 || workspace->scan.listener;
}

static void schedule(struct workspace *workspace)
{
    if (workspace->watch)
        watch_change(workspace->watch, is_busy(workspace) ? 0 : POLLIN);
    if (is_busy(workspace))
        timer_start(workspace->timer, 0);
    else if (is_attended(workspace) && (workspace->scan.unwatchable || workspace->scan.stale))
        timer_start(workspace->timer, MAX(POLL_PAUSE, workspace->walk_time * POLL_SHARE));
    else
        timer_stop(workspace->timer);
}

bool workspace_refresh(struct workspace *workspace, struct error *error)
{
    bool refreshed = !workspace->settings.path ||
                     ((!workspace->refresh.under_way || finish_refresh(workspace, error)) &&
                      finish_refresh(workspace, error));
    if (workspace->scan.listener)
        schedule(workspace);
    return refreshed;
}

/* With nobody waiting, a failure is reported by the next refresh that somebody waits for. */
static void advance(struct workspace *workspace)
{
    struct error error;
    workspace->in_slice = true;
    bool worked = work_a_slice(workspace, &error);
    if (!workspace->refresh.under_way)
        answer_waiters(workspace, worked ? NULL : &error);
    workspace->in_slice = false;
    schedule(workspace);
}

static void on_timer(void *context)
{
    struct workspace *workspace = context;
    if (is_attended(workspace) || is_busy(workspace))
        advance(workspace);
    else
        schedule(workspace);
}

static void on_readable(void *context, UNUSED int events)
{
    struct workspace *workspace = context;
    advance(workspace);
    if (workspace->watch && !is_attended(workspace) && !is_busy(workspace)) {
        watch_change(workspace->watch, 0);
        timer_start(workspace->timer, IDLE_PAUSE);
    }
}

void workspace_await(struct workspace *workspace, refresh_handler *handler, void *context)
{
    if (!workspace->settings.path) {
        handler(context, NULL);
        return;
    }
    bool was_busy = workspace->in_slice || is_busy(workspace);
    *list_add(&workspace->waiters) = (struct refresh_waiter){handler, context,
                                                             workspace->refresh.number + 1};
    if (was_busy)
        schedule(workspace);
    else
        advance(workspace);
}

struct run_view *workspace_enter(struct workspace *workspace, secret_handler *on_secret,
                                 void *context, struct error *error)
{
    if (workspace->refresh.under_way || workspace->scan.stale) {
        error_format(error, "the workspace %s is not yet scanned", workspace->settings.path);
        return NULL;
    }
    struct run_view *view = NEW(struct run_view);
    strings_add_all(&view->hidden, &workspace->scan.hidden);
    strings_add_all(&view->read_only, &workspace->scan.read_only);
    view->mixed_owners = workspace->scan.foreign.count > 0;
    view->edits.local_clock = workspace->watch != NULL;
    clock_gettime(CLOCK_REALTIME, &view->edits.began);
    *list_add(&workspace->runs) = (struct active_run){view, on_secret, context};
    if (workspace->runs.count == 1)
        schedule(workspace);
    return view;
}

void workspace_leave(struct workspace *workspace, struct run_view *view)
{
    if (!view)
        return;
    size_t at = 0;
    while (workspace->runs.items[at].view != view)
        at++;
    list_remove(&workspace->runs, at);
    strings_free(&view->hidden);
    strings_free(&view->read_only);
    u64_map_free(&view->edits.marks);
    free(view);
}

static void add_globs(struct strings *globs, const struct strings *given, const char *workspace)
{
    list_each (glob, given) {
        const char *below = workspace && **glob == '/' ? path_below(workspace, *glob) : NULL;
        strings_add_owned(globs, below ? text_format("/%s", below) : text_copy(*glob));
    }
}

struct workspace *workspace_follow(struct loop *loop, const struct workspace_settings *settings,
                                   const struct scan_listener *listener, struct error *error)
{
    struct workspace *workspace = NEW(struct workspace);
    workspace->loop = loop;
    workspace->timer = timer_new(loop, on_timer, workspace);
    workspace->scan = (struct secret_scan){&workspace->settings, -1, .listener = listener};
    workspace->settings.path = text_copy(settings->path);
    add_globs(&workspace->settings.hide, &settings->hide, settings->path);
    add_globs(&workspace->settings.show, &settings->show, settings->path);
    strings_add_all(&workspace->own_files, &settings->concealed);
    if (workspace_refresh(workspace, error))
        return workspace;
    workspace_close(workspace);
    return NULL;
}

struct workspace *workspace_open(struct loop *loop, const struct workspace_settings *settings,
                                 struct error *error)
{
    return workspace_follow(loop, settings, NULL, error);
}

void workspace_close(struct workspace *workspace)
{
    if (!workspace)
        return;
    stop_watching(workspace);
    timer_free(workspace->timer);
    fd_close(&workspace->scan.top);
    secret_scan_free(&workspace->scan);
    u64_map_free(&workspace->snapshot);
    u64_map_free(&workspace->refresh.snapshot);
    strings_free(&workspace->hidden);
    strings_free(&workspace->own_files);
    free(workspace->waiters.items);
    free(workspace->runs.items);
    free(workspace->settings.path);
    strings_free(&workspace->settings.hide);
    strings_free(&workspace->settings.show);
    strings_free(&workspace->settings.concealed);
    free(workspace);
}

struct workspace_settings workspace_settings_as_given(const struct workspace *workspace)
{
    struct workspace_settings given = workspace->settings;
    given.concealed = workspace->own_files;
    return given;
}

const struct workspace_settings *workspace_settings(const struct workspace *workspace)
{
    return &workspace->settings;
}

const struct strings *workspace_hidden(const struct workspace *workspace)
{
    return &workspace->hidden;
}

const char *workspace_unwatched(const struct workspace *workspace)
{
    return workspace->scan.unwatchable;
}
