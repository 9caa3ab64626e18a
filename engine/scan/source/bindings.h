/* What names stand for. Scopes are ignored, and a new meaning joins the old: it cannot hide one. */
#pragma once

#include "engine/base/map.h"
#include "engine/scan/words.h"

enum { MEANING_LIMIT = 16, FILTER_BITS = 4096 };

struct binding {
    const char *name; /* borrowed */
    size_t size;
    char *meanings[MEANING_LIMIT]; /* full names, as in "os.system" */
    size_t meaning_count;
    size_t value; /* where the string or list that it was last given starts, or 0 */
};

/* Zeroed, it is empty. */
struct bindings {
    struct map by_name;
    size_t count;
    uint64_t filter[FILTER_BITS / 64];
};

void bindings_free(struct bindings *bindings);
const struct binding *bindings_find(const struct bindings *bindings, const char *name, size_t size);
/* False if there is no more room. */
bool bindings_add_meaning(struct bindings *bindings, const char *name, size_t size,
                          const char *meaning);
void bindings_set_value(struct bindings *bindings, const char *name, size_t size, size_t value);
