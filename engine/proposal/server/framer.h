/*
 * Cuts the bytes from a pipe into announcements, JSON proposals and raw scripts, in bounded memory
 * and linear time. It touches no descriptor, and how the bytes were split into reads changes
 * nothing.
 */
#pragma once

#include "engine/proposal/server/inbox.h"

struct framer;

/* More JSON than this takes too long to parse in the loop. */
enum { LARGE_FRAME = 256 << 10 };

/* An announcement has neither its marker nor its newline. */
struct frame {
    enum route route;
    /* The handler may take() it. Past SCRIPT_LIMIT (raw) or JSON_LIMIT it may be only the start. */
    struct buffer text;
    const struct json_scan *scan; /* of JSON past LARGE_FRAME */
};

typedef void frame_handler(void *context, struct frame *frame);

struct framer *framer_new(frame_handler *handler, void *context);
void framer_free(struct framer *framer);

void framer_feed(struct framer *framer, const char *data, size_t size);
/*
 * Counts a writer that has closed the pipe. Only where writers outnumber the messages is a proposal
 * that stands inside another's text taken for a second writer's, and lifted out.
 */
void framer_count_close(struct framer *framer);
/* The pipe is empty: at its end-of-file, or open but gone quiet. */
void framer_end(struct framer *framer);
void framer_pause(struct framer *framer);
/* Is a writer in the middle of something? */
bool framer_is_busy(const struct framer *framer);

/* Is this whole text meant as JSON, sound or not, rather than as a script? */
bool framer_is_json(const char *text);
