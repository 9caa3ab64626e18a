/* The start of a shell command that a standing approval can cover. */
#include "engine/scan/scan.h"

#include <string.h>

#include "engine/base/file.h"
#include "engine/base/tree.h"
#include "engine/scan/lexer.h"
#include "engine/scan/shell/programs.h"

enum { PREFIX_SCRIPT_LIMIT = 4096 };

/*
 * A prefix covers any further arguments, so only the programs below get one, and even they not with
 * an option that the table of programs says would run something else.
 */

/* These take what a pipe gives them as data. Others might take it as commands, as an editor does.
 */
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

static bool is_listed(const char *list, const char *word)
{
    return word && words_have(list, word, strlen(word));
}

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
    if ((program && is_listed(program->modules, words[1])) ||
        (is_listed("uv poetry pipenv pdm hatch", name) && text_equal(words[1], "run")))
        return 2;
    return text_equal(name, "npx");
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
    if (command->is_piped && !is_listed(filters, name))
        return 0;
    if (launcher > 0)
        return is_listed(project_tools, words[launcher]) && !program_runs_others(words + launcher)
                   ? launcher + 1
                   : 0;
    if (program && program->language)
        return interpreter_length(program, words);
    if (program_runs_others(words))
        return 0;
    if (is_listed("npm pnpm yarn", name) && text_equal(words[1], "run"))
        return words[2] && *words[2] != '-' && !text_equal(words[2], "env") ? 3 : 0;
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        if (is_listed(subcommands[i].programs, name))
            return is_listed(subcommands[i].verbs, words[1]) ? 2 : 0;
    }
    return is_listed(filters, name) || is_listed(utilities, name) || is_listed(project_tools, name);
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
    if (!language_is_shell(input->language) || input->size > PREFIX_SCRIPT_LIMIT ||
        !lexer_simple_commands(input->code, input->size, &commands))
        return;
    list_each (command, &commands) {
        OWNED_MEMORY char *prefix = prefix_of(command);
        if (!strings_contain(prefixes, prefix))
            strings_add(prefixes, prefix);
    }
}
