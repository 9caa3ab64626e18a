#include "engine/gate/control/protocol.h"

#include "engine/base/file.h"

static const char *const operation_names[] = {
    "watch",    "list",   "search", "show",    "result", "seen", "approve", "reject",
    "edit",     "stop",   "keep",   "discard", "undo",   "file", "patch",   "hidden",
    "standing", "revoke", "reset",  "prune",   "quit",   NULL,
};

_Static_assert(COUNT_OF(operation_names) == OPERATION_COUNT + 1, "every operation has a name");

static const char *const side_names[] = {"before", "after", NULL};
static const char *const news_kind_names[] = {"row", "output", "summary", "notice", NULL};

const struct schema operator_order_schema = SCHEMA(order,
    FIELD(order, operation, FIELD_CHOICE, .choices = operation_names, .required = true),
    FIELD(order, id, FIELD_STRING),
    FIELD(order, digest, FIELD_STRING),
    FIELD(order, text, FIELD_STRING),
    FIELD(order, code, FIELD_BYTES),
    FIELD(order, hosts, FIELD_STRINGS),
    FIELD(order, paths, FIELD_STRINGS),
    FIELD(order, keep, FIELD_BOOL),
    FIELD(order, always, FIELD_BOOL),
    FIELD(order, prefixes, FIELD_STRINGS),
    FIELD(order, save, FIELD_BOOL),
    FIELD(order, side, FIELD_CHOICE, .choices = side_names),
    FIELD(order, before, FIELD_NUMBER));

const struct schema summary_schema = SCHEMA(summary,
    FIELD(summary, state_folder, FIELD_STRING),
    FIELD(summary, inbox, FIELD_STRING),
    FIELD(summary, workspace, FIELD_STRING),
    FIELD(summary, own_engine, FIELD_BOOL),
    FIELD(summary, limits, FIELD_OBJECT, .schema = &limits_schema),
    FIELD(summary, modes, FIELD_STRINGS),
    FIELD(summary, sandbox, FIELD_STRINGS));

const struct schema row_schema = SCHEMA(row,
    FIELD(row, id, FIELD_STRING),
    FIELD(row, status, FIELD_CHOICE, .choices = status_names),
    FIELD(row, changes_status, FIELD_CHOICE, .choices = changes_status_names),
    FIELD(row, busy, FIELD_BOOL),
    FIELD(row, name, FIELD_STRING),
    FIELD(row, agent, FIELD_STRING),
    FIELD(row, decided_by, FIELD_STRING),
    FIELD(row, digest, FIELD_STRING),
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
    FIELD(row, decided_at, FIELD_NUMBER),
    FIELD(row, updated_at, FIELD_NUMBER));

const struct schema detail_schema = SCHEMA(detail,
    FIELD(detail, story, FIELD_OBJECT, .schema = &story_schema),
    FIELD(detail, script, FIELD_BYTES),
    FIELD(detail, original, FIELD_BYTES),
    FIELD(detail, context, FIELD_BYTES),
    FIELD(detail, revision, FIELD_NUMBER),
    FIELD(detail, previous_id, FIELD_STRING),
    FIELD(detail, previous_seen, FIELD_BOOL),
    FIELD(detail, previous, FIELD_BYTES),
    FIELD(detail, previous_flags, FIELD_LIST, .schema = &flag_schema),
    FIELD(detail, out, FIELD_BYTES),
    FIELD(detail, err, FIELD_BYTES),
    FIELD(detail, prefixes, FIELD_STRINGS));

const struct schema standing_schema = SCHEMA(standing,
    FIELD(standing, id, FIELD_STRING),
    FIELD(standing, digest, FIELD_STRING),
    FIELD(standing, prefix, FIELD_STRING),
    FIELD(standing, hosts, FIELD_STRINGS),
    FIELD_NAMED("allowed_rules", standing, rules, FIELD_STRINGS),
    FIELD(standing, name, FIELD_STRING),
    FIELD(standing, saved, FIELD_BOOL),
    FIELD(standing, actor, FIELD_INLINE, .schema = &actor_schema),
    FIELD_NAMED("proposer_uid", standing, proposer, FIELD_NUMBER, .nullable = true),
    FIELD_NAMED("sandbox", standing, profile, FIELD_OBJECT, .schema = &profile_schema),
    FIELD(standing, suspended, FIELD_STRING));

const struct schema answer_schema = SCHEMA(answer,
    FIELD(answer, error, FIELD_STRING),
    FIELD(answer, summary, FIELD_OBJECT, .schema = &summary_schema),
    FIELD(answer, rows, FIELD_LIST, .schema = &row_schema),
    FIELD(answer, detail, FIELD_OBJECT, .schema = &detail_schema),
    FIELD(answer, result, FIELD_OBJECT, .schema = &result_schema),
    FIELD(answer, paths, FIELD_STRINGS),
    FIELD(answer, standing, FIELD_LIST, .schema = &standing_schema),
    FIELD(answer, count, FIELD_NUMBER),
    FIELD(answer, text, FIELD_STRING));

const struct schema news_schema = SCHEMA(news,
    FIELD(news, kind, FIELD_CHOICE, .choices = news_kind_names),
    FIELD(news, row, FIELD_OBJECT, .schema = &row_schema),
    FIELD(news, id, FIELD_STRING),
    FIELD(news, is_stderr, FIELD_BOOL),
    FIELD(news, data, FIELD_BYTES),
    FIELD(news, summary, FIELD_OBJECT, .schema = &summary_schema),
    FIELD(news, text, FIELD_STRING));

void answer_free(struct answer *answer)
{
    schema_free(&answer_schema, answer);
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
