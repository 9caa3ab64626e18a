/* The shell parser: first words, then commands. `values` is NULL where only the kinds matter. */
#include "engine/scan/shell/shell.h"

#include "engine/scan/shell/programs.h"

struct shell_parser {
    struct cursor in;
    unsigned char *kinds;
    enum language language;
    shell_visitor *visit;
    void *context;
    size_t error_at; /* the first place that could not be read, or NOWHERE */
    int depth;
    bool in_backticks;
    bool stopped;
};

enum { DEPTH_LIMIT = 32, OUTLINE_LIMIT = 120, ARITHMETIC_LIMIT = 4096 };

static void read_commands(struct shell_parser *parser, bool enclosed);
static bool read_expansion(struct shell_parser *parser, struct excerpt *values, bool quoted);

static char peek(const struct shell_parser *parser, size_t ahead)
{
    return cursor_peek(&parser->in, ahead);
}

static bool more(const struct shell_parser *parser)
{
    return parser->in.at < parser->in.size;
}

static void mark(struct shell_parser *parser, size_t size, enum token_kind kind)
{
    size_t left = parser->in.size - parser->in.at;
    size = size < left ? size : left;
    memset(parser->kinds + parser->in.at, kind, size);
    parser->in.at += size;
}

static void note_error(struct shell_parser *parser, size_t at)
{
    if (at < parser->error_at)
        parser->error_at = at;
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
        mark(parser, size ? size : 1, kind);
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
        mark(parser, 2, kind);
        return;
    }
    if (next && (!escapable || is_one_of(next, escapable)))
        mark(parser, 1, kind);
    keep_until(parser, parser->in.at + 1, kind, values);
}

static void read_closer(struct shell_parser *parser, size_t opener, enum token_kind kind)
{
    if (!more(parser))
        note_error(parser, opener);
    mark(parser, 1, kind);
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
        mark(parser, after.at - parser->in.at, TOKEN_STRING);
    }
}

static bool read_quoted(struct shell_parser *parser, struct excerpt *values)
{
    size_t start = parser->in.at;
    bool dollar = peek(parser, 0) == '$' && parser->language == LANGUAGE_BASH;
    char quote = peek(parser, dollar);
    if (quote != '\'' && quote != '"')
        return false;
    mark(parser, 1 + dollar, TOKEN_STRING);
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
    mark(parser, 2, TOKEN_VARIABLE);
    read_commands(parser, true);
    read_closer(parser, start, TOKEN_VARIABLE);
}

/* Inside backticks, the next level is written \`…\`. */
static void read_backticks(struct shell_parser *parser, const char *quote)
{
    size_t start = parser->in.at;
    mark(parser, strlen(quote), TOKEN_VARIABLE);
    struct cursor end = parser->in;
    while (end.at < end.size && !cursor_sees(&end, quote))
        end.at += cursor_peek(&end, 0) == '\\' && end.at + 1 < end.size ? 2 : 1;
    bool outer = parser->in_backticks;
    parser->in_backticks = true;
    parser->in.size = end.at;
    read_commands(parser, false);
    parser->in.size = end.size;
    parser->in_backticks = outer;
    mark(parser, strlen(quote) - 1, TOKEN_VARIABLE);
    read_closer(parser, start, TOKEN_VARIABLE);
}

static void read_braces(struct shell_parser *parser, bool quoted)
{
    size_t start = parser->in.at;
    mark(parser, 2, TOKEN_VARIABLE);
    while (more(parser) && peek(parser, 0) != '}') {
        bool plain = quoted && peek(parser, 0) == '\'' && parser->language == LANGUAGE_SH;
        if (!read_expansion(parser, NULL, quoted) && (plain || !read_quoted(parser, NULL)))
            mark(parser, peek(parser, 0) == '\\' ? 2 : 1, TOKEN_VARIABLE);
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
        mark(parser, ahead + 2, TOKEN_NUMBER);
    while (parser->in.at < end)
        if (!read_expansion(parser, NULL, true))
            mark(parser, 1, TOKEN_NUMBER);
    return end;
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
    size_t size = 1 + name_size(parser->in.code, parser->in.size, parser->in.at + 1, 0);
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
        note_error(parser, start);
        mark(parser, parser->in.size, TOKEN_CODE);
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

static bool sees_word(const struct shell_parser *parser)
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

/* Adds the word's value, and a NUL, to `values`. */
static struct shell_word read_word(struct shell_parser *parser, struct excerpt *values)
{
    struct shell_word word = {.source.start = parser->in.at, .value.start = values->text.size};
    word.literal = is_one_of(peek(parser, 0), "'\\") ||
                   (peek(parser, 0) == '"' && !is_one_of(peek(parser, 1), "$`\""));
    while (sees_word(parser)) {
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

static void read_heredoc_text(struct shell_parser *parser, size_t end, bool expands,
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

/* The most commands, or words, that one pipeline may hold. */
enum { BATCH_LIMIT = 1 << 16 };

struct shell_heredoc {
    size_t extra; /* the word that holds its delimiter until its text is read */
    bool strips_tabs;
};

enum shell_context {
    IN_COMMAND,
    IN_CASE_HEAD,
    IN_CASE_PATTERN,
    IN_FUNCTION_HEAD,
    IN_TEST,
    IN_ARRAY
};

/* The script, or one substitution in it. */
struct shell_level {
    struct shell_parser *parser;
    struct shell_batch batch;
    struct shell_command command; /* the one being read */
    struct {
        struct shell_heredoc *items;
        size_t count;
    } heredocs;
    enum shell_context context;
    size_t parentheses;
};

static void mark_word(struct shell_level *level, const struct shell_word *word,
                      enum token_kind kind)
{
    unsigned char *kinds = level->parser->kinds;
    for (size_t at = word->source.start; at < word->source.end; at++)
        if (kinds[at] == TOKEN_CODE)
            kinds[at] = kind;
}

static bool has_arguments(const struct shell_level *level)
{
    return level->batch.arguments.count > level->command.arguments.start;
}

static void flush(struct shell_level *level)
{
    struct shell_batch *batch = &level->batch;
    struct shell_parser *parser = level->parser;
    if (parser->visit && batch->commands.count && !parser->visit(parser->context, batch))
        parser->stopped = true;
    batch->commands.count = batch->arguments.count = batch->extras.count = 0;
    batch->values.pieces.count = batch->values.text.size = 0;
    level->heredocs.count = 0;
    level->command = (struct shell_command){.background = NOWHERE};
}

static void end_command(struct shell_level *level)
{
    struct shell_batch *batch = &level->batch;
    struct shell_command *command = &level->command;
    command->arguments.end = batch->arguments.count;
    command->extras.end = batch->extras.count;
    if (has_arguments(level))
        programs_label(batch, command->arguments, level->parser->language);
    for (size_t i = command->arguments.start; i < command->arguments.end; i++) {
        const struct shell_word *word = &batch->arguments.items[i];
        if (word->role == WORD_PROGRAM)
            mark_word(level, word, TOKEN_COMMAND);
    }
    if (has_arguments(level) || command->extras.end > command->extras.start || command->piped ||
        command->subshells || command->background != NOWHERE)
        *list_add(&batch->commands) = *command;
    *command = (struct shell_command){.arguments.start = batch->arguments.count,
                                      .extras.start = batch->extras.count,
                                      .background = NOWHERE};
    size_t count = batch->commands.count;
    if (!level->heredocs.count && !(count && batch->commands.items[count - 1].piped))
        flush(level);
}

static void note_subshell(struct shell_level *level, int change)
{
    end_command(level);
    level->command.subshells = change;
    end_command(level);
}

static void read_heredocs(struct shell_level *level)
{
    struct shell_parser *parser = level->parser;
    struct excerpt *values = &level->batch.values;
    list_each (heredoc, &level->heredocs) {
        struct shell_word *word = &level->batch.extras.items[heredoc->extra];
        size_t size = word->value.end - word->value.start;
        bool expands = word->source.end - word->source.start == size;
        struct cursor after = parser->in;
        size_t end = cursor_skip_heredoc(&after, shell_value(&level->batch, word), size,
                                         heredoc->strips_tabs ? "\t" : "");
        if (end == after.size)
            note_error(parser, word->source.start);
        word->value.start = values->text.size;
        read_heredoc_text(parser, end, expands, values);
        word->value.end = values->text.size;
        excerpt_add(values, "", 1, end);
        mark(parser, after.at - end, TOKEN_HEREDOC);
    }
    level->heredocs.count = 0;
}

static void skip_blanks(struct shell_parser *parser)
{
    for (;;) {
        if (is_one_of(cursor_peek(&parser->in, 0), " \t"))
            mark(parser, 1, TOKEN_CODE);
        else if (cursor_sees(&parser->in, "\\\n"))
            mark(parser, 2, TOKEN_CODE);
        else
            return;
    }
}

static bool read_redirection(struct shell_level *level)
{
    static const struct {
        const char *text;
        enum word_role role;
    } operators[] = {
        {"<<<", WORD_INPUT},  {"<<-", WORD_INPUT}, {"<<", WORD_INPUT},   {"<>", WORD_WRITTEN},
        {"<&", WORD_READ},    {"<", WORD_READ},    {">>", WORD_WRITTEN}, {">|", WORD_WRITTEN},
        {">&", WORD_WRITTEN}, {">", WORD_WRITTEN},
    };
    struct shell_parser *parser = level->parser;
    struct cursor in = parser->in;
    in.at += parser->language == LANGUAGE_BASH && cursor_sees(&in, "&>");
    cursor_skip(&in, "0123456789");
    if (!is_one_of(cursor_peek(&in, 0), "<>") || cursor_peek(&in, 1) == '(')
        return false;
    size_t i = 0;
    while (!cursor_sees(&in, operators[i].text))
        i++;
    mark(parser, in.at + strlen(operators[i].text) - parser->in.at, TOKEN_CODE);
    skip_blanks(parser);
    struct shell_word word = read_word(parser, &level->batch.values);
    word.role = operators[i].role;
    if (word.role == WORD_INPUT && !cursor_sees(&in, "<<<"))
        *list_add(&level->heredocs) = (struct shell_heredoc){level->batch.extras.count,
                                                             cursor_sees(&in, "<<-")};
    *list_add(&level->batch.extras) = word;
    return true;
}

/* Does the word's source start with NAME=, NAME+= or NAME[…]=? */
static bool is_assignment(const struct shell_level *level, const struct shell_word *word)
{
    struct cursor in = {level->parser->in.code, word->source.end, word->source.start};
    in.at += name_size(in.code, in.size, in.at, 0);
    if (in.at > word->source.start && cursor_peek(&in, 0) == '[')
        in.at = cursor_find(&in, ']') + 1;
    return in.at > word->source.start && (cursor_sees(&in, "=") || cursor_sees(&in, "+="));
}

static bool word_is(const struct shell_level *level, const struct shell_word *word,
                    const char *words)
{
    return words_have(words, level->parser->in.code + word->source.start,
                      word->source.end - word->source.start);
}

/* A word where a command may start. False if it is the program's name. */
static bool take_leading_word(struct shell_level *level, struct shell_word *word)
{
    if (is_assignment(level, word)) {
        word->role = WORD_ASSIGNMENT;
        *list_add(&level->batch.extras) = *word;
        return true;
    }
    if (word_is(level, word, "case"))
        level->context = IN_CASE_HEAD;
    else if (word_is(level, word, "function"))
        level->context = IN_FUNCTION_HEAD;
    else if (!word_is(level, word, SHELL_KEYWORDS))
        return false;
    mark_word(level, word, TOKEN_KEYWORD);
    return true;
}

/* A word that is part of the grammar around commands. */
static void take_head_word(struct shell_level *level, const struct shell_word *word)
{
    if (level->context == IN_FUNCTION_HEAD) {
        level->context = IN_COMMAND;
    } else if (word_is(level, word, level->context == IN_CASE_HEAD ? "in" : "esac")) {
        level->context = level->context == IN_CASE_HEAD ? IN_CASE_PATTERN : IN_COMMAND;
        mark_word(level, word, TOKEN_KEYWORD);
    }
}

static void take_argument(struct shell_level *level, struct shell_word *word)
{
    const struct shell_word *first =
        has_arguments(level) ? &level->batch.arguments.items[level->command.arguments.start] : word;
    bool loop = word_is(level, first, "for select");
    size_t index = level->batch.arguments.count - level->command.arguments.start;
    if (loop && (index == 0 || (index <= 2 && word_is(level, word, "in do"))))
        mark_word(level, word, TOKEN_KEYWORD);
    if (index == 0 && level->parser->language == LANGUAGE_BASH && word_is(level, word, "[["))
        level->context = IN_TEST;
    if (level->context == IN_TEST && word_is(level, word, "]]"))
        level->context = IN_COMMAND;
    /* These have a command after them with no separator: for x do …, time { … */
    if (index && ((loop && index <= 2 && word_is(level, word, "do")) ||
                  (word_is(level, first, "time coproc") && word_is(level, word, "{"))))
        end_command(level);
    else
        *list_add(&level->batch.arguments) = *word;
}

static void read_command_word(struct shell_level *level)
{
    struct shell_parser *parser = level->parser;
    struct shell_word word = read_word(parser, &level->batch.values);
    bool opens_array = cursor_sees(&parser->in, "(") && parser->in.code[parser->in.at - 1] == '=';
    if (level->context == IN_ARRAY)
        *list_add(&level->batch.extras) = word;
    else if (level->context != IN_COMMAND && level->context != IN_TEST)
        take_head_word(level, &word);
    else if (has_arguments(level) || !take_leading_word(level, &word))
        take_argument(level, &word);
    if (opens_array && level->context == IN_COMMAND)
        level->context = IN_ARRAY;
}

/* After a name, "()" defines a function: the name is not a command. */
static bool read_function_parentheses(struct shell_level *level)
{
    struct cursor in = level->parser->in;
    in.at++;
    cursor_skip(&in, " \t\f");
    if (!cursor_sees(&in, ")"))
        return false;
    level->batch.arguments.count = level->command.arguments.start;
    mark(level->parser, in.at + 1 - level->parser->in.at, TOKEN_CODE);
    return true;
}

static void read_parenthesis(struct shell_level *level, bool opens)
{
    bool bash = level->parser->language == LANGUAGE_BASH;
    if (opens && ((bash && read_arithmetic(level->parser, 0)) || read_function_parentheses(level)))
        return;
    mark(level->parser, 1, TOKEN_CODE);
    if (opens || level->parentheses) {
        level->parentheses += opens ? 1 : -1;
        note_subshell(level, opens ? 1 : -1);
    }
}

static void read_separator(struct shell_level *level)
{
    struct cursor *in = &level->parser->in;
    char c = cursor_peek(in, 0);
    char next = cursor_peek(in, 1);
    bool doubled = next == c || next == '&';
    if (c == ';' && doubled)
        level->context = IN_CASE_PATTERN;
    if (c == '&' && !doubled)
        level->command.background = in->at;
    level->command.piped = c == '|' && next != '|';
    mark(level->parser, 1 + doubled, TOKEN_CODE);
    end_command(level);
}

static void read_operator(struct shell_level *level)
{
    struct shell_parser *parser = level->parser;
    char c = cursor_peek(&parser->in, 0);
    if (c == '\n') {
        mark(parser, 1, TOKEN_CODE);
        read_heredocs(level);
        if (level->context == IN_COMMAND)
            end_command(level);
    } else if (level->context != IN_COMMAND) {
        /* Patterns, tests and arrays have their own uses for operators. */
        if ((c == ')' && level->context != IN_TEST) || (c == ';' && level->context == IN_TEST))
            level->context = IN_COMMAND;
        mark(parser, 1, TOKEN_CODE);
    } else if (c == '(' || c == ')') {
        read_parenthesis(level, c == '(');
    } else {
        read_separator(level);
    }
}

static void read_token(struct shell_level *level)
{
    struct shell_parser *parser = level->parser;
    const struct shell_batch *batch = &level->batch;
    if (batch->commands.count + batch->arguments.count + batch->extras.count > BATCH_LIMIT) {
        note_error(parser, parser->in.at);
        end_command(level);
        flush(level);
    }
    if (cursor_sees(&parser->in, "#"))
        mark(parser, cursor_find(&parser->in, '\n') - parser->in.at, TOKEN_COMMENT);
    else if (level->context == IN_COMMAND && read_redirection(level))
        return;
    else if (sees_word(parser))
        read_command_word(level);
    else
        read_operator(level);
}

/* Reads commands up to the end or, if `enclosed`, up to an unmatched ")". */
static void read_commands(struct shell_parser *parser, bool enclosed)
{
    struct shell_level level = {parser, .command.background = NOWHERE};
    size_t start = parser->in.at;
    if (parser->depth)
        note_subshell(&level, 1);
    for (skip_blanks(parser); parser->in.at < parser->in.size; skip_blanks(parser)) {
        if (parser->stopped || (enclosed && !level.parentheses && level.context == IN_COMMAND &&
                                cursor_sees(&parser->in, ")")))
            break;
        read_token(&level);
    }
    if (level.context != IN_COMMAND)
        note_error(parser, start);
    end_command(&level);
    if (parser->depth)
        note_subshell(&level, -1);
    flush(&level);
    free(level.batch.commands.items);
    free(level.batch.arguments.items);
    free(level.batch.extras.items);
    excerpt_free(&level.batch.values);
    free(level.heredocs.items);
}

size_t shell_parse(enum language language, const char *code, size_t size, unsigned char *kinds,
                   shell_visitor *visit, void *context)
{
    struct shell_parser parser = {{code, size}, NULL,    language,
                                  visit,        context, .error_at = NOWHERE};
    parser.kinds = kinds;
    read_commands(&parser, false);
    return parser.error_at;
}
