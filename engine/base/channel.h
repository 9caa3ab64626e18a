/*
 * JSON objects, one a line, over pipes or a socket, never blocking. A message may carry a file: the
 * line {"attachment": SIZE} and that many raw bytes come before it. SIGPIPE must be ignored.
 */
#pragma once

#include "engine/base/json.h"
#include "engine/base/loop.h"

struct channel;

struct channel_setup {
    int input;  /* owned by the channel; -1 for none */
    int output; /* likewise; may be the same descriptor as input */
    size_t line_limit;
    int64_t attachment_limit;
    /* Both are borrowed. `attachment` is a file with its offset at 0, or -1. */
    void (*on_message)(void *context, const json_t *message, int attachment);
    /* Called once, from the loop. `error` is NULL for a clean end. The owner then frees. */
    void (*on_close)(void *context, const struct error *error);
    void *context;
    /*
     * In place of on_message, for a reader that parses for itself: each line without its newline.
     * One past the limit comes in pieces, of which only the last `ends` it. So does end-of-file.
     */
    void (*on_line)(void *context, const char *line, size_t size, bool ends);
    /* A backlog on a separate `output` has gone. May be NULL, and must not free the channel. */
    loop_handler *on_drained;
};

struct channel *channel_new(struct loop *loop, const struct channel_setup *setup);
/* Drops whatever is unsent. May be called from the channel's own callbacks. */
void channel_free(struct channel *channel);

/* Takes the message, and the attachment (a whole regular file, or -1). Failure shows in on_close.
 */
void channel_send(struct channel *channel, json_t *message, int attachment);
/*
 * The same in two steps, of which the slow first can be a task's: channel_encode takes the message
 * and gives a file, which channel_send_encoded borrows.
 */
int channel_encode(json_t *message, struct error *error);
void channel_send_encoded(struct channel *channel, int encoded, int attachment);
/* Ends cleanly, through on_close, once everything is sent. */
void channel_finish(struct channel *channel);
/* Bytes of messages that the peer has yet to take. */
size_t channel_backlog(const struct channel *channel);
