/* Offers a shell script's commands, pipelines and paths to the rules, and follows code inside it.
 */
#include <limits.h>

#include "engine/base/file.h"
#include "engine/scan/shell.h"
#include "engine/scan/unit.h"

enum { REMEMBERED_LIMIT = 64 };

/* Where the script was before a subshell moved. */
struct saved_folder {
    int64_t subshells;
    char *folder;
};

/* A file that the script wrote out, and may go on to run. */
struct written_file {
    char *path;
    struct excerpt text;
};

struct reader {
    const struct unit *unit;
    const struct shell_batch *batch;
    struct buffer subject;
    int64_t subshells;
    struct {
        struct saved_folder *items;
        size_t count;
    } saved;
    struct {
        struct written_file *items;
        size_t count;
    } written;
};

#define each_word(word, list, span)                                                                \
    for (const struct shell_word *word = (list).items ? (list).items + (span).start : NULL;        \
         word && word < (list).items + (span).end; word++)

static const char *value_of(const struct reader *reader, const struct shell_word *word)
{
    return shell_value(reader->batch, word) + word->skip;
}

static bool is_program(const struct shell_word *word)
{
    return word->role == WORD_PROGRAM || word->role == WORD_MODULE;
}

static bool program_is(const struct reader *reader, const struct shell_word *word,
                       const char *names)
{
    const char *name = path_name(value_of(reader, word));
    return words_have(names, name, strlen(name));
}

/* The program that does a command's work, behind any sudo or env; or NULL. */
static const struct shell_word *main_program(const struct reader *reader,
                                             const struct shell_command *command)
{
    if (command->arguments.start == command->arguments.end)
        return NULL;
    const struct shell_word *word = reader->batch->arguments.items + command->arguments.start;
    const struct shell_word *end = reader->batch->arguments.items + command->arguments.end;
    while (word + word->words < end)
        word += word->words;
    return word;
}

static void add_subject_word(struct buffer *subject, const char *text)
{
    size_t start = subject->size;
    buffer_add_text(subject, *text ? text : "''");
    for (size_t at = start; at < subject->size; at++)
        if ((unsigned char)subject->data[at] <= ' ')
            subject->data[at] = '_';
    buffer_add_byte(subject, ' ');
}

static void add_subject_command(struct reader *reader, const struct shell_word *program)
{
    add_subject_word(&reader->subject, path_name(value_of(reader, program)));
    for (size_t i = 1; i < program->words; i++)
        add_subject_word(&reader->subject, shell_value(reader->batch, program + i));
}

static void offer_subject(struct reader *reader, enum context context, struct span where)
{
    unit_offer(reader->unit, context, reader->subject.data, reader->subject.size, where);
    reader->subject.size = 0;
}

static void join_words(const struct reader *reader, const struct shell_word *word, size_t count,
                       struct excerpt *joined)
{
    for (size_t i = 0; i < count; i++) {
        excerpt_add(joined, " ", i > 0, word[i].source.start);
        excerpt_add_part(joined, &reader->batch->values, word[i].value.start, word[i].value.end);
    }
}

static const struct shell_word *last_extra(const struct reader *reader,
                                           const struct shell_command *command, enum word_role role)
{
    const struct shell_word *last = NULL;
    each_word(word, reader->batch->extras, command->extras) last = word->role == role ? word : last;
    return last;
}

/* Adds what a command prints, where that is spelt out: echo's words, or cat's here-document. */
static void add_output(const struct reader *reader, const struct shell_command *command,
                       struct excerpt *text)
{
    const struct shell_word *program = main_program(reader, command);
    const struct shell_word *input = last_extra(reader, command, WORD_INPUT);
    if (program && input && program_is(reader, program, "cat tee")) {
        join_words(reader, input, 1, text);
    } else if (program && program_is(reader, program, "echo printf")) {
        size_t first = 1;
        while (first + 1 < program->words && is_one_of(value_of(reader, program + first)[0], "-%"))
            first++;
        join_words(reader, program + first, program->words - first, text);
    }
}

static void scan_whole(const struct reader *reader, enum language language,
                       const struct excerpt *text)
{
    if (text->text.size)
        unit_scan_inner(reader->unit, language, text, (struct span){0, text->text.size});
}

static char *resolve(const struct reader *reader, const char *path)
{
    const struct scanner *scanner = reader->unit->scanner;
    return path_resolve(scanner->input->workspace, scanner->folder, path);
}

static void remember_written(struct reader *reader, const struct shell_command *command)
{
    const struct shell_word *program = main_program(reader, command);
    const struct shell_word *file = last_extra(reader, command, WORD_WRITTEN);
    if (program && program->words > 1 && program_is(reader, program, "tee"))
        file = program + program->words - 1;
    if (!file || file->value.end - file->value.start < 2 ||
        text_starts(value_of(reader, file), "/dev/"))
        return;
    struct excerpt text = {0};
    add_output(reader, command, &text);
    if (!text.text.size) {
        excerpt_free(&text);
        return;
    }
    if (reader->written.count == REMEMBERED_LIMIT) {
        free(reader->written.items[0].path);
        excerpt_free(&reader->written.items[0].text);
        list_remove(&reader->written, 0);
    }
    *list_add(&reader->written) =
        (struct written_file){resolve(reader, value_of(reader, file)), text};
}

/* `language` is LANGUAGE_UNKNOWN where the file's own first line decides. */
static void run_file(struct reader *reader, const struct shell_word *word, enum language language)
{
    OWNED_MEMORY char *path = resolve(reader, value_of(reader, word));
    bool shown = false;
    list_each (file, &reader->written) {
        if (!text_equal(file->path, path))
            continue;
        if (!language)
            language = language_from_shebang(file->text.text.data, file->text.text.size);
        scan_whole(reader, language ? language : reader->unit->language, &file->text);
        excerpt_free(&file->text);
        shown = true;
    }
    if (!shown)
        unit_offer_unseen(reader->unit, value_of(reader, word), word->source);
}

static void run_input(struct reader *reader, const struct shell_command *command,
                      enum language language)
{
    const struct shell_word *input = last_extra(reader, command, WORD_INPUT);
    const struct shell_word *file = last_extra(reader, command, WORD_READ);
    if (input) {
        unit_scan_inner(reader->unit, language, &reader->batch->values, input->value);
    } else if (file) {
        run_file(reader, file, language);
    } else if (command > reader->batch->commands.items && command[-1].piped) {
        OWNED_EXCERPT struct excerpt text = {0};
        add_output(reader, command - 1, &text);
        scan_whole(reader, language, &text);
    }
}

static void change_folder(struct reader *reader, const struct shell_word *program)
{
    struct scanner *scanner = reader->unit->scanner;
    const char *target = value_of(reader, program + program->words - 1);
    if (program->words == 1) {
        target = "~";
        unit_offer_path(reader->unit, target, program->source);
    }
    OWNED_MEMORY char *folder = resolve(reader, target);
    size_t count = reader->saved.count;
    if (folder[0] == '$' || strlen(folder) >= PATH_MAX || count == REMEMBERED_LIMIT)
        return;
    if (reader->subshells &&
        (!count || reader->saved.items[count - 1].subshells < reader->subshells))
        *list_add(&reader->saved) = (struct saved_folder){reader->subshells, take(scanner->folder)};
    /* Where "cd -" or popd leads is not known, so it is taken to be the top. */
    text_replace(&scanner->folder, target[0] == '-' ? "." : folder);
}

static void count_subshells(struct reader *reader, int change)
{
    reader->subshells += change;
    size_t count = reader->saved.count;
    if (count && reader->saved.items[count - 1].subshells > reader->subshells) {
        free(reader->unit->scanner->folder);
        reader->unit->scanner->folder = reader->saved.items[--reader->saved.count].folder;
    }
}

static void read_program(struct reader *reader, const struct shell_command *command,
                         const struct shell_word *word)
{
    add_subject_command(reader, word);
    const struct shell_word *next = word + word->words;
    if (next < reader->batch->arguments.items + command->arguments.end && is_program(next))
        add_subject_word(&reader->subject, path_name(value_of(reader, next)));
    offer_subject(reader, CONTEXT_COMMAND,
                  (struct span){word->source.start, word[word->words - 1].source.end});
    if (word->role == WORD_MODULE)
        unit_offer_module(reader->unit, LANGUAGE_PYTHON, value_of(reader, word), word->source);
    else if (strchr(value_of(reader, word), '/'))
        run_file(reader, word, LANGUAGE_UNKNOWN);
    if (word->language)
        run_input(reader, command, word->language);
}

static void read_path(const struct reader *reader, const struct shell_word *word, const char *path)
{
    /* @FILE is how curl and compilers name a file. */
    path += path[0] == '@';
    bool inert =
        word->literal && path == shell_value(reader->batch, word) && is_one_of(*path, "~$");
    OWNED_MEMORY char *relative = inert ? text_format("./%s", path) : NULL;
    unit_offer_path(reader->unit, inert ? relative : path, word->source);
}

static void read_assignment(struct reader *reader, const struct shell_word *word)
{
    const char *equals = strchr(value_of(reader, word), '=');
    if (!equals)
        return;
    add_subject_word(&reader->subject, value_of(reader, word));
    offer_subject(reader, CONTEXT_COMMAND, word->source);
    /* Not lists such as PATH, nor separators such as IFS=/. */
    if (!strpbrk(equals, ": \n") && !text_equal(equals, "=/"))
        read_path(reader, word, equals + 1);
}

static void read_word(struct reader *reader, const struct shell_word *word)
{
    const struct shell_batch *batch = reader->batch;
    if (word->role == WORD_CODE) {
        unit_scan_inner(reader->unit, word->language, &batch->values,
                        (struct span){word->value.start + word->skip, word->value.end});
    } else if (word->role == WORD_JOINED) {
        OWNED_EXCERPT struct excerpt joined = {0};
        join_words(reader, word, word->words, &joined);
        scan_whole(reader, word->language, &joined);
    } else if (word->role == WORD_ASSIGNMENT) {
        read_assignment(reader, word);
    } else if (word->role != WORD_TEXT && word->role != WORD_INPUT) {
        read_path(reader, word, value_of(reader, word));
    }
    if (word->role == WORD_SCRIPT)
        run_file(reader, word, word->language);
}

static void read_command(struct reader *reader, const struct shell_command *command)
{
    count_subshells(reader, command->subshells);
    each_word(word, reader->batch->arguments, command->arguments)
    {
        if (is_program(word))
            read_program(reader, command, word);
        else
            read_word(reader, word);
    }
    each_word(word, reader->batch->extras, command->extras) read_word(reader, word);
    if (command->background != NOWHERE)
        unit_offer(reader->unit, CONTEXT_COMMAND, "& ", 2,
                   (struct span){command->background, command->background + 1});
    remember_written(reader, command);
    const struct shell_word *program = main_program(reader, command);
    if (program && program_is(reader, program, "popd"))
        text_replace(&reader->unit->scanner->folder, ".");
    if (program && program_is(reader, program, "cd pushd"))
        change_folder(reader, program);
}

/* Offers the pipeline from each of its commands on. */
static void read_pipeline(struct reader *reader, const struct shell_command *first,
                          const struct shell_command *last)
{
    OWNED_MEMORY size_t *starts = must_allocate(last - first + 1, sizeof *starts);
    size_t end = 0;
    for (const struct shell_command *command = first; command <= last; command++) {
        const struct shell_word *program = main_program(reader, command);
        starts[command - first] = reader->subject.size;
        buffer_add_text(&reader->subject, command > first ? "| " : "");
        if (program) {
            add_subject_command(reader, program);
            end = program[program->words - 1].source.end;
        }
    }
    for (const struct shell_command *command = first; command <= last; command++) {
        const struct shell_word *program = main_program(reader, command);
        for (size_t skip = 0; program && skip <= (command > first ? 2U : 0U); skip += 2) {
            size_t start = starts[command - first] + skip;
            unit_offer(reader->unit, CONTEXT_PIPELINE, reader->subject.data + start,
                       reader->subject.size - start, (struct span){program->source.start, end});
        }
    }
    reader->subject.size = 0;
}

static void read_batch(void *context, const struct shell_batch *batch)
{
    struct reader *reader = context;
    reader->batch = batch;
    const struct shell_command *first = batch->commands.items;
    list_each (command, &batch->commands) {
        if (reader->unit->scanner->out_of_time)
            return;
        read_command(reader, command);
        if (command->piped && command + 1 < batch->commands.items + batch->commands.count)
            continue;
        if (command > first)
            read_pipeline(reader, first, command);
        first = command + 1;
    }
}

void read_shell(const struct unit *unit)
{
    struct reader reader = {unit};
    unit_give_up(unit, shell_parse(unit->language, unit->code, unit->size, unit->marks, read_batch,
                                   &reader));
    list_each (saved, &reader.saved)
        free(saved->folder);
    list_each (file, &reader.written) {
        free(file->path);
        excerpt_free(&file->text);
    }
    free(reader.saved.items);
    free(reader.written.items);
    buffer_free(&reader.subject);
}
