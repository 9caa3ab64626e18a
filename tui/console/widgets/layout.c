#include "tui/console/widgets/layout.h"

#include <sys/param.h>

enum {
    SIDE_BY_SIDE_FROM = 110, /* columns; below this, code needs them all */
    OUTPUT_BESIDE_FROM = 60,
    LEAST_TEXT_ROWS = 5,
    LEAST_COLUMNS = 16,
};

static struct area cut_top(struct area *area, int height)
{
    if (height <= 0)
        return (struct area){0};
    struct area top = {area->top, area->left, height, area->width};
    area->top += height + 1;
    area->height -= height + 1;
    return top;
}

static struct area cut_bottom(struct area *area, int height)
{
    if (height <= 0)
        return (struct area){0};
    area->height -= height + 1;
    return (struct area){area->top + area->height + 1, area->left, height, area->width};
}

static struct area cut_left(struct area *area, int width)
{
    struct area left = {area->top, area->left, area->height, width};
    area->left += width + 1;
    area->width -= width + 1;
    return left;
}

static int affordable(const struct area *text, int wish, int most)
{
    return MIN(MIN(wish, most), text->height - LEAST_TEXT_ROWS - 1);
}

struct layout layout_plan(struct area screen, struct layout_wishes wishes)
{
    struct layout layout = {.side_by_side = screen.width >= SIDE_BY_SIDE_FROM};
    struct area *panes = layout.panes;
    struct area text = {screen.top + 1, screen.left + 1, screen.height - 2, screen.width - 2};
    if (text.height < 1 || text.width < LEAST_COLUMNS)
        return layout;
    int share = MAX(text.height / 5, 1);
    panes[PANE_DIALOG] = cut_bottom(&text, MIN(wishes.dialog, text.height));
    panes[PANE_SESSIONS] = cut_top(&text, affordable(&text, wishes.sessions, text.height / 2));
    if (layout.side_by_side && wishes.queue > 0 && text.height > 0)
        panes[PANE_QUEUE] = cut_left(&text, MIN(screen.width * 28 / 100, 44));
    else
        panes[PANE_QUEUE] = cut_top(&text, affordable(&text, wishes.queue, share));
    int wish = wishes.dialog > 0 ? 0 : MAX(wishes.index, wishes.output);
    panes[PANE_INDEX] = cut_bottom(&text, affordable(&text, wish, share));
    if (wishes.output > 0 && panes[PANE_INDEX].width >= OUTPUT_BESIDE_FROM) {
        panes[PANE_OUTPUT] = panes[PANE_INDEX];
        panes[PANE_INDEX] = cut_left(&panes[PANE_OUTPUT], text.width / 2);
    }
    panes[PANE_TEXT] = text.height > 0 ? text : (struct area){0};
    return layout;
}

struct area layout_padded(struct area area)
{
    return (struct area){area.top, area.left + 1, area.height, MAX(area.width - 2, 0)};
}

/* How one pane's border leaves a cell. */
static unsigned arms_of(struct area pane, int row, int column)
{
    int top = pane.top - 1;
    int bottom = pane.top + pane.height;
    int left = pane.left - 1;
    int right = pane.left + pane.width;
    if (pane.height == 0 || row < top || row > bottom || column < left || column > right)
        return 0;
    unsigned arms = 0;
    if (row == top || row == bottom)
        arms |= (column > left ? ARM_LEFT : 0) | (column < right ? ARM_RIGHT : 0);
    if (column == left || column == right)
        arms |= (row > top ? ARM_UP : 0) | (row < bottom ? ARM_DOWN : 0);
    return arms;
}

static void draw_cell(const struct layout *layout, enum pane focus, int row, int column)
{
    unsigned arms = 0;
    for (enum pane pane = 0; pane < PANE_COUNT; pane++)
        arms |= arms_of(layout->panes[pane], row, column);
    unsigned focused = focus == PANE_DIALOG ? STYLE_YELLOW : STYLE_CYAN;
    struct pen pen = {row, column, column + 1};
    pen_fill(&pen, arms_of(layout->panes[focus], row, column) ? focused : STYLE_FAINT,
             theme_border(arms));
}

void layout_draw_borders(const struct layout *layout, enum pane focus)
{
    for (const struct area *pane = layout->panes; pane < layout->panes + PANE_COUNT; pane++) {
        for (int row = pane->top - 1; pane->height > 0 && row <= pane->top + pane->height; row++) {
            bool is_edge = row < pane->top || row == pane->top + pane->height;
            for (int column = pane->left - 1; column <= pane->left + pane->width;
                 column += is_edge ? 1 : pane->width + 1)
                draw_cell(layout, focus, row, column);
        }
    }
}

struct pen layout_title_pen(struct area pane)
{
    return pen_at(layout_padded(pane), -1);
}

struct pen layout_footer_pen(struct area pane)
{
    return pen_at(layout_padded(pane), pane.height);
}

void layout_scroll_list(size_t *first, size_t current, size_t count, int height)
{
    size_t rows = (size_t)MAX(height, 1);
    size_t margin = rows > 2 ? 1 : 0;
    *first = MIN(*first, current - MIN(current, margin));
    *first = MAX(*first + rows, current + margin + 1) - rows;
    *first = MIN(*first, count - MIN(count, rows));
}
