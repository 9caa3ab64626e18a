/* Carries bytes both ways between two sockets, no faster than the slower one takes them. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/base/loop.h"

/* One end, and what is on its way to it. */
struct relay_end {
    int fd; /* or -1: nothing comes from it, and what is sent to it is dropped */
    struct buffer outgoing;
    /* If set, may change each piece that comes from it. An empty one is the end. */
    void (*amend)(void *context, struct buffer *piece);
    int64_t bytes_read;
    int64_t bytes_written;

    struct relay *relay;
    struct watch *watch;
    size_t offset; /* in `outgoing` */
    bool drained;  /* nothing more comes from it */
    bool shut;     /* nothing more goes to it */
};

struct relay {
    struct relay_end client;
    struct relay_end server;
    struct loop *loop;
    loop_handler *on_end; /* called from the loop; the owner then closes the relay */
    void *context;
};

/* The owner has set the descriptors, any first bytes to send, the loop and the handler. */
void relay_start(struct relay *relay);
/* Started or not. The counts stay. */
void relay_close(struct relay *relay);
