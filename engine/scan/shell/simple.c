/*
 * Standing approvals rest on this, so it shares nothing with the forgiving parser in shell.c: it
 * accepts a short list of spellings that sh and bash both read as plain words, and no other.
 */
#include "engine/scan/lexer.h"
#include "engine/scan/words.h"

/* Keywords, and the builtins that change how later commands are read or what they mean. */
static const char not_simple[] =
    "! [[ ]] { } case coproc do done elif else esac fi for function if in select then time until "
    "while . alias bind builtin command compgen complete declare enable eval exec export fc "
    "getopts hash jobs let local mapfile read readarray readonly set shopt source trap typeset "
    "unset";

static bool is_control(char c)
{
    return ((unsigned char)c < ' ' && c != '\n' && c != '\t') || c == 0x7f;
}

static bool read_quoted(struct cursor *in, struct buffer *word)
{
    char quote = in->code[in->at++];
    for (char c = 0; (c = cursor_peek(in, 0)) != quote; in->at++) {
        char next = cursor_peek(in, 1);
        if (is_control(c))
            return false;
        if (quote == '"' && (c == '`' || (c == '$' && next != '"') || (c == '\\' && next == '\n')))
            return false;
        if (quote == '"' && c == '\\' && is_one_of(next, "$`\"\\"))
            c = in->code[++in->at];
        buffer_add_byte(word, c);
    }
    in->at++;
    return true;
}

/*
 * As in tests/test_*.py. Below a named folder, and not after a part's leading dot, what a glob
 * matches cannot be an option, a hidden file or "..".
 */
static bool may_glob(const struct buffer *word)
{
    const char *slash = word->size ? memrchr(word->data, '/', word->size) : NULL;
    return slash && is_word(word->data[0]) && slash[1] != '.';
}

/* "~" expands at the start of a word, and in bash after "=" and ":" too. */
static bool is_plain(char c, const struct buffer *word)
{
    if (c == '~')
        return word->size && !memchr(word->data, '=', word->size < 256 ? word->size : 256) &&
               word->size < 256;
    if (c == '*' || c == '?')
        return may_glob(word);
    return (is_word(c) && !(c & 0x80)) || is_one_of(c, "-+=.,:/@%^");
}

static bool read_word(struct cursor *in, struct buffer *word)
{
    while (in->at < in->size && !is_one_of(cursor_peek(in, 0), " \t\n;&|")) {
        char c = cursor_peek(in, 0);
        char next = cursor_peek(in, 1);
        if (c == '\'' || c == '"') {
            if (!read_quoted(in, word))
                return false;
        } else if (c == '\\' && next >= ' ' && next <= '~') {
            buffer_add_byte(word, next);
            in->at += 2;
        } else if (is_plain(c, word)) {
            buffer_add_byte(word, in->code[in->at++]);
        } else {
            return false;
        }
    }
    return true;
}

static bool add_word(struct cursor *in, struct strings *words)
{
    OWNED_BUFFER struct buffer word = {0};
    if (!read_word(in, &word))
        return false;
    const char *text = buffer_text(&word);
    if (words->count == 0 &&
        (!*text || *text == '%' || strpbrk(text, "=*?") || words_have(not_simple, text, word.size)))
        return false;
    /* Bash's printf -v, test -v and wait -p assign, or evaluate a subscript. */
    if (words->count &&
        words_have("printf test [ wait", words->items[0], strlen(words->items[0])) &&
        text[0] == '-' && strpbrk(text, "vp"))
        return false;
    strings_add(words, text);
    return true;
}

static bool skip_comment(struct cursor *in)
{
    for (size_t end = cursor_find(in, '\n'); in->at < end; in->at++)
        if (is_control(in->code[in->at]))
            return false;
    return true;
}

/* Reads words up to an operator or the end of the line. */
static bool read_command(struct cursor *in, struct strings *words)
{
    while (in->at < in->size && !is_one_of(cursor_peek(in, 0), "\n;&|")) {
        if (is_one_of(cursor_peek(in, 0), " \t"))
            in->at++;
        else if (cursor_sees(in, "\\\n"))
            in->at += 2;
        else if (!(cursor_sees(in, "#") ? skip_comment(in) : add_word(in, words)))
            return false;
    }
    return true;
}

static bool read_commands(struct cursor *in, struct simple_commands *commands)
{
    bool command_due = true;
    bool is_piped = false;
    while (in->at < in->size) {
        OWNED_STRINGS struct strings words = {0};
        if (!read_command(in, &words))
            return false;
        char separator = cursor_peek(in, 0);
        bool doubled = cursor_sees(in, "&&") || cursor_sees(in, "||");
        if ((separator == '&' && !doubled) || (!words.count && is_one_of(separator, ";&|")))
            return false;
        in->at += 1 + doubled;
        if (words.count) {
            *list_add(commands) = (struct simple_command){take(words), is_piped};
            is_piped = separator == '|' && !doubled;
            command_due = is_one_of(separator, "&|");
        }
    }
    return !command_due;
}

bool lexer_simple_commands(const char *code, size_t size, struct simple_commands *commands)
{
    enum { SIZE_LIMIT = 65536 };
    struct cursor in = {code, size};
    if (size <= SIZE_LIMIT && text_is_utf8(code, size) && read_commands(&in, commands))
        return true;
    simple_commands_free(commands);
    return false;
}

void simple_commands_free(struct simple_commands *commands)
{
    list_each (command, commands)
        strings_free(&command->words);
    free(commands->items);
    *commands = (struct simple_commands){0};
}
