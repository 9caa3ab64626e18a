/*
 * Sessions: proposals with the same user and session name run in one sandbox that stays up, on a
 * draft. A run that has no session but needs a draft gets a nameless session to itself.
 */
#pragma once

#include "engine/gate/drafts.h"
#include "engine/gate/overlay_guard.h"
#include "engine/gate/shell_state.h"
#include "engine/sandbox/session.h"

/* In a session's folder. */
#define SESSION_HOME "home"
#define SESSION_TMP "tmp"

struct session {
    struct sessions *sessions;
    int64_t uid;
    char *name; /* NULL for one run's own */
    char *id;   /* what operators call it */
    char *agent;
    char *folder; /* holds its HOME and /tmp */
    int64_t started_at;
    struct shell_states shells;
    struct draft_slot *slot;         /* NULL while it is idle and another has taken its draft */
    struct session_sandbox *sandbox; /* likewise, and before its first command */
    struct overlay_guard *overlays;  /* NULL unless its draft has had any */
    int64_t secrets;                 /* how many have appeared in those */
    struct session_status status;
    bool is_inspected;    /* since its last command, so the status lacks nothing that this left */
    int inspections;      /* under way */
    int commands;         /* that are running */
    struct strings notes; /* for its next command's proposer */
    struct strings told_scratch;
    struct buffer output; /* the last that was printed in it */
    bool is_ending;
    bool is_finishing; /* what its processes wrote is on its way from a worker */
    struct ticket end_ticket;
    bool has_changed; /* since the turn last told the operators */
    TAILQ_ENTRY(session) link;
};

struct sessions {
    struct parts *parts;
    struct drafts *drafts;
    TAILQ_HEAD(session_list, session) list; /* the most recently used first */
    size_t count;
    struct {
        struct ticket *items;
        size_t count;
    } listings; /* that wait for inspections */

    /* A sandbox has been closed for a secret, so its commands get no on_end. */
    void (*on_secret)(void *context, struct session *session, const char *path);
    void *context;
};

/* The first leaves the state folder alone; the second clears out what an earlier gate left. */
void sessions_init(struct sessions *sessions, struct drafts *drafts);
void sessions_start(struct sessions *sessions);
/* For a gate that stops, once no command runs. False while files are on their way from workers. */
bool sessions_finish(struct sessions *sessions);
/* Kills all that they run, while the runner is still open. */
void sessions_halt(struct sessions *sessions);
void sessions_close(struct sessions *sessions);

/* Does it run on a draft, rather than as a one-off? */
bool sessions_take(const struct sessions *sessions, const struct proposed *proposed);
/* The one that it names, or NULL. */
struct session *sessions_find_for(const struct sessions *sessions, const struct proposed *proposed);
/* The draft that it would be given as things stand, or NULL if it takes none or a new one. */
struct draft_slot *sessions_likely_draft(const struct sessions *sessions,
                                         const struct proposed *proposed);
/* By an operator's word for it: its id, its name, or the start of one. */
struct session *sessions_find(const struct sessions *sessions, const char *word,
                              struct error *error);

/* Must its command wait, for a draft that it should not do without? */
bool sessions_must_wait(struct sessions *sessions, const struct proposed *proposed);
/* Around each command. In between, the session has a draft. `left` may be NULL. */
struct session *session_enter(struct sessions *sessions, const struct proposed *proposed,
                              struct error *error);
void session_leave(struct session *session, const struct proposed *proposed,
                   const struct carried *left);
/*
 * Its sandbox, opened if need be on what a DRAFT_FOLLOW gave. Where that has overlays, or the
 * session has, the workspace must just have been refreshed.
 */
struct session_sandbox *session_sandbox_of(struct session *session, const struct draft_reply *draft,
                                           const struct limits *limits, struct error *error);

/* Adds a note on those scratch paths that its proposers have not heard of. */
void session_tell_of_scratch(struct session *session, const struct strings *paths,
                             struct strings *notes);
/* For operators who come later. */
void session_note_output(struct session *session, const char *data, size_t size);
/* A command's process has ended. If the session is that run's own, nothing of it lives on. */
void session_end_run(struct session *session);

/* Held changes have been kept, discarded, undone or refused: their draft and their session learn of
 * it. */
void sessions_settle(struct sessions *sessions, const struct story *story);

/* Ends it, and replies to the ticket, once its commands have ended. The caller cancels those. */
void session_end(struct session *session, const struct actor *actor, struct ticket ticket);
/* Returns the host's port, or -1. */
int session_open_port(struct session *session, const struct port_pair *ports,
                      const struct actor *actor, struct error *error);
bool session_kill(struct session *session, int64_t pid, const struct actor *actor,
                  struct error *error);
/* Asks each sandbox how it stands, and then replies with them all. */
void sessions_list(struct sessions *sessions, struct ticket ticket);
/* For the turn: tells the operators of those that have changed, and replies to listings. */
void sessions_announce(struct sessions *sessions);
