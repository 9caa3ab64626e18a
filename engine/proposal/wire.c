#include "engine/proposal/wire.h"

#include <string.h>

#define HEX_DIGITS "0123456789abcdef"

const char *const wire_endings[] = {WIRE_REPLY, WIRE_BODY, WIRE_INPUTS, NULL};

static const char *const request_kind_names[] = {"propose", "wait", "withdraw", "defer", NULL};

const struct schema envelope_schema = SCHEMA(envelope,
    FIELD(envelope, version, FIELD_NUMBER, .required = true),
    FIELD(envelope, kind, FIELD_CHOICE, .choices = request_kind_names),
    FIELD(envelope, detached, FIELD_BOOL),
    FIELD(envelope, wants_files, FIELD_BOOL),
    FIELD(envelope, claims, FIELD_BOOL),
    FIELD(envelope, has_inputs, FIELD_BOOL),
    FIELD(envelope, sent_at, FIELD_NUMBER),
    FIELD(envelope, proposal, FIELD_INLINE, .schema = &proposal_schema));

const struct schema reply_schema = SCHEMA(reply,
    FIELD(reply, refusal, FIELD_STRING),
    FIELD(reply, last, FIELD_BOOL),
    FIELD(reply, result, FIELD_INLINE, .schema = &result_schema));

bool wire_head_allows(size_t offset, char byte)
{
    if (offset < MARKER_LENGTH)
        return byte == WIRE_MARKER[offset];
    return byte != '\0' && strchr(HEX_DIGITS, byte);
}

bool wire_is_call_file(const char *name)
{
    return strspn(name, HEX_DIGITS) == TOKEN_LENGTH &&
           text_index(wire_endings, name + TOKEN_LENGTH) >= 0;
}

static size_t count_values(const char *data, size_t size)
{
    size_t count = 0;
    bool in_string = false;
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '\\')
            i++;
        else if (data[i] == '"')
            in_string = !in_string;
        else if (!in_string && (data[i] == ',' || data[i] == '{' || data[i] == '['))
            count++;
    }
    return count;
}

bool wire_check_values(const char *data, size_t size, struct error *error)
{
    return count_values(data, size) <= JSON_VALUES_LIMIT ||
           error_set(error, "the JSON holds more than the limit of %d values", JSON_VALUES_LIMIT);
}

json_t *wire_parse(const char *data, size_t size, struct error *error)
{
    return wire_check_values(data, size, error) ? json_parse_object(data, size, error) : NULL;
}
