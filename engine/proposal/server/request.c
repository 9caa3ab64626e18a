#include "engine/proposal/server/request.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/proposal/wire.h"

/* The "id" that broken JSON seems to hold, even in UTF-16, so that a wait for it says why. */
static char *find_id(const char *text, size_t size)
{
    OWNED_BUFFER struct buffer narrow = {0};
    for (const char *at = text; at < text + size; at += strlen(at) + 1)
        buffer_add_text(&narrow, at);
    const char *key = strstr(buffer_text(&narrow), "\"id\"");
    const char *value = key ? key + 4 + strspn(key + 4, JSON_BLANKS ":") : "";
    const char *closing = *value == '"' ? strchr(value + 1, '"') : NULL;
    OWNED_MEMORY char *id = closing ? text_slice(value + 1, (size_t)(closing - value - 1)) : NULL;
    return proposal_id_is_valid(id) ? take(id) : NULL;
}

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
        request->proposal.id = find_id(text, size);
    return false;
}

/* Of large JSON only the id is read at once, to keep the requests about that id in order. */
static bool take_json(struct buffer *text, const struct json_scan *scan, struct request *request,
                      struct error *error)
{
    request->route = ROUTE_JSON;
    if (text->size <= LARGE_FRAME)
        return read_json(text->data, text->size, request, error);
    OWNED_JSON json_t *id = json_scan_id(scan);
    request->proposal.id = text_copy(json_string_value(id));
    request->unparsed = take(*text);
    return true;
}

/* Where the JSON starts if a script is really a proposal, but for comments at its top; or NULL. */
static const char *proposal_in_script(const char *code)
{
    code += strspn(code, JSON_BLANKS);
    while (text_starts(code, "//") || text_starts(code, "/*") || text_starts(code, "# ")) {
        code = strchrnul(code, '\n');
        code += strspn(code, JSON_BLANKS);
    }
    const char *brace = strrchr(code, '}');
    bool ends_as_json = brace && !brace[1 + strspn(brace + 1, JSON_BLANKS)];
    return ends_as_json && strstr(code, "\"code\"") && framer_is_json(code) ? code : NULL;
}

/* A proposal in a Markdown fence, or under a comment, looked like a script until it had ended. */
static bool take_raw(struct buffer *text, struct request *request, struct error *error)
{
    OWNED_BUFFER struct buffer tidy = {0};
    buffer_add(&tidy, text->data, text->size);
    if (!script_tidy(&tidy, error)) {
        struct error ignored;
        if (!text_check_encoding(text->data, text->size, &ignored))
            request->proposal.id = find_id(text->data, text->size);
        return false;
    }
    const char *json = proposal_in_script(tidy.data);
    if (!json) {
        request->proposal.code = take(*text);
        return true;
    }
    struct json_scan scan = {0};
    while (*json && !scan.has_id)
        json_scan_step(&scan, *json++);
    return take_json(&tidy, &scan, request, error);
}

bool request_read_plain(struct frame *frame, struct request *request, struct error *error)
{
    return frame->route == ROUTE_RAW ? take_raw(&frame->text, request, error)
                                     : take_json(&frame->text, frame->scan, request, error);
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

struct label request_file(const char *token, const char *ending)
{
    struct label name;
    _Static_assert(sizeof(name.text) >= TOKEN_LENGTH + sizeof(WIRE_INPUTS), "the name fits");
    snprintf(name.text, sizeof(name.text), "%.*s%s", TOKEN_LENGTH, token, ending);
    return name;
}

/* A second link would be a way to borrow a file, and with it its owner's name. */
static int open_announced(int folder, const char *name, int access, struct stat *status,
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

int request_open_reply(int folder, const char *token, struct request *request, struct error *error)
{
    struct label name = request_file(token, WIRE_REPLY);
    struct stat status;
    OWNED_FD int reply = open_announced(folder, name.text, O_WRONLY, &status, error);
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
    OWNED_FD int file = open_announced(folder, name, O_RDONLY, &status, error);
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
static bool read_body(int folder, const char *token, int64_t uid, struct envelope *envelope,
                      struct error *error)
{
    OWNED_FD int file = take_file(folder, request_file(token, WIRE_BODY).text, uid, JSON_LIMIT,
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

bool request_read_announced(int folder, const struct buffer *line, struct request *request,
                            struct error *error)
{
    struct envelope envelope = {0};
    size_t inline_size = line->size - TOKEN_LENGTH;
    bool whole = inline_size > 0
                     ? read_envelope(line->data + TOKEN_LENGTH, inline_size, &envelope, error)
                     : read_body(folder, line->data, request->uid, &envelope, error);
    request->kind = envelope.kind;
    request->detached = envelope.detached;
    request->wants_files = envelope.wants_files;
    request->claims = envelope.claims;
    request->wants_progress = envelope.wants_progress;
    request->relays = envelope.relays;
    request->stdin_state = envelope.stdin_state;
    request->sent_at = envelope.sent_at;
    request->proposal = envelope.proposal;
    if (!whole || !envelope.has_inputs)
        return whole;
    request->inputs = take_file(folder, request_file(line->data, WIRE_INPUTS).text, request->uid,
                                INPUTS_LIMIT, error);
    return request->inputs >= 0 || error_wrap(error, "inputs");
}

void request_remove_files(int folder, const char *token)
{
    unlinkat(folder, request_file(token, WIRE_BODY).text, 0);
    unlinkat(folder, request_file(token, WIRE_INPUTS).text, 0);
}
