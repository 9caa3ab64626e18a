#include "engine/model/profile.h"

#include <string.h>

const struct schema profile_schema = SCHEMA(profile,
    FIELD(profile, workspace, FIELD_STRING),
    FIELD(profile, rootfs, FIELD_STRING),
    FIELD(profile, runner, FIELD_STRING),
    FIELD(profile, expose, FIELD_STRINGS),
    FIELD(profile, show, FIELD_STRINGS),
    FIELD(profile, hide, FIELD_STRINGS),
    FIELD(profile, env, FIELD_STRINGS),
    FIELD(profile, toolchain, FIELD_STRINGS),
    FIELD(profile, interpreter, FIELD_STRINGS),
    FIELD(profile, scratch, FIELD_STRINGS),
    FIELD(profile, scratch_ignored, FIELD_BOOL),
    FIELD(profile, git, FIELD_BOOL),
    FIELD(profile, sessions, FIELD_BOOL),
    FIELD(profile, limits, FIELD_INLINE, .schema = &limits_schema));

static const char *first_missing(const struct strings *items, const struct strings *from)
{
    list_each (item, items) {
        if (!strings_contain(from, *item))
            return *item;
    }
    return NULL;
}

/* By the field's type, so that a new setting counts as wider unless it is the same or less. */
static char *widening(const struct field *field, const void *then, const void *now)
{
    const char *item;
    switch (field->type) {
    case FIELD_STRING:
        return text_equal(*(char *const *)then, *(char *const *)now)
                   ? NULL
                   : text_format("another --%s", field->name);
    case FIELD_STRINGS:
        if (text_equal(field->name, "hide"))
            return (item = first_missing(then, now)) ? text_format("no --hide %s", item) : NULL;
        item = first_missing(now, then);
        return item ? text_format("--%s %.*s", field->name, (int)strcspn(item, "="), item) : NULL;
    case FIELD_BOOL:
        return *(const bool *)now > *(const bool *)then ? text_format("--%s", field->name) : NULL;
    case FIELD_INLINE:
        break;
    default:
        return *(const int64_t *)now > *(const int64_t *)then
                   ? text_format("a higher --%s", field->name)
                   : NULL;
    }
    char *found = NULL;
    for (const struct field *inner = field->schema->fields; inner->name && !found; inner++)
        found = widening(inner, (const char *)then + inner->offset,
                         (const char *)now + inner->offset);
    return found;
}

char *profile_widening(const struct profile *then, const struct profile *now)
{
    return widening(&(struct field){.type = FIELD_INLINE, .schema = &profile_schema}, then, now);
}
