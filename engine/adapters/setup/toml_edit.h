/* Changes one key of one table in someone else's TOML file, and no other line. */
#pragma once

#include "engine/base/json.h"

struct toml_edit {
    const char *table; /* a dotted name; it is made at the end if it is missing */
    const char *key;
    json_t *value; /* a string, a number or a list of them, which TOML spells as JSON does */
    bool is_item;  /* the value goes into the key's list, unless it is there */
};

/* Fails where the file defines the table in another style than by a header of its own. */
bool toml_edit(struct buffer *text, const struct toml_edit *edit, struct error *error);
