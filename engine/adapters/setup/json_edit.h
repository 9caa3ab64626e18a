/* Changes one value in someone else's JSON file, and no other byte: comments and layout stay. */
#pragma once

#include "engine/base/json.h"

enum json_edit_kind {
    JSON_EDIT_SET,
    JSON_EDIT_DEFAULT, /* only where there is no value yet */
    JSON_EDIT_ITEM,    /* into a list, unless it is there */
};

struct json_edit {
    enum json_edit_kind kind;
    const char *const *keys; /* from the top, ending with NULL; missing objects are made */
    json_t *value;
    bool (*replaces)(const json_t *item); /* which item this one stands in for; or NULL */
};

/* Blank text counts as an empty object. On failure the text is as it was. */
bool json_edit(struct buffer *text, const struct json_edit *edit, struct error *error);
