/* Writing, copying and freeing by schema. Reading is in schema_read.c. */
#include "engine/base/schema.h"

#include <string.h>

/* Any list, whatever its items. It is copied in and out, as its real type is not this one. */
struct any_list {
    char *items;
    size_t count;
};

static struct any_list any_list_read(const void *list)
{
    struct any_list copy;
    memcpy(&copy, list, sizeof(copy));
    return copy;
}

size_t schema_list_count(const void *list)
{
    return any_list_read(list).count;
}

static json_t *base64_json(const char *data, size_t size)
{
    OWNED_BUFFER struct buffer text = {0};
    text_add_base64(&text, data, size);
    return json_stringn_nocheck(text.data, text.size);
}

static void write_bytes(json_t *object, const char *key, const char *data, size_t size)
{
    json_object_set_new_nocheck(object, key, json_text_sized(data, size));
    if (!text_is_utf8(data, size)) {
        OWNED_MEMORY char *exact_key = text_format("%s_base64", key);
        json_object_set_new_nocheck(object, exact_key, base64_json(data, size));
    }
}

static json_t *strings_json(const struct strings *strings)
{
    json_t *array = json_array();
    list_each (item, strings) {
        json_t *plain = json_string(*item);
        json_array_append_new(
            array, plain ? plain : json_pack("{s:o}", "base64", base64_json(*item, strlen(*item))));
    }
    return array;
}

static json_t *list_json(const struct schema *schema, const struct any_list *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, schema_to_json(schema, list->items + i * schema->size));
    return array;
}

static json_t *number_json(const struct field *field, int64_t number)
{
    if (field->nullable && number < 0)
        return json_null();
    if (field->type != FIELD_DURATION)
        return json_integer(number);
    return number % 1000 ? json_real((double)number / 1000) : json_integer(number / 1000);
}

static bool is_empty(const struct field *field, const void *member)
{
    switch (field->type) {
    case FIELD_BOOL:
        return !*(const bool *)member;
    case FIELD_NUMBER:
    case FIELD_SIZE:
    case FIELD_DURATION:
        return *(const int64_t *)member == 0;
    case FIELD_CHOICE:
        return *(const int *)member == 0;
    case FIELD_SPELLED: {
        OWNED_MEMORY char *text = field->spelling->write(member);
        return !text;
    }
    case FIELD_STRING:
        return !*(char *const *)member;
    case FIELD_BYTES:
        return ((const struct buffer *)member)->size == 0;
    case FIELD_STRINGS:
    case FIELD_LIST:
        return any_list_read(member).count == 0;
    case FIELD_OBJECT:
    case FIELD_INLINE:
        break;
    }
    for (const struct field *inner = field->schema->fields; inner->name; inner++) {
        if (!is_empty(inner, (const char *)member + inner->offset))
            return false;
    }
    return true;
}

static bool is_written(const struct field *field, const void *member)
{
    if (field->type == FIELD_CHOICE)
        return *field->choices[*(const int *)member] != '\0';
    return field->always || field->required || field->nullable || field->type == FIELD_INLINE ||
           !is_empty(field, member);
}

static void write_fields(json_t *object, const struct schema *schema, const void *value);

static void write_field(json_t *object, const struct field *field, const void *member)
{
    json_t *json = NULL;
    switch (field->type) {
    case FIELD_BOOL:
        json = json_boolean(*(const bool *)member);
        break;
    case FIELD_NUMBER:
    case FIELD_SIZE:
    case FIELD_DURATION:
        json = number_json(field, *(const int64_t *)member);
        break;
    case FIELD_CHOICE:
        json = json_string_nocheck(field->choices[*(const int *)member]);
        break;
    case FIELD_SPELLED: {
        OWNED_MEMORY char *text = field->spelling->write(member);
        json = json_text(text);
        break;
    }
    case FIELD_STRING: {
        const char *text = *(char *const *)member;
        if (text)
            write_bytes(object, field->name, text, strlen(text));
        else
            json = json_null();
        break;
    }
    case FIELD_BYTES:
        write_bytes(object, field->name, buffer_text(member),
                    ((const struct buffer *)member)->size);
        break;
    case FIELD_STRINGS:
        json = strings_json(member);
        break;
    case FIELD_OBJECT:
        json = schema_to_json(field->schema, member);
        break;
    case FIELD_INLINE:
        write_fields(object, field->schema, member);
        break;
    case FIELD_LIST: {
        struct any_list list = any_list_read(member);
        json = list_json(field->schema, &list);
        break;
    }
    }
    if (json)
        json_object_set_new_nocheck(object, field->name, json);
}

static void write_fields(json_t *object, const struct schema *schema, const void *value)
{
    for (const struct field *field = schema->fields; field->name; field++) {
        const void *member = (const char *)value + field->offset;
        if (is_written(field, member))
            write_field(object, field, member);
    }
}

json_t *schema_to_json(const struct schema *schema, const void *value)
{
    json_t *object = must_exist(json_object());
    write_fields(object, schema, value);
    return object;
}

static void move_after_marker(json_t *body, const char *key)
{
    json_t *value = json_incref(json_object_get(body, key));
    if (!value)
        return;
    json_object_set_new(body, ERASABLE_KEY, json_null()); /* stays where it was first put */
    json_object_del(body, key);
    json_object_set_new(body, key, value);
}

static void move_erasable_fields(json_t *body, const struct schema *schema)
{
    for (const struct field *field = schema->fields; field->name; field++) {
        if (field->type == FIELD_INLINE) {
            move_erasable_fields(body, field->schema);
        } else if (field->erasable) {
            OWNED_MEMORY char *exact_key = text_format("%s_base64", field->name);
            move_after_marker(body, field->name);
            move_after_marker(body, exact_key);
        }
    }
}

json_t *schema_to_record(const struct schema *schema, const void *value)
{
    json_t *body = schema_to_json(schema, value);
    move_erasable_fields(body, schema);
    return body;
}

void *schema_add_item(const struct schema *schema, void *list)
{
    struct any_list grown = any_list_read(list);
    grown.items = list_grow(grown.items, grown.count++, schema->size);
    memcpy(list, &grown, sizeof(grown));
    return grown.items + (grown.count - 1) * schema->size;
}

void schema_copy_list(const struct schema *schema, void *to, const void *from)
{
    struct any_list list = any_list_read(from);
    for (size_t i = 0; i < list.count; i++)
        schema_copy(schema, schema_add_item(schema, to), list.items + i * schema->size);
}

static void copy_field(const struct field *field, void *to, const void *from)
{
    switch (field->type) {
    case FIELD_STRING:
        *(char **)to = text_copy(*(char *const *)from);
        break;
    case FIELD_BYTES:
        *(struct buffer *)to = (struct buffer){0};
        if (!is_empty(field, from))
            buffer_add(to, buffer_text(from), ((const struct buffer *)from)->size);
        break;
    case FIELD_STRINGS:
        *(struct strings *)to = (struct strings){0};
        strings_add_all(to, from);
        break;
    case FIELD_OBJECT:
    case FIELD_INLINE:
        schema_copy(field->schema, to, from);
        break;
    case FIELD_LIST:
        memset(to, 0, sizeof(struct any_list));
        schema_copy_list(field->schema, to, from);
        break;
    default:
        break;
    }
}

void schema_copy(const struct schema *schema, void *to, const void *from)
{
    memcpy(to, from, schema->size);
    for (const struct field *field = schema->fields; field->name; field++)
        copy_field(field, (char *)to + field->offset, (const char *)from + field->offset);
}

void schema_free_list(const struct schema *schema, void *list)
{
    struct any_list old = any_list_read(list);
    for (size_t i = 0; i < old.count; i++)
        schema_free(schema, old.items + i * schema->size);
    free(old.items);
    memset(list, 0, sizeof(old));
}

void schema_free(const struct schema *schema, void *value)
{
    for (const struct field *field = schema->fields; field->name; field++) {
        void *member = (char *)value + field->offset;
        if (field->type == FIELD_STRING)
            free(take(*(char **)member));
        else if (field->type == FIELD_BYTES)
            buffer_free(member);
        else if (field->type == FIELD_STRINGS)
            strings_free(member);
        else if (field->type == FIELD_LIST)
            schema_free_list(field->schema, member);
        else if (field->schema)
            schema_free(field->schema, member);
    }
}
