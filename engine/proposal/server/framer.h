/*
 * Cuts the bytes from a pipe into announcements, JSON proposals and raw scripts, in bounded memory
 * and linear time. It touches no descriptor, and how the bytes were split into reads changes
 * nothing.
 */
#pragma once

#include "engine/proposal/server/inbox.h"
#include "engine/proposal/server/json_boundary.h"

struct framer;

/* More JSON than this takes too long to parse in the loop. */
enum { LARGE_FRAME = 256 << 10 };

/*
 * Borrowed. An announcement has neither its marker nor its newline. A frame that is past
 * SCRIPT_LIMIT (raw) or JSON_LIMIT may be only the beginning.
 */
struct frame {
    enum route route;
    const char *data;
    size_t size;
    /* Only for JSON past LARGE_FRAME: the same bytes, which the handler may take(). */
    struct buffer *large;
    const struct outline *outline;
};

typedef void frame_handler(void *context, const struct frame *frame);

struct framer *framer_new(frame_handler *handler, void *context);
void framer_free(struct framer *framer);

void framer_feed(struct framer *framer, const char *data, size_t size);
/* Is a writer in the middle of something? */
bool framer_is_busy(const struct framer *framer);

/*
 * The pipe is empty: at its end-of-file, or open but gone quiet. `closes` is how many writers are
 * known to have closed it since the last end-of-file. Only where they outnumber the messages is a
 * proposal that stands inside another's text taken for a second writer's, and lifted out.
 */
void framer_end(struct framer *framer, size_t closes);
void framer_pause(struct framer *framer, size_t closes);
