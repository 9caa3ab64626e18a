#include "tui/console/widgets/prompt.h"

#include <string.h>

#include "tui/console/widgets/terminal.h"

enum { PROMPT_LIMIT = 4096, ROOM_FOR_HINT = 48, LEAST_PIECE = 5 };

/* Text that comes all in one piece, apart from its key, was pasted or sent by a program. */
void prompt_rush(struct prompt *prompt, const struct keystroke *opener,
                 const struct keystroke *first)
{
    prompt->rushed_at = first->time;
    prompt->is_doubted = opener->others > 0 || first->others + 1 < LEAST_PIECE;
}

void prompt_close(struct prompt *prompt)
{
    buffer_free(&prompt->text);
    *prompt = (struct prompt){0};
}

static void replace(struct prompt *prompt, size_t start, size_t end, const char *text, size_t size)
{
    OWNED_BUFFER struct buffer old = take(prompt->text);
    buffer_add(&prompt->text, buffer_text(&old), start);
    buffer_add(&prompt->text, text, size);
    buffer_add(&prompt->text, buffer_text(&old) + end, old.size - end);
    prompt->cursor = start + size;
}

void prompt_insert(struct prompt *prompt, const char *text, size_t size)
{
    if (prompt->text.size + size <= PROMPT_LIMIT)
        replace(prompt, prompt->cursor, prompt->cursor, text, size);
}

static size_t after(const struct prompt *prompt, size_t place)
{
    size_t rest = prompt->text.size - place;
    return rest == 0 ? place : place + render_glyph(prompt->text.data + place, rest).size;
}

static size_t before(const struct prompt *prompt, size_t place)
{
    size_t start = 0;
    while (after(prompt, start) < place)
        start = after(prompt, start);
    return start;
}

static size_t word_before(const struct prompt *prompt, size_t place)
{
    while (place > 0 && prompt->text.data[place - 1] == ' ')
        place--;
    while (place > 0 && prompt->text.data[place - 1] != ' ')
        place--;
    return place;
}

static void edit(struct prompt *prompt, int key)
{
    size_t cursor = prompt->cursor;
    if (key == KEY_BACKSPACE)
        replace(prompt, before(prompt, cursor), cursor, "", 0);
    else if (key == KEY_DC)
        replace(prompt, cursor, after(prompt, cursor), "", 0);
    else if (key == CONTROL('W'))
        replace(prompt, word_before(prompt, cursor), cursor, "", 0);
    else if (key == CONTROL('U'))
        replace(prompt, 0, cursor, "", 0);
    else if (key == KEY_LEFT || key == KEY_RIGHT)
        prompt->cursor = key == KEY_LEFT ? before(prompt, cursor) : after(prompt, cursor);
    else if (key == KEY_HOME || key == CONTROL('A'))
        prompt->cursor = 0;
    else if (key == KEY_END || key == CONTROL('E'))
        prompt->cursor = prompt->text.size;
    else if (key >= ' ' && key <= 0xFF)
        prompt_insert(prompt, &(char){(char)key}, 1);
}

bool prompt_key(struct prompt *prompt, const struct keystroke *stroke)
{
    int key = stroke->key;
    if (stroke->pasted && (key < ' ' || key > 0xFF))
        key = ' ';
    if (prompt->rushed_at && key != '\n')
        prompt->is_doubted |= stroke->time != prompt->rushed_at;
    if (key == KEY_ESCAPE || key == CONTROL('C'))
        prompt_close(prompt);
    else
        edit(prompt, key);
    return key == '\n';
}

int prompt_draw(const struct prompt *prompt, struct pen *pen)
{
    const char *text = buffer_text(&prompt->text);
    struct pen label = *pen;
    label.end -= pen_room(pen) / 3;
    pen_write(&label, STYLE_CAUTION, " %s ", prompt->label);
    pen->column = label.column;
    if (pen_room(pen) - (int)render_width(text, prompt->text.size) >= ROOM_FOR_HINT)
        pen_write_last(pen, STYLE_FAINT, "Enter %s  Esc cancel ", prompt->verb);
    size_t start = 0;
    int ahead = (int)render_width(text, prompt->cursor);
    while (ahead >= pen_room(pen) - 1 && start < prompt->cursor) {
        size_t next = after(prompt, start);
        ahead -= (int)render_width(text + start, next - start);
        start = next;
    }
    int column = pen->column + ahead;
    pen_add(pen, STYLE_PLAIN, text + start, prompt->text.size - start);
    return column;
}
