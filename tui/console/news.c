#include "tui/console/news.h"

#include "tui/console/phrase.h"
#include "tui/console/row_list.h"
#include "tui/console/shelf.h"
#include "tui/console/subject.h"

enum { CONTROL_DELAY_MS = 30 }; /* a flood of news is drawn this often */

static void hear_summary(struct console *console, struct summary *summary)
{
    schema_free(&summary_schema, &console->summary);
    console->summary = take(*summary);
    console->modes.is_built = false;
    console->pagers[VIEW_WELCOME].is_built = false;
    console->pagers[VIEW_INFO].is_built = false;
    if (console->page && views[console->page]->on_open)
        views[console->page]->on_open(console);
}

static bool is_occupied(const struct console *console)
{
    return console->dialog.title || console->prompt.label || console->editor ||
           console->history_query || console->browsing;
}

/* After a decision: the run that this console started, if it is held by now, or else the next. */
static void move_on(struct console *console, const struct row *decided)
{
    const struct row *next = row_list_find(&console->queue, console->last_approved);
    if (!next || row_section(next) != SECTION_WAITING)
        next = row_list_next_waiting(&console->queue, decided->proposed_at);
    else
        free(take(console->last_approved));
    console->subject.followed = false;
    if (!next || is_occupied(console))
        return;
    if (decided->status != STATUS_REJECTED && decided->changes_status == CHANGES_NONE &&
        decided->alert_count == 0)
        console_say(console, decided->exit_code ? STYLE_CAUTION : STYLE_GREEN, "%s is over: %s.",
                    decided->name, phrase_outcome(decided).text);
    subject_select(console, next->id);
}

static void follow_subject(struct console *console, const struct row *row)
{
    bool is_over = row_section(row) == SECTION_DONE && row->changes_status != CHANGES_CONFLICT;
    if (console->subject.followed && is_over)
        move_on(console, row);
    if (text_equal(row->id, console->subject.id))
        subject_refresh(console);
}

/* An arrival is selected only when there was nothing else to decide, and nothing being read. */
static void greet(struct console *console, const struct row *row, bool arrives)
{
    bool is_only = arrives && row_list_count(&console->queue, SECTION_WAITING) == 1;
    bool is_reading = is_occupied(console) || console->subject.followed;
    if (console->history_query || (console->subject.id && (!is_only || is_reading)))
        return;
    if (arrives && console->notices_read == console->notices.count)
        pager_free(&console->message); /* which would seem to be about the arrival */
    subject_select(console, row->id);
}

static void hear_row(struct console *console, struct row *news)
{
    const struct row *old = row_list_find(&console->queue, news->id);
    bool arrives = row_section(news) == SECTION_WAITING &&
                   (!old || row_section(old) != SECTION_WAITING);
    bool alerts = news->alert_count > (old ? old->alert_count : 0);
    if (row_list_find(&console->history, news->id)) {
        struct row copy;
        schema_copy(&row_schema, &copy, news);
        row_list_put(&console->history, &copy);
    }
    shelf_drop(console, news->id);
    OWNED_MEMORY char *id = text_copy(news->id);
    row_list_put(&console->queue, news);
    const struct row *row = row_list_find(&console->queue, id);
    if (alerts)
        console_notice(console, "ALERT on %s: its observed view (b) says what it did.", row->name);
    console->bell_due |= arrives || alerts;
    if (text_equal(id, console->subject.id))
        follow_subject(console, row);
    else
        greet(console, row, arrives);
    row_list_trim(&console->queue, console->subject.id);
}

void news_begin(struct console *console, struct control_reply *answer)
{
    hear_summary(console, &answer->summary);
    row_list_fill(&console->queue, &answer->rows);
    if (console->queue.count > 0 && row_section(console->queue.items) != SECTION_DONE)
        subject_select(console, console->queue.items->id);
}

void news_hear(void *context, struct control_event *news)
{
    struct console *console = context;
    switch (news->kind) {
    case CONTROL_ROW:
        hear_row(console, &news->row);
        break;
    case CONTROL_OUTPUT:
        if (!text_equal(news->id, console->subject.id))
            return;
        subject_add_output(console, &news->data, news->is_stderr);
        break;
    case CONTROL_SUMMARY:
        hear_summary(console, &news->summary);
        break;
    case CONTROL_NOTICE:
        console_notice(console, "%s", news->text);
        break;
    }
    console_repaint(console, CONTROL_DELAY_MS);
}
