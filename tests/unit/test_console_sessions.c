/* The list of sessions: its order, its cursor, and the port that it offers. */
#include "tests/unit/support.h"

#include <string.h>

#include "tui/console/widgets/session_panel.h"

#define OWNED_PANEL OWNED(session_panel_free)

/* `status` is its processes and ports, as JSON with ' for ". */
static void put(struct session_panel *panel, const char *id, const char *status)
{
    OWNED_MEMORY char *text = text_format("{'id':'%s',%s}", id, status);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    struct error error;
    struct session_row row = {0};
    OWNED_JSON json_t *object = json_parse_object(text, strlen(text), &error);
    json_t *processes = json_object_get(object, "processes");
    for (size_t i = 0; i < json_array_size(processes); i++)
        json_object_set_new(json_array_get(processes, i), "command_line", json_string("sleep"));
    assert_works(object && schema_from_json(&session_row_schema, object, &row, &error));
    session_panel_put(panel, &row);
}

static void assert_lines(const struct session_panel *panel, const char *expected)
{
    OWNED_BUFFER struct buffer text = {0};
    list_each (line, &panel->lines) {
        const struct process_line *part = &line->part;
        buffer_format(&text, "%s%.*s", line == session_panel_current(panel) ? ">" : "", part->depth,
                      "......");
        if (part->port)
            buffer_format(&text, ":%d ", (int)part->port->port);
        else if (part->process)
            buffer_format(&text, "%d ", (int)part->process->pid);
        else
            buffer_format(&text, "%s ", line->session->row.id);
    }
    assert_string_equal(buffer_text(&text), expected);
}

static void every_process_and_port_is_listed_once(UNUSED void **state)
{
    OWNED_PANEL struct session_panel panel = {0};
    put(&panel, "web",
        "'processes':[{'pid':3,'parent':9},{'pid':5,'parent':6},{'pid':6,'parent':5},"
        "{'pid':9,'parent':1}],'ports':[{'port':80,'pid':3},{'port':81},{'port':82,'pid':9}]");
    assert_lines(&panel, ">web 9 .:82 .3 ..:80 5 .6 :81 ");
}

static void the_cursor_never_slides_to_another_process(UNUSED void **state)
{
    OWNED_PANEL struct session_panel panel = {0};
    put(&panel, "api", "'processes':[]");
    put(&panel, "web", "'processes':[{'pid':3},{'pid':4}]");
    session_panel_go_to(&panel, 2);
    put(&panel, "api", "'processes':[{'pid':3}]");
    assert_lines(&panel, "api 3 web >3 4 ");
    put(&panel, "web", "'processes':[{'pid':4}]");
    assert_lines(&panel, "api 3 >web 4 ");
    session_panel_remove(&panel, "web");
    assert_lines(&panel, ">api 3 ");
    session_panel_remove(&panel, "api");
    assert_null(session_panel_current(&panel));
    assert_null(session_panel_offer(&panel, true));
}

static int offered(struct session_panel *panel, size_t cursor)
{
    session_panel_go_to(panel, cursor);
    const struct session_line *line = session_panel_offer(panel, true);
    return line ? (int)line->part.port->port : 0;
}

static void the_port_on_offer_is_the_newest_or_the_cursors(UNUSED void **state)
{
    OWNED_PANEL struct session_panel panel = {0};
    put(&panel, "db", "'processes':[{'pid':2},{'pid':3}],'ports':[{'port':5432,'pid':3}]");
    put(&panel, "web", "'processes':[{'pid':2}],'ports':[{'port':3000,'pid':2}]");
    assert_int_equal(session_panel_offer(&panel, false)->part.port->port, 3000);
    const int expected[] = {5432, 0, 5432, 5432, 3000, 3000, 3000};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_int_equal(offered(&panel, i), expected[i]);
    put(&panel, "web",
        "'processes':[{'pid':2}],'ports':[{'port':3000,'pid':2,'forwarded_to':3000}]");
    assert_int_equal(offered(&panel, 4), 0);
    assert_int_equal(session_panel_offer(&panel, false)->part.port->port, 5432);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_process_and_port_is_listed_once),
        cmocka_unit_test(the_cursor_never_slides_to_another_process),
        cmocka_unit_test(the_port_on_offer_is_the_newest_or_the_cursors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
