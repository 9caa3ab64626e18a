#include "tui/console/selection.h"

#include <string.h>

#include "tui/console/state.h"
#include "tui/console/widgets/row_list.h"

enum { CACHE_LIMIT = 8, CACHED_SCRIPT_LIMIT = 1 << 20 };

/*
 * The cache holds the last few waiting proposals that were selected, as they were left. Going back
 * to one finds the same place in its text, the same flags seen and the same files ticked.
 */
struct cached_selection {
    struct selection selection;
    struct pager pagers[VIEW_LAST_TAB + 1];
};

/* Frees all of a selection but its id, with the pagers of its views. */
static void selection_clear(struct selection *selection, struct pager *pagers)
{
    change_list_free(&selection->changes);
    schema_free(&detail_schema, &selection->detail);
    buffer_free(&selection->output);
    buffer_free(&selection->output_styles);
    free(selection->flags_seen);
    free(selection->failure);
    *selection = (struct selection){
        .id = selection->id, .followed = selection->followed, .view = VIEW_SCRIPT};
    for (enum view_id view = VIEW_FIRST_TAB; view <= VIEW_LAST_TAB; view++)
        pager_free(&pagers[view]);
}

static void drop(struct console *console, struct cached_selection *cached)
{
    selection_clear(&cached->selection, cached->pagers);
    free(cached->selection.id);
    list_remove(&console->cache, (size_t)(cached - console->cache.items));
}

/* Ticks are the operator's work, so held changes go last. */
static struct cached_selection *least_needed(const struct console *console)
{
    list_each (cached, &console->cache)
        if (cached->selection.changes.count == 0)
            return cached;
    return console->cache.items;
}

/* Moves the selected proposal to the cache if it is worth keeping, and leaves none selected. */
static void cache_put(struct console *console)
{
    struct selection *selection = &console->selection;
    const struct story *story = &selection->detail.story;
    struct error unused;
    bool is_small = selection->detail.script.size <= CACHED_SCRIPT_LIMIT;
    bool is_worth_it = (story->status == STATUS_PENDING && is_small) ||
                       story_allows(story, EVENT_KEEPING, &unused);
    if (!selection->loaded || !is_worth_it || selection->stale || selection->deciding) {
        selection_clear(selection, console->pagers);
        free(take(selection->id));
        return;
    }
    if (console->cache.count == CACHE_LIMIT)
        drop(console, least_needed(console));
    struct cached_selection *cached = list_add(&console->cache);
    cached->selection = take(*selection);
    for (enum view_id view = VIEW_FIRST_TAB; view <= VIEW_LAST_TAB; view++)
        cached->pagers[view] = take(console->pagers[view]);
}

/* With none selected: selects this one, if it is in the cache. */
static bool cache_take(struct console *console, const char *id)
{
    list_each (cached, &console->cache) {
        if (!text_equal(cached->selection.id, id))
            continue;
        console->selection = take(cached->selection);
        console->selection.shown = false;
        list_each (item, &console->selection.changes)
            item->state = item->state == PREVIEW_LOADING ? PREVIEW_WANTED : item->state;
        for (enum view_id view = VIEW_FIRST_TAB; view <= VIEW_LAST_TAB; view++)
            console->pagers[view] = take(cached->pagers[view]);
        drop(console, cached);
        return true;
    }
    return false;
}

void selection_forget(struct console *console, const char *id)
{
    for (size_t index = console->cache.count; index-- > 0;)
        if (!id || text_equal(console->cache.items[index].selection.id, id))
            drop(console, &console->cache.items[index]);
    if (!id)
        free(take(console->cache).items);
}

enum { LIVE_OUTPUT_KEPT = 256 << 10 };

/* What was begun for the selection as it stood must not go on with another. */
static void invalidate(struct console *console)
{
    pager_free(&console->output_tail);
    console->serial++;
    if (console->dialog.is_about_selection) {
        dialog_close(&console->dialog);
        console_say(console, STYLE_CAUTION, "The proposal changed, so the question has lapsed.");
    }
}

static void add_output(struct selection *selection, const struct buffer *data, bool is_stderr)
{
    buffer_add(&selection->output, buffer_text(data), data->size);
    memset(buffer_reserve(&selection->output_styles, data->size),
           is_stderr ? STYLE_RED : STYLE_PLAIN, data->size);
    buffer_resize(&selection->output_styles, selection->output.size);
}

static void take_output(struct selection *selection, struct detail *detail)
{
    OWNED_BUFFER struct buffer out = take(detail->out);
    OWNED_BUFFER struct buffer err = take(detail->err);
    buffer_free(&selection->output);
    buffer_free(&selection->output_styles);
    if (out.size > 0 && err.size > 0 && out.data[out.size - 1] != '\n')
        buffer_add_byte(&out, '\n');
    add_output(selection, &out, false);
    add_output(selection, &err, true);
    selection->output_cut = false;
}

static bool stands_as_before(const struct story *before, const struct story *now)
{
    return before->last_event == now->last_event && before->updated_at == now->updated_at &&
           text_equal(story_version(before)->digest, story_version(now)->digest);
}

static void renew(struct console *console, struct detail *detail)
{
    struct selection *selection = &console->selection;
    OWNED(change_list_free) struct change_list earlier = take(selection->changes);
    selection_clear(selection, console->pagers);
    invalidate(console);
    selection->detail = take(*detail);
    selection->loaded = true;
    selection->flags_seen = must_allocate(selection_flags(console)->count + 1, 1);
    selection->view = view_for(&selection->detail);
    change_list_fill(&selection->changes, &selection->detail.story, &earlier);
    take_output(selection, &selection->detail);
    console->pagers[VIEW_OUTPUT].at_end = selection->detail.story.status == STATUS_RUNNING;
}

static void fetch(struct console *console);

static void on_detail(const struct console_request *sent, struct control_reply *reply,
                      UNUSED int file)
{
    struct console *console = sent->console;
    struct selection *selection = &console->selection;
    console->fetching = false;
    if (!text_equal(sent->text, selection->id)) {
        fetch(console);
        return;
    }
    /* Events and replies come in one stream, so this is as new as any event so far. */
    selection->stale = false;
    if (!selection->loaded || !stands_as_before(&selection->detail.story, &reply->detail.story)) {
        renew(console, &reply->detail);
        return;
    }
    take_output(selection, &reply->detail);
    console->pagers[VIEW_OUTPUT].is_built = false;
}

static void on_no_detail(const struct console_request *sent, const char *why)
{
    struct console *console = sent->console;
    console->fetching = false;
    if (text_equal(sent->text, console->selection.id)) {
        selection_clear(&console->selection, console->pagers);
        invalidate(console);
        console->selection.failure = text_copy(why);
    } else if (!console->leaving) {
        fetch(console);
    }
}

/* One at a time, so that running down a long queue loads only where it stops. */
static void fetch(struct console *console)
{
    char *id = console->selection.id;
    if (!id || console->fetching || (console->selection.loaded && !console->selection.stale))
        return;
    console->fetching = true;
    console_send(console, &(struct control_request){OPERATION_SHOW, id},
                 (struct console_request){
                     .on_done = on_detail, .on_refused = on_no_detail, .text = text_copy(id)});
}

void selection_select(struct console *console, const char *id)
{
    if (text_equal(id, console->selection.id))
        return;
    cache_put(console);
    invalidate(console);
    free(take(console->sought));
    if (!cache_take(console, id))
        console->selection = (struct selection){.id = text_copy(id), .view = VIEW_SCRIPT};
    fetch(console);
}

void selection_refresh(struct console *console)
{
    console->selection.stale = true;
    fetch(console);
}

void selection_add_output(struct console *console, const struct buffer *data, bool is_stderr)
{
    struct selection *selection = &console->selection;
    add_output(selection, data, is_stderr);
    if (selection->output.size > 2 * (size_t)LIVE_OUTPUT_KEPT) {
        size_t excess = selection->output.size - LIVE_OUTPUT_KEPT;
        buffer_drop_front(&selection->output, excess);
        buffer_drop_front(&selection->output_styles, excess);
        selection->output_cut = true;
    }
    console->pagers[VIEW_OUTPUT].is_built = false;
}

void selection_catch_up(struct console *console)
{
    console->selection.shown = false;
    selection_refresh(console);
    console_repaint(console, 0);
}
