/* The lexer for every language but shell. */
#include "engine/scan/source/marking.h"

bool lexer_expects_value(const struct lexer *lexer)
{
    /* Ruby's :/ is a symbol. */
    if (!lexer->after_value)
        return !lexer->syntax->bare_calls || previous(lexer) != ':';
    size_t word = lexer->last.start;
    char first = lexer->in.code[word];
    if (!is_word(first) || is_digit(first) || mark_kind(lexer->marks[word]) != TOKEN_CODE)
        return false;
    if (last_is(lexer, lexer->syntax->operators))
        return word == 0 || lexer->in.code[word - 1] != '.';
    /* `match /x/` is a call, and `a / b` and `a/b` divide. */
    return lexer->syntax->bare_calls && lexer->last.end < lexer->in.at &&
           !is_one_of(peek(lexer, 1), " =") && !last_is(lexer, lexer->syntax->definers);
}

static void lex_word(struct lexer *lexer, size_t size)
{
    if (lexer->syntax->prefixes && lex_prefixed_string(lexer, size))
        return;
    if (lexer->syntax->named_quotes && size <= 2 && lex_named_string(lexer, size))
        return;
    mark(lexer, size, TOKEN_CODE);
}

static bool lex_comment(struct lexer *lexer)
{
    bool shebang = lexer->in.at == 0 && cursor_sees(&lexer->in, "#!");
    if (!shebang && !cursor_sees(&lexer->in, lexer->syntax->comment))
        return false;
    const char *ends = lexer->syntax->comment_ends;
    size_t size = 0;
    for (size_t left = lexer->in.size - lexer->in.at; size < left; size++) {
        const char *at = lexer->in.code + lexer->in.at + size;
        if (*at == '\n' || (*at == '\r' && words_have(ends, at, 1)) ||
            (*at == '\xe2' && left - size >= 3 && words_have(ends, at, 3)))
            break;
    }
    mark(lexer, size, TOKEN_COMMENT);
    return true;
}

/* Also Ruby's ?" and its like, whose second byte opens nothing. */
static bool lex_variable(struct lexer *lexer)
{
    char sigil = peek(lexer, 0);
    if (sigil == '?' && is_one_of(peek(lexer, 1), "\"'`/#%\\") && lexer_expects_value(lexer) &&
        !is_word(previous(lexer))) {
        mark(lexer, peek(lexer, 1) == '\\' ? 3 : 2, MARK_PATTERN);
        return true;
    }
    if (!lexer->syntax->sigils || !is_one_of(sigil, lexer->syntax->sigils))
        return false;
    size_t size = 1 + (sigil == '$' && is_one_of(peek(lexer, 1), "#\"'`/\\,;.<>?!@&|(["));
    size += word_size(lexer, size);
    if (size > 1)
        mark(lexer, size, TOKEN_VARIABLE);
    return size > 1;
}

/* What only the start of a line can begin: here-documents, manuals and data. */
static void lex_line_start(struct lexer *lexer)
{
    const struct syntax *syntax = lexer->syntax;
    if (!syntax->heredoc)
        return;
    struct heredoc pending[HEREDOC_LIMIT];
    size_t count = take(lexer->heredoc_count);
    memcpy(pending, lexer->heredocs, count * sizeof *pending);
    for (size_t i = 0; i < count; i++)
        lex_heredoc(lexer, &pending[i]);
    struct cursor end = lexer->in;
    if (cursor_sees(&end, syntax->manual_open) && is_word(peek(lexer, 1))) {
        while (end.at < end.size && !cursor_sees(&end, syntax->manual_close))
            end.at = cursor_find(&end, '\n') + 1;
        mark_until(lexer, end.at < end.size ? cursor_find(&end, '\n') : end.size, TOKEN_DOCSTRING);
    } else if (words_have(syntax->data_markers, end.code + end.at,
                          cursor_find(&end, '\n') - end.at)) {
        mark_until(lexer, end.size, TOKEN_HEREDOC);
    }
}

static void lex_operator(struct lexer *lexer)
{
    char c = peek(lexer, 0);
    char next = peek(lexer, 1);
    bool doubled = next == c && is_one_of(c, "+-/:<&*");
    if (c == '(' || c == '[' || c == '{')
        lexer->brackets++;
    bool closes = c == ')' || c == ']' || c == '}';
    if (closes && lexer->brackets)
        lexer->brackets--;
    if (!doubled || (c != '+' && c != '-'))
        lexer->after_value = closes;
    if (c == '\\' && is_newline(next))
        mark(lexer, cursor_sees(&lexer->in, "\\\r\n") ? 3 : 2, TOKEN_CODE);
    else
        mark(lexer, doubled || (c == '-' && next == '>') ? 2 : 1, TOKEN_CODE);
}

static void lex_token(struct lexer *lexer)
{
    size_t start = lexer->in.at;
    bool opens = lexer->opens[(unsigned char)peek(lexer, 0)];
    if (opens && lex_comment(lexer))
        return;
    const struct quote *quote = opens ? lexer_find_quote(lexer, 0) : NULL;
    size_t word = word_size(lexer, 0);
    bool value = true;
    if (quote)
        lex_string(lexer, quote, 0);
    else if (word)
        lex_word(lexer, word);
    else
        value = opens && (lex_variable(lexer) || lex_heredoc_opener(lexer));
    if (quote && quote->kind == TOKEN_COMMENT)
        return;
    if (value)
        lexer->after_value = true;
    else
        lex_operator(lexer);
    lexer->last = (struct span){start, lexer->in.at};
}

static void lex_newline(struct lexer *lexer)
{
    if (!lexer->syntax->free_form) {
        lexer->last = (struct span){lexer->in.at, lexer->in.at + 1};
        lexer->after_value = false;
    }
    bool whole = peek(lexer, 0) == '\n';
    mark(lexer, 1, TOKEN_CODE);
    if (whole)
        lex_line_start(lexer);
}

/*
 * Moves to the next opener, or to the word that may be a string's prefix, and leaves `last` as
 * the byte of code before it. False at the end of the script.
 */
static bool skip_plain_code(struct lexer *lexer)
{
    static const signed char steps[256] = {
        ['('] = 1, ['['] = 1, ['{'] = 1, [')'] = -1, [']'] = -1, ['}'] = -1};
    const char *code = lexer->in.code;
    size_t start = lexer->in.at;
    size_t at = start;
    ptrdiff_t brackets = (ptrdiff_t)lexer->brackets;
    for (; at < lexer->in.size && !lexer->opens[(unsigned char)code[at]]; at++) {
        brackets += steps[(unsigned char)code[at]];
        brackets = brackets < 0 ? 0 : brackets;
    }
    if (at == lexer->in.size)
        return false;
    while (at > start && is_word(code[at - 1]))
        at--;
    lexer->brackets = brackets;
    lexer->in.at = at;
    while (at > start && is_blank(code[at - 1]))
        at--;
    if (at > start)
        lexer->last = (struct span){at - 1, at};
    return true;
}

void lex_code(struct lexer *lexer, bool formatted)
{
    while (lexer->in.at < lexer->in.size) {
        if (lexer->syntax->plain_code && !lexer->depth && !skip_plain_code(lexer))
            return;
        char c = lexer->in.code[lexer->in.at];
        if (is_blank(c))
            mark(lexer, run_size(lexer->in.code, lexer->in.size, lexer->in.at), TOKEN_CODE);
        else if (is_newline(c))
            lex_newline(lexer);
        else if (lexer->depth && !lexer->brackets && (c == '}' || (formatted && c == ':')))
            return;
        else
            lex_token(lexer);
    }
}

size_t marks_fill(enum language language, const char *code, size_t size, unsigned char *marks)
{
    struct lexer lexer = {{code, size}, syntax_of(language), .lost = NOWHERE};
    lexer.marks = memset(marks, TOKEN_CODE, size);
    for (const char *opener = lexer.syntax->openers; *opener; opener++)
        lexer.opens[(unsigned char)*opener] = true;
    if (cursor_sees(&lexer.in, "#!"))
        lex_comment(&lexer);
    lex_line_start(&lexer);
    lex_code(&lexer, false);
    return lexer.lost;
}
