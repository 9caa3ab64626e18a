#include "engine/model/actor.h"

#include <stdio.h>
#include <string.h>

static const char *const kind_names[] = {"", "operator", "policy", "proposer", "gate", NULL};

struct actor actor_as(enum actor_kind kind, const char *name, const struct actor *behind)
{
    struct actor actor = {.kind = kind, .uid = behind->uid, .login_uid = behind->login_uid};
    snprintf(actor.name, sizeof actor.name, "%s", name ?: "");
    return actor;
}

struct actor_label actor_label(const struct actor *actor)
{
    struct actor_label label;
    snprintf(label.text, sizeof label.text, "%s%s%s", kind_names[actor->kind],
             *actor->name ? ":" : "", actor->name);
    return label;
}

static char *write_actor(const void *value)
{
    const struct actor *actor = value;
    return actor->kind == ACTOR_NONE ? NULL : text_copy(actor_label(actor).text);
}

static bool read_actor(const char *text, void *value, struct error *error)
{
    OWNED_MEMORY char *kind_name = text_slice(text, strcspn(text, ":"));
    int kind = text_index(kind_names, kind_name);
    const char *colon = strchr(text, ':');
    if (kind <= ACTOR_NONE)
        return error_set(error, "\"%s\" is no operator, policy, proposer or gate", text);
    *(struct actor *)value = actor_as(kind, colon ? colon + 1 : NULL, value);
    return true;
}

static const struct spelling spelling = {write_actor, read_actor};

const struct schema actor_schema = SCHEMA(actor,
    FIELD_NAMED("by", actor, kind, FIELD_SPELLED, .spelling = &spelling),
    FIELD(actor, uid, FIELD_NUMBER, .nullable = true),
    FIELD(actor, login_uid, FIELD_NUMBER, .nullable = true));
