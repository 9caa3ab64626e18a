/* The only way onto the screen: a pen writes along one row, through the renderer. */
#pragma once

#include "tui/console/widgets/theme.h"
#include "tui/render.h"

struct area {
    int top;
    int left;
    int height;
    int width;
};

struct pen {
    int row;
    int column;
    int end;        /* the first column that it may not touch */
    unsigned extra; /* added to each style; a reversed one replaces all but warnings, as a bar */
};

bool area_holds(struct area area, int row, int column);
struct pen pen_at(struct area area, int row);
int pen_room(const struct pen *pen);
/* Takes the last columns of a pen's row, and returns a pen for them. */
struct pen pen_split(struct pen *pen, int width);
/* Takes its next columns instead. */
struct pen pen_column(struct pen *pen, int width);

/* Draws the glyph if it fits. */
void pen_glyph(struct pen *pen, unsigned style, const struct glyph *glyph);
/* Text that does not fit ends in a sign that there is more. */
void pen_add(struct pen *pen, unsigned style, const char *text, size_t size);
void pen_write(struct pen *pen, unsigned style, const char *format, ...) PRINTF_LIKE(3);
/* Writes at the end of the row, and keeps the pen from writing over that. */
void pen_write_last(struct pen *pen, unsigned style, const char *format, ...) PRINTF_LIKE(3);
/* A path that does not fit loses its first folders. */
void pen_write_path(struct pen *pen, unsigned style, const char *path);
/* Repeats a sign to the end of the row. */
void pen_fill(struct pen *pen, unsigned style, const char *sign);
/* Marks a list's current row, as a bar if the pane has the focus. */
void pen_start_entry(struct pen *pen, bool is_current, bool has_focus);

int columns_in(const char *text);
