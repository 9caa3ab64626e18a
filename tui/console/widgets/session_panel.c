#include "tui/console/widgets/session_panel.h"

#include <sys/param.h>

/* Borrows. */
static struct session_place place_of(const struct session_line *line)
{
    const struct process_line *part = &line->part;
    return (struct session_place){line->session->row.id, part->process ? part->process->pid : 0,
                                  part->port ? part->port->port : 0};
}

void session_place_set(struct session_place *place, const struct session_line *line)
{
    free(place->session);
    *place = line ? place_of(line) : (struct session_place){0};
    place->session = text_copy(place->session);
}

bool session_place_is(const struct session_place *place, const struct session_line *line)
{
    struct session_place other = line ? place_of(line) : (struct session_place){0};
    return text_equal(place->session, other.session) && place->pid == other.pid &&
           place->port == other.port;
}

static void watched_free(struct watched_session *session)
{
    schema_free(&session_row_schema, &session->row);
    document_free(&session->output);
}

void session_panel_free(struct session_panel *panel)
{
    list_each (session, panel)
        watched_free(session);
    free(panel->items);
    free(panel->lines.items);
    free(panel->cursor.session);
    free(panel->newest.session);
}

struct watched_session *session_panel_find(const struct session_panel *panel, const char *id)
{
    list_each (session, panel)
        if (text_equal(session->row.id, id))
            return session;
    return NULL;
}

struct watched_session *session_panel_of(const struct session_panel *panel, const struct row *row)
{
    struct watched_session *found = NULL;
    list_each (session, panel) {
        if (!row || !text_equal(session->row.name, row->session))
            continue;
        if (found)
            return NULL;
        found = session;
    }
    return found;
}

const struct session_line *session_panel_line(const struct session_panel *panel,
                                              const struct session_place *place)
{
    list_each (line, &panel->lines)
        if (session_place_is(place, line))
            return line;
    return NULL;
}

const struct session_line *session_panel_current(const struct session_panel *panel)
{
    return panel->lines.count > 0 ? &panel->lines.items[panel->current] : NULL;
}

void session_panel_go_to(struct session_panel *panel, size_t index)
{
    panel->current = MIN(index, MAX(panel->lines.count, 1) - 1);
    session_place_set(&panel->cursor, session_panel_current(panel));
}

/* A cursor whose process has gone goes to its session's line, and never to another process. */
static void arrange(struct session_panel *panel)
{
    free(take(panel->lines).items);
    list_each (session, panel) {
        struct process_lines parts = process_tree(&session->row.status);
        list_add(&panel->lines)->session = session;
        list_each (part, &parts)
            *list_add(&panel->lines) = (struct session_line){session, *part};
        free(parts.items);
    }
    const struct session_line *line = session_panel_line(panel, &panel->cursor);
    if (!line)
        line = session_panel_line(panel, &(struct session_place){panel->cursor.session});
    session_panel_go_to(panel, line ? (size_t)(line - panel->lines.items) : 0);
}

static bool listens(const struct session_status *status, int64_t number)
{
    list_each (port, &status->ports)
        if (port->port == number)
            return true;
    return false;
}

struct watched_session *session_panel_put(struct session_panel *panel, struct session_row *row)
{
    struct watched_session *session = session_panel_find(panel, row->id) ?: list_add(panel);
    struct session_row before = session->row;
    session->row = take(*row);
    arrange(panel);
    list_each (line, &panel->lines)
        if (line->session == session && line->part.port &&
            !listens(&before.status, line->part.port->port))
            session_place_set(&panel->newest, line);
    schema_free(&session_row_schema, &before);
    return session;
}

void session_panel_remove(struct session_panel *panel, const char *id)
{
    struct watched_session *session = session_panel_find(panel, id);
    if (!session)
        return;
    watched_free(session);
    list_remove(panel, (size_t)(session - panel->items));
    arrange(panel);
}

static bool can_be_forwarded(const struct session_line *line)
{
    return line && line->part.port && !line->part.port->forwarded_to;
}

static bool is_at_or_under(const struct session_line *line, const struct session_line *head)
{
    bool is_session = !head->part.process && !head->part.port;
    return line == head ||
           (line > head && line->session == head->session &&
            (is_session || (!head->part.port && line->part.depth > head->part.depth)));
}

const struct session_line *session_panel_offer(const struct session_panel *panel, bool at_cursor)
{
    const struct session_line *newest = session_panel_line(panel, &panel->newest);
    if (!at_cursor && can_be_forwarded(newest))
        return newest;
    for (size_t index = at_cursor ? panel->current : 0; index < panel->lines.count; index++) {
        const struct session_line *line = &panel->lines.items[index];
        if (at_cursor && !is_at_or_under(line, session_panel_current(panel)))
            break;
        if (can_be_forwarded(line))
            return line;
    }
    return NULL;
}
