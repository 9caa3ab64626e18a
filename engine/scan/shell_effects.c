/* What commands do that bears on later ones: moving about, writing files and running them. */
#include <limits.h>

#include "engine/scan/shell_reader.h"

enum { REMEMBERED_LIMIT = 64 };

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

static char *resolve(const struct shell_reader *reader, const char *path)
{
    const struct scanner *scanner = reader->unit->scanner;
    return path_resolve(scanner->input->workspace, scanner->folder, path);
}

static void remember_written(struct shell_reader *reader, const struct shell_command *command)
{
    const struct shell_word *program = shell_reader_main_program(reader, command);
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

void shell_reader_run_file(struct shell_reader *reader, const struct shell_word *word,
                           enum language language)
{
    OWNED_MEMORY char *path = resolve(reader, value_of(reader, word));

    list_each (file, &reader->written) {
        if (!text_equal(file->path, path))
            continue;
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

static void change_folder(struct shell_reader *reader, const struct shell_word *program)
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

static void count_subshells(struct shell_reader *reader, int change)
{
    reader->subshells += change;
    size_t count = reader->saved.count;
    if (count && reader->saved.items[count - 1].subshells > reader->subshells) {
        free(reader->unit->scanner->folder);
        reader->unit->scanner->folder = reader->saved.items[--reader->saved.count].folder;
    }
}

void shell_reader_run_joined(const struct shell_reader *reader, const struct shell_word *word)
{
    OWNED_EXCERPT struct excerpt joined = {0};
    join_words(reader, word, word->words, &joined);
    scan_whole(reader, word->language, &joined);
}

void shell_reader_note_effects(struct shell_reader *reader, const struct shell_command *command)
{
    count_subshells(reader, command->subshells);
    remember_written(reader, command);
    const struct shell_word *program = shell_reader_main_program(reader, command);
    if (program && program_is(reader, program, "popd"))
        text_replace(&reader->unit->scanner->folder, ".");
    if (program && program_is(reader, program, "cd pushd"))
        change_folder(reader, program);
}

void shell_reader_free(struct shell_reader *reader)
{
    list_each (saved, &reader->saved)
        free(saved->folder);
    list_each (file, &reader->written) {
        free(file->path);
        excerpt_free(&file->text);
    }
    free(reader->saved.items);
    free(reader->written.items);
    buffer_free(&reader->subject);
}
