/* Cutting text to a budget, counted in the bytes that it will take as JSON. */
#pragma once

#include "engine/base/json.h"

/* How many of the first bytes fit, ending between characters. */
size_t budget_head(const char *data, size_t size, size_t budget);
/* Adds the text, or else its two ends and a line that says what lay between. */
void budget_add_ends(struct buffer *out, const char *data, size_t size, size_t budget);
json_t *budget_json(const struct buffer *text, size_t budget);
/* Takes the item, and appends it if what is left of the budget pays for it. */
bool budget_append(json_t *list, json_t *item, size_t *budget);
