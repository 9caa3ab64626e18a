/* Code that a shell script puts together and then runs: from words, from input or in a file. */
#include "engine/scan/shell/reader.h"

static void join_words(const struct shell_reader *reader, const struct shell_word *word,
                       size_t count, struct excerpt *joined)
{
    for (size_t i = 0; i < count; i++) {
        excerpt_add(joined, " ", i > 0, word[i].source.start);
        excerpt_add_part(joined, &reader->batch->values, word[i].value.start, word[i].value.end);
    }
}

static const struct shell_word *last_extra(const struct shell_reader *reader,
                                           const struct shell_command *command, enum word_role role)
{
    const struct shell_word *last = NULL;
    each_word(word, reader->batch->extras, command->extras) last = word->role == role ? word : last;
    return last;
}

/* Adds what a command prints, where that is spelt out: echo's words, or cat's here-document. */
static void add_output(const struct shell_reader *reader, const struct shell_command *command,
                       struct excerpt *text)
{
    const struct shell_word *program = shell_reader_main_program(reader, command);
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

static void scan_whole(const struct shell_reader *reader, enum language language,
                       const struct excerpt *text)
{
    if (text->text.size)
        unit_scan_inner(reader->unit, language, text, (struct span){0, text->text.size});
}

void written_file_free(struct written_file *file)
{
    free(file->path);
    free(file->writer);
    excerpt_free(&file->text);
}

/* Notes the text that a file is given, or else the command whose output it holds. */
static void remember(struct shell_reader *reader, const struct shell_command *command,
                     const char *path)
{
    if (strlen(path) < 2 || text_starts(path, "/dev/"))
        return;
    if (reader->written.count == REMEMBERED_LIMIT) {
        written_file_free(&reader->written.items[0]);
        list_remove(&reader->written, 0);
    }
    struct written_file *file = list_add(&reader->written);
    file->path = resolve_path(reader, path);
    add_output(reader, command, &file->text);
    const struct shell_word *program = shell_reader_main_program(reader, command);
    if (program_is(reader, program, "tee") && command > reader->batch->commands.items &&
        command[-1].piped)
        program = shell_reader_main_program(reader, command - 1) ?: program;
    file->writer = text_copy(path_name(value_of(reader, program)));
}

void shell_reader_note_written(struct shell_reader *reader, const struct shell_command *command)
{
    const struct shell_word *program = shell_reader_main_program(reader, command);
    if (!program)
        return;
    const struct shell_word *file = last_extra(reader, command, WORD_WRITTEN);
    if (program->words > 1 && program_is(reader, program, "tee"))
        file = program + program->words - 1;
    bool downloads = program_is(reader, program, "curl wget");
    for (size_t i = 1; downloads && i < program->words; i++) {
        const struct shell_word *word = program + i;
        if (word->role == WORD_WRITTEN)
            file = word;
        else if (strstr(value_of(reader, word), "://"))
            remember(reader, command, path_name(value_of(reader, word)));
    }
    if (file)
        remember(reader, command, value_of(reader, file));
}

void shell_reader_run_file(struct shell_reader *reader, const struct shell_word *word,
                           enum language language)
{
    OWNED_MEMORY char *path = resolve_path(reader, value_of(reader, word));
    list_each (file, &reader->written) {
        if (!text_equal(file->path, path))
            continue;
        /* To the rules, running a command's saved output is the same as piping it to a shell. */
        OWNED_MEMORY char *pipeline = text_format("%s | sh ", file->writer);
        unit_offer(reader->unit, CONTEXT_PIPELINE, pipeline, strlen(pipeline), word->source);
        if (!language)
            language = language_from_shebang(file->text.text.data, file->text.text.size);
        scan_whole(reader, language ? language : reader->unit->language, &file->text);
        excerpt_free(&file->text);
    }
    /* The write may have appended, or not have happened. */
    unit_offer_unseen(reader->unit, value_of(reader, word), word->source);
}

void shell_reader_run_input(struct shell_reader *reader, const struct shell_command *command,
                            enum language language)
{
    const struct shell_word *input = last_extra(reader, command, WORD_INPUT);
    const struct shell_word *file = last_extra(reader, command, WORD_READ);
    if (input) {
        unit_scan_inner(reader->unit, language, &reader->batch->values, input->value);
    } else if (file) {
        shell_reader_run_file(reader, file, language);
    } else if (command > reader->batch->commands.items && command[-1].piped) {
        OWNED_EXCERPT struct excerpt text = {0};
        add_output(reader, command - 1, &text);
        scan_whole(reader, language, &text);
    }
}

void shell_reader_run_joined(const struct shell_reader *reader, const struct shell_word *word)
{
    OWNED_EXCERPT struct excerpt joined = {0};
    join_words(reader, word, word->words, &joined);
    scan_whole(reader, word->language, &joined);
}
