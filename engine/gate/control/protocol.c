#include "engine/gate/control/protocol.h"

#include "engine/base/file.h"

static const char *const operation_names[] = {
    "watch", "list",     "search",  "show",    "result", "seen",   "approve", "reject",   "edit",
    "stop",  "keep",     "discard", "undo",    "file",   "patch",  "hidden",  "standing", "revoke",
    "reset", "sessions", "end",     "forward", "kill",   "expose", "prune",   "quit",     NULL,
};

_Static_assert(COUNT_OF(operation_names) == OPERATION_COUNT + 1, "every operation has a name");

static const char *const side_names[] = {"before", "after", NULL};
static const char *const control_event_kind_names[] = {
    "row", "output", "summary", "notice", "session", "session-output", "session-end", NULL};
const char *const entry_kind_names[] = {"script", "changes", NULL};

const struct schema control_request_schema = SCHEMA(control_request,
    FIELD(control_request, operation, FIELD_CHOICE, .choices = operation_names, .required = true),
    FIELD(control_request, id, FIELD_STRING),
    FIELD(control_request, digest, FIELD_STRING),
    FIELD(control_request, text, FIELD_STRING),
    FIELD(control_request, code, FIELD_BYTES),
    FIELD(control_request, hosts, FIELD_STRINGS),
    FIELD(control_request, paths, FIELD_STRINGS),
    FIELD(control_request, keep, FIELD_BOOL),
    FIELD(control_request, always, FIELD_BOOL),
    FIELD(control_request, prefixes, FIELD_STRINGS),
    FIELD(control_request, save, FIELD_BOOL),
    FIELD(control_request, side, FIELD_CHOICE, .choices = side_names),
    FIELD(control_request, before, FIELD_NUMBER),
    FIELD(control_request, pid, FIELD_NUMBER),
    FIELD(control_request, by_digest, FIELD_BOOL));

const struct schema summary_schema = SCHEMA(summary,
    FIELD(summary, state_folder, FIELD_STRING),
    FIELD(summary, inbox, FIELD_STRING),
    FIELD(summary, own_engine, FIELD_BOOL),
    FIELD(summary, sandbox, FIELD_OBJECT, .schema = &profile_schema),
    FIELD(summary, modes, FIELD_STRINGS),
    FIELD(summary, allowed_hosts, FIELD_STRINGS));

const struct schema row_schema = SCHEMA(row,
    FIELD(row, id, FIELD_STRING),
    FIELD(row, kind, FIELD_CHOICE, .choices = entry_kind_names),
    FIELD(row, session, FIELD_STRING),
    FIELD(row, queued, FIELD_BOOL),
    FIELD(row, copied_files, FIELD_NUMBER),
    FIELD(row, draft_version, FIELD_NUMBER),
    FIELD(row, status, FIELD_CHOICE, .choices = status_names),
    FIELD(row, changes_status, FIELD_CHOICE, .choices = changes_status_names),
    FIELD(row, busy, FIELD_BOOL),
    FIELD(row, name, FIELD_STRING),
    FIELD(row, agent, FIELD_STRING),
    FIELD(row, decided_by, FIELD_STRING),
    FIELD(row, digest, FIELD_STRING),
    FIELD(row, changes_digest, FIELD_STRING),
    FIELD(row, language, FIELD_CHOICE, .choices = language_names),
    FIELD(row, severity, FIELD_CHOICE, .choices = severity_names),
    FIELD(row, flag_count, FIELD_NUMBER),
    FIELD(row, change_count, FIELD_NUMBER),
    FIELD(row, kept_count, FIELD_NUMBER),
    FIELD(row, alert_count, FIELD_NUMBER),
    FIELD(row, exit_code, FIELD_NUMBER, .nullable = true),
    FIELD(row, stop_reason, FIELD_CHOICE, .choices = stop_reason_names),
    FIELD(row, timeout, FIELD_DURATION),
    FIELD(row, proposed_at, FIELD_NUMBER),
    FIELD(row, started_at, FIELD_NUMBER),
    FIELD(row, updated_at, FIELD_NUMBER));

const struct schema detail_schema = SCHEMA(detail,
    FIELD(detail, story, FIELD_OBJECT, .schema = &story_schema),
    FIELD(detail, script, FIELD_BYTES),
    FIELD(detail, original, FIELD_BYTES),
    FIELD(detail, edit, FIELD_BYTES),
    FIELD(detail, context, FIELD_BYTES),
    FIELD(detail, revision, FIELD_NUMBER),
    FIELD(detail, previous_id, FIELD_STRING),
    FIELD(detail, previous_seen, FIELD_BOOL),
    FIELD(detail, previous, FIELD_BYTES),
    FIELD(detail, previous_flags, FIELD_LIST, .schema = &flag_schema),
    FIELD(detail, out, FIELD_BYTES),
    FIELD(detail, err, FIELD_BYTES),
    FIELD(detail, prefixes, FIELD_STRINGS));

const struct schema session_row_schema = SCHEMA(session_row,
    FIELD(session_row, id, FIELD_STRING),
    FIELD(session_row, name, FIELD_STRING),
    FIELD(session_row, uid, FIELD_NUMBER, .nullable = true),
    FIELD(session_row, agent, FIELD_STRING),
    FIELD(session_row, started_at, FIELD_NUMBER),
    FIELD(session_row, commands, FIELD_NUMBER, .always = true),
    FIELD(session_row, unkept, FIELD_NUMBER, .always = true),
    FIELD(session_row, copied_files, FIELD_NUMBER),
    FIELD(session_row, status, FIELD_INLINE, .schema = &session_status_schema),
    FIELD(session_row, output, FIELD_BYTES));

const struct schema control_reply_schema = SCHEMA(control_reply,
    FIELD(control_reply, error, FIELD_STRING),
    FIELD(control_reply, summary, FIELD_OBJECT, .schema = &summary_schema),
    FIELD(control_reply, rows, FIELD_LIST, .schema = &row_schema),
    FIELD(control_reply, detail, FIELD_OBJECT, .schema = &detail_schema),
    FIELD(control_reply, result, FIELD_OBJECT, .schema = &result_schema),
    FIELD(control_reply, paths, FIELD_STRINGS),
    FIELD(control_reply, standing, FIELD_LIST, .schema = &standing_schema),
    FIELD(control_reply, sessions, FIELD_LIST, .schema = &session_row_schema),
    FIELD(control_reply, count, FIELD_NUMBER),
    FIELD(control_reply, text, FIELD_STRING));

const struct schema control_event_schema = SCHEMA(control_event,
    FIELD(control_event, kind, FIELD_CHOICE, .choices = control_event_kind_names),
    FIELD(control_event, row, FIELD_OBJECT, .schema = &row_schema),
    FIELD(control_event, id, FIELD_STRING),
    FIELD(control_event, is_stderr, FIELD_BOOL),
    FIELD(control_event, data, FIELD_BYTES),
    FIELD(control_event, summary, FIELD_OBJECT, .schema = &summary_schema),
    FIELD(control_event, session, FIELD_OBJECT, .schema = &session_row_schema),
    FIELD(control_event, text, FIELD_STRING));

void control_reply_free(struct control_reply *answer)
{
    schema_free(&control_reply_schema, answer);
}

static struct buffer *text_of(struct detail *detail, const struct field *field)
{
    return field->type == FIELD_BYTES ? (struct buffer *)((char *)detail + field->offset) : NULL;
}

int detail_pack(struct detail *detail, struct error *error)
{
    OWNED_FD int file = fd_from_bytes(NULL, 0, error);
    for (const struct field *field = detail_schema.fields; file >= 0 && field->name; field++) {
        if (!text_of(detail, field))
            continue;
        OWNED_BUFFER struct buffer text = take(*text_of(detail, field));
        if (!fd_write_all(file, &text.size, sizeof text.size, error) ||
            !fd_write_all(file, text.data, text.size, error))
            return -1;
    }
    return take_fd(&file);
}

static bool read_text(int file, struct buffer *text)
{
    size_t size;
    if (read(file, &size, sizeof size) != sizeof size || size > INT32_MAX)
        return false;
    if (size == 0)
        return true;
    if (read(file, buffer_reserve(text, size), size) != (ssize_t)size)
        return false;
    buffer_resize(text, size);
    return true;
}

bool detail_unpack(struct detail *detail, int file, struct error *error)
{
    for (const struct field *field = detail_schema.fields; field->name; field++) {
        if (text_of(detail, field) && !read_text(file, text_of(detail, field)))
            return error_set(error, "its %s is missing", field->name);
    }
    return true;
}
