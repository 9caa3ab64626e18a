/* Offers a shell script's commands, pipelines and paths to the rules. */
#include "engine/scan/shell/reader.h"

static bool is_program(const struct shell_word *word)
{
    return word->role == WORD_PROGRAM || word->role == WORD_MODULE;
}

const struct shell_word *shell_reader_main_program(const struct shell_reader *reader,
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

static void add_subject_command(struct shell_reader *reader, const struct shell_word *program)
{
    add_subject_word(&reader->subject, path_name(value_of(reader, program)));
    for (size_t i = 1; i < program->words; i++)
        add_subject_word(&reader->subject, shell_value(reader->batch, program + i));
}

static void offer_subject(struct shell_reader *reader, enum context context, struct span where)
{
    unit_offer(reader->unit, context, reader->subject.data, reader->subject.size, where);
    reader->subject.size = 0;
}

static void read_program(struct shell_reader *reader, const struct shell_command *command,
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
        shell_reader_run_file(reader, word, LANGUAGE_UNKNOWN);
    if (word->language)
        shell_reader_run_input(reader, command, word->language);
}

static void read_path(const struct shell_reader *reader, const struct shell_word *word,
                      const char *path)
{
    if (path[0] == '{' && !word->literal && strchr(path, ',')) {
        OWNED_MEMORY char *choices = text_slice(path + 1, strcspn(path + 1, "}"));
        for (char *rest = choices; rest;)
            unit_offer_path(reader->unit, strsep(&rest, ","), word->source);
    }
    /* @FILE is how curl and compilers name a file. */
    path += path[0] == '@';
    bool inert = word->literal && path == shell_value(reader->batch, word) &&
                 is_one_of(*path, "~$");
    OWNED_MEMORY char *relative = inert ? text_format("./%s", path) : NULL;
    unit_offer_path(reader->unit, inert ? relative : path, word->source);
}

static void read_assignment(struct shell_reader *reader, const struct shell_word *word)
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

static void read_word(struct shell_reader *reader, const struct shell_word *word)
{
    const struct shell_batch *batch = reader->batch;
    if (word->role == WORD_CODE) {
        unit_scan_inner(reader->unit, word->language, &batch->values,
                        (struct span){word->value.start + word->skip, word->value.end});
    } else if (word->role == WORD_JOINED) {
        shell_reader_run_joined(reader, word);
    } else if (word->role == WORD_SED) {
        shell_reader_run_sed(reader, word);
    } else if (word->role == WORD_ASSIGNMENT) {
        read_assignment(reader, word);
    } else if (word->role != WORD_TEXT && word->role != WORD_INPUT) {
        read_path(reader, word, value_of(reader, word));
    }
    if (word->role == WORD_SCRIPT)
        shell_reader_run_file(reader, word, word->language);
}

static void read_command(struct shell_reader *reader, const struct shell_command *command)
{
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
    shell_reader_note_subshells(reader, command->subshells);
    shell_reader_note_written(reader, command);
    shell_reader_note_move(reader, command);
}

/* Offers the pipeline from each of its commands on. */
static void read_pipeline(struct shell_reader *reader, const struct shell_command *first,
                          const struct shell_command *last)
{
    OWNED_MEMORY size_t *starts = must_allocate(last - first + 1, sizeof *starts);
    size_t end = 0;
    for (const struct shell_command *command = first; command <= last; command++) {
        const struct shell_word *program = shell_reader_main_program(reader, command);
        starts[command - first] = reader->subject.size;
        buffer_add_text(&reader->subject, command > first ? "| " : "");
        if (program) {
            add_subject_command(reader, program);
            end = program[program->words - 1].source.end;
        }
    }
    for (const struct shell_command *command = first; command <= last; command++) {
        const struct shell_word *program = shell_reader_main_program(reader, command);
        for (size_t skip = 0; program && skip <= (command > first ? 2U : 0U); skip += 2) {
            size_t start = starts[command - first] + skip;
            unit_offer(reader->unit, CONTEXT_PIPELINE, reader->subject.data + start,
                       reader->subject.size - start, (struct span){program->source.start, end});
        }
    }
    reader->subject.size = 0;
}

static bool read_batch(void *context, const struct shell_batch *batch)
{
    struct shell_reader *reader = context;
    reader->batch = batch;
    const struct shell_command *first = batch->commands.items;
    list_each (command, &batch->commands) {
        if (!unit_has_time(reader->unit, excerpt_origin(&batch->values, 0)))
            return false;
        read_command(reader, command);
        if (command->piped && command + 1 < batch->commands.items + batch->commands.count)
            continue;
        if (command > first)
            read_pipeline(reader, first, command);
        first = command + 1;
    }
    return true;
}

static void free_reader(struct shell_reader *reader)
{
    list_each (saved, &reader->saved)
        free(saved->folder);
    list_each (file, &reader->written)
        written_file_free(file);
    free(reader->saved.items);
    free(reader->written.items);
    buffer_free(&reader->subject);
}

void read_shell(const struct unit *unit)
{
    struct shell_reader reader = {unit};
    unit_give_up(unit, shell_parse(unit->language, unit->code, unit->size, unit->marks, read_batch,
                                   &reader));
    free_reader(&reader);
}
