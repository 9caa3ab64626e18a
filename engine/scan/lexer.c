/* The lexer for every language but shell. A lex_ function returns false if it read nothing. */
#include "engine/scan/lexer.h"

#include "engine/scan/shell/shell.h"
#include "engine/scan/syntax.h"

enum { HEREDOC_LIMIT = 16 };

struct heredoc {
    struct scan_span word;
    bool raw;
    bool indented;
};

struct lexer {
    struct cursor in;
    const struct syntax *syntax;
    unsigned char *marks;
    bool opens[256];
    size_t error_at; /* the first place that could not be read, or NOWHERE */
    int depth;
    size_t brackets;
    struct scan_span last; /* the last token that was no comment */
    bool after_value;      /* it was a value, or a word */
    struct heredoc heredocs[HEREDOC_LIMIT];
    size_t heredoc_count;
};

static char peek(const struct lexer *lexer, size_t ahead)
{
    return cursor_peek(&lexer->in, ahead);
}

static char previous(const struct lexer *lexer)
{
    return (char)(lexer->in.at ? lexer->in.code[lexer->in.at - 1] : 0);
}

static void mark_until(struct lexer *lexer, size_t end, int kind)
{
    end = end < lexer->in.size ? end : lexer->in.size;
    int value = kind | lexer->depth << MARK_DEPTH_SHIFT;
    if (value != TOKEN_CODE)
        memset(lexer->marks + lexer->in.at, value, end - lexer->in.at);
    lexer->in.at = end;
}

static void mark(struct lexer *lexer, size_t size, int kind)
{
    mark_until(lexer, lexer->in.at + size, kind);
}

static void note_error(struct lexer *lexer, size_t at)
{
    if (at < lexer->error_at)
        lexer->error_at = at;
}

static size_t word_size(const struct lexer *lexer, size_t from)
{
    return name_size(lexer->in.code, lexer->in.size, lexer->in.at + from, lexer->syntax->name_byte);
}

static bool last_is(const struct lexer *lexer, const char *words)
{
    return words_have(words, lexer->in.code + lexer->last.start,
                      lexer->last.end - lexer->last.start);
}

/* Reads to the end of the script or of an interpolation, where `formatted` lets ":" end it too. */
static void lex_code(struct lexer *lexer, bool formatted);

/* Would a "/" here start a regex rather than divide? */
static bool expects_value(const struct lexer *lexer)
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

static void lex_interpolation(struct lexer *lexer, const struct quote *quote)
{
    size_t size = strlen(quote->interpolation);
    bool formatted = size == 1;
    if (formatted && peek(lexer, 1) == '{') {
        mark(lexer, 2, quote->kind);
    } else if (lexer->depth == MARK_DEPTH_LIMIT) {
        note_error(lexer, lexer->in.at);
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
    cursor_skip(&after, " \t\f");
    if (after.at < after.size && !is_one_of(cursor_peek(&after, 0), "\r\n#"))
        return;
    for (size_t at = start, size = 0; at < lexer->in.at; at += size) {
        size = run_size(lexer->marks, lexer->in.at, at);
        if (mark_depth(lexer->marks[at]) == 0)
            memset(lexer->marks + at, TOKEN_DOCSTRING, size);
    }
}

static void lex_string(struct lexer *lexer, const struct quote *quote, size_t prefix)
{
    size_t start = lexer->in.at;
    bool statement = lexer->syntax->docstrings && !lexer->depth && !lexer->brackets &&
                     (lexer->last.end == 0 || is_newline(lexer->in.code[lexer->last.start]));
    mark(lexer, prefix + strlen(quote->open), quote->kind | MARK_QUOTE);
    if (!(quote->close ? lex_contents(lexer, quote, 0) : lex_delimited(lexer, *quote)))
        note_error(lexer, start);
    if (quote->kind == MARK_PATTERN)
        mark(lexer, word_size(lexer, 0), MARK_PATTERN | MARK_QUOTE);
    if (statement)
        mark_docstring(lexer, start);
}

static const struct quote *find_quote(const struct lexer *lexer, size_t ahead)
{
    struct cursor in = {lexer->in.code, lexer->in.size, lexer->in.at + ahead};
    for (const struct quote *quote = lexer->syntax->quotes; quote->open; quote++) {
        if (!cursor_sees(&in, quote->open) || (quote->as_operand && !expects_value(lexer)))
            continue;
        if (quote->close || is_one_of(cursor_peek(&in, strlen(quote->open)), "([{<|!/\"'^~"))
            return quote;
    }
    return NULL;
}

/* This and the next are given the size of the word at the cursor. */
static bool lex_prefixed_string(struct lexer *lexer, size_t size)
{
    if (size > 2 || !is_one_of(peek(lexer, size), "\"'"))
        return false;
    struct quote quote = *find_quote(lexer, size);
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

static bool lex_named_string(struct lexer *lexer, size_t size)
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

static bool lex_heredoc_opener(struct lexer *lexer)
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
        note_error(lexer, lexer->in.at);
    else
        lexer->heredocs[lexer->heredoc_count++] = (struct heredoc){
            {word, word + size}, first == '\'', indented};
    mark_until(lexer, word + size + quoted, TOKEN_HEREDOC | MARK_QUOTE);
    return true;
}

static void lex_heredoc(struct lexer *lexer, const struct heredoc *heredoc)
{
    struct cursor after = lexer->in;
    size_t end = cursor_skip_heredoc(&after, after.code + heredoc->word.start,
                                     heredoc->word.end - heredoc->word.start,
                                     heredoc->indented ? " \t" : "");
    if (end == after.size)
        note_error(lexer, heredoc->word.start);
    lexer->in.size = end;
    if (!heredoc->raw)
        lex_contents(lexer, lexer->syntax->heredoc, 0);
    lexer->in.size = after.size;
    mark_until(lexer, after.at, TOKEN_HEREDOC);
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
    if (sigil == '?' && is_one_of(peek(lexer, 1), "\"'`/#%\\") && expects_value(lexer) &&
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
    const struct quote *quote = opens ? find_quote(lexer, 0) : NULL;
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
    lexer->last = (struct scan_span){start, lexer->in.at};
}

static void lex_newline(struct lexer *lexer)
{
    if (!lexer->syntax->free_form) {
        lexer->last = (struct scan_span){lexer->in.at, lexer->in.at + 1};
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
        lexer->last = (struct scan_span){at - 1, at};
    return true;
}

static void lex_code(struct lexer *lexer, bool formatted)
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

size_t lexer_mark(enum language language, const char *code, size_t size, unsigned char *marks)
{
    struct lexer lexer = {{code, size}, syntax_of(language), .error_at = NOWHERE};
    lexer.marks = memset(marks, TOKEN_CODE, size);
    for (const char *opener = lexer.syntax->openers; *opener; opener++)
        lexer.opens[(unsigned char)*opener] = true;
    if (cursor_sees(&lexer.in, "#!"))
        lex_comment(&lexer);
    lex_line_start(&lexer);
    lex_code(&lexer, false);
    return lexer.error_at;
}

static void mark_words(const char *keywords, const char *code, size_t size, unsigned char *kinds)
{
    /* For each first byte, a bit for each size of keyword: most names need no search. */
    uint32_t sizes[256] = {0};
    words_each (word, keywords)
        sizes[(unsigned char)*word] |= 1U << strcspn(word, " ");
    for (size_t start = 0; start < size; start++) {
        bool number = is_digit(code[start]);
        size_t end = start;
        while (end < size && kinds[end] == TOKEN_CODE &&
               (is_word(code[end]) ||
                (number && code[end] == '.' && end + 1 < size && is_digit(code[end + 1]))))
            end++;
        bool member = start > 0 && code[start - 1] == '.';
        if (number)
            memset(kinds + start, TOKEN_NUMBER, end - start);
        else if (sizes[(unsigned char)code[start]] >> (end - start) % 32 & 1 && !member &&
                 words_have(keywords, code + start, end - start))
            memset(kinds + start, TOKEN_KEYWORD, end - start);
        start = end;
    }
}

void lexer_classify(enum language language, const char *code, size_t size, unsigned char *kinds)
{
    if (size == 0)
        return;
    if (language == LANGUAGE_UNKNOWN) {
        memset(kinds, TOKEN_CODE, size);
    } else if (language_is_shell(language)) {
        shell_parse(language, code, size, kinds, NULL, NULL);
    } else {
        lexer_mark(language, code, size, kinds);
        for (size_t i = 0; i < size; i++)
            kinds[i] = mark_token(kinds[i]);
        mark_words(syntax_of(language)->keywords, code, size, kinds);
    }
}
