/* Sets one key of one table in someone else's TOML file, and changes no other line. */
#pragma once

#include "engine/base/json.h"

/*
 * The table, a dotted name, is made at the end if it is missing. Strings, numbers and lists of them
 * are spelled in TOML as in JSON. Fails where the file defines these in another style.
 */
bool toml_set(struct buffer *text, const char *table, const char *key, const json_t *value,
              struct error *error);
