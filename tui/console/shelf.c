#include "tui/console/shelf.h"

#include "tui/console/subject.h"

enum { SHELF_LIMIT = 8, SHELVED_SCRIPT_LIMIT = 1 << 20 };

struct shelved {
    struct subject subject;
    struct pager pagers[VIEW_LAST_TAB + 1];
};

static void drop(struct console *console, struct shelved *shelved)
{
    subject_clear(&shelved->subject, shelved->pagers);
    free(shelved->subject.id);
    list_remove(&console->shelf, (size_t)(shelved - console->shelf.items));
}

/* Ticks are the operator's work, so held changes go last. */
static struct shelved *least_needed(const struct console *console)
{
    list_each (shelved, &console->shelf)
        if (shelved->subject.changes.count == 0)
            return shelved;
    return console->shelf.items;
}

void shelf_put(struct console *console)
{
    struct subject *subject = &console->subject;
    const struct story *story = &subject->detail.story;
    struct error unused;
    bool is_small = subject->detail.script.size <= SHELVED_SCRIPT_LIMIT;
    bool is_worth_it = (story->status == STATUS_PENDING && is_small) ||
                       story_allows(story, EVENT_KEEPING, &unused);
    if (!subject->loaded || !is_worth_it || subject->stale || subject->deciding) {
        subject_clear(subject, console->pagers);
        free(take(subject->id));
        return;
    }
    if (console->shelf.count == SHELF_LIMIT)
        drop(console, least_needed(console));
    struct shelved *shelved = list_add(&console->shelf);
    shelved->subject = take(*subject);
    for (enum view_id view = VIEW_FIRST_TAB; view <= VIEW_LAST_TAB; view++)
        shelved->pagers[view] = take(console->pagers[view]);
}

bool shelf_take(struct console *console, const char *id)
{
    list_each (shelved, &console->shelf) {
        if (!text_equal(shelved->subject.id, id))
            continue;
        console->subject = take(shelved->subject);
        console->subject.shown = false;
        list_each (item, &console->subject.changes)
            item->state = item->state == PREVIEW_LOADING ? PREVIEW_WANTED : item->state;
        for (enum view_id view = VIEW_FIRST_TAB; view <= VIEW_LAST_TAB; view++)
            console->pagers[view] = take(shelved->pagers[view]);
        drop(console, shelved);
        return true;
    }
    return false;
}

void shelf_drop(struct console *console, const char *id)
{
    for (size_t index = console->shelf.count; index-- > 0;)
        if (!id || text_equal(console->shelf.items[index].subject.id, id))
            drop(console, &console->shelf.items[index]);
    if (!id)
        free(take(console->shelf).items);
}
