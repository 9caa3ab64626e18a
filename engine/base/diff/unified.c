#include "engine/base/diff/diff.h"

#include <sys/param.h>

enum { CONTEXT = 3 };

static bool needs_escape(unsigned char byte)
{
    return byte < ' ' || byte > '~' || byte == '"' || byte == '\\';
}

void diff_add_name(struct buffer *out, const char *name)
{
    const char *quote = "";
    for (const char *at = name; *at; at++)
        if (*at == ' ' || needs_escape(*at))
            quote = "\"";
    buffer_add_text(out, quote);
    for (const char *at = name; *at; at++) {
        if (needs_escape(*at))
            buffer_format(out, "\\%03o", (unsigned char)*at);
        else
            buffer_add_byte(out, *at);
    }
    buffer_add_text(out, quote);
}

static size_t next_change(const struct diff *diff, size_t from)
{
    while (from < diff->count && diff->items[from].kind == DIFF_SAME)
        from++;
    return from;
}

/* Changes whose context would meet belong to one hunk. */
static size_t hunk_end(const struct diff *diff, size_t change)
{
    size_t next = next_change(diff, change + 1);
    while (next < diff->count && next - change - 1 <= (size_t)2 * CONTEXT) {
        change = next;
        next = next_change(diff, change + 1);
    }
    return MIN(change + 1 + CONTEXT, diff->count);
}

/* With context, a side has no lines in a hunk only if its whole text is empty. */
static void add_range(struct buffer *out, const struct diff *hunk, bool old)
{
    size_t first = 0;
    size_t count = 0;
    list_each (piece, hunk) {
        size_t line = old ? piece->old_line : piece->new_line;
        if (line > 0 && count++ == 0)
            first = line;
    }
    buffer_format(out, " %c%zu", old ? '-' : '+', first);
    if (count != 1)
        buffer_format(out, ",%zu", count);
}

static void add_hunk(struct buffer *out, const struct diff *hunk)
{
    static const char signs[] = {[DIFF_SAME] = ' ', [DIFF_REMOVED] = '-', [DIFF_ADDED] = '+'};
    buffer_add_text(out, "@@");
    add_range(out, hunk, true);
    add_range(out, hunk, false);
    buffer_add_text(out, " @@\n");
    list_each (piece, hunk) {
        buffer_add_byte(out, signs[piece->kind]);
        buffer_add(out, piece->text, piece->size);
        if (piece->text[piece->size - 1] != '\n')
            buffer_add_text(out, "\n\\ No newline at end of file\n");
    }
}

void diff_unified(struct buffer *out, const struct diff *diff, const char *before_name,
                  const char *after_name)
{
    size_t change = next_change(diff, 0);
    if (change == diff->count)
        return;
    buffer_add_text(out, "--- ");
    diff_add_name(out, before_name);
    buffer_add_text(out, "\n+++ ");
    diff_add_name(out, after_name);
    buffer_add_byte(out, '\n');
    while (change < diff->count) {
        size_t start = change - MIN(change, CONTEXT);
        size_t end = hunk_end(diff, change);
        add_hunk(out, &(struct diff){diff->items + start, end - start});
        change = next_change(diff, end);
    }
}
