#include "tui/console/widgets/pen.h"

#include <curses.h>
#include <string.h>
#include <sys/param.h>

enum { LONGEST_PATH = 1024 }; /* bytes that any row could show */

bool area_holds(struct area area, int row, int column)
{
    return row >= area.top && row < area.top + area.height && column >= area.left &&
           column < area.left + area.width;
}

struct pen pen_at(struct area area, int row)
{
    return (struct pen){.row = area.top + row, .column = area.left, .end = area.left + area.width};
}

int pen_room(const struct pen *pen)
{
    return MAX(pen->end - pen->column, 0);
}

struct pen pen_split(struct pen *pen, int width)
{
    struct pen last = *pen;
    pen->end -= MIN(width, pen_room(pen));
    last.column = pen->end;
    return last;
}

struct pen pen_column(struct pen *pen, int width)
{
    struct pen first = *pen;
    pen->column += MIN(width, pen_room(pen));
    first.end = pen->column;
    return first;
}

static unsigned with_extra(unsigned style, unsigned extra)
{
    if (!(extra & STYLE_REVERSE))
        return style & STYLE_FAINT ? style : style | extra;
    return style == STYLE_DANGER || style == STYLE_CAUTION ? style | STYLE_REVERSE : extra;
}

void pen_glyph(struct pen *pen, unsigned style, const struct glyph *glyph)
{
    if (glyph->width > pen_room(pen))
        return;
    style = with_extra(style, pen->extra);
    theme_use(glyph->escaped ? STYLE_ESCAPE | (style & STYLE_UNDERLINE) : style);
    (void)mvaddstr(pen->row, pen->column, glyph->text);
    pen->column += glyph->width;
}

void pen_add(struct pen *pen, unsigned style, const char *text, size_t size)
{
    for (size_t at = 0; at < size;) {
        struct glyph glyph = render_glyph(text + at, size - at);
        at += glyph.size;
        if (glyph.width + (at < size) > pen_room(pen)) {
            const char *more = theme_sign(SIGN_MORE);
            glyph = render_glyph(more, strlen(more));
            pen_glyph(pen, style, &glyph);
            pen->end = pen->column;
            return;
        }
        pen_glyph(pen, style, &glyph);
    }
}

void pen_write(struct pen *pen, unsigned style, const char *format, ...)
{
    OWNED_MEMORY char *text = FORMATTED(format);
    pen_add(pen, style, text, strlen(text));
}

void pen_write_last(struct pen *pen, unsigned style, const char *format, ...)
{
    OWNED_MEMORY char *text = FORMATTED(format);
    struct pen last = pen_split(pen, columns_in(text));
    pen_add(&last, style, text, strlen(text));
}

void pen_write_path(struct pen *pen, unsigned style, const char *path)
{
    size_t size = strlen(path);
    const char *tail = strchr(path + size - MIN(size, LONGEST_PATH), '/');
    const char *shown = size > LONGEST_PATH && tail ? tail : path;
    while (*shown && columns_in(shown) + 1 > pen_room(pen) && strchr(shown + 1, '/'))
        shown = strchr(shown + 1, '/');
    pen_write(pen, style, "%s%s", shown == path ? "" : theme_sign(SIGN_MORE), shown);
}

void pen_fill(struct pen *pen, unsigned style, const char *sign)
{
    struct glyph glyph = render_glyph(sign, strlen(sign));
    while (glyph.width <= pen_room(pen))
        pen_glyph(pen, style, &glyph);
}

int columns_in(const char *text)
{
    return (int)render_width(text, strlen(text));
}

void pen_start_entry(struct pen *pen, bool is_current, bool has_focus)
{
    if (is_current)
        pen->extra = has_focus ? STYLE_CYAN | STYLE_REVERSE : STYLE_BOLD;
    struct pen bar = *pen;
    pen_fill(&bar, STYLE_PLAIN, " ");
    pen_write(pen, STYLE_ACCENT, "%s ", is_current ? theme_sign(SIGN_POINTER) : " ");
    pen->end--;
}
