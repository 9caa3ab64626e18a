/* Reading by schema, from JSON and from a command line. */
#include "engine/base/schema.h"

#include <string.h>

static bool read_choice(const struct field *field, const char *text, int *choice,
                        struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    for (int i = 0; field->choices[i]; i++) {
        if (strcasecmp(field->choices[i], text) == 0) {
            *choice = i;
            return true;
        }
        if (*field->choices[i])
            strings_add(&names, field->choices[i]);
    }
    OWNED_MEMORY char *listed = strings_join(&names, ", ");
    return error_set(error, "\"%s\" is not one of %s", text, listed);
}

bool field_from_text(const struct field *field, const char *text, void *value, struct error *error)
{
    void *member = (char *)value + field->offset;
    switch (field->type) {
    case FIELD_BOOL:
        *(bool *)member = strcasecmp(text, "true") == 0;
        return *(bool *)member || strcasecmp(text, "false") == 0 ||
               error_set(error, "\"%s\" is neither true nor false", text);
    case FIELD_NUMBER:
        return number_parse(text, member, error);
    case FIELD_SIZE:
        return size_parse(text, member, error);
    case FIELD_DURATION:
        return duration_parse(text, member, error);
    case FIELD_CHOICE:
        return read_choice(field, text, member, error);
    case FIELD_SPELLED:
        return field->spelling->read(text, member, error);
    case FIELD_STRING:
        text_replace(member, text);
        return true;
    case FIELD_BYTES:
        buffer_resize(member, 0);
        buffer_add_text(member, text);
        return true;
    case FIELD_STRINGS:
        strings_add(member, text);
        return true;
    default:
        return error_set(error, "expected %s, not text",
                         field->type == FIELD_LIST ? "a list" : "an object");
    }
}

/* `exact` is the base64 form, or NULL. */
static bool read_bytes(const json_t *plain, const json_t *exact, struct buffer *bytes,
                       struct error *error)
{
    buffer_resize(bytes, 0);
    if (json_is_string(exact))
        return text_decode_base64(bytes, json_string_value(exact), json_string_length(exact)) ||
               error_set(error, "bad base64");
    if (!json_is_string(plain))
        return error_set(error, "expected text in quotes");
    buffer_add(bytes, json_string_value(plain), json_string_length(plain));
    return true;
}

static char *read_string(const json_t *plain, const json_t *exact, struct error *error)
{
    OWNED_BUFFER struct buffer bytes = {0};
    if (json_is_number(plain))
        json_write(&bytes, plain);
    else if (!read_bytes(plain, exact, &bytes, error))
        return NULL;
    if (strlen(bytes.data) == bytes.size)
        return buffer_take(&bytes);
    error_format(error, "holds a NUL character");
    return NULL;
}

static bool add_string(struct strings *strings, const char *name, const json_t *json,
                       struct error *error)
{
    OWNED_MEMORY char *text = read_string(json, json_object_get(json, "base64"), error);
    if (!text)
        return false;
    strings_add_owned(strings, name ? text_format("%s=%s", name, text) : take(text));
    return true;
}

static bool read_strings(json_t *json, struct strings *strings, struct error *error)
{
    for (size_t i = 0; i < json_array_size(json); i++) {
        if (!add_string(strings, NULL, json_array_get(json, i), error))
            return error_wrap(error, "item %zu", i + 1);
    }
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
        if (!add_string(strings, json_object_iter_key(at), json_object_iter_value(at), error))
            return error_wrap(error, "\"%s\"", json_object_iter_key(at));
    }
    return json_is_array(json) || json_is_object(json) || add_string(strings, NULL, json, error);
}

static bool read_list(const struct schema *schema, const json_t *json, void *list,
                      struct error *error)
{
    for (size_t i = 0; i < json_array_size(json); i++) {
        if (!schema_from_json(schema, json_array_get(json, i), schema_add_item(schema, list),
                              error))
            return error_wrap(error, "item %zu", i + 1);
    }
    return json_is_array(json) || error_set(error, "expected a list");
}

/* Anything but a plain integer or truth value is read from its spelling. */
static bool read_scalar(const struct field *field, const json_t *json, void *value,
                        struct error *error)
{
    void *member = (char *)value + field->offset;
    if (field->type == FIELD_BOOL && json_is_boolean(json)) {
        *(bool *)member = json_is_true(json);
        return true;
    }
    if (json_is_integer(json) && (field->type == FIELD_NUMBER ||
                                  (field->type == FIELD_SIZE && json_integer_value(json) >= 0))) {
        *(int64_t *)member = json_integer_value(json);
        return true;
    }
    OWNED_BUFFER struct buffer spelling = {0};
    if (!json_is_string(json))
        json_write(&spelling, json);
    return field_from_text(field, spelling.size ? spelling.data : json_string_value(json), value,
                           error);
}

static const json_t *exact_form(const struct field *field, const json_t *object)
{
    char key[64];
    if (field->type != FIELD_STRING && field->type != FIELD_BYTES)
        return NULL;
    snprintf(key, sizeof(key), "%s_base64", field->name);
    return json_object_get(object, key);
}

static bool read_field(const struct field *field, const json_t *object, void *value,
                       struct error *error)
{
    void *member = (char *)value + field->offset;
    json_t *json = json_object_get(object, field->name);
    const json_t *exact = exact_form(field, object);
    if (!exact && (!json || json_is_null(json))) {
        if (json && field->nullable)
            *(int64_t *)member = -1;
        return !field->required || error_set(error, "this key is required");
    }
    switch (field->type) {
    case FIELD_STRING:
        free(*(char **)member);
        *(char **)member = read_string(json, exact, error);
        return *(char **)member != NULL;
    case FIELD_BYTES:
        return read_bytes(json, exact, member, error);
    case FIELD_STRINGS:
        return read_strings(json, member, error);
    case FIELD_OBJECT:
        return schema_from_json(field->schema, json, member, error);
    case FIELD_LIST:
        return read_list(field->schema, json, member, error);
    default:
        return read_scalar(field, json, value, error);
    }
}

bool schema_from_json(const struct schema *schema, const json_t *object, void *value,
                      struct error *error)
{
    if (!json_is_object(object))
        return error_set(error, "expected an object");
    for (const struct field *field = schema->fields; field->name; field++) {
        if (field->type == FIELD_INLINE) {
            if (!schema_from_json(field->schema, object, (char *)value + field->offset, error))
                return false;
        } else if (!read_field(field, object, value, error)) {
            return error_wrap(error, "\"%s\"", field->name);
        }
    }
    return true;
}

const struct field *schema_find(const struct schema *schema, const char *key)
{
    for (const struct field *field = schema->fields; field->name; field++) {
        const char *rest = text_starts(key, field->name) ? key + strlen(field->name) : NULL;
        const struct field *found = NULL;
        if (field->type == FIELD_INLINE)
            found = schema_find(field->schema, key);
        else if (text_equal(rest, "") || text_equal(rest, "_base64"))
            found = field;
        if (found)
            return found;
    }
    return NULL;
}

bool schema_check_keys(const struct schema *schema, const json_t *object, struct error *error)
{
    json_t *json = (json_t *)object;
    for (size_t i = 0; i < json_array_size(json); i++) {
        if (!schema_check_keys(schema, json_array_get(json, i), error))
            return error_wrap(error, "item %zu", i + 1);
    }
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
        const char *key = json_object_iter_key(at);
        const struct field *field = schema_find(schema, key);
        if (!field)
            return error_set(error, "unknown key \"%s\"", key);
        if (field->schema && !schema_check_keys(field->schema, json_object_iter_value(at), error))
            return error_wrap(error, "\"%s\"", key);
    }
    return true;
}
