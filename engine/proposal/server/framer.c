#include "engine/proposal/server/framer.h"

#include <string.h>

#include "engine/model/script.h"
#include "engine/proposal/wire.h"

enum { MARK_SIZE = sizeof(BYTE_ORDER_MARK) - 1, STUCK_LIMIT = 1 << 20 };

/* The message that is arriving. Offsets are into the framer's text. */
struct message {
    size_t start;
    size_t read; /* how far it has been looked at */
    enum opening opening;
    struct outline outline;
    bool at_line_start;
    bool told; /* it has been handed over unfinished, and the rest is dropped */
};

struct framer {
    frame_handler *handler;
    void *context;
    struct buffer announcement; /* the start of what may be one */
    struct buffer text;         /* all that is not an announcement */
    struct message message;
    size_t frames; /* since the last end-of-file */
};

struct framer *framer_new(frame_handler *handler, void *context)
{
    struct framer *framer = NEW(struct framer);
    framer->handler = handler;
    framer->context = context;
    return framer;
}

void framer_free(struct framer *framer)
{
    if (!framer)
        return;
    buffer_free(&framer->announcement);
    buffer_free(&framer->text);
    free(framer);
}

static void emit(struct framer *framer, enum route route, const char *data, size_t size)
{
    framer->frames++;
    framer->handler(framer->context, &(struct frame){route, data, size});
}

/* The proposal that the line ends with, or NULL. This parses, so a large one is not looked for. */
static const char *last_proposal(const char *line, size_t size)
{
    struct error ignored;
    size_t skipped = size > STUCK_LIMIT ? size - STUCK_LIMIT : 0;
    const char *start = outline_last_object(line + skipped, size - skipped);
    OWNED_JSON json_t *object = start ? wire_parse(start, (size_t)(line + size - start), &ignored)
                                      : NULL;
    return json_member_text(object, "code") ? start : NULL;
}

/* The message keeps the buffer, as a copy of it would stall the loop. What follows moves out. */
static void emit_large(struct framer *framer, size_t end)
{
    struct message *message = &framer->message;
    OWNED_BUFFER struct buffer text = take(framer->text);
    buffer_add(&framer->text, text.data + end, text.size - end);
    buffer_resize(&text, end);
    if (message->start > 0)
        buffer_drop_front(&text, message->start);
    message->start = 0;
    message->read -= end;
    framer->frames++;
    framer->handler(framer->context,
                    &(struct frame){ROUTE_JSON, text.data, text.size, &text, &message->outline});
}

/* JSON that was cut off inside a string may have the next writer's line stuck to it. */
static void emit_json(struct framer *framer)
{
    const struct message *message = &framer->message;
    const char *data = framer->text.data + message->start;
    size_t size = message->read - message->start;
    const char *stuck = message->outline.torn ? last_proposal(data, size) : NULL;
    size_t own = stuck ? (size_t)(stuck - data) : size;
    if (own > LARGE_FRAME)
        emit_large(framer, message->start + own);
    else
        emit(framer, ROUTE_JSON, data, own);
    if (stuck)
        emit(framer, ROUTE_JSON, framer->text.data + message->read - (size - own), size - own);
}

/* Hands over as much of the message as has been read. */
static void tell(struct framer *framer)
{
    struct message *message = &framer->message;
    if (message->told)
        return;
    message->told = true;
    if (message->opening == OPENING_JSON)
        emit_json(framer);
    else if (message->opening == OPENING_SCRIPT)
        emit(framer, ROUTE_RAW, buffer_text(&framer->text) + message->start,
             message->read - message->start);
}

static void finish_message(struct framer *framer)
{
    tell(framer);
    size_t end = framer->message.read;
    framer->message = (struct message){.start = end, .read = end};
}

/* Each of these returns whether there may be more to do with the text in hand. */

static bool read_opening(struct framer *framer, bool whole)
{
    struct message *message = &framer->message;
    const char *text = buffer_text(&framer->text);
    message->read += strspn(text + message->read, " \t\r\n");
    const char *next = text + message->read;
    size_t left = framer->text.size - message->read;
    if (left >= MARK_SIZE && memcmp(next, BYTE_ORDER_MARK, MARK_SIZE) == 0) {
        message->read += MARK_SIZE;
        return true;
    }
    if (left == 0 || (!whole && left < MARK_SIZE && memcmp(next, BYTE_ORDER_MARK, left) == 0))
        return false;
    message->opening = outline_opening(next, left, whole);
    if (message->opening == OPENING_JSON)
        message->start = message->read;
    return message->opening != OPENING_UNSURE;
}

static bool read_json(struct framer *framer, bool whole)
{
    struct message *message = &framer->message;
    while (message->read < framer->text.size) {
        const char *next = framer->text.data + message->read;
        if (*next == '{' && outline_is_over(&message->outline, message->at_line_start)) {
            enum opening opening = outline_opening(next, framer->text.size - message->read, whole);
            if (opening == OPENING_UNSURE)
                return false;
            if (opening == OPENING_JSON) {
                finish_message(framer);
                return true;
            }
        }
        outline_step(&message->outline, *next);
        message->read++;
        message->at_line_start = *next == '\n';
        if (*next == '\n' && message->outline.closed && !message->outline.broken) {
            finish_message(framer);
            return true;
        }
    }
    return false;
}

static bool read_on(struct framer *framer, bool whole)
{
    if (framer->message.opening == OPENING_UNSURE)
        return read_opening(framer, whole);
    if (framer->message.opening == OPENING_JSON)
        return read_json(framer, whole);
    framer->message.read = framer->text.size;
    return false;
}

/* Refuses a message as soon as it passes its limit, and forgets what is done with. */
static void trim(struct framer *framer)
{
    struct message *message = &framer->message;
    size_t limit = message->opening == OPENING_JSON ? JSON_LIMIT : SCRIPT_LIMIT;
    if (message->read - message->start > limit) {
        if (message->opening == OPENING_UNSURE)
            message->opening = OPENING_SCRIPT;
        tell(framer);
    }
    size_t done = message->told ? message->read : message->start;
    if (done == framer->text.size)
        buffer_free(&framer->text);
    else if (done > 0)
        buffer_drop_front(&framer->text, done);
    message->start = 0;
    message->read -= done;
}

static void read_text(struct framer *framer, bool whole)
{
    while (read_on(framer, whole))
        continue;
    trim(framer);
}

/* Hands over JSON that only lacks its newline, or that nothing more could mend. */
static void conclude_json(struct framer *framer)
{
    struct message *message = &framer->message;
    if (message->outline.broken) {
        tell(framer);
        message->at_line_start = true; /* for the next writer */
    } else if (message->outline.closed) {
        finish_message(framer);
    }
    trim(framer);
}

static void release_announcement(struct framer *framer)
{
    if (framer->announcement.size == 0)
        return;
    buffer_add(&framer->text, framer->announcement.data, framer->announcement.size);
    buffer_resize(&framer->announcement, 0);
}

/* Does the byte belong to the announcement that has begun? */
static bool extend_announcement(struct framer *framer, char byte)
{
    struct buffer *line = &framer->announcement;
    if (line->size < MARKER_LENGTH + TOKEN_LENGTH) {
        if (!wire_head_allows(line->size, byte))
            return false;
    } else if (byte == WIRE_MARKER[0] || line->size >= ANNOUNCEMENT_LIMIT) {
        return false;
    } else if (byte == '\n') {
        read_text(framer, false);
        conclude_json(framer); /* this call may be asking about it */
        emit(framer, ROUTE_CLIENT, line->data + MARKER_LENGTH, line->size - MARKER_LENGTH);
        buffer_resize(line, 0);
        return true;
    }
    buffer_add_byte(line, byte);
    return true;
}

void framer_feed(struct framer *framer, const char *data, size_t size)
{
    for (const char *end = data + size; data < end;) {
        if (extend_announcement(framer, *data)) {
            data++;
        } else if (framer->announcement.size > 0) {
            release_announcement(framer);
        } else {
            const char *marker = memchr(data, WIRE_MARKER[0], (size_t)(end - data));
            buffer_add(&framer->text, data, (size_t)((marker ? marker : end) - data));
            data = marker ? marker : end;
        }
    }
    read_text(framer, false);
}

bool framer_is_busy(const struct framer *framer)
{
    const struct message *message = &framer->message;
    return message->opening != OPENING_UNSURE || message->read < framer->text.size ||
           framer->announcement.size > 0;
}

/* Takes proposals out of the text, from its end, until there have been `wanted` frames. */
static void lift_proposals(struct framer *framer, size_t wanted)
{
    struct buffer *text = &framer->text;
    size_t first = text->size > SCRIPT_LIMIT ? text->size - STUCK_LIMIT : 0;
    for (size_t end = text->size; end > first && framer->frames < wanted;) {
        const char *newline = memrchr(text->data, '\n', end - 1);
        size_t line = newline ? (size_t)(newline + 1 - text->data) : 0;
        const char *proposal = last_proposal(text->data + line, end - line);
        if (proposal) {
            size_t start = (size_t)(proposal - text->data);
            emit(framer, ROUTE_JSON, proposal, end - start);
            memmove(text->data + start, text->data + end, text->size - end);
            buffer_resize(text, text->size - (end - start));
            framer->message = (struct message){0};
        }
        end = line;
    }
    read_text(framer, false);
}

static void finish_text(struct framer *framer)
{
    read_text(framer, true);
    framer->message.read = framer->text.size;
    finish_message(framer);
    trim(framer);
}

void framer_end(struct framer *framer, size_t closes)
{
    release_announcement(framer);
    if (closes > 1)
        lift_proposals(framer, closes - 1);
    finish_text(framer);
    framer->frames = 0;
}

void framer_pause(struct framer *framer, size_t closes)
{
    release_announcement(framer);
    lift_proposals(framer, closes);
    if (framer->frames < closes)
        finish_text(framer);
    else
        conclude_json(framer);
}
