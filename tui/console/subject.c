#include "tui/console/subject.h"

#include <string.h>

#include "tui/console/errand.h"
#include "tui/console/row_list.h"
#include "tui/console/shelf.h"

enum { LIVE_OUTPUT_KEPT = 256 << 10 };

void subject_clear(struct subject *subject, struct pager *pagers)
{
    change_list_free(&subject->changes);
    schema_free(&detail_schema, &subject->detail);
    buffer_free(&subject->output);
    buffer_free(&subject->output_styles);
    free(subject->flags_seen);
    free(subject->failure);
    *subject = (struct subject){
        .id = subject->id, .followed = subject->followed, .view = VIEW_SCRIPT};
    for (enum view_id view = VIEW_FIRST_TAB; view <= VIEW_LAST_TAB; view++)
        pager_free(&pagers[view]);
}

/* What was begun for the subject as it stood must not go on with another. */
static void turn_over(struct console *console)
{
    pager_free(&console->output_tail);
    console->serial++;
    if (console->dialog.is_about_subject) {
        dialog_close(&console->dialog);
        console_say(console, STYLE_CAUTION, "The proposal changed, so the question has lapsed.");
    }
}

static void add_output(struct subject *subject, const struct buffer *data, bool is_stderr)
{
    buffer_add(&subject->output, buffer_text(data), data->size);
    memset(buffer_reserve(&subject->output_styles, data->size), is_stderr ? STYLE_RED : STYLE_PLAIN,
           data->size);
    buffer_resize(&subject->output_styles, subject->output.size);
}

static void take_output(struct subject *subject, struct detail *detail)
{
    OWNED_BUFFER struct buffer out = take(detail->out);
    OWNED_BUFFER struct buffer err = take(detail->err);
    buffer_free(&subject->output);
    buffer_free(&subject->output_styles);
    if (out.size > 0 && err.size > 0 && out.data[out.size - 1] != '\n')
        buffer_add_byte(&out, '\n');
    add_output(subject, &out, false);
    add_output(subject, &err, true);
    subject->output_cut = false;
}

static bool stands_as_before(const struct story *before, const struct story *now)
{
    return before->last_event == now->last_event && before->updated_at == now->updated_at &&
           text_equal(story_version(before)->digest, story_version(now)->digest);
}

static void renew(struct console *console, struct detail *detail)
{
    struct subject *subject = &console->subject;
    OWNED(change_list_free) struct change_list earlier = take(subject->changes);
    subject_clear(subject, console->pagers);
    turn_over(console);
    subject->detail = take(*detail);
    subject->loaded = true;
    subject->flags_seen = must_allocate(subject_flags(console)->count + 1, 1);
    subject->view = view_for(&subject->detail);
    change_list_fill(&subject->changes, &subject->detail.story, &earlier);
    take_output(subject, &subject->detail);
    console->pagers[VIEW_OUTPUT].at_end = subject->detail.story.status == STATUS_RUNNING;
}

static void fetch(struct console *console);

static void on_detail(const struct errand *errand, struct control_reply *answer, UNUSED int file)
{
    struct console *console = errand->console;
    struct subject *subject = &console->subject;
    console->fetching = false;
    if (!text_equal(errand->text, subject->id)) {
        fetch(console);
        return;
    }
    /* News and answers come in one stream, so this is as new as any news so far. */
    subject->stale = false;
    if (!subject->loaded || !stands_as_before(&subject->detail.story, &answer->detail.story)) {
        renew(console, &answer->detail);
        return;
    }
    take_output(subject, &answer->detail);
    console->pagers[VIEW_OUTPUT].is_built = false;
}

static void on_no_detail(const struct errand *errand, const char *why)
{
    struct console *console = errand->console;
    console->fetching = false;
    if (text_equal(errand->text, console->subject.id)) {
        subject_clear(&console->subject, console->pagers);
        turn_over(console);
        console->subject.failure = text_copy(why);
    } else if (!console->leaving) {
        fetch(console);
    }
}

/* One at a time, so that running down a long queue loads only where it stops. */
static void fetch(struct console *console)
{
    char *id = console->subject.id;
    if (!id || console->fetching || (console->subject.loaded && !console->subject.stale))
        return;
    console->fetching = true;
    errand_send(
        console, &(struct control_request){OPERATION_SHOW, id},
        (struct errand){.on_done = on_detail, .on_refused = on_no_detail, .text = text_copy(id)});
}

void subject_select(struct console *console, const char *id)
{
    if (text_equal(id, console->subject.id))
        return;
    shelf_put(console);
    turn_over(console);
    free(take(console->sought));
    if (!shelf_take(console, id))
        console->subject = (struct subject){.id = text_copy(id), .view = VIEW_SCRIPT};
    fetch(console);
}

void subject_refresh(struct console *console)
{
    console->subject.stale = true;
    fetch(console);
}

void subject_add_output(struct console *console, const struct buffer *data, bool is_stderr)
{
    struct subject *subject = &console->subject;
    add_output(subject, data, is_stderr);
    if (subject->output.size > 2 * (size_t)LIVE_OUTPUT_KEPT) {
        size_t excess = subject->output.size - LIVE_OUTPUT_KEPT;
        buffer_drop_front(&subject->output, excess);
        buffer_drop_front(&subject->output_styles, excess);
        subject->output_cut = true;
    }
    console->pagers[VIEW_OUTPUT].is_built = false;
}

const char *subject_name(const struct console *console)
{
    const struct row *row = row_list_find(console_listed(console), console->subject.id);
    return row ? row->name : console->subject.detail.story.proposed.name;
}

const struct flags *subject_flags(const struct console *console)
{
    return &story_version(&console->subject.detail.story)->flags;
}
