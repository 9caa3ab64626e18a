#include "engine/proposal/server/request.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/model/script.h"
#include "engine/proposal/server/json_boundary.h"
#include "engine/proposal/wire.h"

static bool read_json(const char *text, size_t size, struct request *request, struct error *error)
{
    OWNED_JSON json_t *object = NULL;
    if (size > JSON_LIMIT)
        error_format(error,
                     "the JSON is larger than the limit of %s; `signoff submit --input` takes "
                     "larger files",
                     size_label(JSON_LIMIT).text);
    else
        object = wire_parse(text, size, error);
    if (object && proposal_from_json(object, &request->proposal, &request->inputs, error))
        return true;
    if (!request->proposal.id)
        request->proposal.id = outline_find_id(text, size);
    return false;
}

/* Takes the text. Its id is needed at once, to keep the requests about that id in order. */
static void leave_unparsed(struct request *request, struct buffer *text,
                           const struct outline *outline)
{
    OWNED_JSON json_t *id = outline_id(outline);
    request->proposal.id = text_copy(json_string_value(id));
    request->unparsed = take(*text);
}

/* So that a wait for the id of a proposal in UTF-16 says why it was refused. Else NULL. */
static char *id_in_wide_json(const char *text, size_t size)
{
    struct error ignored;
    if (text_check_encoding(text, size, &ignored))
        return NULL;
    OWNED_BUFFER struct buffer narrow = {0};
    for (size_t i = 0; i < size; i++)
        if (text[i])
            buffer_add_byte(&narrow, text[i]);
    return outline_find_id(buffer_text(&narrow), narrow.size);
}

/* A proposal in a Markdown fence, or under a comment, looked like a script until it had ended. */
static bool read_raw(const char *text, size_t size, struct request *request, struct error *error)
{
    OWNED_BUFFER struct buffer tidy = {0};
    buffer_add(&tidy, text, size);
    if (!script_tidy(&tidy, error)) {
        request->proposal.id = id_in_wide_json(text, size);
        return false;
    }
    if (script_is_json(&tidy)) {
        request->route = ROUTE_JSON;
        if (tidy.size <= LARGE_FRAME)
            return read_json(tidy.data, tidy.size, request, error);
        struct outline outline = {0};
        for (const char *at = script_json_start(&tidy); *at && !outline.has_id; at++)
            outline_step(&outline, *at);
        leave_unparsed(request, &tidy, &outline);
        return true;
    }
    buffer_add(&request->proposal.code, text, size);
    return true;
}

bool request_read_plain(const struct frame *frame, struct request *request, struct error *error)
{
    if (frame->large) {
        leave_unparsed(request, frame->large, frame->outline);
        return true;
    }
    return (frame->route == ROUTE_RAW ? read_raw : read_json)(frame->data, frame->size, request,
                                                              error);
}

bool request_parse(struct request *request, struct error *error)
{
    OWNED_BUFFER struct buffer text = take(request->unparsed);
    proposal_free(&request->proposal);
    return read_json(text.data, text.size, request, error);
}

void request_free(struct request *request)
{
    proposal_free(&request->proposal);
    buffer_free(&request->unparsed);
    fd_close(&request->inputs);
}

struct label request_file(const struct frame *frame, const char *ending)
{
    struct label name;
    _Static_assert(sizeof(name.text) >= TOKEN_LENGTH + sizeof(WIRE_INPUTS), "the name fits");
    snprintf(name.text, sizeof(name.text), "%.*s%s", TOKEN_LENGTH, frame->data, ending);
    return name;
}

/* A second link would be a way to borrow a file, and with it its owner's name. */
static int open_call_file(int folder, const char *name, int access, struct stat *status,
                          struct error *error)
{
    OWNED_FD int file = openat(folder, name,
                               access | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, status) < 0)
        error_format_errno(error, "cannot open the announced file %s", name);
    else if (status->st_nlink != 1)
        error_format(error, "the announced file %s is a link", name);
    else
        return take_fd(&file);
    return -1;
}

int request_open_reply(int folder, const struct frame *frame, struct request *request,
                       struct error *error)
{
    struct label name = request_file(frame, WIRE_REPLY);
    struct stat status;
    OWNED_FD int reply = open_call_file(folder, name.text, O_WRONLY, &status, error);
    if (reply < 0)
        return -1;
    if (!S_ISFIFO(status.st_mode) || !(status.st_mode & REPLY_MODE_BIT)) {
        error_format(error, "the announced file %s is not a reply pipe", name.text);
        return -1;
    }
    request->uid = status.st_uid;
    return take_fd(&reply);
}

/* Opens a body or inputs, and removes the name. */
static int take_file(int folder, const char *name, int64_t uid, int64_t limit, struct error *error)
{
    struct stat status;
    OWNED_FD int file = open_call_file(folder, name, O_RDONLY, &status, error);
    unlinkat(folder, name, 0);
    if (file < 0)
        return -1;
    if (!S_ISREG(status.st_mode) || status.st_uid != uid)
        error_format(error, "the announced file %s is not a plain file of the proposer's", name);
    else if (status.st_size > limit)
        error_format(error, "what was sent is larger than the limit of %s", size_label(limit).text);
    else
        return take_fd(&file);
    return -1;
}

static bool read_envelope(const char *text, size_t size, struct envelope *envelope,
                          struct error *error)
{
    OWNED_JSON json_t *object = wire_parse(text, size, error);
    if (object && json_integer_value(json_object_get(object, "version")) != WIRE_VERSION)
        return error_set(error, "the gate is signoff " SIGNOFF_VERSION ", and this client speaks "
                                "another version of its protocol: use the same program for both");
    return object && schema_from_json(&envelope_schema, object, envelope, error);
}

/* No more is read than it takes to refuse a script that is too large. */
static bool read_body(int folder, const struct frame *frame, int64_t uid, struct envelope *envelope,
                      struct error *error)
{
    OWNED_FD int file = take_file(folder, request_file(frame, WIRE_BODY).text, uid, JSON_LIMIT,
                                  error);
    if (file < 0)
        return false;
    OWNED_BUFFER struct buffer body = {0};
    bool is_whole = fd_read_all(file, ENVELOPE_LIMIT + 2 * SCRIPT_LIMIT, &body, error);
    const char *newline = memchr(buffer_text(&body), '\n', body.size);
    size_t size = newline ? (size_t)(newline + 1 - body.data) : body.size;
    if (size > ENVELOPE_LIMIT)
        return error_set(
            error, "apart from its script and inputs, the proposal is larger than the limit of %s",
            size_label(ENVELOPE_LIMIT).text);
    if ((!is_whole && body.size - size <= SCRIPT_LIMIT) ||
        !read_envelope(body.data, size, envelope, error))
        return false;
    buffer_add(&envelope->proposal.code, body.data + size, body.size - size);
    return true;
}

bool request_read_call(int folder, const struct frame *frame, struct request *request,
                       struct error *error)
{
    struct envelope envelope = {0};
    size_t inline_size = frame->size - TOKEN_LENGTH;
    bool whole = inline_size > 0
                     ? read_envelope(frame->data + TOKEN_LENGTH, inline_size, &envelope, error)
                     : read_body(folder, frame, request->uid, &envelope, error);
    request->kind = envelope.kind;
    request->detached = envelope.detached;
    request->wants_files = envelope.wants_files;
    request->claims = envelope.claims;
    request->sent_at = envelope.sent_at;
    request->proposal = envelope.proposal;
    if (!whole || !envelope.has_inputs)
        return whole;
    request->inputs = take_file(folder, request_file(frame, WIRE_INPUTS).text, request->uid,
                                INPUTS_LIMIT, error);
    return request->inputs >= 0 || error_wrap(error, "inputs");
}

void request_remove_files(int folder, const struct frame *frame)
{
    unlinkat(folder, request_file(frame, WIRE_BODY).text, 0);
    unlinkat(folder, request_file(frame, WIRE_INPUTS).text, 0);
}
