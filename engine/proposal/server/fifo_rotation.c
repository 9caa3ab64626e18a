#include "engine/proposal/server/fifo_rotation.h"

#include <errno.h>
#include <stdio.h>
#include <sys/inotify.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/proposal/wire.h"

enum {
    FIFO_COUNT = 16,
    CHUNK = 4 << 10, /* a read may be full of proposals, and the loop waits for them all */
    TURN_MS = 5,
    QUIET_MS = 250,
};

/* One that has ended is closed only to make room, as a writer may be just opening it. */
struct fifo {
    struct fifo_rotation *rotation;
    int fd;
    struct watch *watch;
    int closes_watch;
    bool has_writer;
    struct framer *framer;
    struct timer *next_turn;
    struct timer *quiet;
};

struct fifo_rotation {
    struct fifo_rotation_setup setup;
    struct loop *loop;
    int closes; /* inotify, never waited on; without it no writer is known to have closed */
    struct fifo *current;
    struct fifo all[FIFO_COUNT];
};

int fifo_replace(int folder, const char *name, mode_t mode, struct error *error)
{
    OWNED_MEMORY char *temporary = text_format(TEMPORARY_PREFIX "%s", hash_random(16).hex);
    OWNED_FD int fd = mkfifoat(folder, temporary, 0600) < 0
                          ? -1
                          : openat(folder, temporary, PIPE_READ_FLAGS);
    if (fd >= 0 && fchmod(fd, mode) == 0 && renameat(folder, temporary, folder, name) == 0)
        return take_fd(&fd);
    error_format_errno(error, "cannot make the named pipe %s", name);
    unlinkat(folder, temporary, 0);
    return -1;
}

static int watch_closes(const struct fifo_rotation *rotation, int fd)
{
    OWNED_MEMORY char *path = text_format("/proc/self/fd/%d", fd);
    return inotify_add_watch(rotation->closes, path, IN_CLOSE_WRITE);
}

/* Tells every framer of its writers' closes. Returns whether `asking` had any. */
static bool count_closes(const struct fifo *asking)
{
    const struct fifo_rotation *rotation = asking->rotation;
    _Alignas(struct inotify_event) char events[4096];
    bool found = false;
    for (ssize_t size; (size = read(rotation->closes, events, sizeof(events))) > 0;) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            for (const struct fifo *fifo = rotation->all; fifo < rotation->all + FIFO_COUNT; fifo++)
                if (fifo->closes_watch == event->wd && event->mask & IN_CLOSE_WRITE) {
                    framer_count_close(fifo->framer);
                    found |= fifo == asking;
                }
            at += sizeof(*event) + event->len;
        }
    }
    return found;
}

static watch_handler on_edge;

/* The watch is edge-triggered, since a pipe with no writer left is for ever ready. */
static void make_current(struct fifo *fifo, int fd)
{
    struct fifo_rotation *rotation = fifo->rotation;
    watch_free(fifo->watch);
    inotify_rm_watch(rotation->closes, fifo->closes_watch);
    fd_close(&fifo->fd);
    framer_end(fifo->framer);
    fifo->fd = fd;
    fifo->closes_watch = watch_closes(rotation, fd);
    fifo->watch = watch_new(rotation->loop, fd, POLLIN | WATCH_EDGES, on_edge, fifo);
    rotation->current = fifo;
}

static bool has_event(const struct fifo *fifo, int event)
{
    struct pollfd state = {.fd = fifo->fd, .events = POLLIN};
    return poll(&state, 1, 0) > 0 && state.revents & event;
}

/* With no place to spare, or no new pipe, later writers share this one. */
static void leave_to_its_writer(const struct fifo *fifo)
{
    struct fifo_rotation *rotation = fifo->rotation;
    for (size_t i = 1; i < FIFO_COUNT && fifo == rotation->current; i++) {
        struct fifo *next = &rotation->all[((size_t)(fifo - rotation->all) + i) % FIFO_COUNT];
        if (next->has_writer || has_event(next, POLLIN))
            continue;
        struct error ignored;
        int fd = fifo_replace(rotation->setup.folder, GATE_INBOX, rotation->setup.mode, &ignored);
        if (fd >= 0)
            make_current(next, fd);
        return;
    }
}

enum flow { FLOW_MORE, FLOW_SOME, FLOW_NONE, FLOW_END };

/* Stops only where the count of closes and the bytes read belong to the same moment. */
static enum flow fifo_read(struct fifo *fifo)
{
    char chunk[CHUNK];
    enum flow flow = FLOW_NONE;
    for (int64_t end = clock_steady() + TURN_MS; clock_steady() < end;) {
        ssize_t size = read(fifo->fd, chunk, sizeof(chunk));
        bool has_closes = count_closes(fifo);
        if (size > 0) {
            flow = FLOW_SOME;
            framer_feed(fifo->framer, chunk, (size_t)size);
        } else if (!has_closes) {
            return size == 0 ? FLOW_END : flow;
        }
    }
    return FLOW_MORE;
}

/* What a writer finished before another began is read first, so `signoff wait` can follow it. */
static bool must_give_way(const struct fifo *fifo)
{
    const struct fifo_rotation *rotation = fifo->rotation;
    for (const struct fifo *other = rotation->all; other < rotation->all + FIFO_COUNT; other++)
        if (fifo == rotation->current && other != fifo && other->has_writer &&
            has_event(other, POLLHUP))
            return true;
    return false;
}

static enum flow take_turn(struct fifo *fifo)
{
    enum flow flow = must_give_way(fifo) ? FLOW_MORE : fifo_read(fifo);
    fifo->has_writer = flow != FLOW_END;
    if (flow == FLOW_END) {
        timer_stop(fifo->quiet);
        timer_stop(fifo->next_turn);
        framer_end(fifo->framer);
        return flow;
    }
    if (framer_is_busy(fifo->framer))
        leave_to_its_writer(fifo);
    if (flow == FLOW_MORE)
        timer_start(fifo->next_turn, 0);
    if (flow != FLOW_NONE)
        timer_start(fifo->quiet, QUIET_MS);
    return flow;
}

static void on_edge(void *context, UNUSED int events)
{
    take_turn(context);
}

static void on_next_turn(void *context)
{
    take_turn(context);
}

static void on_quiet(void *context)
{
    struct fifo *fifo = context;
    if (take_turn(fifo) != FLOW_NONE)
        return;
    leave_to_its_writer(fifo);
    framer_pause(fifo->framer);
}

/* The inbox that is there is kept, for the sake of writers that are waiting at it. */
static int open_inbox(const struct fifo_rotation_setup *setup, struct error *error)
{
    OWNED_FD int pipe = openat(setup->folder, GATE_INBOX, PIPE_READ_FLAGS);
    if (pipe < 0 && errno == ENOENT)
        return fifo_replace(setup->folder, GATE_INBOX, setup->mode, error);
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

struct fifo_rotation *fifo_rotation_open(struct loop *loop, const struct fifo_rotation_setup *setup,
                                         struct error *error)
{
    int fd = open_inbox(setup, error);
    if (fd < 0)
        return NULL;
    struct fifo_rotation *rotation = NEW(struct fifo_rotation);
    *rotation = (struct fifo_rotation){*setup, loop, inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    for (struct fifo *fifo = rotation->all; fifo < rotation->all + FIFO_COUNT; fifo++)
        *fifo = (struct fifo){
            .rotation = rotation,
            .fd = -1,
            .closes_watch = -1,
            .framer = framer_new(setup->handler, setup->context),
            .next_turn = timer_new(loop, on_next_turn, fifo),
            .quiet = timer_new(loop, on_quiet, fifo),
        };
    /* The folder's events are asked for only to stand between a pipe's, which the kernel merges. */
    watch_closes(rotation, setup->folder);
    make_current(rotation->all, fd);
    return rotation;
}

void fifo_rotation_close(struct fifo_rotation *rotation)
{
    if (!rotation)
        return;
    for (struct fifo *fifo = rotation->all; fifo < rotation->all + FIFO_COUNT; fifo++) {
        watch_free(fifo->watch);
        fd_close(&fifo->fd);
        framer_free(fifo->framer);
        timer_free(fifo->next_turn);
        timer_free(fifo->quiet);
    }
    fd_close(&rotation->closes);
    free(rotation);
}
