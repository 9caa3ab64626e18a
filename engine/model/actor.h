/* Who did something. Plain data, so it is copied by assignment. */
#pragma once

#include "engine/base/schema.h"

enum actor_kind { ACTOR_NONE, ACTOR_OPERATOR, ACTOR_POLICY, ACTOR_PROPOSER, ACTOR_GATE };

struct actor {
    enum actor_kind kind;
    char name[256];    /* an operator's user name, or which policy */
    int64_t uid;       /* from the kernel; for a policy or the gate, of whoever set it; or -1 */
    int64_t login_uid; /* likewise; it survives su and sudo */
};

/* In JSON: "by", "uid" and "login_uid". */
extern const struct schema actor_schema;

/* Another kind of actor, with the same user behind it. `name` may be NULL. */
struct actor actor_as(enum actor_kind kind, const char *name, const struct actor *behind);

/* As in "operator:alice", "policy:unflagged", "proposer" or "gate"; "" for nobody. */
struct actor_label {
    char text[272];
};

struct actor_label actor_label(const struct actor *actor);
