#include "engine/proposal/server/fifo_rotation.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "engine/base/clock.h"
#include "engine/proposal/server/folder.h"
#include "engine/proposal/wire.h"

enum {
    LANE_COUNT = 16,
    CHUNK = 4 << 10, /* a read may be full of proposals, and the loop waits for them all */
    TURN_MS = 5,
    QUIET_MS = 250,
};

/* A lane that has ended is closed only to make room, as a writer may be just opening it. */
struct lane {
    struct lanes *lanes;
    int pipe;
    int closes_watch;
    size_t closes; /* since the last end-of-file */
    bool has_writer;
    struct framer *framer;
    struct timer *next_turn;
    struct timer *quiet;
};

struct lanes {
    struct lanes_setup setup;
    int edges;  /* edge-triggered, since a pipe with no writer left is for ever ready */
    int closes; /* inotify, never waited on; without it no writer is known to have closed */
    struct watch *watch;
    struct lane *current;
    struct lane all[LANE_COUNT];
};

static int watch_closes(const struct lanes *lanes, int fd)
{
    OWNED_MEMORY char *path = text_format("/proc/self/fd/%d", fd);
    return inotify_add_watch(lanes->closes, path, IN_CLOSE_WRITE);
}

static void count_closes(struct lanes *lanes)
{
    _Alignas(struct inotify_event) char events[4096];
    ssize_t size;
    while ((size = read(lanes->closes, events, sizeof(events))) > 0) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            for (struct lane *lane = lanes->all; lane < lanes->all + LANE_COUNT; lane++)
                lane->closes += lane->closes_watch == event->wd && event->mask & IN_CLOSE_WRITE;
            at += sizeof(*event) + event->len;
        }
    }
}

static void lane_attach(struct lane *lane, int pipe)
{
    struct lanes *lanes = lane->lanes;
    if (lane->pipe >= 0) {
        epoll_ctl(lanes->edges, EPOLL_CTL_DEL, lane->pipe, NULL);
        inotify_rm_watch(lanes->closes, lane->closes_watch);
        fd_close(&lane->pipe);
    }
    lane->pipe = pipe;
    lane->closes = 0;
    lane->closes_watch = watch_closes(lanes, pipe);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.ptr = lane};
    must_exist(epoll_ctl(lanes->edges, EPOLL_CTL_ADD, pipe, &event) < 0 ? NULL : lane);
}

/* The pipe is watched before it has the name, so that no writer goes uncounted. */
static void lane_take_over(struct lane *lane)
{
    struct lanes *lanes = lane->lanes;
    struct error ignored;
    struct label draft;
    int pipe = pipe_draft(lanes->setup.folder, lanes->setup.mode, &draft, &ignored);
    if (pipe < 0)
        return;
    lane_attach(lane, pipe);
    if (pipe_publish(lanes->setup.folder, &draft, GATE_INBOX, &ignored))
        lanes->current = lane;
}

static int lane_events(const struct lane *lane)
{
    struct pollfd pipe = {.fd = lane->pipe, .events = POLLIN};
    poll(&pipe, 1, 0);
    return pipe.revents;
}

static bool lane_is_free(const struct lane *lane)
{
    return !lane->has_writer && !(lane_events(lane) & POLLIN);
}

/* With no lane to spare, or no new pipe, later writers share this one. */
static void leave_to_its_writer(const struct lane *lane)
{
    struct lanes *lanes = lane->lanes;
    for (size_t i = 1; i < LANE_COUNT && lane == lanes->current; i++) {
        struct lane *next = &lanes->all[((size_t)(lane - lanes->all) + i) % LANE_COUNT];
        if (lane_is_free(next)) {
            lane_take_over(next);
            return;
        }
    }
}

enum flow { FLOW_MORE, FLOW_SOME, FLOW_NONE, FLOW_END };

/* Stops only where the count of closes and the bytes read belong to the same moment. */
static enum flow lane_read(struct lane *lane)
{
    char chunk[CHUNK];
    enum flow flow = FLOW_NONE;
    for (int64_t end = clock_steady() + TURN_MS; clock_steady() < end;) {
        ssize_t size = read(lane->pipe, chunk, sizeof(chunk));
        if (size > 0) {
            flow = FLOW_SOME;
            framer_feed(lane->framer, chunk, (size_t)size);
            continue;
        }
        size_t closes = lane->closes;
        count_closes(lane->lanes);
        if (closes == lane->closes)
            return size == 0 ? FLOW_END : flow;
    }
    return FLOW_MORE;
}

/* What a writer finished before another began is read first, so `signoff wait` can follow it. */
static bool must_give_way(const struct lane *lane)
{
    const struct lanes *lanes = lane->lanes;
    for (const struct lane *other = lanes->all; other < lanes->all + LANE_COUNT; other++)
        if (lane == lanes->current && other != lane && other->has_writer &&
            lane_events(other) & POLLHUP)
            return true;
    return false;
}

static enum flow lane_take_turn(struct lane *lane)
{
    enum flow flow = must_give_way(lane) ? FLOW_MORE : lane_read(lane);
    lane->has_writer = flow != FLOW_END;
    if (flow == FLOW_END) {
        timer_stop(lane->quiet);
        timer_stop(lane->next_turn);
        framer_end(lane->framer, take(lane->closes));
        return flow;
    }
    if (framer_is_busy(lane->framer))
        leave_to_its_writer(lane);
    if (flow == FLOW_MORE)
        timer_start(lane->next_turn, 0);
    if (flow != FLOW_NONE)
        timer_start(lane->quiet, QUIET_MS);
    return flow;
}

static void on_next_turn(void *context)
{
    lane_take_turn(context);
}

static void on_quiet(void *context)
{
    struct lane *lane = context;
    if (lane_take_turn(lane) != FLOW_NONE)
        return;
    leave_to_its_writer(lane);
    framer_pause(lane->framer, lane->closes);
}

static void on_edges(void *context, UNUSED int events)
{
    const struct lanes *lanes = context;
    struct epoll_event ready[LANE_COUNT];
    int count = epoll_wait(lanes->edges, ready, LANE_COUNT, 0);
    for (int i = 0; i < count; i++)
        lane_take_turn(ready[i].data.ptr);
}

/* The inbox that is there is kept, for the sake of writers that are waiting at it. */
static int open_inbox(const struct lanes_setup *setup, struct error *error)
{
    OWNED_FD int pipe = openat(setup->folder, GATE_INBOX, PIPE_READ_FLAGS);
    if (pipe < 0 && errno == ENOENT)
        return pipe_replace(setup->folder, GATE_INBOX, setup->mode, error);
    struct stat status;
    if (pipe < 0 || fstat(pipe, &status) < 0)
        error_format_errno(error, "cannot open " GATE_INBOX);
    else if (!S_ISFIFO(status.st_mode) || status.st_uid != geteuid())
        error_format(error, GATE_INBOX " is not the gate's own named pipe: move it away");
    else if (fchown(pipe, -1, setup->group) < 0 || fchmod(pipe, setup->mode) < 0)
        error_format_errno(error, "cannot set who may write to " GATE_INBOX);
    else
        return take_fd(&pipe);
    return -1;
}

struct lanes *lanes_open(struct loop *loop, const struct lanes_setup *setup, struct error *error)
{
    OWNED_FD int edges = epoll_create1(EPOLL_CLOEXEC);
    if (edges < 0)
        error_format_errno(error, "cannot watch " GATE_INBOX);
    int pipe = edges < 0 ? -1 : open_inbox(setup, error);
    if (pipe < 0)
        return NULL;
    struct lanes *lanes = NEW(struct lanes);
    lanes->setup = *setup;
    lanes->edges = take_fd(&edges);
    lanes->closes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    lanes->watch = watch_new(loop, lanes->edges, POLLIN, on_edges, lanes);
    for (struct lane *lane = lanes->all; lane < lanes->all + LANE_COUNT; lane++)
        *lane = (struct lane){
            .lanes = lanes,
            .pipe = -1,
            .closes_watch = -1,
            .framer = framer_new(setup->handler, setup->context),
            .next_turn = timer_new(loop, on_next_turn, lane),
            .quiet = timer_new(loop, on_quiet, lane),
        };
    /* The folder's events are asked for only to stand between a pipe's, which the kernel merges. */
    watch_closes(lanes, setup->folder);
    lanes->current = lanes->all;
    lane_attach(lanes->current, pipe);
    return lanes;
}

void lanes_close(struct lanes *lanes)
{
    if (!lanes)
        return;
    for (struct lane *lane = lanes->all; lane < lanes->all + LANE_COUNT; lane++) {
        fd_close(&lane->pipe);
        framer_free(lane->framer);
        timer_free(lane->next_turn);
        timer_free(lane->quiet);
    }
    watch_free(lanes->watch);
    fd_close(&lanes->edges);
    fd_close(&lanes->closes);
    free(lanes);
}
