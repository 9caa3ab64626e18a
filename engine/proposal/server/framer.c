#include "engine/proposal/server/framer.h"

#include <string.h>
#include <sys/param.h>

#include "engine/proposal/wire.h"

enum { MARK_SIZE = sizeof(BYTE_ORDER_MARK) - 1, LOOKAHEAD = 256 };

enum opening { OPENING_UNSURE, OPENING_JSON, OPENING_SCRIPT };

/* The message that the framer's text starts with. */
struct partial_frame {
    size_t read; /* how far it has been looked at */
    enum opening opening;
    struct json_scan scan;
    bool at_line_start;
    bool is_handed_over; /* unfinished; the rest of it is dropped */
};

struct framer {
    frame_handler *handler;
    void *context;
    struct buffer announcement; /* the start of what may be one */
    struct buffer text;         /* all that is not an announcement */
    struct partial_frame message;
    size_t frames; /* these two count from the last end-of-file */
    size_t closes;
};

struct framer *framer_new(frame_handler *handler, void *context)
{
    struct framer *framer = NEW(struct framer);
    *framer = (struct framer){handler, context};
    return framer;
}

void framer_free(struct framer *framer)
{
    buffer_free(&framer->announcement);
    buffer_free(&framer->text);
    free(framer);
}

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static const char *skip_spaces(const char *at, const char *end)
{
    while (at < end && is_space(*at))
        at++;
    return at;
}

static bool is_proposal_key(const char *word, size_t size)
{
    for (const struct field *field = proposal_schema.fields; field->name; field++)
        if (strlen(field->name) == size && memcmp(field->name, word, size) == 0)
            return true;
    return false;
}

/* A quote as typed, as escaped once too often, or as a word processor curls it. */
static bool is_quote(char byte)
{
    return byte == '"' || byte == '\'' || byte == '\\' || byte == '\xE2';
}

/* What follows "{". A shell group has a blank there, and no colon after its first word. */
static enum opening judge_first_key(const char *brace, const char *end)
{
    const char *key = skip_spaces(brace + 1, end);
    if (key == end)
        return OPENING_UNSURE;
    if (*key == '}' || (key == brace + 1 && is_quote(*key)))
        return OPENING_JSON;
    const char *after = key;
    while (after < end && *after != ':' && !is_space(*after))
        after++;
    const char *colon = skip_spaces(after, end);
    if (colon == end)
        return OPENING_UNSURE;
    bool is_key = is_quote(*key) || is_proposal_key(key, (size_t)(after - key));
    return is_key && *colon == ':' ? OPENING_JSON : OPENING_SCRIPT;
}

/* Is text that starts so meant as JSON? Never unsure if it is `whole`. */
static enum opening judge_opening(const char *text, size_t size, bool whole)
{
    const char *end = text + (size < LOOKAHEAD ? size : LOOKAHEAD);
    const char *brace = size > 0 && *text == '[' ? skip_spaces(text + 1, end) : text;
    enum opening opening = brace == end    ? OPENING_UNSURE
                           : *brace == '{' ? judge_first_key(brace, end)
                                           : OPENING_SCRIPT;
    if (opening != OPENING_UNSURE || (!whole && size < LOOKAHEAD))
        return opening;
    const char *key = brace == end ? end : skip_spaces(brace + 1, end);
    return key == end || is_quote(*key) ? OPENING_JSON : OPENING_SCRIPT;
}

bool framer_is_json(const char *text)
{
    return judge_opening(text, strlen(text), true) == OPENING_JSON;
}

/* Takes the text. */
static void emit(struct framer *framer, enum route route, struct buffer text)
{
    struct frame frame = {route, text, &framer->message.scan};
    framer->frames++;
    framer->handler(framer->context, &frame);
    buffer_free(&frame.text);
}

static bool is_escaped(const char *start, const char *at)
{
    const char *run = at;
    while (run > start && run[-1] == '\\')
        run--;
    return (at - run) % 2 == 1;
}

/* Where the JSON object starts that the line ends with, or NULL. It is matched, not parsed. */
static const char *last_object(const char *line, size_t size)
{
    while (size > 0 && is_space(line[size - 1]))
        size--;
    if (size == 0 || line[size - 1] != '}')
        return NULL;
    size_t depth = 0;
    bool in_string = false;
    while (size-- > 0) {
        const char *at = line + size;
        if (*at == '"' && !is_escaped(line, at))
            in_string = !in_string;
        else if (!in_string && *at == '}')
            depth++;
        else if (!in_string && *at == '{' && --depth == 0)
            return at;
    }
    return NULL;
}

/* Emits the proposals that lines end with, last first, until only one writer is left unheard. */
static bool lift_proposals(struct framer *framer, struct buffer *text, size_t writers)
{
    size_t size = text->size;
    size_t first = size > SCRIPT_LIMIT ? size - LARGE_FRAME : 0;
    for (size_t end = size, line; end > first && framer->frames + 1 < writers; end = line) {
        const char *newline = memrchr(text->data, '\n', end - 1);
        line = newline ? (size_t)(newline + 1 - text->data) : 0;
        size_t reach = MIN(end - line, LARGE_FRAME);
        const char *start = last_object(text->data + end - reach, reach);
        size_t length = start ? (size_t)(text->data + end - start) : 0;
        struct error ignored;
        OWNED_JSON json_t *object = start ? wire_parse(start, length, &ignored) : NULL;
        if (!json_member_text(object, "code"))
            continue;
        struct buffer proposal = {0};
        buffer_add(&proposal, start, length);
        emit(framer, ROUTE_JSON, proposal);
        memmove(text->data + end - length, text->data + end, text->size - end);
        buffer_resize(text, text->size - length);
    }
    return text->size < size;
}

/* Emits the message as far as it was read. It keeps the buffer, as a copy could stall the loop. */
static void hand_over(struct framer *framer)
{
    struct partial_frame *message = &framer->message;
    OWNED_BUFFER struct buffer text = take(framer->text);
    buffer_add(&framer->text, buffer_text(&text) + message->read, text.size - message->read);
    buffer_resize(&text, take(message->read));
    if (message->is_handed_over || message->opening == OPENING_UNSURE)
        return;
    message->is_handed_over = true;
    /* A writer that died inside a string may have the next one's line stuck to its own. */
    if (message->scan.in_string)
        lift_proposals(framer, &text, framer->closes);
    emit(framer, message->opening == OPENING_JSON ? ROUTE_JSON : ROUTE_RAW, take(text));
}

static bool finish_message(struct framer *framer)
{
    hand_over(framer);
    framer->message = (struct partial_frame){0};
    return true;
}

/* This and read_json return whether there may be more to do with the text in hand. */
static bool read_opening(struct framer *framer, bool whole)
{
    struct partial_frame *message = &framer->message;
    message->read += strspn(buffer_text(&framer->text) + message->read, JSON_BLANKS);
    const char *next = buffer_text(&framer->text) + message->read;
    size_t left = framer->text.size - message->read;
    if (text_starts(next, BYTE_ORDER_MARK)) {
        message->read += MARK_SIZE;
        return true;
    }
    if (left == 0 || (!whole && left < MARK_SIZE && memcmp(next, BYTE_ORDER_MARK, left) == 0))
        return false;
    message->opening = judge_opening(next, left, whole);
    if (message->opening == OPENING_JSON)
        buffer_drop_front(&framer->text, take(message->read));
    return message->opening != OPENING_UNSURE;
}

/* Is a "{" here no part of the message? So a broken line does not take the next one with it. */
static bool allows_no_object(const struct partial_frame *message)
{
    const struct json_scan *scan = &message->scan;
    if (scan->broken)
        return message->at_line_start;
    return scan->closed || (message->at_line_start && scan->last != ':' && scan->open_lists == 0);
}

static bool read_json(struct framer *framer, bool whole)
{
    struct partial_frame *message = &framer->message;
    while (message->read < framer->text.size) {
        const char *next = framer->text.data + message->read;
        if (*next == '{' && allows_no_object(message)) {
            enum opening opening = judge_opening(next, framer->text.size - message->read, whole);
            if (opening != OPENING_SCRIPT)
                return opening == OPENING_JSON && finish_message(framer);
        }
        json_scan_step(&message->scan, *next);
        message->read++;
        message->at_line_start = *next == '\n';
        if (*next == '\n' && message->scan.closed && !message->scan.broken)
            return finish_message(framer);
    }
    return false;
}

/* A message is handed over, to be refused, as soon as it passes its limit. */
static void read_text(struct framer *framer, bool whole)
{
    struct partial_frame *message = &framer->message;
    while (message->opening != OPENING_SCRIPT &&
           (message->opening == OPENING_JSON ? read_json : read_opening)(framer, whole))
        continue;
    if (message->opening == OPENING_UNSURE && message->read > SCRIPT_LIMIT)
        message->opening = OPENING_SCRIPT;
    if (message->opening == OPENING_SCRIPT)
        message->read = framer->text.size;
    if (message->is_handed_over ||
        message->read > (message->opening == OPENING_JSON ? JSON_LIMIT : SCRIPT_LIMIT))
        hand_over(framer);
}

/* Hands over JSON that only lacks its newline, or that nothing more could mend. */
static void conclude_json(struct framer *framer)
{
    read_text(framer, false);
    if (framer->message.scan.broken) {
        hand_over(framer);
        framer->message.at_line_start = true; /* for the next writer */
    } else if (framer->message.scan.closed) {
        finish_message(framer);
    }
}

static void release_announcement(struct framer *framer)
{
    buffer_add(&framer->text, framer->announcement.data, framer->announcement.size);
    buffer_free(&framer->announcement);
}

/* Does the byte begin an announcement, or belong to the one that has begun? */
static bool extend_announcement(struct framer *framer, char byte)
{
    struct buffer *line = &framer->announcement;
    if (line->size < MARKER_LENGTH) {
        if (byte != WIRE_MARKER[line->size])
            return false;
    } else if (line->size < MARKER_LENGTH + TOKEN_LENGTH) {
        if (!byte || !strchr(TOKEN_DIGITS, byte))
            return false;
    } else if (byte == WIRE_MARKER[0] || line->size >= ANNOUNCEMENT_LIMIT) {
        return false;
    } else if (byte == '\n') {
        conclude_json(framer); /* first, as this request may be asking about it */
        buffer_drop_front(line, MARKER_LENGTH);
        emit(framer, ROUTE_CLIENT, take(*line));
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
            const char *marker = memchr(data, WIRE_MARKER[0], (size_t)(end - data)) ?: end;
            buffer_add(&framer->text, data, (size_t)(marker - data));
            data = marker;
        }
    }
    read_text(framer, false);
}

void framer_count_close(struct framer *framer)
{
    framer->closes++;
}

/* A message that nobody is left to finish ends here. */
static void settle(struct framer *framer, bool is_open)
{
    release_announcement(framer);
    if (lift_proposals(framer, &framer->text, framer->closes + is_open))
        framer->message = (struct partial_frame){0};
    if (is_open && framer->frames >= framer->closes) {
        conclude_json(framer);
        return;
    }
    read_text(framer, true);
    finish_message(framer);
}

void framer_pause(struct framer *framer)
{
    settle(framer, true);
}

void framer_end(struct framer *framer)
{
    settle(framer, false);
    framer->frames = framer->closes = 0;
}

bool framer_is_busy(const struct framer *framer)
{
    const struct partial_frame *message = &framer->message;
    return message->opening != OPENING_UNSURE || message->read < framer->text.size ||
           framer->announcement.size > 0;
}
