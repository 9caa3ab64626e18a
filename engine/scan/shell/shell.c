/* Shell commands: lists, pipes, keywords and redirections. */
#include "engine/scan/shell/parser.h"
#include "engine/scan/shell/programs.h"

/* The most commands, or words, that one pipeline may hold. */
enum { BATCH_LIMIT = 1 << 16 };

struct heredoc {
    size_t extra; /* the word that holds its delimiter until its text is read */
    bool strips_tabs;
};

enum place { IN_COMMAND, IN_CASE_HEAD, IN_CASE_PATTERN, IN_FUNCTION_HEAD, IN_TEST, IN_ARRAY };

/* The script, or one substitution in it. */
struct level {
    struct shell_parser *parser;
    struct shell_batch batch;
    struct shell_command command; /* the one being read */
    struct {
        struct heredoc *items;
        size_t count;
    } heredocs;
    enum place place;
    size_t parentheses;
};

static void mark_word(struct level *level, const struct shell_word *word, enum token_kind kind)
{
    unsigned char *kinds = level->parser->kinds;
    for (size_t at = word->source.start; at < word->source.end; at++)
        if (kinds[at] == TOKEN_CODE)
            kinds[at] = kind;
}

static bool has_arguments(const struct level *level)
{
    return level->batch.arguments.count > level->command.arguments.start;
}

static void flush(struct level *level)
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

static void end_command(struct level *level)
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

static void note_subshell(struct level *level, int change)
{
    end_command(level);
    level->command.subshells = change;
    end_command(level);
}

static void read_heredocs(struct level *level)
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
            parser_lose(parser, word->source.start);
        word->value.start = values->text.size;
        parser_read_heredoc(parser, end, expands, values);
        word->value.end = values->text.size;
        excerpt_add(values, "", 1, end);
        parser_mark(parser, after.at - end, TOKEN_HEREDOC);
    }
    level->heredocs.count = 0;
}

static void skip_blanks(struct shell_parser *parser)
{
    for (;;) {
        if (is_one_of(cursor_peek(&parser->in, 0), " \t"))
            parser_mark(parser, 1, TOKEN_CODE);
        else if (cursor_sees(&parser->in, "\\\n"))
            parser_mark(parser, 2, TOKEN_CODE);
        else
            return;
    }
}

static bool read_redirection(struct level *level)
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
    while (is_digit(cursor_peek(&in, 0)))
        in.at++;
    if (!is_one_of(cursor_peek(&in, 0), "<>") || cursor_peek(&in, 1) == '(')
        return false;
    size_t i = 0;
    while (!cursor_sees(&in, operators[i].text))
        i++;
    parser_mark(parser, in.at + strlen(operators[i].text) - parser->in.at, TOKEN_CODE);
    skip_blanks(parser);
    struct shell_word word = parser_read_word(parser, &level->batch.values);
    word.role = operators[i].role;
    if (word.role == WORD_INPUT && !cursor_sees(&in, "<<<"))
        *list_add(&level->heredocs) = (struct heredoc){level->batch.extras.count,
                                                       cursor_sees(&in, "<<-")};
    *list_add(&level->batch.extras) = word;
    return true;
}

/* Does the word's source start with NAME=, NAME+= or NAME[…]=? */
static bool is_assignment(const struct level *level, const struct shell_word *word)
{
    struct cursor in = {level->parser->in.code, word->source.end, word->source.start};
    while (is_word(cursor_peek(&in, 0)))
        in.at++;
    if (in.at > word->source.start && cursor_peek(&in, 0) == '[')
        in.at = cursor_find(&in, ']') + 1;
    return in.at > word->source.start && (cursor_sees(&in, "=") || cursor_sees(&in, "+="));
}

static bool word_is(const struct level *level, const struct shell_word *word, const char *words)
{
    return words_have(words, level->parser->in.code + word->source.start,
                      word->source.end - word->source.start);
}

/* A word where a command may start. False if it is the program's name. */
static bool take_leading_word(struct level *level, struct shell_word *word)
{
    if (is_assignment(level, word)) {
        word->role = WORD_ASSIGNMENT;
        *list_add(&level->batch.extras) = *word;
        return true;
    }
    if (word_is(level, word, "case"))
        level->place = IN_CASE_HEAD;
    else if (word_is(level, word, "function"))
        level->place = IN_FUNCTION_HEAD;
    else if (!word_is(level, word, "if then elif else fi while until do done esac ! { }"))
        return false;
    mark_word(level, word, TOKEN_KEYWORD);
    return true;
}

/* A word that is part of the grammar around commands. */
static void take_head_word(struct level *level, const struct shell_word *word)
{
    if (level->place == IN_FUNCTION_HEAD) {
        level->place = IN_COMMAND;
    } else if (word_is(level, word, level->place == IN_CASE_HEAD ? "in" : "esac")) {
        level->place = level->place == IN_CASE_HEAD ? IN_CASE_PATTERN : IN_COMMAND;
        mark_word(level, word, TOKEN_KEYWORD);
    }
}

static void take_argument(struct level *level, struct shell_word *word)
{
    const struct shell_word *first =
        has_arguments(level) ? &level->batch.arguments.items[level->command.arguments.start] : word;
    bool loop = word_is(level, first, "for select");
    size_t index = level->batch.arguments.count - level->command.arguments.start;
    if (loop && (index == 0 || (index <= 2 && word_is(level, word, "in do"))))
        mark_word(level, word, TOKEN_KEYWORD);
    if (index == 0 && level->parser->language == LANGUAGE_BASH && word_is(level, word, "[["))
        level->place = IN_TEST;
    if (level->place == IN_TEST && word_is(level, word, "]]"))
        level->place = IN_COMMAND;
    /* These have a command after them with no separator: for x do …, time { … */
    if (index && ((loop && index <= 2 && word_is(level, word, "do")) ||
                  (word_is(level, first, "time coproc") && word_is(level, word, "{"))))
        end_command(level);
    else
        *list_add(&level->batch.arguments) = *word;
}

static void read_word(struct level *level)
{
    struct shell_parser *parser = level->parser;
    struct shell_word word = parser_read_word(parser, &level->batch.values);
    bool opens_array = cursor_sees(&parser->in, "(") && parser->in.code[parser->in.at - 1] == '=';
    if (level->place == IN_ARRAY)
        *list_add(&level->batch.extras) = word;
    else if (level->place != IN_COMMAND && level->place != IN_TEST)
        take_head_word(level, &word);
    else if (has_arguments(level) || !take_leading_word(level, &word))
        take_argument(level, &word);
    if (opens_array && level->place == IN_COMMAND)
        level->place = IN_ARRAY;
}

/* After a name, "()" defines a function: the name is not a command. */
static bool read_function_parentheses(struct level *level)
{
    struct cursor in = level->parser->in;
    in.at++;
    while (is_blank(cursor_peek(&in, 0)))
        in.at++;
    if (!cursor_sees(&in, ")"))
        return false;
    level->batch.arguments.count = level->command.arguments.start;
    parser_mark(level->parser, in.at + 1 - level->parser->in.at, TOKEN_CODE);
    return true;
}

static void read_parenthesis(struct level *level, bool opens)
{
    if (opens && (parser_read_arithmetic(level->parser) || read_function_parentheses(level)))
        return;
    parser_mark(level->parser, 1, TOKEN_CODE);
    if (opens || level->parentheses) {
        level->parentheses += opens ? 1 : -1;
        note_subshell(level, opens ? 1 : -1);
    }
}

static void read_separator(struct level *level)
{
    struct cursor *in = &level->parser->in;
    char c = cursor_peek(in, 0);
    char next = cursor_peek(in, 1);
    bool doubled = next == c || next == '&';
    if (c == ';' && doubled)
        level->place = IN_CASE_PATTERN;
    if (c == '&' && !doubled)
        level->command.background = in->at;
    level->command.piped = c == '|' && next != '|';
    parser_mark(level->parser, 1 + doubled, TOKEN_CODE);
    end_command(level);
}

static void read_operator(struct level *level)
{
    struct shell_parser *parser = level->parser;
    char c = cursor_peek(&parser->in, 0);
    if (c == '\n') {
        parser_mark(parser, 1, TOKEN_CODE);
        read_heredocs(level);
        if (level->place == IN_COMMAND)
            end_command(level);
    } else if (level->place != IN_COMMAND) {
        /* Patterns, tests and arrays have their own uses for operators. */
        if ((c == ')' && level->place != IN_TEST) || (c == ';' && level->place == IN_TEST))
            level->place = IN_COMMAND;
        parser_mark(parser, 1, TOKEN_CODE);
    } else if (c == '(' || c == ')') {
        read_parenthesis(level, c == '(');
    } else {
        read_separator(level);
    }
}

static void read_token(struct level *level)
{
    struct shell_parser *parser = level->parser;
    const struct shell_batch *batch = &level->batch;
    if (batch->commands.count + batch->arguments.count + batch->extras.count > BATCH_LIMIT) {
        parser_lose(parser, parser->in.at);
        end_command(level);
        flush(level);
    }
    if (cursor_sees(&parser->in, "#"))
        parser_mark(parser, cursor_find(&parser->in, '\n') - parser->in.at, TOKEN_COMMENT);
    else if (level->place == IN_COMMAND && read_redirection(level))
        return;
    else if (parser_sees_word(parser))
        read_word(level);
    else
        read_operator(level);
}

void parser_read_commands(struct shell_parser *parser, bool enclosed)
{
    struct level level = {parser, .command.background = NOWHERE};
    size_t start = parser->in.at;
    if (parser->depth)
        note_subshell(&level, 1);
    for (skip_blanks(parser); parser->in.at < parser->in.size; skip_blanks(parser)) {
        if (parser->stopped || (enclosed && !level.parentheses && level.place == IN_COMMAND &&
                                cursor_sees(&parser->in, ")")))
            break;
        read_token(&level);
    }
    if (level.place != IN_COMMAND)
        parser_lose(parser, start);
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
    struct shell_parser parser = {{code, size}, NULL, language, visit, context, .lost = NOWHERE};
    parser.kinds = kinds;
    parser_read_commands(&parser, false);
    return parser.lost;
}
