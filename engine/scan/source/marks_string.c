/* Strings, regexes and here-documents, in every language but shell. */
#include "engine/scan/source/marking.h"

static void lex_interpolation(struct lexer *lexer, const struct quote *quote)
{
    size_t size = strlen(quote->interpolation);
    bool formatted = size == 1;
    if (formatted && peek(lexer, 1) == '{') {
        mark(lexer, 2, quote->kind);
    } else if (lexer->depth == MARK_DEPTH_LIMIT) {
        lose(lexer, lexer->in.at);
        mark(lexer, size, quote->kind);
    } else {
        size_t brackets = take(lexer->brackets);
        lexer->depth++;
        mark(lexer, size, TOKEN_CODE);
        lexer->after_value = false;
        lex_code(lexer, formatted);
        mark(lexer, 1, TOKEN_CODE);
        lexer->depth--;
        lexer->brackets = brackets;
    }
}

static size_t escape_size(const struct lexer *lexer, const struct quote *quote)
{
    if (quote->kind == TOKEN_COMMENT || (peek(lexer, 1) == '{' && lexer->syntax->prefixes))
        return 1;
    return cursor_sees(&lexer->in, "\\\r\n") ? 3 : 2;
}

/* Past the byte at the cursor, and the words and blanks after it. */
static size_t prose_end(struct cursor in, char closer)
{
    for (in.at++; in.at < in.size && in.code[in.at] != closer; in.at++)
        if (!(is_word(in.code[in.at]) | (in.code[in.at] == ' ')))
            break;
    return in.at;
}

/* Reads up to and over the closing delimiter. `nests` is the bracket that it closes, or NUL. */
static bool lex_contents(struct lexer *lexer, const struct quote *quote, char nests)
{
    char inner = (quote->interpolation ? quote->interpolation : "")[0];
    size_t nested = 0;
    bool in_class = false;
    while (lexer->in.at < lexer->in.size) {
        char c = peek(lexer, 0);
        if (c == '\\' && quote->close[0] != '\\') {
            mark(lexer, escape_size(lexer, quote), quote->kind);
        } else if (c && c == inner && c != quote->close[0] &&
                   cursor_sees(&lexer->in, quote->interpolation)) {
            lex_interpolation(lexer, quote);
        } else if (c && c == quote->close[0] && !nested && !in_class &&
                   cursor_sees(&lexer->in, quote->close)) {
            mark(lexer, strlen(quote->close), quote->kind | MARK_QUOTE);
            return true;
        } else if (quote->one_line && is_newline(c)) {
            return false;
        } else {
            if (nests)
                nested += (c == nests) - (c == quote->close[0]);
            if (quote->classes && (c == '[' || c == ']'))
                in_class = c == '[';
            mark_until(lexer, prose_end(lexer->in, quote->close[0]), quote->kind);
        }
    }
    return false;
}

/* Reads a delimiter of the script's choosing, and the contents up to its partner. */
static bool lex_delimited(struct lexer *lexer, struct quote quote)
{
    static const char brackets[] = "([{<)]}>";
    while (is_blank(peek(lexer, 0)) || is_newline(peek(lexer, 0)))
        mark(lexer, 1, quote.kind | MARK_QUOTE);
    char open = peek(lexer, 0);
    const char *bracket = memchr(brackets, open, 4);
    char close[2] = {(bracket ? bracket + 4 : &open)[0]};
    bool second = take(quote.two_parts);
    quote.close = close;
    mark(lexer, 1, quote.kind | MARK_QUOTE);
    if (!lex_contents(lexer, &quote, (bracket ? bracket : "")[0]))
        return false;
    return !second || (bracket ? lex_delimited(lexer, quote) : lex_contents(lexer, &quote, 0));
}

/* A string that is a statement of its own. */
static void mark_docstring(struct lexer *lexer, size_t start)
{
    struct cursor after = lexer->in;
    while (is_blank(cursor_peek(&after, 0)))
        after.at++;
    if (after.at < after.size && !is_one_of(cursor_peek(&after, 0), "\r\n#"))
        return;
    for (size_t at = start, size = 0; at < lexer->in.at; at += size) {
        size = run_size(lexer->marks, lexer->in.at, at);
        if (mark_depth(lexer->marks[at]) == 0)
            memset(lexer->marks + at, TOKEN_DOCSTRING, size);
    }
}

void lex_string(struct lexer *lexer, const struct quote *quote, size_t prefix)
{
    size_t start = lexer->in.at;
    bool statement = lexer->syntax->docstrings && !lexer->depth && !lexer->brackets &&
                     (lexer->last.end == 0 || is_newline(lexer->in.code[lexer->last.start]));
    mark(lexer, prefix + strlen(quote->open), quote->kind | MARK_QUOTE);
    if (!(quote->close ? lex_contents(lexer, quote, 0) : lex_delimited(lexer, *quote)))
        lose(lexer, start);
    if (quote->kind == MARK_PATTERN)
        mark(lexer, word_size(lexer, 0), MARK_PATTERN | MARK_QUOTE);
    if (statement)
        mark_docstring(lexer, start);
}

const struct quote *lexer_find_quote(const struct lexer *lexer, size_t ahead)
{
    struct cursor in = {lexer->in.code, lexer->in.size, lexer->in.at + ahead};
    for (const struct quote *quote = lexer->syntax->quotes; quote->open; quote++) {
        if (!cursor_sees(&in, quote->open) || (quote->as_operand && !lexer_expects_value(lexer)))
            continue;
        if (quote->close || is_one_of(cursor_peek(&in, strlen(quote->open)), "([{<|!/\"'^~"))
            return quote;
    }
    return NULL;
}

bool lex_prefixed_string(struct lexer *lexer, size_t size)
{
    if (size > 2 || !is_one_of(peek(lexer, size), "\"'"))
        return false;
    struct quote quote = *lexer_find_quote(lexer, size);
    for (size_t i = 0; i < size; i++) {
        char letter = (char)(peek(lexer, i) | 0x20);
        if (!is_one_of(letter, lexer->syntax->prefixes))
            return false;
        if (letter == 'r')
            quote.kind = MARK_RAW;
        if (letter == 'f' || letter == 't')
            quote.interpolation = "{";
    }
    lex_string(lexer, &quote, size);
    return true;
}

bool lex_named_string(struct lexer *lexer, size_t size)
{
    const struct quote *quote = lexer->syntax->named_quotes;
    while (quote->open && !words_have(quote->open, lexer->in.code + lexer->in.at, size))
        quote++;
    if (!quote->open || last_is(lexer, "-> :: - * & sub"))
        return false;
    size_t gap = size;
    while (is_blank(peek(lexer, gap)) || is_newline(peek(lexer, gap)))
        gap++;
    char next = peek(lexer, gap);
    if (!next || is_word(next) || is_one_of(next, gap > size ? "#,=;)}" : ")}") ||
        (next == '=' && peek(lexer, gap + 1) == '>'))
        return false;
    lex_string(lexer, quote, 0);
    return true;
}

bool lex_heredoc_opener(struct lexer *lexer)
{
    if (!lexer->syntax->heredoc || !cursor_sees(&lexer->in, "<<"))
        return false;
    bool indented = is_one_of(peek(lexer, 2), "~-");
    size_t at = 2 + indented;
    at += peek(lexer, at) == ' ' && !lexer->after_value;
    char first = peek(lexer, at);
    bool quoted = is_one_of(first, "\"'`");
    size_t size = word_size(lexer, at + quoted);
    while (quoted && size < 80 && !is_one_of(peek(lexer, at + 1 + size), "\"'`\n"))
        size++;
    if (quoted ? peek(lexer, at + 1 + size) != first
               : !size || is_digit(first) || (!indented && first >= 'a'))
        return false;
    size_t word = lexer->in.at + at + quoted;
    if (lexer->heredoc_count == HEREDOC_LIMIT)
        lose(lexer, lexer->in.at);
    else
        lexer->heredocs[lexer->heredoc_count++] = (struct heredoc){
            {word, word + size}, first == '\'', indented};
    mark_until(lexer, word + size + quoted, TOKEN_HEREDOC | MARK_QUOTE);
    return true;
}

void lex_heredoc(struct lexer *lexer, const struct heredoc *heredoc)
{
    struct cursor after = lexer->in;
    size_t end = cursor_skip_heredoc(&after, after.code + heredoc->word.start,
                                     heredoc->word.end - heredoc->word.start,
                                     heredoc->indented ? " \t" : "");
    if (end == after.size)
        lose(lexer, heredoc->word.start);
    lexer->in.size = end;
    if (!heredoc->raw)
        lex_contents(lexer, lexer->syntax->heredoc, 0);
    lexer->in.size = after.size;
    mark_until(lexer, after.at, TOKEN_HEREDOC);
}
