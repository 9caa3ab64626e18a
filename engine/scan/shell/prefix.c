/*
 * The start of a shell command that a standing approval can cover. Approvals rest on this, so it
 * does not use the forgiving parser in shell.c: it accepts a short list of spellings that sh and
 * bash both read as plain words, and no other.
 */
#include "engine/scan/shell/prefix.h"

#include "engine/base/path.h"
#include "engine/base/tree.h"
#include "engine/scan/shell/programs.h"

enum { PREFIX_SCRIPT_LIMIT = 4096 };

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

static bool alters_shell(const char *name)
{
    const struct program *program = program_find(name);
    return words_list(SHELL_KEYWORDS " [[ ]] case function in", name) ||
           (program && program->alters_shell);
}

static bool add_word(struct cursor *in, struct strings *words)
{
    OWNED_BUFFER struct buffer word = {0};
    if (!read_word(in, &word))
        return false;
    const char *text = buffer_text(&word);
    if (words->count == 0 && (!*text || *text == '%' || strpbrk(text, "=*?") || alters_shell(text)))
        return false;
    /* Bash's printf -v, test -v and wait -p assign, or evaluate a subscript. */
    if (words->count && words_list("printf test [ wait", words->items[0]) && text[0] == '-' &&
        strpbrk(text, "vp"))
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

bool simple_commands_parse(const char *code, size_t size, struct simple_commands *commands)
{
    struct cursor in = {code, size};
    if (size <= PREFIX_SCRIPT_LIMIT && text_is_utf8(code, size) && read_commands(&in, commands))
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

/*
 * A prefix covers any further arguments, so only the programs below get one, and even they not with
 * an option that the table of programs says would run something else.
 */

/* These take a pipe's bytes as data. Others might take them as commands, as an editor does. */
static const char filters[] = "base64 cat cmp column comm cut diff egrep fgrep grep head jq md5sum "
                              "nl od paste rg sha256sum sort tac tail tee tr uniq wc xxd";
static const char utilities[] = "[ basename cd chmod cp date df dirname du echo false file ln ls "
                                "mkdir mv printf pwd readlink realpath rm rmdir seq sleep stat "
                                "test touch tree true uname which whoami";
/* These run the project's own code and settings. */
static const char project_tools[] = "black flake8 gmake make mypy pytest ruff tsc unittest";

static const struct {
    const char *programs;
    const char *verbs;
} subcommands[] = {
    {"git", "add blame branch checkout commit describe diff grep log ls-files merge mv reset "
            "restore rev-parse rm shortlog show stash status switch tag"},
    {"cargo", "bench build check clippy fmt run test"},
    {"go", "build fmt test vet"},
    {"npm pnpm yarn", "test"},
};

/* The name of an installed program, or "" for a path that could hold anything, such as ./ls. */
static const char *program_name(const char *word)
{
    const char *name = path_name(word);
    OWNED_MEMORY char *folder = text_slice(word, (size_t)(name - word));
    return !*folder || text_ends(folder, "/bin/") || text_ends(folder, "/.bin/") ? name : "";
}

static bool is_project_file(const char *word)
{
    return word && *word != '-' && !strpbrk(word, "*?") &&
           tree_path_is_plain(text_starts(word, "./") ? word + 2 : word);
}

static bool has_only_files(char *const *words)
{
    while (is_project_file(*words))
        words++;
    return !*words;
}

/* As in `python3 -m pytest`, `uv run pytest` and `npx tsc`: how many words come before the tool. */
static size_t launcher_length(const char *name, char *const *words)
{
    const struct program *program = program_find(name);
    const struct program *verb = words[1] ? program_find_verb(name, words[1]) : NULL;
    if ((program && words_list(program->modules, words[1])) ||
        (verb && verb->launches_tools && text_equal(words[1], "run")))
        return 2;
    return program && program->launches_tools && words_list(program->names, name);
}

/* As in `python3 manage.py`, where the rest is that script's business, and `node --test`. */
static size_t interpreter_length(const struct program *program, char *const *words)
{
    if (program->language == LANGUAGE_JAVASCRIPT && text_equal(words[1], "--test"))
        return has_only_files(words + 2) ? 2 : 0;
    bool is_script = is_project_file(words[1]) && language_from_path(words[1]) == program->language;
    return is_script && !language_is_shell(program->language) ? 2 : 0;
}

/* How many words make a safe prefix of this command; 0 if none do. */
static size_t prefix_length(const struct simple_command *command)
{
    char *const *words = command->words.items;
    const char *name = program_name(words[0]);
    const struct program *program = program_find(name);
    size_t launcher = launcher_length(name, words);
    if (command->is_piped && !words_list(filters, name))
        return 0;
    if (launcher > 0)
        return words_list(project_tools, words[launcher]) && !program_runs_others(words + launcher)
                   ? launcher + 1
                   : 0;
    if (program && program->language)
        return interpreter_length(program, words);
    if (program_runs_others(words))
        return 0;
    if (words_list("npm pnpm yarn", name) && text_equal(words[1], "run"))
        return words[2] && *words[2] != '-' && !text_equal(words[2], "env") ? 3 : 0;
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        if (words_list(subcommands[i].programs, name))
            return words_list(subcommands[i].verbs, words[1]) ? 2 : 0;
    }
    return words_list(filters, name) || words_list(utilities, name) ||
           words_list(project_tools, name);
}

/* "" if it has none. */
static char *prefix_of(const struct simple_command *command)
{
    struct buffer text = {0};
    for (size_t i = 0, length = prefix_length(command); i < length; i++) {
        buffer_add_text(&text, i ? " " : "");
        text_add_quoted(&text, command->words.items[i]);
    }
    return buffer_take(&text);
}

void scan_prefixes(const struct scan_input *input, struct strings *prefixes)
{
    OWNED(simple_commands_free) struct simple_commands commands = {0};
    if (!language_is_shell(input->language) ||
        !simple_commands_parse(input->code, input->size, &commands))
        return;
    list_each (command, &commands) {
        OWNED_MEMORY char *prefix = prefix_of(command);
        if (!strings_contain(prefixes, prefix))
            strings_add(prefixes, prefix);
    }
}
