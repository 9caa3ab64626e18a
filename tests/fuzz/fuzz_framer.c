/* The pipe's bytes, from framing to a prepared proposal. The first byte seeds how they arrive. */
#include "tests/fuzz/fuzz.h"

#include <string.h>

#include "engine/proposal/server/request.h"
#include "engine/proposal/wire.h"

#define CALL WIRE_MARKER "0123456789abcdef0123456789abcdef\n"

struct heard {
    struct buffer frames; /* all but the announcements, each with its route and size */
    size_t calls;
    bool has_json;
    size_t visible; /* bytes that are not blank */
};

static void require(bool truth)
{
    if (!truth)
        abort();
}

static size_t count_visible(const char *data, size_t size)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += !data[i] || !strchr(" \t\r\n\xEF\xBB\xBF", data[i]);
    return count;
}

static void prepare(struct frame *frame)
{
    struct error error;
    enum language language;
    struct request request = {.inputs = -1};
    if (request_read_plain(frame, &request, &error) &&
        (request.unparsed.size == 0 || request_parse(&request, &error)) &&
        proposal_prepare(&request.proposal, &language, &error))
        require(strlen(request.proposal.code.data) == request.proposal.code.size);
    request_free(&request);
}

static void hear(void *context, struct frame *frame)
{
    struct heard *heard = context;
    heard->visible += count_visible(frame->text.data, frame->text.size);
    if (frame->route == ROUTE_CLIENT) {
        require(frame->text.size >= TOKEN_LENGTH && !memchr(frame->text.data, '/', TOKEN_LENGTH));
        heard->visible += count_visible(WIRE_MARKER, MARKER_LENGTH);
        heard->calls++;
        return;
    }
    heard->has_json |= frame->route == ROUTE_JSON;
    buffer_format(&heard->frames, "%d %zu ", frame->route, frame->text.size);
    buffer_add(&heard->frames, frame->text.data, frame->text.size);
    prepare(frame);
}

enum meddling { MEDDLE_NOT, MEDDLE_CALL, MEDDLE_PAUSE };

static struct heard listen(const char *data, size_t size, size_t step, enum meddling meddling)
{
    struct heard heard = {0};
    struct framer *framer = framer_new(hear, &heard);
    for (size_t at = 0; at < size; at += step) {
        framer_feed(framer, data + at, size - at < step ? size - at : step);
        if (meddling == MEDDLE_CALL)
            framer_feed(framer, CALL, strlen(CALL));
        if (meddling == MEDDLE_PAUSE && at % 2)
            framer_count_close(framer);
        if (meddling == MEDDLE_PAUSE && at % 3)
            framer_pause(framer);
    }
    for (size_t closes = meddling == MEDDLE_NOT ? 1 : step % 4; closes > 0; closes--)
        framer_count_close(framer);
    framer_end(framer);
    require(!framer_is_busy(framer));
    framer_free(framer);
    return heard;
}

static void require_same(const struct heard *expected, struct heard heard, size_t more_calls)
{
    require(
        heard.calls == expected->calls + more_calls && heard.frames.size == expected->frames.size &&
        memcmp(buffer_text(&heard.frames), buffer_text(&expected->frames), heard.frames.size) == 0);
    buffer_free(&heard.frames);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    size_t step = (size_t)data[0] + 1;
    const char *text = (const char *)data + 1;
    size--;
    struct heard whole = listen(text, size, size, MEDDLE_NOT);
    /* Nothing is lost, but for the rest of broken JSON that was refused early, ahead of a call. */
    size_t visible = count_visible(text, size);
    require(whole.has_json && whole.calls > 0 ? whole.visible <= visible
                                              : whole.visible == visible);
    require_same(&whole, listen(text, size, step, MEDDLE_NOT), 0);
    size_t steps = (size + step - 1) / step;
    /* A call hurries JSON along, but changes no script. */
    if (steps >= 2 && !whole.has_json && !memchr(text, WIRE_MARKER[0], size))
        require_same(&whole, listen(text, size, step, MEDDLE_CALL), steps);
    struct heard paused = listen(text, size, step, MEDDLE_PAUSE);
    require(paused.visible <= visible);
    buffer_free(&paused.frames);
    buffer_free(&whole.frames);
    return 0;
}
