/* What an operator's console or subcommand says to the engine, and what it hears back. */
#pragma once

#include "engine/model/standing.h"
#include "engine/sandbox/session.h"
#include "engine/workspace/changes/held.h"

/* Each with the members of the request that it reads, then those of the reply that it fills. */
enum operation {
    OPERATION_WATCH,    /* -> summary, rows; events follow from now on */
    OPERATION_LIST,     /* -> rows: everything open and the recent past, oldest first */
    OPERATION_SEARCH,   /* text -> rows whose name, agent, reason or script holds it */
    OPERATION_SHOW,     /* id, by_digest -> detail; with a digest, of no newer snapshot */
    OPERATION_RESULT,   /* id -> result */
    OPERATION_SEEN,     /* id: the operator has had this script on screen */
    OPERATION_APPROVE,  /* id, digest, text, hosts, keep, always, prefixes, save */
    OPERATION_REJECT,   /* id, text */
    OPERATION_EDIT,     /* id, digest, code */
    OPERATION_STOP,     /* id */
    OPERATION_KEEP,     /* id, digest, text, paths (none means all); a conflict is an error */
    OPERATION_DISCARD,  /* id, digest, text */
    OPERATION_UNDO,     /* id; a conflict is an error */
    OPERATION_FILE,     /* id, digest, text (a changed path), side -> the file */
    OPERATION_PATCH,    /* id, digest -> the changes as a patch, in a file */
    OPERATION_HIDDEN,   /* -> paths */
    OPERATION_STANDING, /* -> standing */
    OPERATION_REVOKE,   /* id, of a standing approval */
    OPERATION_RESET,    /* empties scratch */
    OPERATION_SESSIONS, /* -> sessions */
    OPERATION_END,      /* id, of a session */
    OPERATION_FORWARD,  /* id, of a session, text (PORT or PORT:HOST_PORT) -> count, the host's port
                         */
    OPERATION_KILL,     /* id, of a session, pid */
    OPERATION_EXPOSE,   /* paths, absolute -> paths, where they really lie */
    OPERATION_PRUNE,    /* before -> count */
    OPERATION_QUIT,     /* -> text, a checkpoint; a console's own engine stops first */
    OPERATION_COUNT,
};

struct control_request {
    enum operation operation;
    char *id;     /* or any start of it that fits only one listed proposal */
    char *digest; /* if given, it must still be that of the question */
    char *text;
    struct buffer code;
    struct strings hosts; /* to grant, out of those asked for */
    struct strings paths;
    bool keep;
    bool always;             /* and approve exactly this from now on */
    struct strings prefixes; /* and approve commands that start so; out of detail.prefixes */
    bool save;               /* the prefixes outlast this gate */
    enum side side;
    int64_t before;
    int64_t pid;
    bool by_digest; /* this reader decides by digest, so its look counts for no keep without one */
};

/* The gate, for a header. */
struct summary {
    char *state_folder;
    char *inbox;
    bool own_engine; /* it stops when this console leaves */
    struct profile sandbox;
    struct strings allowed_hosts; /* that policy may grant */
    struct strings modes;         /* a few words for each thing that is not the default */
};

enum entry_kind { ENTRY_SCRIPT, ENTRY_CHANGES /* of a draft */ };

/* A proposal, for a queue. */
struct row {
    char *id;
    enum entry_kind kind;
    char *session;
    bool queued;           /* it is approved, and waits for its turn */
    int64_t copied_files;  /* so far, while it waits for its draft to be made */
    int64_t draft_version; /* not 0 while a draft has moved on since its entry's snapshot */
    enum status status;
    enum changes_status changes_status;
    bool busy;  /* a keep or an undo is under way */
    char *name; /* or the start of a shell command that has none */
    char *agent;
    char *decided_by;
    char *digest;         /* of the run's statement */
    char *changes_digest; /* of the keep's */
    enum language language;
    enum severity severity;
    int64_t flag_count;
    int64_t change_count;
    int64_t kept_count;
    int64_t alert_count;
    int64_t exit_code; /* or -1 */
    enum stop_reason stop_reason;
    int64_t timeout;
    int64_t proposed_at;
    int64_t started_at; /* when it last stopped waiting: for approval, its turn or its draft */
    int64_t updated_at;
};

struct rows {
    struct row *items;
    size_t count;
};

/* A proposal, for reading. In place of a text that was pruned stands the cause, in brackets. */
struct detail {
    struct story story;
    struct buffer script;   /* as it now stands */
    struct buffer original; /* as proposed, if it was edited */
    struct buffer edit;     /* the diff from that */
    struct buffer context;
    int64_t revision;   /* from 1 */
    char *previous_id;  /* of the script that this one revises, or NULL */
    bool previous_seen; /* by an operator */
    struct buffer previous;
    struct flags previous_flags;
    struct buffer out; /* so far, if it is running */
    struct buffer err;
    struct strings prefixes; /* the command prefixes that a standing approval could cover */
};

struct session_row {
    char *id; /* its name, and after that "@UID" unless it is the gate's own user's */
    char *name;
    int64_t uid;
    char *agent;
    int64_t started_at;
    int64_t commands;     /* that are running */
    int64_t unkept;       /* paths in its draft */
    int64_t copied_files; /* so far, while its draft is being made */
    struct session_status status;
    struct buffer output; /* in a reply: the last that was printed in it */
};

struct session_rows {
    struct session_row *items;
    size_t count;
};

struct control_reply {
    char *error; /* why the request was refused */
    struct summary summary;
    struct rows rows;
    struct detail detail;
    struct result result;
    struct strings paths;
    struct standings standing;
    struct session_rows sessions;
    int64_t count;
    char *text;
};

enum control_event_kind {
    CONTROL_ROW,            /* row: a proposal arrived or changed */
    CONTROL_OUTPUT,         /* id, is_stderr, data: from a running script */
    CONTROL_SUMMARY,        /* summary */
    CONTROL_NOTICE,         /* text: refused input, or trouble in the engine */
    CONTROL_SESSION,        /* session: one began or changed */
    CONTROL_SESSION_OUTPUT, /* id, is_stderr, data: from its background processes */
    CONTROL_SESSION_END,    /* id */
};

struct control_event {
    enum control_event_kind kind;
    struct row row;
    char *id;
    bool is_stderr;
    struct buffer data;
    struct summary summary;
    struct session_row session;
    char *text;
};

extern const char *const entry_kind_names[];

extern const struct schema control_request_schema;
extern const struct schema summary_schema;
extern const struct schema row_schema;
extern const struct schema detail_schema;
extern const struct schema session_row_schema;
extern const struct schema control_reply_schema;
extern const struct schema control_event_schema;

#define OWNED_CONTROL_REPLY OWNED(control_reply_free)

void control_reply_free(struct control_reply *answer);

/* A detail's texts travel beside it in a file, each after its size: JSON is slow for long ones. */
int detail_pack(struct detail *detail, struct error *error);
bool detail_unpack(struct detail *detail, int file, struct error *error);
