/* The files that a run changed: each under its own heading, with its diff once that is in view. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/u64_map.h"
#include "tui/console/views/preview.h"
#include "tui/phrase.h"

enum { DEEPEST_INDENT = 6, WARNINGS_LISTED = 3 };

static const struct {
    const char *letter;
    unsigned style;
} kinds[] = {
    [CHANGE_ADDED] = {"A", STYLE_GREEN},
    [CHANGE_MODIFIED] = {"M", STYLE_YELLOW},
    [CHANGE_DELETED] = {"D", STYLE_RED},
    [CHANGE_RENAMED] = {"R", STYLE_CYAN},
};

static bool is_folder(const struct change *change)
{
    return (change->after.type ? change->after.type : change->before.type) == FILE_FOLDER;
}

static void add_conflict(struct document *document, const struct story *story, size_t count)
{
    document_say(document, STYLE_DANGER, "Conflict: nothing was kept");
    document_write(document, STYLE_PLAIN, ", as someone else %s %s. The rest can be.",
                   story->conflict.message ? "is using" : "changed",
                   phrase_count(count, "file").text);
}

static void add_verdict(struct document *document, const struct console *console)
{
    const struct story *story = &console->selection.detail.story;
    const struct change_list *list = &console->selection.changes;
    struct change_tally tally = change_list_tally(list, 0, list->count);
    if (story->changes_status == CHANGES_PENDING) {
        document_say(document, STYLE_MAGENTA | STYLE_BOLD, "%s held",
                     phrase_count(list->count, "change").text);
        document_write(document, STYLE_PLAIN, ", %zu ticked to keep", tally.chosen);
        if (story->is_gathered && story->proposed.session && tally.chosen < tally.choosable)
            document_write(document, STYLE_PLAIN, "; the rest stays in the draft");
        if (tally.newer > 0)
            document_write(document, STYLE_CAUTION, "; %zu newer", tally.newer);
        if (tally.conflicts > 0)
            add_conflict(document, story, tally.conflicts);
    } else if (story->changes_status == CHANGES_NONE) {
        document_say(document, STYLE_BOLD, "%s",
                     story->is_gathered ? "The draft no longer differs from the workspace"
                                        : "It changed nothing but scratch");
    } else if (story->changes_status == CHANGES_CONFLICT) {
        add_conflict(document, story, tally.conflicts);
    } else if (story->changes_status == CHANGES_REFUSED) {
        document_say(document, STYLE_DANGER, "Changes refused: %s",
                     story->finished.changes_refused);
    } else {
        const struct vote *last = story_vote(story, QUESTION_KEEP);
        const struct actor *actor = story->changes_status == CHANGES_UNDONE ? &story->undone.actor
                                                                            : &last->actor;
        document_say(document, STYLE_BOLD, "Changes %s",
                     changes_status_names[story->changes_status]);
        document_write(document, STYLE_PLAIN, " by %s",
                       actor->kind ? actor_label(actor).text : "the gate");
        if (story->changes_status == CHANGES_DISCARDED && last->message)
            document_write(document, STYLE_PLAIN, ": %s", last->message);
    }
    if (tally.warnings > 0)
        document_write(document, STYLE_DANGER, " ! %s",
                       phrase_count(tally.warnings, "warning").text);
    if (story->last_event == EVENT_NOT_APPLIED && story->not_applied.message)
        document_say(document, STYLE_DANGER, "%s", story->not_applied.message);
}

static void add_state(struct document *document, const struct file_state *state)
{
    if (state->type == FILE_SYMLINK)
        document_write(document, STYLE_PLAIN, "link to %s", state->target);
    else if (state->type == FILE_REGULAR)
        document_write(document, STYLE_FAINT, "%s%s", state->binary ? "binary, " : "",
                       phrase_size(state->size).text);
    else
        document_write(document, STYLE_FAINT, "%s", file_type_names[state->type]);
}

static void add_states(struct document *document, const struct change *change)
{
    const struct file_state *before = &change->before;
    const struct file_state *after = &change->after;
    bool has_both = before->type && after->type;
    bool look_alike = has_both && before->type == after->type && before->size == after->size &&
                      text_equal(before->target, after->target);
    if (before->type && !look_alike)
        add_state(document, before);
    if (has_both && !look_alike)
        document_write(document, STYLE_FAINT, " %s ", theme_sign(SIGN_ARROW));
    if (after->type)
        add_state(document, after);
    if (has_both && before->type == after->type && before->mode != after->mode)
        document_write(document, STYLE_YELLOW, ", mode %04" PRIo64 " %s %04" PRIo64, before->mode,
                       theme_sign(SIGN_ARROW), after->mode);
    else if (before->type != FILE_REGULAR && after->type == FILE_REGULAR && after->mode & 0111)
        document_write(document, STYLE_YELLOW, ", executable");
}

static void add_remark(struct document *document, unsigned style, const char *label,
                       const char *text)
{
    if (!text)
        return;
    document_item(document, style, "  !", label);
    document_write(document, style & STYLE_COLOUR, ": %s", text);
}

static void add_heading(struct document *document, const struct change *change)
{
    document_write(document, kinds[change->kind].style | STYLE_BOLD, "%s ",
                   change_kind_names[change->kind]);
    document_hang(document);
    if (change->from)
        document_write(document, STYLE_BOLD, "%s %s ", change->from, theme_sign(SIGN_ARROW));
    document_write(document, STYLE_BOLD, "%s%s  ", change->path, is_folder(change) ? "/" : "");
}

static void add_authors(struct document *document, const struct titles *titles,
                        const struct story *story, const struct change *change)
{
    struct strings authors = change_authors(story, change);
    list_each (id, &authors)
        document_item(document, STYLE_FAINT, "  by", titles_find(titles, *id) ?: *id);
}

/* A change to the repository is told as its commits: a title, and then their text. */
static void add_single(struct document *document, const struct titles *titles,
                       const struct story *story, const struct change_item *item)
{
    const char *group = item->change->group;
    size_t title_size = group ? strcspn(group, "\n") : 0;
    if (group) {
        document_add(document, STYLE_BOLD, group, title_size);
    } else {
        add_heading(document, item->change);
        add_states(document, item->change);
    }
    document_write(document, STYLE_CAUTION, "%s ",
                   item->already_kept ? " (already kept)"
                   : item->left_out   ? " (left out)"
                   : item->is_newer   ? " (newer)"
                                      : "");
    add_authors(document, titles, story, item->change);
    add_remark(document, STYLE_DANGER, "Conflict",
               item->conflicts ? "someone else changed it after the run began, or is using it"
                               : NULL);
    add_remark(document, STYLE_DANGER, "Warning", item->change->warning);
    add_remark(document, STYLE_CAUTION, "Never applied", item->change->skipped);
    if (group)
        preview_add_patch(document, group + title_size + strspn(group + title_size, "\n"));
    document_append(document, &item->preview);
}

static void add_folded_warnings(struct document *document, const struct change_list *list,
                                const struct change_row *row)
{
    size_t count = 0;
    for (size_t index = row->first; index < row->first + row->count; index++) {
        const struct change *change = list->items[index].change;
        if (change->warning && ++count <= WARNINGS_LISTED)
            add_remark(document, STYLE_DANGER, change->path, change->warning);
    }
    if (count > WARNINGS_LISTED)
        document_say(document, STYLE_RED, "    and %zu more", count - WARNINGS_LISTED);
}

static void add_folder(struct document *document, const struct titles *titles,
                       const struct story *story, const struct change_list *list,
                       const struct change_row *row)
{
    struct change_tally tally = change_list_tally(list, row->first, row->count);
    add_heading(document, list->items[row->first].change);
    document_write(document, STYLE_FAINT, "%s, %s ", phrase_count(tally.files, "file").text,
                   phrase_size(tally.size).text);
    add_authors(document, titles, story, list->items[row->first].change);
    if (!list->items[row->first].open)
        add_folded_warnings(document, list, row);
}

/* A mark for each row of the list, then one for each path in scratch. They go by their paths. */
static void build(struct console *console, struct document *document)
{
    const struct story *story = &console->selection.detail.story;
    const struct change_list *list = &console->selection.changes;
    OWNED_TITLES struct titles titles = info_titles(console);
    info_add_state(document, console);
    add_verdict(document, console);
    list_each (row, &list->rows) {
        const struct change_item *item = &list->items[row->first];
        document_line(document, LINE_RULE);
        struct document_mark *mark = document_mark(document, text_key(item->change->path));
        if (row->folds)
            add_folder(document, &titles, story, list, row);
        else
            add_single(document, &titles, story, item);
        mark->end = document->text.size;
    }
    list_each (path, &story->finished.scratch) {
        document_line(document, LINE_RULE);
        struct document_mark *mark = document_mark(document, ~text_key(*path));
        document_write(document, STYLE_FAINT, "scratch ");
        document_hang(document);
        document_write(document, STYLE_BOLD, "%s  ", *path);
        document_write(document, STYLE_FAINT, "stays in the draft; w fetches it ");
        mark->end = document->text.size;
    }
    document_append(document, &list->patch);
}

static const char *tick_of(struct change_tally tally)
{
    if (tally.choosable == 0)
        return "    ";
    return tally.chosen == 0 ? "[ ] " : tally.chosen < tally.choosable ? "[-] " : "[x] ";
}

static bool is_held(const struct console *console)
{
    return story_allows(&console->selection.detail.story, EVENT_KEEPING, &(struct error){0});
}

static void draw_change(const struct console *console, struct pen *pen, size_t index)
{
    const struct change_list *list = &console->selection.changes;
    if (index >= list->rows.count) {
        pen_write_last(pen, STYLE_FAINT, " scratch");
        pen_column(pen, 2 + (is_held(console) ? 4 : 0));
        pen_write_path(
            pen, STYLE_FAINT,
            console->selection.detail.story.finished.scratch.items[index - list->rows.count]);
        return;
    }
    const struct change_row *row = &list->rows.items[index];
    const struct change *change = list->items[row->first].change;
    struct change_tally tally = change_list_tally(list, row->first, row->count);
    if (is_held(console))
        pen_write(pen, STYLE_PLAIN, "%s", tick_of(tally));
    if (tally.warnings + tally.conflicts > 0)
        pen_write_last(pen, STYLE_DANGER, " %s", tally.conflicts ? "conflict" : "!");
    if (tally.newer > 0)
        pen_write_last(pen, STYLE_CAUTION, " newer");
    if (row->folds)
        pen_write_last(pen, STYLE_FAINT, " %s", phrase_count(tally.files, "file").text);
    pen_column(pen, MIN(row->depth, DEEPEST_INDENT));
    if (change->group) {
        pen_add(pen, STYLE_PLAIN, change->group, strcspn(change->group, "\n"));
        return;
    }
    pen_write(pen, kinds[change->kind].style, "%s ", kinds[change->kind].letter);
    pen_write_path(pen, STYLE_PLAIN, change->path);
    pen_write(pen, STYLE_PLAIN, "%s", is_folder(change) ? "/" : "");
}

static void load_what_is_in_view(struct console *console, const struct pager *pager)
{
    const struct change_list *list = &console->selection.changes;
    size_t top = pager_top_row(pager);
    size_t start = pager->rows.items[top].start;
    size_t end = pager->rows.items[MIN(top + (size_t)pager->height, pager->rows.count) - 1].start;
    preview_load_patch(console);
    list_each (row, &list->rows) {
        const struct document_mark *mark = &pager->document.marks.items[row - list->rows.items];
        if (row->folds || mark->end < start || mark->start > end)
            continue;
        preview_load(console, row->first);
        if (list->items[row->first].state == PREVIEW_LOADING)
            return; /* one at a time, as its diff may well push the next out of view */
    }
}

static bool applies(const struct detail *detail)
{
    const struct story *story = &detail->story;
    return story->finished.changes.count + story->finished.scratch.count > 0 || story->is_gathered;
}

const struct view view_changes = {
    .title = "changes",
    .build = build,
    .applies = applies,
    .absence = "No run of this script has changed a file.",
    .index_title = "Files",
    .draw_entry = draw_change,
    .points_at_mark = true,
    .beside_output = true,
    .on_drawn = load_what_is_in_view,
};
