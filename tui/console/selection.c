#include "tui/console/selection.h"

#include <string.h>
#include <sys/param.h>

#include "engine/base/clock.h"
#include "tui/console/widgets/row_list.h"

enum { LIVE_OUTPUT_KEPT = 256 << 10, UNREAD_AFTER_MS = 60000, UNASKED_SETTLE_MS = 5000 };

/*
 * The cache holds the last few waiting proposals that were selected, as they were left. Going back
 * to one finds the same place in its text, the same flags seen and the same files ticked.
 */
enum { CACHE_LIMIT = 8, CACHED_SCRIPT_LIMIT = 1 << 20 };

static bool is_snapshot(const struct story *story)
{
    return story->is_gathered && story->changes_status == CHANGES_PENDING;
}

/* Frees all of a selection but its id. */
static void selection_clear(struct selection *selection)
{
    change_list_free(&selection->changes);
    schema_free(&detail_schema, &selection->detail);
    document_free(&selection->output);
    free(selection->flags_seen);
    free(selection->failure);
    for (enum view_id view = VIEW_FIRST_TAB; view <= VIEW_LAST_TAB; view++)
        pager_free(&selection->pagers[view]);
    *selection = (struct selection){
        .id = selection->id, .followed = selection->followed, .view = VIEW_SCRIPT};
}

static void drop(struct console *console, struct selection *cached)
{
    selection_clear(cached);
    free(cached->id);
    list_remove(&console->cache, (size_t)(cached - console->cache.items));
}

/* Ticks are the operator's work, so held changes go last. */
static struct selection *least_needed(const struct console *console)
{
    list_each (cached, &console->cache)
        if (cached->changes.count == 0)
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
        selection_clear(selection);
        free(take(selection->id));
        return;
    }
    if (console->cache.count == CACHE_LIMIT)
        drop(console, least_needed(console));
    *list_add(&console->cache) = take(*selection);
}

/* With none selected: selects this one, if it is in the cache. */
static bool cache_take(struct console *console, const char *id)
{
    list_each (cached, &console->cache) {
        if (!text_equal(cached->id, id))
            continue;
        console->selection = take(*cached);
        console->selection.shown = false;
        console->selection.settling = 0;
        console->selection.stale = console->selection.wants_newer = is_snapshot(
            &console->selection.detail.story);
        list_each (item, &console->selection.changes)
            item->state = item->state == PREVIEW_LOADING ? PREVIEW_WANTED : item->state;
        drop(console, cached);
        return true;
    }
    return false;
}

void selection_forget(struct console *console, const char *id)
{
    for (size_t index = console->cache.count; index-- > 0;)
        if (!id || text_equal(console->cache.items[index].id, id))
            drop(console, &console->cache.items[index]);
    if (!id)
        free(take(console->cache).items);
}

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

static void take_output(struct selection *selection, struct detail *detail)
{
    OWNED_BUFFER struct buffer out = take(detail->out);
    OWNED_BUFFER struct buffer err = take(detail->err);
    document_free(&selection->output);
    if (out.size > 0 && err.size > 0 && out.data[out.size - 1] != '\n')
        buffer_add_byte(&out, '\n');
    document_add(&selection->output, STYLE_PLAIN, buffer_text(&out), out.size);
    document_add(&selection->output, STYLE_RED, buffer_text(&err), err.size);
    selection->output_cut = false;
}

/* A proposer's input may never pause, and must not keep the operator from stopping its command. */
static bool only_took_input(const struct story *before, const struct story *now)
{
    return before->status == STATUS_RUNNING && now->last_event == EVENT_INPUT;
}

static bool stands_as_before(const struct story *before, const struct story *now)
{
    return before->last_event == now->last_event && before->updated_at == now->updated_at &&
           text_equal(story_version(before)->digest, story_version(now)->digest) &&
           text_equal(before->changes_digest, now->changes_digest);
}

/* For the next snapshot of the same entry: a pager that will open at the same file. */
static struct pager take_place(struct pager *pager)
{
    if (pager->mark > 0)
        pager->top = pager->document.marks.items[pager->mark].start;
    else
        pager->top = 0;
    pager->is_built = false;
    return take(*pager);
}

static void renew(struct console *console, struct detail *detail)
{
    struct selection *selection = &console->selection;
    OWNED(change_list_free) struct change_list earlier = take(selection->changes);
    OWNED_STORY struct story before = take(selection->detail.story);
    bool has_grown = is_snapshot(&before) && is_snapshot(&detail->story);
    struct pager place = has_grown ? take_place(&selection->pagers[VIEW_CHANGES])
                                   : (struct pager){0};
    int64_t settling = selection->settling;
    selection_clear(selection);
    invalidate(console);
    selection->pagers[VIEW_CHANGES] = place;
    selection->settling = has_grown ? settling : 0;
    selection->loaded_at = clock_steady();
    selection->detail = take(*detail);
    selection->loaded = true;
    selection->flags_seen = must_allocate(selection_flags(console)->count + 1, 1);
    selection->view = view_for(&selection->detail);
    change_list_fill(&selection->changes, &selection->detail.story, &earlier);
    take_output(selection, &selection->detail);
    console->selection.pagers[VIEW_OUTPUT].at_end = selection->detail.story.status ==
                                                    STATUS_RUNNING;
}

static void fetch(struct console *console);

static void on_detail(const struct console_request *sent)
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
    const struct story *story = &sent->reply->detail.story;
    if (sent->index && selection->wants_newer) {
        selection_show_newer(console, 0); /* which was asked for meanwhile */
        return;
    }
    if (sent->index && selection->loaded && is_snapshot(story) &&
        !text_equal(story->changes_digest, selection->detail.story.changes_digest))
        return; /* another operator's newer snapshot */
    selection->wants_newer = false;
    if (only_took_input(&selection->detail.story, story)) {
        story_free(&selection->detail.story);
        selection->detail.story = take(sent->reply->detail.story);
        story = &selection->detail.story;
    }
    if (!selection->loaded || !stands_as_before(&selection->detail.story, story)) {
        renew(console, &sent->reply->detail);
        return;
    }
    take_output(selection, &sent->reply->detail);
    console->selection.pagers[VIEW_OUTPUT].is_built = false;
    console->selection.pagers[VIEW_INFO].is_built = false;
}

static void on_no_detail(const struct console_request *sent, const char *why)
{
    struct console *console = sent->console;
    console->fetching = false;
    if (text_equal(sent->text, console->selection.id)) {
        selection_clear(&console->selection);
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
    const struct story *story = &console->selection.detail.story;
    char *pinned = is_snapshot(story) && !console->selection.wants_newer ? story->changes_digest
                                                                         : NULL;
    console_send(console, &(struct control_request){OPERATION_SHOW, id, pinned, .by_digest = true},
                 (struct console_request){.on_done = on_detail,
                                          .on_refused = on_no_detail,
                                          .text = text_copy(id),
                                          .index = pinned != NULL});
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

static void refresh(struct console *console)
{
    console->selection.stale = true;
    fetch(console);
}

/* A snapshot is loaded again only for what happened to that very one, such as a conflict. */
void selection_follow(struct console *console, const struct row *row)
{
    const struct story *story = &console->selection.detail.story;
    if (row_is_growing(row) && console->selection.failure && row->changes_digest == NULL)
        return; /* the look that failed is what changed the row */
    if (!is_snapshot(story) || row->changes_status != CHANGES_PENDING ||
        (text_equal(row->changes_digest, story->changes_digest) && !row->busy &&
         row->updated_at != story->updated_at))
        refresh(console);
}

bool selection_is_outdated(const struct console *console)
{
    const struct selection *selection = &console->selection;
    const struct story *story = &selection->detail.story;
    const struct row *row = row_list_find(&console->queue, selection->id);
    return row && row_is_growing(row) && !row->busy && !selection->stale &&
           (selection->failure ||
            (is_snapshot(story) &&
             (row->draft_version || !text_equal(row->changes_digest, story->changes_digest))));
}

void selection_show_newer(struct console *console, UNUSED int unused)
{
    console->selection.wants_newer = true;
    refresh(console);
}

/* Someone may be reading all the same, so what it brings cannot be decided on at once. */
void selection_age(struct console *console)
{
    struct selection *selection = &console->selection;
    if (!selection->loaded || console->page || !selection_is_outdated(console))
        return;
    int64_t wait = MAX(selection->loaded_at, console->stroke.time) + UNREAD_AFTER_MS -
                   clock_steady();
    if (wait > 0) {
        console_repaint(console, wait);
        return;
    }
    selection->settling = UNASKED_SETTLE_MS;
    selection->loaded_at = clock_steady();
    selection_show_newer(console, 0);
}

void selection_add_output(struct console *console, const struct buffer *data, bool is_stderr)
{
    struct selection *selection = &console->selection;
    selection->output_cut |= output_append(&selection->output, is_stderr ? STYLE_RED : STYLE_PLAIN,
                                           data, LIVE_OUTPUT_KEPT);
    selection->pagers[VIEW_OUTPUT].is_built = false;
}

void selection_catch_up(struct console *console)
{
    console->selection.shown = false;
    refresh(console);
    console_repaint(console, 0);
}
