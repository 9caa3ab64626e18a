#include "engine/workspace/workspace.h"

#include <fcntl.h>
#include <sys/param.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/workspace/paths.h"
#include "engine/workspace/secrets/secret_scan.h"

enum {
    IDLE_PAUSE = 200, /* milliseconds for events to gather while no run is under way */
    POLL_PAUSE = 100, /* the least between walks, where watching fails */
    POLL_SHARE = 10,  /* such walks take at most one part in this many of the time */
    SLICE = 3,        /* milliseconds of work before the loop has its turn */
    MOST_ROUNDS = 3,  /* that anyone waits through, however busy the folder is */
};

struct guest {
    struct visit *visit;
    secret_handler *on_secret; /* NULL once it has been called */
    void *context;
};

struct waiter {
    refresh_handler *handler;
    void *context;
    int64_t first_round; /* that began after it came */
};

/* A round takes in what had happened when it began. It is done in slices. */
struct round {
    int64_t number;
    bool under_way;
    bool is_long; /* took more than one slice, so more may have happened since */
    int64_t work_time;
    struct u64_map census; /* where watching fails */
};

struct workspace {
    struct workspace_settings settings;
    struct strings own_files; /* concealed, less their second mounts */
    struct loop *loop;
    struct watch *watch;
    struct timer *timer;
    struct survey survey;  /* its folder and watcher are ours */
    struct u64_map census; /* from the last walk, where watching fails */
    bool has_census;
    int64_t walk_time;
    struct {
        struct guest *items;
        size_t count;
    } guests;
    struct {
        struct waiter *items;
        size_t count;
    } waiters;
    struct round round;
    bool in_slice;         /* a handler that is called meanwhile cannot begin another */
    struct strings hidden; /* as of the last round */
};

static void stop_watching(struct workspace *workspace)
{
    watch_free(take(workspace->watch));
    watcher_free(take(workspace->survey.watcher));
}

static void lose_track(struct workspace *workspace)
{
    list_each (guest, &workspace->guests)
        guest->visit->traces->incomplete = true;
    workspace->survey.stale = true;
}

static void on_event(void *context, const struct file_event *event)
{
    struct workspace *workspace = context;
    list_each (guest, &workspace->guests) {
        if (event->filling != FILLING_CLOSED)
            traces_add(guest->visit->traces, fingerprint_path(event->path), event->trace);
    }
    survey_event(&workspace->survey, event);
}

static void adopt_census(struct workspace *workspace)
{
    struct round *round = &workspace->round;
    list_each (guest, &workspace->guests) {
        if (workspace->has_census)
            traces_add_differences(guest->visit->traces, &workspace->census, &round->census);
    }
    u64_map_free(&workspace->census);
    workspace->census = take(round->census);
    workspace->has_census = true;
}

static void on_readable(void *context, int events);

/* Also when the folder has been given away, or replaced as by a fresh clone. */
static bool attach(struct workspace *workspace, struct error *error)
{
    struct survey *survey = &workspace->survey;
    struct error why;
    stop_watching(workspace);
    lose_track(workspace);
    workspace->has_census = false;
    fd_close(&survey->top);
    free(take(survey->unwatchable));
    survey->top = open(workspace->settings.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (survey->top < 0)
        return error_system(error, "cannot open it");
    survey->watcher = watcher_new(survey->top, &why);
    if (survey->watcher)
        workspace->watch = watch_new(workspace->loop, watcher_descriptor(survey->watcher), POLLIN,
                                     on_readable, workspace);
    else
        survey->unwatchable = text_copy(why.text);
    return true;
}

static bool is_attached(const struct workspace *workspace)
{
    const struct stat *known = &workspace->survey.top_status;
    struct stat now;
    return workspace->survey.top >= 0 && stat(workspace->settings.path, &now) == 0 &&
           fingerprint_inode(&now) == fingerprint_inode(known) && now.st_uid == known->st_uid &&
           now.st_gid == known->st_gid;
}

static bool is_or_shows(const struct mounts *mounts, const char *folder, const char *path)
{
    OWNED_ALIASES struct aliases aliases = {0};
    bool same = text_equal(folder, path);
    aliases_find(mounts, folder, &aliases);
    list_each (alias, &aliases)
        same |= text_equal(alias->path, path) && text_equal(alias->original, folder);
    return same;
}

/* Under every path that the mounts now give them. */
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

static bool begin_round(struct workspace *workspace, struct error *error)
{
    struct survey *survey = &workspace->survey;
    u64_map_free(&workspace->round.census);
    workspace->round = (struct round){workspace->round.number + 1, .under_way = true};
    if (!is_attached(workspace) && !attach(workspace, error))
        return false;
    if (survey->watcher && !watcher_fetch(survey->watcher))
        lose_track(workspace);
    survey->stale |= !survey->watcher || watcher_saw_mount(survey->watcher);
    return true;
}

/* Does the next small part of the round, or ends it. */
static bool step(struct workspace *workspace, struct error *error)
{
    struct survey *survey = &workspace->survey;
    struct round *round = &workspace->round;
    if (survey->pass)
        return survey_step(survey, error);
    if (survey->watcher && watcher_step(survey->watcher, on_event, workspace))
        return true;
    if (survey->watcher && survey->unwatchable) {
        stop_watching(workspace);
        lose_track(workspace);
    }
    if (survey->stale) {
        survey->census = survey->watcher ? NULL : &round->census;
        return find_concealed(workspace, error) && survey_begin(survey, error);
    }
    if (!survey->watcher)
        adopt_census(workspace);
    strings_free(&workspace->hidden);
    strings_add_all(&workspace->hidden, &survey->hidden);
    workspace->walk_time = round->work_time;
    round->under_way = false;
    return true;
}

static const char *first_exposed(const struct guest *guest, const struct strings *secrets)
{
    list_each (secret, secrets) {
        if (guest->on_secret && !cover_holds(&guest->visit->hidden, *secret))
            return *secret;
    }
    return NULL;
}

/* A handler may end any visit, so the search starts over after each. */
static void raise_alarms(struct workspace *workspace)
{
    OWNED_STRINGS struct strings sighted = take(workspace->survey.sighted);
    for (size_t i = 0; i < workspace->guests.count;) {
        struct guest *guest = &workspace->guests.items[i++];
        const char *path = first_exposed(guest, &sighted);
        if (path) {
            take(guest->on_secret)(guest->context, path);
            i = 0;
        }
    }
}

/* Begins a round if none is under way. A failure ends it, and leaves the survey stale. */
static bool work_a_slice(struct workspace *workspace, struct error *error)
{
    struct round *round = &workspace->round;
    int64_t began = clock_steady();
    round->is_long = true;
    bool going = round->under_way || begin_round(workspace, error);
    while (going && round->under_way) {
        going = step(workspace, error);
        if (clock_steady() - began >= SLICE)
            break;
    }
    round->work_time += clock_steady() - began;
    round->under_way &= going;
    workspace->survey.stale |= !going;
    raise_alarms(workspace);
    return going || error_wrap(error, "the workspace %s", workspace->settings.path);
}

static bool finish_round(struct workspace *workspace, struct error *error)
{
    bool going;
    do
        going = work_a_slice(workspace, error);
    while (workspace->round.under_way);
    return going;
}

bool workspace_refresh(struct workspace *workspace, struct error *error)
{
    return !workspace->settings.path ||
           ((!workspace->round.under_way || finish_round(workspace, error)) &&
            finish_round(workspace, error));
}

/* After a long round a short one follows where it can, for what happened in the meantime. */
static bool is_served(const struct workspace *workspace, const struct waiter *waiter, bool failed)
{
    int64_t rounds = workspace->round.number - waiter->first_round + 1;
    bool wants_more = workspace->round.is_long && workspace->survey.watcher && !failed;
    return rounds >= (wants_more ? MOST_ROUNDS : 1);
}

static void answer_waiters(struct workspace *workspace, const struct error *failure)
{
    while (workspace->waiters.count > 0 &&
           is_served(workspace, workspace->waiters.items, failure != NULL)) {
        struct waiter waiter = workspace->waiters.items[0];
        list_remove(&workspace->waiters, 0);
        waiter.handler(waiter.context, failure);
    }
}

static bool is_busy(const struct workspace *workspace)
{
    return workspace->round.under_way || workspace->waiters.count > 0;
}

static void schedule(struct workspace *workspace)
{
    if (workspace->watch)
        watch_change(workspace->watch, is_busy(workspace) ? 0 : POLLIN);
    if (is_busy(workspace))
        timer_start(workspace->timer, 0);
    else if (workspace->guests.count && (workspace->survey.unwatchable || workspace->survey.stale))
        timer_start(workspace->timer, MAX(POLL_PAUSE, workspace->walk_time * POLL_SHARE));
    else
        timer_stop(workspace->timer);
}

/* With nobody waiting, a failure is reported by the next round that somebody waits for. */
static void advance(struct workspace *workspace)
{
    struct error error;
    workspace->in_slice = true;
    bool worked = work_a_slice(workspace, &error);
    if (!workspace->round.under_way)
        answer_waiters(workspace, worked ? NULL : &error);
    workspace->in_slice = false;
    schedule(workspace);
}

static void on_timer(void *context)
{
    struct workspace *workspace = context;
    if (workspace->guests.count || is_busy(workspace))
        advance(workspace);
    else
        schedule(workspace);
}

static void on_readable(void *context, UNUSED int events)
{
    struct workspace *workspace = context;
    advance(workspace);
    if (workspace->watch && !workspace->guests.count && !is_busy(workspace)) {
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
    *list_add(&workspace->waiters) = (struct waiter){handler, context, workspace->round.number + 1};
    if (was_busy)
        schedule(workspace);
    else
        advance(workspace);
}

struct visit *workspace_enter(struct workspace *workspace, secret_handler *on_secret, void *context,
                              struct error *error)
{
    if (workspace->round.under_way || workspace->survey.stale) {
        error_format(error, "the workspace %s is not yet surveyed", workspace->settings.path);
        return NULL;
    }
    struct visit *visit = NEW(struct visit);
    strings_add_all(&visit->hidden, &workspace->survey.hidden);
    strings_add_all(&visit->read_only, &workspace->survey.read_only);
    visit->mixed_owners = workspace->survey.foreign.count > 0;
    visit->traces = traces_new(workspace->watch != NULL);
    *list_add(&workspace->guests) = (struct guest){visit, on_secret, context};
    if (workspace->guests.count == 1)
        schedule(workspace);
    return visit;
}

void workspace_leave(struct workspace *workspace, struct visit *visit)
{
    if (!visit)
        return;
    size_t at = 0;
    while (workspace->guests.items[at].visit != visit)
        at++;
    list_remove(&workspace->guests, at);
    strings_free(&visit->hidden);
    strings_free(&visit->read_only);
    traces_free(visit->traces);
    free(visit);
}

static void add_globs(struct strings *globs, const struct strings *given, const char *workspace)
{
    list_each (glob, given) {
        const char *below = workspace && **glob == '/' ? path_below(workspace, *glob) : NULL;
        strings_add_owned(globs, below ? text_format("/%s", below) : text_copy(*glob));
    }
}

struct workspace *workspace_open(struct loop *loop, const struct workspace_settings *settings,
                                 struct error *error)
{
    struct workspace *workspace = NEW(struct workspace);
    workspace->loop = loop;
    workspace->timer = timer_new(loop, on_timer, workspace);
    workspace->survey = (struct survey){&workspace->settings, -1};
    workspace->settings.path = text_copy(settings->path);
    add_globs(&workspace->settings.hide, &settings->hide, settings->path);
    add_globs(&workspace->settings.show, &settings->show, settings->path);
    strings_add_all(&workspace->own_files, &settings->concealed);
    if (workspace_refresh(workspace, error))
        return workspace;
    workspace_close(workspace);
    return NULL;
}

void workspace_close(struct workspace *workspace)
{
    if (!workspace)
        return;
    stop_watching(workspace);
    timer_free(workspace->timer);
    fd_close(&workspace->survey.top);
    survey_free(&workspace->survey);
    u64_map_free(&workspace->census);
    u64_map_free(&workspace->round.census);
    strings_free(&workspace->hidden);
    strings_free(&workspace->own_files);
    free(workspace->waiters.items);
    free(workspace->guests.items);
    free(workspace->settings.path);
    strings_free(&workspace->settings.hide);
    strings_free(&workspace->settings.show);
    strings_free(&workspace->settings.concealed);
    free(workspace);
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
    return workspace->survey.unwatchable;
}
