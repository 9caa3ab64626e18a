#include "engine/proposal/server/inbox.h"

#include <errno.h>
#include <sys/inotify.h>
#include <sys/queue.h>
#include <sys/resource.h>

#include "engine/base/channel.h"
#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/base/map.h"
#include "engine/proposal/server/fifo_rotation.h"
#include "engine/proposal/server/request.h"
#include "engine/proposal/wire.h"

/* A client's file is left alone for this long, as its client may be about to open the reply pipe.
 */
enum { SWEEP_GRACE = 2000 };

enum { PRIVATE_MODE = 0700, SHARED_MODE = S_ISGID | S_ISVTX | 0730, PARENT_MODE = 0755 };

struct requester {
    struct inbox *inbox;
    struct channel *channel;
    struct label pipe_name;
    bool ended;          /* it lives on only until its last reply is out */
    bool is_unannounced; /* found by a sweep, and only watched */
    loop_handler *on_ready;
    void *ready_context;
    LIST_ENTRY(requester) link;
};

struct inbox {
    struct inbox_setup setup;
    struct loop *loop;
    int folder;
    int liveness_fifo;
    struct fifo_rotation *rotation;
    LIST_HEAD(, requester) requesters;
    size_t requester_count;
    size_t requester_limit;
    int arrivals; /* inotify; without it, what a killed client leaves stays until the next start */
    struct watch *arrivals_watch;
    struct timer *sweep_timer;
};

static bool is_shared(const struct inbox *inbox)
{
    return inbox->setup.group != (gid_t)-1;
}

static void requester_free(struct requester *requester)
{
    struct inbox *inbox = requester->inbox;
    inbox->requester_count--;
    LIST_REMOVE(requester, link);
    channel_free(requester->channel);
    if (is_shared(inbox) || !spare_return(inbox->folder, requester->pipe_name.text))
        unlinkat(inbox->folder, requester->pipe_name.text, 0);
    free(requester);
}

static void on_requester_close(void *context, UNUSED const struct error *error)
{
    struct requester *requester = context;
    const struct inbox_setup *setup = &requester->inbox->setup;
    if (!requester->ended)
        setup->on_gone(setup->context, requester);
    if (requester->is_unannounced)
        request_remove_files(requester->inbox->folder, requester->pipe_name.text);
    requester_free(requester);
}

static void on_requester_drained(void *context)
{
    struct requester *requester = context;
    if (requester->on_ready && !requester->ended)
        take(requester->on_ready)(requester->ready_context);
}

static struct requester *requester_new(struct inbox *inbox, int reply, struct label pipe_name)
{
    struct requester *requester = NEW(struct requester);
    struct channel_setup setup = {.input = -1,
                                  .output = reply,
                                  .on_close = on_requester_close,
                                  .context = requester,
                                  .on_drained = on_requester_drained};
    requester->inbox = inbox;
    requester->pipe_name = pipe_name;
    requester->channel = channel_new(inbox->loop, &setup);
    LIST_INSERT_HEAD(&inbox->requesters, requester, link);
    inbox->requester_count++;
    return requester;
}

static void end_requester(struct requester *requester)
{
    requester->ended = true;
    channel_finish(requester->channel);
}

void requester_send_progress(struct requester *requester, const struct progress *progress)
{
    channel_send(requester->channel,
                 json_pack("{so}", WIRE_PROGRESS, schema_to_json(&progress_schema, progress)), -1);
}

bool requester_is_ready(struct requester *requester, loop_handler *handler, void *context)
{
    bool is_ready = channel_backlog(requester->channel) == 0;
    requester->on_ready = is_ready ? NULL : handler;
    requester->ready_context = context;
    return is_ready;
}

void requester_finish(struct requester *requester, const struct result *result)
{
    struct reply reply = {.last = true, .result = *result};
    channel_send(requester->channel, schema_to_json(&reply_schema, &reply), -1);
    end_requester(requester);
}

void requester_refuse(struct requester *requester, const char *reason)
{
    struct reply reply = {.last = true, .refusal = (char *)reason};
    channel_send(requester->channel, schema_to_json(&reply_schema, &reply), -1);
    end_requester(requester);
}

int requester_encode(const struct result *result, bool is_last, struct error *error)
{
    struct reply reply = {.last = is_last, .result = *result};
    return channel_encode(schema_to_json(&reply_schema, &reply), error);
}

void requester_send_encoded(struct requester *requester, int encoded, int files, bool is_last)
{
    int bundle = files < 0 ? -1 : fcntl(files, F_DUPFD_CLOEXEC, 0);
    if (files >= 0 && bundle < 0) {
        requester_refuse(requester, "the gate has too many files open to return yours; wait again");
        return;
    }
    channel_send_encoded(requester->channel, encoded, bundle);
    if (is_last)
        end_requester(requester);
}

static void deliver(const struct inbox *inbox, struct request *request, const struct error *fault)
{
    request->malformed = fault ? fault->text : NULL;
    request->sent_at = request->sent_at ?: clock_now();
    inbox->setup.on_request(inbox->setup.context, request);
    request_free(request);
}

/* Returns whether all of the request was read. */
static bool receive_announced(struct inbox *inbox, const struct buffer *line,
                              struct request *request)
{
    struct error error = {0};
    struct label pipe_name = request_file(line->data, WIRE_REPLY);
    int reply = request_open_reply(inbox->folder, line->data, request, &error);
    if (reply < 0) {
        unlinkat(inbox->folder, pipe_name.text, 0);
        request->route = ROUTE_JSON;
        if (error.number != ENXIO)
            deliver(inbox, request, &error);
        return false;
    }
    request->requester = requester_new(inbox, reply, pipe_name);
    if (inbox->requester_count > inbox->requester_limit) {
        error_format(&error, "too many proposers are waiting at this gate; try again later, or "
                             "raise its limit on open files");
        deliver(inbox, request, &error);
        requester_free(request->requester); /* at once, as one read may hold hundreds more */
        return false;
    }
    bool whole = request_read_announced(inbox->folder, line, request, &error);
    deliver(inbox, request, whole ? NULL : &error);
    return whole;
}

static void on_frame(void *context, struct frame *frame)
{
    struct inbox *inbox = context;
    struct request request = {
        .route = frame->route, .uid = is_shared(inbox) ? -1 : (int64_t)geteuid(), .inputs = -1};
    if (frame->route == ROUTE_CLIENT) {
        if (!receive_announced(inbox, &frame->text, &request))
            request_remove_files(inbox->folder, frame->text.data);
    } else {
        struct error error = {0};
        deliver(inbox, &request, request_read_plain(frame, &request, &error) ? NULL : &error);
    }
}

/* Whether the client still lives shows in its reply pipe, which is kept open to see it leave. */
static bool watch_unannounced(struct inbox *inbox, const char *token)
{
    struct error ignored;
    int reply = request_open_reply(inbox->folder, token, &(struct request){0}, &ignored);
    if (reply < 0)
        return false;
    struct requester *requester = requester_new(inbox, reply, request_file(token, WIRE_REPLY));
    requester->ended = requester->is_unannounced = true;
    return true;
}

static bool is_young(int folder, const char *name)
{
    struct stat status;
    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           llabs(clock_now() - clock_milliseconds(status.st_ctim)) < SWEEP_GRACE;
}

/* One event starts the timer, so the requests that follow pay nothing. */
static void await_new_file(const struct inbox *inbox)
{
    OWNED_MEMORY char *path = text_format("/proc/self/fd/%d", inbox->folder);
    inotify_add_watch(inbox->arrivals, path, IN_CREATE | IN_MOVED_TO | IN_ONESHOT);
}

static void on_new_file(void *context, UNUSED int events)
{
    const struct inbox *inbox = context;
    char ignored[4096];
    while (read(inbox->arrivals, ignored, sizeof(ignored)) > 0)
        continue;
    timer_start(inbox->sweep_timer, SWEEP_GRACE);
}

/* Removes the files of clients that were killed before they had announced their requests. */
static void sweep(void *context)
{
    struct inbox *inbox = context;
    struct error ignored;
    OWNED_STRINGS struct strings names = {0};
    OWNED_MAP struct map known = {0};
    await_new_file(inbox);
    folder_list(inbox->folder, &names, &ignored);
    for (struct requester *at = LIST_FIRST(&inbox->requesters); at; at = LIST_NEXT(at, link))
        map_set(&known, at->pipe_name.text, at);
    list_each (name, &names) {
        if (!wire_is_request_file(*name) || map_get(&known, request_file(*name, WIRE_REPLY).text))
            continue;
        if (is_young(inbox->folder, *name) || inbox->requester_count >= inbox->requester_limit)
            timer_start(inbox->sweep_timer, SWEEP_GRACE);
        else if (watch_unannounced(inbox, *name))
            map_set(&known, request_file(*name, WIRE_REPLY).text, inbox);
        else
            unlinkat(inbox->folder, *name, 0);
    }
}

static void start_sweeping(struct inbox *inbox)
{
    inbox->sweep_timer = timer_new(inbox->loop, sweep, inbox);
    inbox->arrivals = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (inbox->arrivals >= 0)
        inbox->arrivals_watch = watch_new(inbox->loop, inbox->arrivals, POLLIN, on_new_file, inbox);
    await_new_file(inbox);
}

/*
 * Requesters may have half of the descriptors, so that the gate can always log, run and answer.
 * Each takes up to two: its reply pipe, and the files that it sends or gets back.
 */
static size_t room_for_requesters(void)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur / 4;
}

/* The liveness FIFO comes last: a client takes it to mean that the gate is ready. */
static bool open_pipes(struct inbox *inbox, struct error *error)
{
    if (!is_shared(inbox))
        spares_stock(inbox->folder);
    struct fifo_rotation_setup setup = {.folder = inbox->folder,
                                        .mode = is_shared(inbox) ? 0620 : 0600,
                                        .group = inbox->setup.group,
                                        .handler = on_frame,
                                        .context = inbox};
    inbox->rotation = fifo_rotation_open(inbox->loop, &setup, error);
    if (!inbox->rotation)
        return false;
    start_sweeping(inbox);
    inbox->liveness_fifo = fifo_replace(inbox->folder, GATE_LIVENESS_FIFO, setup.mode, error);
    return inbox->liveness_fifo >= 0;
}

/* Its mode is about to be changed, so it must not be a folder that serves some other purpose. */
static bool check_is_ours(int folder, const struct strings *names, struct error *error)
{
    struct stat status;
    if (fstat(folder, &status) < 0)
        return error_system(error, "cannot examine it");
    if (status.st_uid != geteuid())
        return error_set(error, "it belongs to another user, %s", user_label(status.st_uid).text);
    if (status.st_mode & S_IWOTH)
        return error_set(error, "every user can write to it; name a new folder, or run chmod o-w");
    bool is_gate = strings_contain(names, GATE_INBOX) || strings_contain(names, GATE_INFO);
    list_each (name, names)
        if (!is_gate && !text_starts(*name, TEMPORARY_PREFIX))
            return error_set(error, "it holds other files; name a new or empty folder");
    return true;
}

/* The state folder's lock covers its own proposers' folder, but not one that stands elsewhere. */
static bool check_is_unused(const struct inbox_setup *setup, struct error *error)
{
    OWNED_FD int liveness_fifo = setup->alias ? liveness_fifo_open(setup->folder) : -1;
    return liveness_fifo < 0 || error_set(error, "another gate is using it");
}

static void remove_leftovers(int folder, const struct strings *names)
{
    list_each (name, names)
        if (wire_is_request_file(*name) || text_starts(*name, TEMPORARY_PREFIX))
            unlinkat(folder, *name, 0);
}

static bool set_access(int folder, gid_t group, struct error *error)
{
    if (group != (gid_t)-1 && fchown(folder, -1, group) < 0)
        return error_system(error, "cannot give it to a group that this user is not in");
    return fchmod(folder, group == (gid_t)-1 ? PRIVATE_MODE : SHARED_MODE) == 0 ||
           error_system(error, "cannot set its mode");
}

static bool write_info(int folder, const struct gate_info *info, struct error *error)
{
    OWNED_JSON json_t *object = schema_to_json(&gate_info_schema, info);
    OWNED_BUFFER struct buffer text = {0};
    json_write(&text, object);
    buffer_add_byte(&text, '\n');
    return file_replace(folder, GATE_INFO, text.data, text.size, 0640, error);
}

static bool is_same_folder(int folder, const char *path)
{
    struct stat own;
    struct stat named;
    return fstat(folder, &own) == 0 && stat(path, &named) == 0 && own.st_dev == named.st_dev &&
           own.st_ino == named.st_ino;
}

static bool point_alias(int folder, const struct inbox_setup *setup, struct error *error)
{
    if (!setup->alias || is_same_folder(folder, setup->alias))
        return true;
    if (path_below(setup->alias, setup->folder))
        return error_set(error, "it cannot be inside %s", setup->alias);
    return folder_remove(AT_FDCWD, setup->alias, error) &&
           (symlink(setup->folder, setup->alias) == 0 ||
            error_system(error, "cannot link %s to it", setup->alias));
}

/*
 * Makes or opens the folder, clears it of earlier requests and writes info.json. A group may make
 * files in it and use those that it can name, but can neither list it nor touch another's files.
 */
static int open_folder(const struct inbox_setup *setup, struct error *error)
{
    struct stat status;
    /* The alias that an earlier start left. */
    if (!setup->alias && lstat(setup->folder, &status) == 0 && S_ISLNK(status.st_mode))
        unlink(setup->folder);
    OWNED_FD int folder = folder_ensure(AT_FDCWD, setup->folder, PARENT_MODE, error);
    OWNED_STRINGS struct strings names = {0};
    if (folder < 0 || !folder_list(folder, &names, error) ||
        !check_is_ours(folder, &names, error) || !check_is_unused(setup, error))
        return -1;
    remove_leftovers(folder, &names);
    if (!set_access(folder, setup->group, error) || !write_info(folder, setup->info, error) ||
        !point_alias(folder, setup, error))
        return -1;
    return take_fd(&folder);
}

struct inbox *inbox_open(struct loop *loop, const struct inbox_setup *setup, struct error *error)
{
    struct inbox *inbox = NEW(struct inbox);
    *inbox = (struct inbox){.setup = *setup,
                            .loop = loop,
                            .liveness_fifo = -1,
                            .arrivals = -1,
                            .requester_limit = room_for_requesters()};
    inbox->folder = open_folder(setup, error);
    if (inbox->folder >= 0 && open_pipes(inbox, error))
        return inbox;
    error_prefix(error, "the proposers' folder %s", setup->folder);
    inbox_close(inbox);
    return NULL;
}

void inbox_close(struct inbox *inbox)
{
    if (!inbox)
        return;
    for (struct requester *requester = LIST_FIRST(&inbox->requesters), *next; requester;
         requester = next) {
        next = LIST_NEXT(requester, link);
        requester_free(requester);
    }
    fd_close(&inbox->liveness_fifo);
    timer_free(inbox->sweep_timer);
    watch_free(inbox->arrivals_watch);
    fd_close(&inbox->arrivals);
    fifo_rotation_close(inbox->rotation);
    fd_close(&inbox->folder);
    free(inbox);
}
