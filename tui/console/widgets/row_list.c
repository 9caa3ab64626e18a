#include "tui/console/widgets/row_list.h"

#include <string.h>

enum { DONE_ROWS_KEPT = 200 };

bool row_is_growing(const struct row *row)
{
    return row->kind == ENTRY_CHANGES && row->session && row->changes_status == CHANGES_PENDING;
}

enum queue_section row_section(const struct row *row)
{
    if (row_is_growing(row))
        return SECTION_WAITING; /* it is busy at every look */
    if (row->status == STATUS_RUNNING || row->busy)
        return SECTION_RUNNING;
    return status_is_final(row->status) ? SECTION_DONE : SECTION_WAITING;
}

static bool comes_before(const struct row *left, const struct row *right)
{
    enum queue_section section = row_section(left);
    if (section != row_section(right))
        return section < row_section(right);
    if (row_is_growing(left) != row_is_growing(right))
        return row_is_growing(right);
    return section == SECTION_DONE ? left->updated_at >= right->updated_at
                                   : left->proposed_at < right->proposed_at;
}

struct row *row_list_find(const struct rows *rows, const char *id)
{
    list_each (row, rows)
        if (text_equal(row->id, id))
            return row;
    return NULL;
}

size_t row_list_count(const struct rows *rows, enum queue_section section)
{
    size_t count = 0;
    list_each (row, rows)
        count += row_section(row) == section;
    return count;
}

static void forget(struct rows *rows, struct row *row)
{
    schema_free(&row_schema, row);
    list_remove(rows, (size_t)(row - rows->items));
}

static void insert(struct rows *rows, struct row *row)
{
    struct row *place = list_add(rows);
    for (; place > rows->items && comes_before(row, place - 1); place--)
        *place = place[-1];
    *place = take(*row);
}

void row_list_put(struct rows *rows, struct row *row)
{
    struct row *old = row_list_find(rows, row->id);
    if (old)
        forget(rows, old);
    insert(rows, row);
}

void row_list_fill(struct rows *rows, struct rows *from)
{
    schema_free_list(&row_schema, rows);
    list_each (row, from)
        insert(rows, row);
}

void row_list_trim(struct rows *rows, const char *spared)
{
    for (size_t done = row_list_count(rows, SECTION_DONE); done > DONE_ROWS_KEPT; done--) {
        struct row *last = &rows->items[rows->count - 1];
        forget(rows, text_equal(last->id, spared) ? last - 1 : last);
    }
}

const struct row *row_list_next_waiting(const struct rows *rows, int64_t time)
{
    list_each (row, rows)
        if (row_section(row) == SECTION_WAITING && !row_is_growing(row) && row->proposed_at >= time)
            return row;
    return rows->count > 0 && row_section(rows->items) == SECTION_WAITING ? rows->items : NULL;
}
