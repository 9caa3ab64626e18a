#include "engine/workspace/workspace.h"

#include <fcntl.h>
#include <sys/param.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/workspace/paths.h"
#include "engine/workspace/survey.h"

enum {
    IDLE_PAUSE = 200, /* milliseconds for events to gather while no run is under way */
    POLL_PAUSE = 100, /* the least between walks, where watching fails */
    POLL_SHARE = 10,  /* such walks take at most one part in this many of the time */
};

struct guest {
    struct visit *visit;
    secret_handler *on_secret; /* NULL once it has been called */
    void *context;
};

struct workspace {
    struct workspace_settings settings;
    struct loop *loop;
    struct watch *watch;
    struct timer *timer;
    struct survey survey; /* its folder and watcher are ours */
    struct index census;  /* from the last walk, where watching fails */
    bool has_census;
    int64_t walk_time;
    struct {
        struct guest *items;
        size_t count;
    } guests;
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
    list_each (guest, &workspace->guests)
        traces_add(guest->visit->traces, fingerprint_path(event->path), event->trace);
    survey_event(&workspace->survey, event);
}

static bool take_census(struct workspace *workspace, struct error *error)
{
    OWNED_INDEX struct index census = {0};
    int64_t began = clock_steady();
    workspace->survey.census = &census;
    bool walked = survey_all(&workspace->survey, error);
    workspace->survey.census = NULL;
    workspace->walk_time = clock_steady() - began;
    if (!walked)
        return false;
    list_each (guest, &workspace->guests) {
        if (workspace->has_census)
            traces_add_differences(guest->visit->traces, &workspace->census, &census);
    }
    index_free(&workspace->census);
    workspace->census = take(census);
    workspace->has_census = true;
    return true;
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

static bool catch_up(struct workspace *workspace, struct error *error)
{
    struct survey *survey = &workspace->survey;
    if (!is_attached(workspace) && !attach(workspace, error))
        return false;
    if (survey->watcher) {
        if (!watcher_drain(survey->watcher, on_event, workspace))
            lose_track(workspace);
        survey->stale |= watcher_saw_mount(survey->watcher);
        if (survey->stale && !survey_all(survey, error))
            return false;
        if (!survey->unwatchable)
            return true;
        stop_watching(workspace);
        lose_track(workspace);
    }
    return take_census(workspace, error);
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

bool workspace_refresh(struct workspace *workspace, struct error *error)
{
    bool current = !workspace->settings.path || catch_up(workspace, error);
    raise_alarms(workspace);
    return current || error_wrap(error, "the workspace %s", workspace->settings.path);
}

static void schedule(struct workspace *workspace)
{
    if (workspace->watch)
        watch_change(workspace->watch, POLLIN);
    if (workspace->guests.count && (workspace->survey.unwatchable || workspace->survey.stale))
        timer_start(workspace->timer, MAX(POLL_PAUSE, workspace->walk_time * POLL_SHARE));
    else
        timer_stop(workspace->timer);
}

/* A failure leaves the survey stale, so it is tried again, and reported by the next refresh. */
static void on_timer(void *context)
{
    struct workspace *workspace = context;
    struct error ignored;
    if (workspace->guests.count)
        workspace_refresh(workspace, &ignored);
    schedule(workspace);
}

static void on_readable(void *context, UNUSED int events)
{
    struct workspace *workspace = context;
    struct error ignored;
    workspace_refresh(workspace, &ignored);
    schedule(workspace);
    if (workspace->watch && !workspace->guests.count) {
        watch_change(workspace->watch, 0);
        timer_start(workspace->timer, IDLE_PAUSE);
    }
}

struct visit *workspace_enter(struct workspace *workspace, secret_handler *on_secret, void *context,
                              struct error *error)
{
    if (!workspace_refresh(workspace, error))
        return NULL;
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

static bool adopt_settings(struct workspace_settings *settings,
                           const struct workspace_settings *given, struct error *error)
{
    settings->path = text_copy(given->path);
    add_globs(&settings->hide, &given->hide, given->path);
    add_globs(&settings->show, &given->show, given->path);
    if (!settings->path)
        return true;
    OWNED_MEMORY char *home = realpath(path_home(), NULL);
    if (text_equal(settings->path, "/") || text_equal(settings->path, home))
        return error_set(error, "the workspace cannot be %s: name the folder of one project",
                         text_equal(settings->path, "/") ? "/" : "the home folder");
    if (home && path_below(settings->path, home))
        strings_add(&settings->concealed, home);
    list_each (path, &given->concealed) {
        if (path_below(*path, settings->path))
            return error_set(error, "the workspace %s lies in %s, which scripts must not see",
                             settings->path, *path);
        strings_add(&settings->concealed, *path);
    }
    return true;
}

struct workspace *workspace_open(struct loop *loop, const struct workspace_settings *settings,
                                 struct error *error)
{
    struct workspace *workspace = NEW(struct workspace);
    workspace->loop = loop;
    workspace->timer = timer_new(loop, on_timer, workspace);
    workspace->survey = (struct survey){&workspace->settings, -1};
    if (adopt_settings(&workspace->settings, settings, error) &&
        workspace_refresh(workspace, error))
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
    index_free(&workspace->census);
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
    return &workspace->survey.hidden;
}

const char *workspace_unwatched(const struct workspace *workspace)
{
    return workspace->survey.unwatchable;
}
