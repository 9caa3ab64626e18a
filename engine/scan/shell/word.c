/* Shell words: quotes, escapes and expansions. `values` is NULL where only the marks matter. */
#include "engine/scan/shell/parser.h"

enum { DEPTH_LIMIT = 32, OUTLINE_LIMIT = 120, ARITHMETIC_LIMIT = 4096 };

static bool read_expansion(struct shell_parser *parser, struct excerpt *values, bool quoted);

static char peek(const struct shell_parser *parser, size_t ahead)
{
    return cursor_peek(&parser->in, ahead);
}

static bool more(const struct shell_parser *parser)
{
    return parser->in.at < parser->in.size;
}

void parser_mark(struct shell_parser *parser, size_t size, enum token_kind kind)
{
    size_t left = parser->in.size - parser->in.at;
    size = size < left ? size : left;
    memset(parser->kinds + parser->in.at, kind, size);
    parser->in.at += size;
}

void parser_lose(struct shell_parser *parser, size_t at)
{
    if (at < parser->lost)
        parser->lost = at;
}

/* Takes the bytes up to `end` into the value, but for NUL, which shells drop. */
static void keep_until(struct shell_parser *parser, size_t end, enum token_kind kind,
                       struct excerpt *values)
{
    while (parser->in.at < end) {
        const char *text = parser->in.code + parser->in.at;
        size_t size = strnlen(text, end - parser->in.at);
        if (values)
            excerpt_add(values, text, size, parser->in.at);
        parser_mark(parser, size ? size : 1, kind);
    }
}

/* Takes one byte, and those after it up to any of `stops`. */
static void keep_run(struct shell_parser *parser, const char *stops, enum token_kind kind,
                     struct excerpt *values)
{
    size_t end = parser->in.at + 1;
    while (end < parser->in.size &&
           (is_word(parser->in.code[end]) || !is_one_of(parser->in.code[end], stops)))
        end++;
    keep_until(parser, end, kind, values);
}

/* `escapable` is what a backslash protects here, or NULL for everything. */
static void read_escape(struct shell_parser *parser, const char *escapable, enum token_kind kind,
                        struct excerpt *values)
{
    char next = peek(parser, 1);
    if (next == '\n') {
        parser_mark(parser, 2, kind);
        return;
    }
    if (next && (!escapable || is_one_of(next, escapable)))
        parser_mark(parser, 1, kind);
    keep_until(parser, parser->in.at + 1, kind, values);
}

static void read_closer(struct shell_parser *parser, size_t opener, enum token_kind kind)
{
    if (!more(parser))
        parser_lose(parser, opener);
    parser_mark(parser, 1, kind);
}

/* Text in which only expansions and a few escapes count, up to `closer` (NUL for the end). */
static void read_expanding(struct shell_parser *parser, char closer, enum token_kind kind,
                           struct excerpt *values)
{
    while (more(parser) && (!closer || peek(parser, 0) != closer)) {
        if (read_expansion(parser, values, true))
            continue;
        if (peek(parser, 0) == '\\')
            read_escape(parser, closer ? "$`\\\"" : "$`\\", kind, values);
        else
            keep_run(parser, "$`\\\"", kind, values);
    }
}

static void read_c_string(struct shell_parser *parser, struct excerpt *values)
{
    while (more(parser) && peek(parser, 0) != '\'') {
        if (peek(parser, 0) != '\\') {
            keep_run(parser, "'\\", TOKEN_STRING, values);
            continue;
        }
        struct cursor after = parser->in;
        char c = cursor_unescape(&after);
        if (values)
            excerpt_add(values, &c, 1, parser->in.at);
        parser_mark(parser, after.at - parser->in.at, TOKEN_STRING);
    }
}

static bool read_quoted(struct shell_parser *parser, struct excerpt *values)
{
    size_t start = parser->in.at;
    bool dollar = peek(parser, 0) == '$' && parser->language == LANGUAGE_BASH;
    char quote = peek(parser, dollar);
    if (quote != '\'' && quote != '"')
        return false;
    parser_mark(parser, 1 + dollar, TOKEN_STRING);
    if (quote == '"')
        read_expanding(parser, '"', TOKEN_STRING, values);
    else if (dollar)
        read_c_string(parser, values);
    else
        keep_until(parser, cursor_find(&parser->in, '\''), TOKEN_STRING, values);
    read_closer(parser, start, TOKEN_STRING);
    return true;
}

static void read_substitution(struct shell_parser *parser)
{
    size_t start = parser->in.at;
    parser_mark(parser, 2, TOKEN_VARIABLE);
    parser_read_commands(parser, true);
    read_closer(parser, start, TOKEN_VARIABLE);
}

/* Inside backticks, the next level is written \`…\`. */
static void read_backticks(struct shell_parser *parser, const char *quote)
{
    size_t start = parser->in.at;
    parser_mark(parser, strlen(quote), TOKEN_VARIABLE);
    struct cursor end = parser->in;
    while (end.at < end.size && !cursor_sees(&end, quote))
        end.at += cursor_peek(&end, 0) == '\\' && end.at + 1 < end.size ? 2 : 1;
    bool outer = parser->in_backticks;
    parser->in_backticks = true;
    parser->in.size = end.at;
    parser_read_commands(parser, false);
    parser->in.size = end.size;
    parser->in_backticks = outer;
    parser_mark(parser, strlen(quote) - 1, TOKEN_VARIABLE);
    read_closer(parser, start, TOKEN_VARIABLE);
}

static void read_braces(struct shell_parser *parser, bool quoted)
{
    size_t start = parser->in.at;
    parser_mark(parser, 2, TOKEN_VARIABLE);
    while (more(parser) && peek(parser, 0) != '}') {
        bool plain = quoted && peek(parser, 0) == '\'' && parser->language == LANGUAGE_SH;
        if (!read_expansion(parser, NULL, quoted) && (plain || !read_quoted(parser, NULL)))
            parser_mark(parser, peek(parser, 0) == '\\' ? 2 : 1, TOKEN_VARIABLE);
    }
    read_closer(parser, start, TOKEN_VARIABLE);
}

/* Past the "))" that closes the "((" `ahead`, or 0: "((a) | b)" is two subshells. */
static size_t arithmetic_end(const struct shell_parser *parser, size_t ahead)
{
    if (peek(parser, ahead) != '(' || peek(parser, ahead + 1) != '(')
        return 0;
    size_t open = 1;
    for (size_t at = ahead + 2; at < ARITHMETIC_LIMIT && open < DEPTH_LIMIT && peek(parser, at);
         at++) {
        open += (peek(parser, at) == '(') - (peek(parser, at) == ')');
        if (open == 0)
            return peek(parser, at + 1) == ')' ? parser->in.at + at + 2 : 0;
    }
    return 0;
}

static bool read_arithmetic(struct shell_parser *parser, size_t ahead)
{
    size_t end = arithmetic_end(parser, ahead);
    if (end)
        parser_mark(parser, ahead + 2, TOKEN_NUMBER);
    while (parser->in.at < end)
        if (!read_expansion(parser, NULL, true))
            parser_mark(parser, 1, TOKEN_NUMBER);
    return end;
}

bool parser_read_arithmetic(struct shell_parser *parser)
{
    return parser->language == LANGUAGE_BASH && read_arithmetic(parser, 0);
}

/* An outline holds nothing that would run if the word were read again as code. */
static void add_outline(const struct shell_parser *parser, size_t start, const char *brackets,
                        struct excerpt *values)
{
    char outline[OUTLINE_LIMIT] = {brackets[0], brackets[1]};
    size_t size = 2;
    size_t at = start + (parser->in.code[start] == '`' ? 1 : 2);
    for (; at + 1 < parser->in.at && size < OUTLINE_LIMIT - 1; at++) {
        char c = parser->in.code[at];
        outline[size++] = (char)((is_word(c) && !(c & 0x80)) || c == '-' ? c : '_');
    }
    outline[size++] = brackets[2];
    if (values)
        excerpt_add(values, outline, size, start);
}

static bool read_variable(struct shell_parser *parser, struct excerpt *values)
{
    size_t size = 1;
    while (is_word(peek(parser, size)))
        size++;
    if (size == 1 && !is_one_of(peek(parser, 1), "@*#?$!-"))
        return false;
    keep_until(parser, parser->in.at + (size == 1 ? 2 : size), TOKEN_VARIABLE, values);
    return true;
}

static bool read_expansion(struct shell_parser *parser, struct excerpt *values, bool quoted)
{
    size_t start = parser->in.at;
    char c = peek(parser, 0);
    char next = peek(parser, 1);
    bool backticks = c == '`' || (c == '\\' && next == '`' && parser->in_backticks);
    bool process = !quoted && (c == '<' || c == '>') && next == '(';
    if (!backticks && !process && !(c == '$' && (next == '(' || next == '{')))
        return c == '$' && read_variable(parser, values);
    if (parser->depth == DEPTH_LIMIT) {
        parser_lose(parser, start);
        parser_mark(parser, parser->in.size, TOKEN_CODE);
        return true;
    }
    parser->depth++;
    if (backticks)
        read_backticks(parser, c == '`' ? "`" : "\\`");
    else if (next == '{')
        read_braces(parser, quoted);
    else if (process || !read_arithmetic(parser, 1))
        read_substitution(parser);
    parser->depth--;
    add_outline(parser, start, process ? "<()" : !backticks && next == '{' ? "${}" : "$()", values);
    return true;
}

bool parser_sees_word(const struct shell_parser *parser)
{
    char c = peek(parser, 0);
    if (c == '<' || c == '>')
        return peek(parser, 1) == '(';
    return more(parser) && (is_word(c) || !is_one_of(c, " \t\n;&|()"));
}

/* As in !(a|b) and @(a|b). */
static bool read_extended_glob(struct shell_parser *parser, struct excerpt *values)
{
    if (!is_one_of(peek(parser, 0), "?*+@") || peek(parser, 1) != '(')
        return false;
    keep_run(parser, ")$`\n", TOKEN_CODE, values);
    if (peek(parser, 0) == ')')
        keep_until(parser, parser->in.at + 1, TOKEN_CODE, values);
    return true;
}

struct shell_word parser_read_word(struct shell_parser *parser, struct excerpt *values)
{
    struct shell_word word = {.source.start = parser->in.at, .value.start = values->text.size};
    word.literal = is_one_of(peek(parser, 0), "'\\") ||
                   (peek(parser, 0) == '"' && !is_one_of(peek(parser, 1), "$`\""));
    while (parser_sees_word(parser)) {
        if (read_quoted(parser, values) || read_expansion(parser, values, false) ||
            read_extended_glob(parser, values))
            continue;
        if (peek(parser, 0) == '\\')
            read_escape(parser, NULL, TOKEN_CODE, values);
        else
            keep_run(parser, " \t\n;&|()<>'\"`$\\?*+@", TOKEN_CODE, values);
    }
    word.source.end = parser->in.at;
    word.value.end = values->text.size;
    excerpt_add(values, "", 1, parser->in.at);
    return word;
}

void parser_read_heredoc(struct shell_parser *parser, size_t end, bool expands,
                         struct excerpt *values)
{
    size_t size = parser->in.size;
    parser->in.size = end;
    if (expands)
        read_expanding(parser, '\0', TOKEN_HEREDOC, values);
    else
        keep_until(parser, end, TOKEN_HEREDOC, values);
    parser->in.size = size;
}
