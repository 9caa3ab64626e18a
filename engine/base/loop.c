#include "engine/base/loop.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/queue.h>
#include <sys/signalfd.h>

#include "engine/base/clock.h"

_Static_assert(POLLIN == (int)EPOLLIN && POLLOUT == (int)EPOLLOUT && POLLHUP == (int)EPOLLHUP &&
                   POLLERR == (int)EPOLLERR,
               "poll and epoll share their event bits");

struct watch {
    struct loop *loop;
    int fd;
    int events;
    watch_handler *handler; /* NULL once freed */
    void *context;
    struct timer *always_ready; /* stands in for epoll, which refuses regular files */
    struct watch *next_freed;
};

struct timer {
    struct loop *loop;
    loop_handler *handler;
    void *context;
    bool started;
    int64_t deadline;
    uint64_t turn; /* when it was started */
    TAILQ_ENTRY(timer) link;
};

struct signal_route {
    loop_handler *handler;
    void *context;
};

struct loop {
    int epoll;
    bool stopping;
    int depth;
    uint64_t turn;
    struct watch *freed;              /* events for these may still be in hand */
    TAILQ_HEAD(timers, timer) timers; /* soonest first */
    sigset_t signals;
    int signal_fd;
    struct watch *signal_watch;
    struct signal_route routes[NSIG];
};

struct loop *loop_new(struct error *error)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll < 0) {
        error_format_errno(error, "cannot make a poll loop");
        return NULL;
    }
    struct loop *loop = NEW(struct loop);
    loop->epoll = epoll;
    loop->signal_fd = -1;
    TAILQ_INIT(&loop->timers);
    sigemptyset(&loop->signals);
    return loop;
}

static void release_freed(struct loop *loop)
{
    while (loop->freed) {
        struct watch *watch = loop->freed;
        loop->freed = watch->next_freed;
        free(watch);
    }
}

void loop_free(struct loop *loop)
{
    if (!loop)
        return;
    watch_free(loop->signal_watch);
    release_freed(loop);
    fd_close(&loop->signal_fd);
    fd_close(&loop->epoll);
    free(loop);
}

static int time_to_sleep(const struct loop *loop)
{
    const struct timer *first = TAILQ_FIRST(&loop->timers);
    if (!first)
        return -1;
    int64_t left = first->deadline - clock_steady();
    return left < 0 ? 0 : (int)(left < INT_MAX ? left : INT_MAX);
}

/* A timer that a timer starts waits for the next turn, so that descriptors get theirs. */
static void fire_timers(struct loop *loop)
{
    uint64_t turn = loop->turn++;
    int64_t now = TAILQ_EMPTY(&loop->timers) ? 0 : clock_steady();
    struct timer *timer;
    while ((timer = TAILQ_FIRST(&loop->timers)) && timer->deadline <= now && timer->turn <= turn) {
        timer_stop(timer);
        timer->handler(timer->context);
    }
}

void loop_run(struct loop *loop)
{
    loop->depth++;
    while (!loop->stopping) {
        struct epoll_event ready[64];
        int count = epoll_wait(loop->epoll, ready, COUNT_OF(ready), time_to_sleep(loop));
        for (int i = 0; i < count; i++) {
            const struct watch *watch = ready[i].data.ptr;
            int events = (int)ready[i].events & (watch->events | POLLHUP | POLLERR);
            if (watch->handler && events)
                watch->handler(watch->context, events);
        }
        fire_timers(loop);
        if (loop->depth == 1)
            release_freed(loop);
    }
    loop->stopping = false;
    loop->depth--;
}

void loop_stop(struct loop *loop)
{
    loop->stopping = true;
}

static void on_always_ready(void *context)
{
    const struct watch *watch = context;
    if (watch->events) {
        timer_start(watch->always_ready, 0);
        watch->handler(watch->context, watch->events);
    }
}

static int control(struct watch *watch, int operation)
{
    struct epoll_event event = {.events = (uint32_t)watch->events, .data.ptr = watch};
    return epoll_ctl(watch->loop->epoll, operation, watch->fd, &event);
}

struct watch *watch_new(struct loop *loop, int fd, int events, watch_handler *handler,
                        void *context)
{
    struct watch *watch = NEW(struct watch);
    *watch = (struct watch){loop, fd, events, handler, context};
    if (control(watch, EPOLL_CTL_ADD) < 0) {
        must_exist(errno == ENOMEM || errno == ENOSPC ? NULL : watch);
        watch->always_ready = timer_new(loop, on_always_ready, watch);
        timer_start(watch->always_ready, 0);
    }
    return watch;
}

void watch_change(struct watch *watch, int events)
{
    if (watch->events == events)
        return;
    watch->events = events;
    if (watch->always_ready)
        timer_start(watch->always_ready, 0);
    else
        control(watch, EPOLL_CTL_MOD);
}

void watch_free(struct watch *watch)
{
    if (!watch)
        return;
    if (watch->always_ready)
        timer_free(watch->always_ready);
    else
        control(watch, EPOLL_CTL_DEL);
    watch->handler = NULL;
    watch->next_freed = watch->loop->freed;
    watch->loop->freed = watch;
}

struct timer *timer_new(struct loop *loop, loop_handler *handler, void *context)
{
    struct timer *timer = NEW(struct timer);
    *timer = (struct timer){.loop = loop, .handler = handler, .context = context};
    return timer;
}

void timer_start(struct timer *timer, int64_t milliseconds)
{
    struct loop *loop = timer->loop;
    timer_stop(timer);
    timer->started = true;
    timer->deadline = clock_steady() + milliseconds;
    timer->turn = loop->turn;
    struct timer *before = TAILQ_LAST(&loop->timers, timers);
    while (before && before->deadline > timer->deadline)
        before = TAILQ_PREV(before, timers, link);
    if (before)
        TAILQ_INSERT_AFTER(&loop->timers, before, timer, link);
    else
        TAILQ_INSERT_HEAD(&loop->timers, timer, link);
}

void timer_stop(struct timer *timer)
{
    if (take(timer->started))
        TAILQ_REMOVE(&timer->loop->timers, timer, link);
}

void timer_free(struct timer *timer)
{
    if (timer)
        timer_stop(timer);
    free(timer);
}

static void on_signal(void *context, UNUSED int events)
{
    const struct loop *loop = context;
    struct signalfd_siginfo signal;
    if (read(loop->signal_fd, &signal, sizeof(signal)) == sizeof(signal))
        loop->routes[signal.ssi_signo].handler(loop->routes[signal.ssi_signo].context);
}

bool loop_on_signal(struct loop *loop, int signal, loop_handler *handler, void *context,
                    struct error *error)
{
    sigaddset(&loop->signals, signal);
    int fd = signalfd(loop->signal_fd, &loop->signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return error_system(error, "cannot watch for signals");
    sigprocmask(SIG_BLOCK, &loop->signals, NULL);
    loop->routes[signal] = (struct signal_route){handler, context};
    loop->signal_fd = fd;
    if (!loop->signal_watch)
        loop->signal_watch = watch_new(loop, fd, POLLIN, on_signal, loop);
    return true;
}
