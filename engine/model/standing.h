/* Standing approvals: those that also cover later proposals. */
#pragma once

#include "engine/model/story.h"

struct standing {
    char *id;
    char *digest;         /* exactly the work that has this work_digest, or else */
    char *prefix;         /* simple commands that start with these words */
    struct strings hosts; /* granted with exactly this */
    struct strings rules; /* the flags that a command with the prefix may have */
    char *name;           /* of the proposal that it came from */
    bool saved;           /* it outlasts the gate */
    struct actor actor;
    int64_t proposer;       /* the uid whose proposals it covers */
    struct profile profile; /* of the sandbox that it was given for */
    char *suspended;        /* how this gate's sandbox is wider than that one, if it is */
};

struct standings {
    struct standing *items;
    size_t count;
};

extern const struct schema standing_schema;

/* The approval of exactly this, or NULL. */
const struct standing *standing_exact(const struct standings *standing,
                                      const struct proposed *proposed);
/* The approval for its first command, if prefixes cover every one of its commands and flags. */
const struct standing *standing_by_prefix(const struct standings *standing,
                                          const struct proposed *proposed);
/* The prefixes, spelled as a shell would read them, that a waiting script still needs for that. */
void standing_offers(const struct standings *standing, const struct story *story,
                     struct strings *offers);
