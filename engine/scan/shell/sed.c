/* The commands in a sed script that reach beyond its input: e, r, w and s///e or s///w. */
#include "engine/scan/match/match.h"
#include "engine/scan/shell/reader.h"

static char next_byte(struct cursor *in)
{
    char c = cursor_peek(in, 0);
    in->at += in->at < in->size;
    return c;
}

/* In a regex, the delimiter may stand between [ and ]. */
static void skip_delimited(struct cursor *in, char delimiter, bool regex)
{
    for (char c = 0; in->at < in->size && (c = next_byte(in)) != delimiter;) {
        if (c == '\\') {
            next_byte(in);
        } else if (regex && c == '[') {
            in->at += cursor_sees(in, "^");
            next_byte(in);
            in->at = cursor_find(in, ']');
        }
    }
}

/* After "$", a lone letter is a command for the last line. Anything longer was for the shell. */
static void skip_variable(struct cursor *in)
{
    size_t opener = is_one_of(cursor_peek(in, 0), "{(");
    size_t size = name_size(in->code, in->size, in->at + opener, '-');
    if (size > 1)
        in->at += opener + size;
}

/* Returns the next command's letter, past its addresses. */
static char next_command(struct cursor *in)
{
    for (;;) {
        cursor_skip(in, " \t\n;{}!,+~0123456789IM");
        char c = next_byte(in);
        if (c == '$')
            skip_variable(in);
        else if (c == '/' || c == '\\')
            skip_delimited(in, (char)(c == '/' ? c : next_byte(in)), true);
        else
            return c;
    }
}

static struct scan_span rest_of_line(struct cursor *in)
{
    cursor_skip(in, " \t");
    size_t start = in->at;
    in->at = cursor_find(in, '\n');
    return (struct scan_span){start, in->at};
}

static void match_eval(struct fragment *fragment, const struct shell_word *word)
{
    match_subject(fragment, CONTEXT_COMMAND, "eval ", strlen("eval "), word->source);
}

void sed_read(struct fragment *fragment, const struct excerpt *values,
              const struct shell_word *word)
{
    struct cursor in = {values->text.data, word->value.end, word->value.start + word->skip};
    for (char command = 0; (command = next_command(&in));) {
        if (command == 's' || command == 'y') {
            char delimiter = next_byte(&in);
            skip_delimited(&in, delimiter, command == 's');
            skip_delimited(&in, delimiter, false);
            /* A w that follows is read as the command, which does the same. */
            while (is_one_of(cursor_peek(&in, 0), "egpiImM0123456789"))
                if (next_byte(&in) == 'e')
                    match_eval(fragment, word);
        } else if (command == 'e') {
            match_eval(fragment, word);
            fragment_queue(fragment, LANGUAGE_SH, values, rest_of_line(&in));
        } else if (is_one_of(command, "rRwW")) {
            struct scan_span name = rest_of_line(&in);
            OWNED_MEMORY char *path = text_slice(in.code + name.start, name.end - name.start);
            match_path(fragment, path, word->source);
        } else if (is_one_of(command, "aic#")) {
            skip_delimited(&in, '\n', false);
        } else if (is_one_of(command, ":btT")) {
            cursor_skip(&in, " \t");
            in.at += name_size(in.code, in.size, in.at, '-');
        }
    }
}
