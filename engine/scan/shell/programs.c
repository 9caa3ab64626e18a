#include "engine/scan/shell/programs.h"

#include "engine/base/file.h"

/* One program's arguments, as they are read. */
struct reading {
    struct shell_batch *batch;
    struct shell_word *word; /* the next one */
    struct shell_word *end;
    enum language shell;
    bool nested; /* in the command of a find -exec */
    const struct program *program;
    enum word_role operand;   /* what the next operand is */
    struct shell_word *first; /* the first operand, once it is read */
    bool options_over;
};

/* Options that take a pattern or a message in any program. */
static const char common_texts[] = "--exclude --include --exclude-dir --ignore --filter --format "
                                   "--delimiter --separator --field-separator --regexp --message";

static void label_command(struct reading reading);

static const char *next_value(const struct reading *reading)
{
    return shell_value(reading->batch, reading->word);
}

static enum language code_language(const struct reading *reading)
{
    return reading->program->language ? reading->program->language : reading->shell;
}

static void label(struct reading *reading, enum word_role role, size_t skip)
{
    reading->word->role = role;
    reading->word->skip = skip;
    reading->word->language = code_language(reading);
    reading->word++;
}

/* Notes what an option does to the operands. Returns its value's role, or -1 if it takes none. */
static int apply_option(struct reading *reading, const char *option, size_t size)
{
    const struct program *program = reading->program;
    bool code = words_have(program->codes, option, size);
    if (code || words_have(program->instead, option, size)) {
        reading->operand = program->rest;
        /* As in grep FILE -e PATTERN. */
        if (reading->first && (program->first == WORD_TEXT || program->first == WORD_SED))
            reading->first->role = program->rest;
    }
    if (words_have(program->inlines, option, size))
        reading->operand = WORD_CODE;
    if (code)
        return program->first == WORD_SED ? WORD_SED : WORD_CODE;
    if (words_have(program->outputs, option, size))
        return WORD_WRITTEN;
    if (words_have(program->modules, option, size))
        return WORD_MODULE;
    if (words_have(program->texts, option, size) || words_have(common_texts, option, size))
        return WORD_TEXT;
    return words_have(program->files, option, size) ? WORD_FILE : -1;
}

static void label_inner_command(struct reading *reading)
{
    struct reading inner = *reading;
    for (; reading->word < reading->end; reading->word++) {
        const char *text = next_value(reading);
        if (text_equal(text, ";") ||
            (text_equal(text, "+") &&
             text_equal(shell_value(reading->batch, reading->word - 1), "{}")))
            break;
    }
    inner.end = reading->word;
    inner.nested = true;
    label_command(inner);
}

/* Labels an option and its value. False if that value is a command, where reading goes on. */
static bool label_option(struct reading *reading)
{
    const char *text = next_value(reading);
    size_t size = strcspn(text, "=");
    if (!reading->nested && words_have(reading->program->commands, text, size)) {
        label(reading, WORD_TEXT, 0);
        label_inner_command(reading);
        return true;
    }
    int role = apply_option(reading, text, size);
    size_t skip = size + (text[size] == '=');
    bool cluster = text[1] != '-' && !reading->program->long_options;
    for (size_t i = 1; role < 0 && cluster && is_word(text[i]); i++) {
        role = apply_option(reading, (char[]){'-', text[i]}, 2);
        skip = i + 1;
    }
    if (role < 0) {
        /* An unknown option may hold a file, as in --output=/x and -I/x. */
        skip = text[size] ? size + 1 : 2;
        label(reading, text[size] || (cluster && text[2] == '/') ? WORD_FILE : WORD_TEXT, skip);
        return true;
    }
    if (!text[skip]) {
        label(reading, WORD_TEXT, 0);
        skip = 0;
    }
    if (reading->word < reading->end && role == WORD_MODULE) {
        reading->word->role = WORD_MODULE;
        reading->word->skip = skip;
        return false;
    }
    if (reading->word < reading->end)
        label(reading, role, skip);
    return true;
}

/* False if the operand is a command, where reading goes on. */
static bool label_operand(struct reading *reading)
{
    const char *text = next_value(reading);
    enum word_role role = reading->operand;
    size_t name = name_size(text, strlen(text), 0, '-');
    size_t skip = name && text[name] == '=' ? name + 1 : 0;
    if (role == WORD_PROGRAM && skip) {
        label(reading, WORD_ASSIGNMENT, 0);
        return true;
    }
    if (role == WORD_PROGRAM)
        return false;
    /* As in BSD's sed -i '', and awk's FS=/. */
    if ((role == WORD_SED && !*text) || (skip && reading->program->assigns)) {
        label(reading, WORD_TEXT, 0);
        return true;
    }
    if (role == WORD_JOINED) {
        reading->word->words = reading->end - reading->word;
        label(reading, WORD_JOINED, 0);
        while (reading->word < reading->end)
            label(reading, WORD_TEXT, 0);
        return true;
    }
    reading->first = reading->first ? reading->first : reading->word;
    bool alias = role == WORD_CODE && reading->program->rest == WORD_CODE;
    label(reading, role, role == WORD_FILE || alias ? skip : 0);
    reading->operand = reading->program->rest;
    reading->options_over |= role == WORD_SCRIPT;
    return true;
}

/* Also takes the verb of a program that is listed with one. */
static const struct program *find_program(struct reading *reading, const char *name)
{
    static const struct program unlisted = {0};
    const char *verb = reading->word < reading->end ? next_value(reading) : "";
    const struct program *program = program_find_verb(name, verb);
    if (program)
        reading->word++->role = WORD_TEXT;
    else
        program = program_find(name);
    return program ? program : &unlisted;
}

static bool reads_code_from_input(const struct reading *reading, const struct shell_word *name)
{
    if (reading->program->first != WORD_SCRIPT)
        return false;
    for (const struct shell_word *word = name + 1; word < reading->end; word++) {
        const char *text = shell_value(reading->batch, word);
        if (word->role == WORD_SCRIPT)
            return words_have("- /dev/stdin /dev/fd/0", text, strlen(text));
        if (word->role == WORD_CODE || word->role == WORD_MODULE)
            return false;
    }
    return true;
}

/* Labels a program and its own arguments, and stops at the command that it runs, if any. */
static void label_program(struct reading *reading)
{
    struct shell_word *name = reading->word++;
    if (name->role != WORD_MODULE)
        name->role = WORD_PROGRAM;
    reading->program = find_program(reading,
                                    path_name(shell_value(reading->batch, name) + name->skip));
    reading->operand = reading->program->first;
    reading->first = NULL;
    reading->options_over = false;
    for (bool own = true; own && reading->word < reading->end;) {
        const char *text = next_value(reading);
        if (reading->options_over || text[0] != '-' || !text[1]) {
            own = label_operand(reading);
        } else if (text_equal(text, "--")) {
            label(reading, WORD_TEXT, 0);
            reading->options_over = true;
        } else {
            own = label_option(reading);
        }
    }
    name->words = reading->word - name;
    if (reads_code_from_input(reading, name))
        name->language = code_language(reading);
}

static void label_command(struct reading reading)
{
    while (reading.word < reading.end)
        label_program(&reading);
}

void programs_label(struct shell_batch *batch, struct span arguments, enum language shell)
{
    struct shell_word *words = batch->arguments.items;
    label_command((struct reading){batch, words + arguments.start, words + arguments.end, shell});
}
