#include "engine/model/content.h"

/* record_next_blob counts on this order. */
const struct schema content_schema = SCHEMA(content,
    FIELD(content, sha256, FIELD_STRING),
    FIELD(content, size, FIELD_NUMBER),
    FIELD(content, text, FIELD_BYTES));

const struct schema overflow_schema = SCHEMA(overflow,
    FIELD(overflow, list, FIELD_OBJECT, .schema = &content_schema),
    FIELD(overflow, count, FIELD_NUMBER));

void content_free(struct content *content)
{
    schema_free(&content_schema, content);
}

void overflow_write(struct buffer *out, const struct schema *schema, const void *value,
                    const char *key)
{
    const struct field only[] = {*schema_find(schema, key), {0}};
    OWNED_JSON json_t *object = schema_to_json(&(struct schema){schema->size, only}, value);
    json_write_canonical(out, object);
}
