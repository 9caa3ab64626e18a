/* The gate's sessions as one list of lines, with a cursor that stays on what it points at. */
#pragma once

#include "engine/gate/control/protocol.h"
#include "tui/console/widgets/document.h"
#include "tui/process_tree.h"

struct watched_session {
    struct session_row row;
    struct document output; /* text and styles, but no lines */
};

/* A session's own line has neither a process nor a port. Any change to the panel frees it. */
struct session_line {
    struct watched_session *session;
    struct process_line part;
};

/* Names a line, and outlasts it. */
struct session_place {
    char *session; /* NULL for nowhere */
    int64_t pid;
    int64_t port;
};

struct session_panel {
    struct watched_session *items; /* in the order of their arrival */
    size_t count;
    struct {
        struct session_line *items;
        size_t count;
    } lines;
    size_t current;
    struct session_place cursor;
    struct session_place newest; /* the port that last began to listen */
};

/* `line` may be NULL. */
void session_place_set(struct session_place *place, const struct session_line *line);
bool session_place_is(const struct session_place *place, const struct session_line *line);

void session_panel_free(struct session_panel *panel);
/* Takes the row, in place of any with its id. */
struct watched_session *session_panel_put(struct session_panel *panel, struct session_row *row);
void session_panel_remove(struct session_panel *panel, const char *id);
void session_panel_go_to(struct session_panel *panel, size_t index);

/* Each of these may return NULL. */
struct watched_session *session_panel_find(const struct session_panel *panel, const char *id);
/* The session that a command is in, unless several users have one of that name. */
struct watched_session *session_panel_of(const struct session_panel *panel, const struct row *row);
const struct session_line *session_panel_line(const struct session_panel *panel,
                                              const struct session_place *place);
const struct session_line *session_panel_current(const struct session_panel *panel);
/* A port that is not yet forwarded: the first at or under the cursor, or else the newest of all. */
const struct session_line *session_panel_offer(const struct session_panel *panel, bool at_cursor);
