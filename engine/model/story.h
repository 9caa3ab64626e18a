/*
 * Everything known about one proposal. Each event fills one part of the story, and its log record
 * is that part, so replaying the records gives the story back.
 */
#pragma once

#include "engine/audit/blobs.h"
#include "engine/proposal/server/inbox.h"

/* Who did it: "operator:alice", "policy:unflagged", "proposer" or "gate". */
struct actor {
    char *by;
    int64_t uid;       /* from the kernel; for a policy, of whoever set it; -1 if unknown */
    int64_t login_uid; /* likewise */
};

/* A script as it is shown. */
struct version {
    struct content script;
    struct flags flags;
    char *rules;  /* the digest of the rule set */
    char *digest; /* of all that an approval covers */
};

struct proposed {
    char *name;
    bool named;  /* by the proposer, rather than for it */
    char *agent; /* its own claim */
    int64_t uid;
    enum route route;
    int64_t sent_at; /* only without a workspace, where kept files go back to the proposer */
    char *reason;
    struct content context;
    enum language language;
    bool guessed;
    char *interpreter;
    struct strings args;
    struct strings hosts; /* asked for */
    struct limits limits; /* as they will be if it is approved */
    bool raises_limits;   /* it asks for more time or memory than the gate gives */
    char *workspace;
    char *start; /* the folder that it starts in */
    char *session;
    char *origin;             /* the proposer's own folder, if the session is in force */
    struct strings variables; /* NAME=VALUE, carried over in the session */
    struct content tmp;       /* the session's /tmp, a bundle */
    struct changes inputs;
    struct content inputs_bundle;
    struct strings withheld;
    char *fingerprint; /* of what was sent, to know the same proposal again */
    struct version version;
};

struct edited {
    struct actor actor;
    struct version version;
    struct content diff; /* from the proposed script */
};

/* An approval, or whatever else ended the wait for one. */
struct decided {
    struct actor actor;
    char *message;
    char *digest;
    struct strings hosts; /* granted */
    struct limits limits; /* granted */
    bool keep;            /* keep its changes without a second look */
    int64_t settings;     /* the time of the "started" record whose settings were in force */
};

/* What a run leaves for the next one in its session. */
struct carried {
    char *start;
    struct strings variables;
    struct content tmp;
};

struct finished {
    struct run_report report;
    struct content out;
    struct content err;
    struct strings notes;  /* for the proposer */
    struct strings alerts; /* for the operator: what no flag predicted, and repeated attempts */
    struct changes changes;
    struct content patch;  /* the changes, as patch(1) applies them */
    char *changes_refused; /* why there are none, though the script made some */
    struct carried carried;
};

/* A step that needs no more than who, why and which paths. */
struct remark {
    struct actor actor;
    char *message;
    struct strings paths;
};

enum event {
    EVENT_PROPOSED,
    EVENT_EDITED,
    EVENT_APPROVED,
    EVENT_REJECTED,
    EVENT_WITHDRAWN,
    EVENT_EXPIRED,
    EVENT_CANCELLED, /* someone asked for the run to stop */
    EVENT_FINISHED,
    EVENT_FAILED,
    EVENT_KEEPING, /* the decision to keep, before the workspace is touched */
    EVENT_KEPT,
    EVENT_KEPT_NEW, /* --keep-new took some files, and the rest still wait */
    EVENT_CONFLICT,
    EVENT_DISCARDED,
    EVENT_UNDOING,
    EVENT_UNDONE,
    EVENT_NOT_APPLIED, /* a keep or an undo failed, and changed nothing */
    EVENT_COUNT,
};

extern const char *const event_names[];

struct story {
    char *id;
    enum status status;
    enum changes_status changes_status;
    enum event last_event;
    int64_t proposed_at;
    int64_t decided_at;
    int64_t updated_at;
    struct proposed proposed;
    struct edited edited; /* the last edit */
    struct decided decided;
    struct remark cancelled;
    struct finished finished;
    struct remark failed;
    struct remark kept_new;
    struct remark reviewed; /* the last keeping, kept or discarded */
    struct remark conflict; /* the last one that stopped a keep */
    struct remark undone;   /* the last undoing or undone */
    struct remark not_applied;
};

extern const struct schema actor_schema;
extern const struct schema version_schema;
extern const struct schema proposed_schema;
extern const struct schema edited_schema;
extern const struct schema carried_schema;
extern const struct schema finished_schema;
extern const struct schema story_schema;

#define OWNED_STORY OWNED(story_free)

void story_free(struct story *story);
/* The state machine: may this happen next? If not, the error says how things stand. */
bool story_allows(const struct story *story, enum event event, struct error *error);
/* Moves the story on by an event whose part has been filled. */
void story_advance(struct story *story, enum event event, int64_t time);
/* The event's part, as the body of its log record. */
json_t *story_record_body(const struct story *story, enum event event);
/* Applies the next log record of this id to a story, which starts zeroed. */
bool story_apply(struct story *story, const json_t *record, struct error *error);
/* The script as it now stands: the last edit, or else the proposal. */
const struct version *story_version(const struct story *story);
/* What the proposer is told. Content is left out if `blobs` is NULL, or (with a note) pruned. */
void story_result(const struct story *story, struct blobs *blobs, struct result *result);
