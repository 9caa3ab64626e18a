#include "tui/console/views/preview.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "engine/base/file.h"
#include "tui/console/widgets/listing.h"

enum {
    LARGE_TABLE_ROWS = 50,
    SAMPLE_ROWS = 8,
    LONG_DIFF_LINES = 500,
    DIFF_LIMIT = 8 << 20, /* bytes of either side */
    TABLE_LIMIT = 256 << 20,
};

static bool is_table(const char *path)
{
    const char *extension = strrchr(path, '.');
    return extension && (strcasecmp(extension, ".csv") == 0 || strcasecmp(extension, ".tsv") == 0);
}

/* Without the header. A newline between quotes is part of a field. */
static size_t count_rows(const struct buffer *table)
{
    size_t records = 0;
    bool quoted = false;
    bool at_field_start = true;
    for (size_t at = 0; at < table->size; at++) {
        char byte = table->data[at];
        if (byte == '"' && (quoted || at_field_start || table->data[at - 1] == '"'))
            quoted = !quoted;
        at_field_start = !quoted && (byte == ',' || byte == ';' || byte == '\t' || byte == '\n');
        records += (byte == '\n' && !quoted) || at + 1 == table->size;
    }
    return records - MIN(records, 1);
}

static void add_table_heading(struct document *document, const struct buffer *before,
                              const struct buffer *after)
{
    const struct buffer *table = after->size > 0 ? after : before;
    document_field(document, STYLE_FAINT, "  Header");
    document_add(document, STYLE_BOLD, table->data, MIN(strcspn(table->data, "\r\n"), 1000));
    document_field(document, STYLE_FAINT, "  Rows");
    if (before->size > 0 && after->size > 0)
        document_write(document, STYLE_PLAIN, "%zu %s ", count_rows(before),
                       theme_sign(SIGN_ARROW));
    document_write(document, STYLE_PLAIN, "%zu", count_rows(table));
}

/* Of a table too large to compare. */
static void add_first_rows(struct document *document, const struct buffer *table)
{
    OWNED_BUFFER struct buffer sample = {0};
    for (int row = 0; row <= SAMPLE_ROWS && sample.size < MIN(table->size, 4096); row++) {
        const char *text = table->data + sample.size;
        buffer_add(&sample, text,
                   MIN(strcspn(text, "\n") + 1, MIN(table->size - sample.size, 4096)));
    }
    listing_add(document, &(struct listing_source){&sample});
}

static size_t count_pieces(const struct diff *diff, enum diff_kind kind)
{
    size_t count = 0;
    list_each (piece, diff)
        count += piece->kind == kind;
    return count;
}

bool preview_build(struct document *document, const char *path, const struct buffer *before,
                   const struct buffer *after, bool whole)
{
    bool is_huge = MAX(before->size, after->size) > DIFF_LIMIT;
    bool is_summary = is_table(path) &&
                      (is_huge || MAX(count_rows(before), count_rows(after)) > LARGE_TABLE_ROWS);
    if (is_summary)
        add_table_heading(document, before, after);
    if (is_huge) {
        add_first_rows(document, after->size > 0 ? after : before);
        document_say(document, STYLE_FAINT, "  Too large to compare here; w writes a copy.");
        return false;
    }
    OWNED_DIFF struct diff diff = diff_lines(buffer_text(before), before->size, buffer_text(after),
                                             after->size);
    size_t added = count_pieces(&diff, DIFF_ADDED);
    size_t removed = count_pieces(&diff, DIFF_REMOVED);
    if (is_summary && before->size > 0 && after->size > 0)
        document_write(document, STYLE_PLAIN, " (%zu lines added, %zu removed)", added, removed);
    size_t most = whole ? SIZE_MAX : is_summary ? SAMPLE_ROWS : LONG_DIFF_LINES;
    listing_add_diff(document, before, &(struct listing_source){after, language_from_path(path)},
                     &diff, most);
    if (added + removed > most)
        document_write(document, STYLE_FAINT, "; Enter opens them");
    return added + removed > most;
}

static unsigned patch_style(const char *line)
{
    static const struct {
        const char *start;
        unsigned style;
    } styles[] = {
        {"+", STYLE_GREEN},    {"-", STYLE_RED},        {"@@", STYLE_CYAN},
        {"diff ", STYLE_BOLD}, {"index ", STYLE_FAINT}, {"commit ", STYLE_YELLOW},
    };
    for (size_t i = 0; i < COUNT_OF(styles); i++)
        if (text_starts(line, styles[i].start))
            return styles[i].style;
    return STYLE_PLAIN;
}

void preview_add_patch(struct document *document, const char *text)
{
    while (*text) {
        size_t size = strcspn(text, "\n");
        document_line(document, LINE_CODE);
        document_add(document, STYLE_PLAIN, "  ", 2);
        document_hang(document);
        document_add(document, patch_style(text), text, size);
        text += size + (text[size] == '\n');
    }
}

static void finish(struct console *console, struct change_item *item, struct document *preview)
{
    document_free(&item->preview);
    item->preview = take(*preview);
    item->state = PREVIEW_READY;
    buffer_free(&item->before);
    console->selection.pagers[VIEW_CHANGES].is_built = false;
    console_repaint(console, 0);
}

static void give_up(struct console *console, struct change_item *item, const char *why)
{
    struct document preview = {0};
    document_item(&preview, STYLE_FAINT, " ", why);
    finish(console, item, &preview);
}

static void on_no_side(const struct console_request *sent, const char *why)
{
    if (console_request_is_current(sent))
        give_up(sent->console, &sent->console->selection.changes.items[sent->index], why);
}

/* The item that this side is for, or NULL if it is no longer wanted. */
static struct change_item *read_side(const struct console_request *sent, struct buffer *text)
{
    if (!console_request_is_current(sent))
        return NULL;
    struct change_item *item = &sent->console->selection.changes.items[sent->index];
    struct error error;
    if (item->state == PREVIEW_LOADING && !fd_read_all(sent->file, TABLE_LIMIT, text, &error))
        give_up(sent->console, item, error.text);
    return item->state == PREVIEW_LOADING ? item : NULL;
}

static void compare(struct console *console, struct change_item *item, const struct buffer *after)
{
    struct document preview = {0};
    item->abridged = preview_build(&preview, item->change->path, &item->before, after, item->open);
    finish(console, item, &preview);
}

static bool has_text(const struct file_state *state)
{
    return state->type == FILE_REGULAR && state->size > 0 && !state->binary;
}

static void on_after(const struct console_request *sent)
{
    OWNED_BUFFER struct buffer after = {0};
    struct change_item *item = read_side(sent, &after);
    if (item)
        compare(sent->console, item, &after);
}

static void fetch(struct console *console, size_t index, enum side side);

static void on_before(const struct console_request *sent)
{
    OWNED_BUFFER struct buffer before = {0};
    struct change_item *item = read_side(sent, &before);
    if (!item)
        return;
    buffer_free(&item->before);
    item->before = take(before);
    if (has_text(&item->change->after))
        fetch(sent->console, sent->index, SIDE_AFTER);
    else
        compare(sent->console, item, &(struct buffer){0});
}

static void fetch(struct console *console, size_t index, enum side side)
{
    char *path = console->selection.changes.items[index].change->path;
    console_send(console,
                 &(struct control_request){OPERATION_FILE, console->selection.id,
                                           console->selection.detail.story.changes_digest,
                                           .text = path, .side = side},
                 (struct console_request){NULL, side == SIDE_BEFORE ? on_before : on_after,
                                          on_no_side, .index = index});
}

void preview_load(struct console *console, size_t index)
{
    struct change_item *item = &console->selection.changes.items[index];
    const struct file_state *before = &item->change->before;
    const struct file_state *after = &item->change->after;
    bool is_same = before->sha256 && text_equal(before->sha256, after->sha256);
    bool is_gone = console->selection.detail.story.changes_status == CHANGES_DISCARDED;
    if (item->state != PREVIEW_WANTED || is_same || is_gone ||
        (!has_text(before) && !has_text(after)))
        return;
    item->state = PREVIEW_LOADING;
    if (MAX(before->size, after->size) > (is_table(item->change->path) ? TABLE_LIMIT : DIFF_LIMIT))
        give_up(console, item, "Too large to compare here; w writes a copy.");
    else
        fetch(console, index, has_text(before) ? SIDE_BEFORE : SIDE_AFTER);
}

static void on_patch(const struct console_request *sent)
{
    OWNED_BUFFER struct buffer patch = {0};
    struct error unread;
    if (!console_request_is_current(sent) ||
        !fd_read_all(sent->file, DIFF_LIMIT, &patch, &unread) || !patch.size)
        return;
    document_heading(&sent->console->selection.changes.patch, "What was discarded");
    preview_add_patch(&sent->console->selection.changes.patch, patch.data);
    sent->console->selection.pagers[VIEW_CHANGES].is_built = false;
}

void preview_load_patch(struct console *console)
{
    if (take(console->selection.changes.patch_wanted) &&
        console->selection.detail.story.finished.patch.size > 0)
        console_send(console, &(struct control_request){OPERATION_PATCH, console->selection.id},
                     (struct console_request){.on_done = on_patch});
}
