/*
 * The poll loop. It sleeps until a descriptor, timer or signal needs it. Any watch or timer may be
 * freed from inside any callback; freeing NULL does nothing.
 */
#pragma once

#include <poll.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "engine/base/error.h"

struct loop;
struct watch;
struct timer;

struct loop *loop_new(struct error *error);
void loop_free(struct loop *loop);
/* Runs until a callback calls loop_stop. It may then be run again. */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);

/*
 * `events` are POLLIN and POLLOUT; POLLHUP and POLLERR always come. A regular file is always ready.
 * A descriptor has at most one watch, which must be freed before the descriptor is closed.
 */
typedef void watch_handler(void *context, int events);
#define WATCH_EDGES ((int)EPOLLET) /* with the events: only when something changes */
struct watch *watch_new(struct loop *loop, int fd, int events, watch_handler *handler,
                        void *context);
void watch_change(struct watch *watch, int events);
void watch_free(struct watch *watch);

/* A started timer fires once. With no delay it fires after the descriptors that are ready now. */
typedef void loop_handler(void *context);
struct timer *timer_new(struct loop *loop, loop_handler *handler, void *context);
void timer_start(struct timer *timer, int64_t milliseconds);
void timer_stop(struct timer *timer);
void timer_free(struct timer *timer);

/* Blocks the signal in this process and delivers it through the loop. */
bool loop_on_signal(struct loop *loop, int signal, loop_handler *handler, void *context,
                    struct error *error);
