#include "engine/scan/shell/reader.h"

#include <limits.h>

#include "engine/base/path.h"
#include "engine/scan/match/match.h"

/* Of saved folders, and of written files. */
enum { REMEMBERED_LIMIT = 64 };

#define span_each(word, list, span)                                                                \
    for (const struct shell_word *word = (list).items ? (list).items + (span).start : NULL;        \
         word && word < (list).items + (span).end; word++)

static const char *value_of(const struct shell_reader *reader, const struct shell_word *word)
{
    return shell_value(reader->batch, word) + word->skip;
}

static bool program_is(const struct shell_reader *reader, const struct shell_word *word,
                       const char *names)
{
    return words_list(names, path_name(value_of(reader, word)));
}

static char *resolve_path(const struct shell_reader *reader, const char *path)
{
    return path_resolve(reader->fragment->state->input->workspace, reader->fragment->folder, path);
}

/* The program that does a command's work, behind any sudo or env; or NULL. */
static const struct shell_word *main_program(const struct shell_reader *reader,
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

static void change_folder(struct shell_reader *reader, const struct shell_word *program)
{
    char **current = &reader->fragment->folder;
    const char *target = value_of(reader, program + program->words - 1);
    if (program->words == 1) {
        target = "~";
        match_path(reader->fragment, target, program->source);
    }
    OWNED_MEMORY char *folder = resolve_path(reader, target);
    size_t count = reader->saved.count;
    if (folder[0] == '$' || strlen(folder) >= PATH_MAX || count == REMEMBERED_LIMIT)
        return;
    if (reader->subshells &&
        (!count || reader->saved.items[count - 1].subshells < reader->subshells))
        *list_add(&reader->saved) = (struct saved_folder){reader->subshells, take(*current)};
    /* Where "cd -" or popd leads is not known, so it is taken to be the top. */
    text_replace(current, target[0] == '-' ? "." : folder);
}

/* `change` is 1 where a subshell opens, and -1 where it closes and its moves are undone. */
static void note_subshells(struct shell_reader *reader, int change)
{
    reader->subshells += change;
    size_t count = reader->saved.count;
    if (count && reader->saved.items[count - 1].subshells > reader->subshells) {
        free(reader->fragment->folder);
        reader->fragment->folder = reader->saved.items[--reader->saved.count].folder;
    }
}

static void note_move(struct shell_reader *reader, const struct shell_command *command)
{
    const struct shell_word *program = main_program(reader, command);
    if (program && program_is(reader, program, "popd"))
        text_replace(&reader->fragment->folder, ".");
    if (program && program_is(reader, program, "cd pushd"))
        change_folder(reader, program);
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
    span_each (word, reader->batch->extras, command->extras)
        last = word->role == role ? word : last;
    return last;
}

/* Adds what a command prints, where that is spelt out: echo's words, or cat's here-document. */
static void add_output(const struct shell_reader *reader, const struct shell_command *command,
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

static void queue_text(const struct shell_reader *reader, enum language language,
                       const struct excerpt *text)
{
    if (text->text.size)
        fragment_queue(reader->fragment, language, text, (struct scan_span){0, text->text.size});
}

static void written_file_free(struct written_file *file)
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
    const struct shell_word *program = main_program(reader, command);
    if (program_is(reader, program, "tee") && command > reader->batch->commands.items &&
        command[-1].piped)
        program = main_program(reader, command - 1) ?: program;
    file->writer = text_copy(path_name(value_of(reader, program)));
}

static void note_written(struct shell_reader *reader, const struct shell_command *command)
{
    const struct shell_word *program = main_program(reader, command);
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

/* `language` is LANGUAGE_UNKNOWN where the file's own first line decides. */
static void run_file(struct shell_reader *reader, const struct shell_word *word,
                     enum language language)
{
    OWNED_MEMORY char *path = resolve_path(reader, value_of(reader, word));
    list_each (file, &reader->written) {
        if (!text_equal(file->path, path))
            continue;
        /* To the rules, running a command's saved output is the same as piping it to a shell. */
        OWNED_MEMORY char *pipeline = text_format("%s | sh ", file->writer);
        match_subject(reader->fragment, CONTEXT_PIPELINE, pipeline, strlen(pipeline), word->source);
        if (!language)
            language = language_from_shebang(file->text.text.data, file->text.text.size);
        queue_text(reader, language ? language : reader->fragment->language, &file->text);
        excerpt_free(&file->text);
    }
    /* The write may have appended, or not have happened. */
    match_unseen(reader->fragment, value_of(reader, word), word->source);
}

static void run_input(struct shell_reader *reader, const struct shell_command *command,
                      enum language language)
{
    const struct shell_word *input = last_extra(reader, command, WORD_INPUT);
    const struct shell_word *file = last_extra(reader, command, WORD_READ);
    if (input) {
        fragment_queue(reader->fragment, language, &reader->batch->values, input->value);
    } else if (file) {
        run_file(reader, file, language);
    } else if (command > reader->batch->commands.items && command[-1].piped) {
        OWNED_EXCERPT struct excerpt text = {0};
        add_output(reader, command - 1, &text);
        queue_text(reader, language, &text);
    }
}

static void run_joined(const struct shell_reader *reader, const struct shell_word *word)
{
    OWNED_EXCERPT struct excerpt joined = {0};
    join_words(reader, word, word->words, &joined);
    queue_text(reader, word->language, &joined);
}

static bool is_program(const struct shell_word *word)
{
    return word->role == WORD_PROGRAM || word->role == WORD_MODULE;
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

static void match_and_clear(struct shell_reader *reader, enum rule_context context,
                            struct scan_span where)
{
    match_subject(reader->fragment, context, reader->subject.data, reader->subject.size, where);
    reader->subject.size = 0;
}

static void read_program(struct shell_reader *reader, const struct shell_command *command,
                         const struct shell_word *word)
{
    add_subject_command(reader, word);
    const struct shell_word *next = word + word->words;
    if (next < reader->batch->arguments.items + command->arguments.end && is_program(next))
        add_subject_word(&reader->subject, path_name(value_of(reader, next)));
    match_and_clear(reader, CONTEXT_COMMAND,
                    (struct scan_span){word->source.start, word[word->words - 1].source.end});
    if (word->role == WORD_MODULE)
        match_module(reader->fragment, LANGUAGE_PYTHON, value_of(reader, word), word->source);
    else if (strchr(value_of(reader, word), '/'))
        run_file(reader, word, LANGUAGE_UNKNOWN);
    if (word->language)
        run_input(reader, command, word->language);
}

static void read_path(const struct shell_reader *reader, const struct shell_word *word,
                      const char *path)
{
    if (path[0] == '{' && !word->literal && strchr(path, ',')) {
        OWNED_MEMORY char *choices = text_slice(path + 1, strcspn(path + 1, "}"));
        for (char *rest = choices; rest;)
            match_path(reader->fragment, strsep(&rest, ","), word->source);
    }
    /* @FILE is how curl and compilers name a file. */
    path += path[0] == '@';
    bool inert = word->literal && path == shell_value(reader->batch, word) &&
                 is_one_of(*path, "~$");
    OWNED_MEMORY char *relative = inert ? text_format("./%s", path) : NULL;
    match_path(reader->fragment, inert ? relative : path, word->source);
}

static void read_assignment(struct shell_reader *reader, const struct shell_word *word)
{
    const char *equals = strchr(value_of(reader, word), '=');
    if (!equals)
        return;
    add_subject_word(&reader->subject, value_of(reader, word));
    match_and_clear(reader, CONTEXT_COMMAND, word->source);
    /* Not lists such as PATH, nor separators such as IFS=/. */
    if (!strpbrk(equals, ": \n") && !text_equal(equals, "=/"))
        read_path(reader, word, equals + 1);
}

static void read_word(struct shell_reader *reader, const struct shell_word *word)
{
    const struct shell_batch *batch = reader->batch;
    if (word->role == WORD_CODE) {
        fragment_queue(reader->fragment, word->language, &batch->values,
                       (struct scan_span){word->value.start + word->skip, word->value.end});
    } else if (word->role == WORD_JOINED) {
        run_joined(reader, word);
    } else if (word->role == WORD_SED) {
        sed_read(reader->fragment, &batch->values, word);
    } else if (word->role == WORD_ASSIGNMENT) {
        read_assignment(reader, word);
    } else if (word->role != WORD_TEXT && word->role != WORD_INPUT) {
        read_path(reader, word, value_of(reader, word));
    }
    if (word->role == WORD_SCRIPT)
        run_file(reader, word, word->language);
}

void shell_reader_command(struct shell_reader *reader, const struct shell_command *command)
{
    span_each (word, reader->batch->arguments, command->arguments) {
        if (is_program(word))
            read_program(reader, command, word);
        else
            read_word(reader, word);
    }
    span_each (word, reader->batch->extras, command->extras)
        read_word(reader, word);
    if (command->background != NOWHERE)
        match_subject(reader->fragment, CONTEXT_COMMAND, "& ", 2,
                      (struct scan_span){command->background, command->background + 1});
    note_subshells(reader, command->subshells);
    note_written(reader, command);
    note_move(reader, command);
}

/* Matches the pipeline from each of its commands on. */
void shell_reader_pipeline(struct shell_reader *reader, const struct shell_command *first,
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
            match_subject(reader->fragment, CONTEXT_PIPELINE, reader->subject.data + start,
                          reader->subject.size - start,
                          (struct scan_span){program->source.start, end});
        }
    }
    reader->subject.size = 0;
}

void shell_reader_free(struct shell_reader *reader)
{
    list_each (saved, &reader->saved)
        free(saved->folder);
    list_each (file, &reader->written)
        written_file_free(file);
    free(reader->saved.items);
    free(reader->written.items);
    buffer_free(&reader->subject);
}
