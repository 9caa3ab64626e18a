/* What read_shell.c, which offers commands, shares with the files that follow what they do. */
#pragma once

#include "engine/base/file.h"
#include "engine/scan/match/fragment.h"
#include "engine/scan/shell/shell.h"

/* Of saved folders, and of written files. */
enum { REMEMBERED_LIMIT = 64 };

/* Where the script was before a subshell moved. */
struct saved_folder {
    int64_t subshells;
    char *folder;
};

/* A file that the script wrote out, and may go on to run. */
struct written_file {
    char *path;
    char *writer;        /* a program's name */
    struct excerpt text; /* empty unless the script spells it out */
};

struct shell_reader {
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

static inline const char *value_of(const struct shell_reader *reader, const struct shell_word *word)
{
    return shell_value(reader->batch, word) + word->skip;
}

static inline bool program_is(const struct shell_reader *reader, const struct shell_word *word,
                              const char *names)
{
    const char *name = path_name(value_of(reader, word));
    return words_have(names, name, strlen(name));
}

static inline char *resolve_path(const struct shell_reader *reader, const char *path)
{
    const struct scanner *scanner = reader->unit->scanner;
    return path_resolve(scanner->input->workspace, scanner->folder, path);
}

/* The program that does a command's work, behind any sudo or env; or NULL. */
const struct shell_word *shell_reader_main_program(const struct shell_reader *reader,
                                                   const struct shell_command *command);

/* These scan what is run as code: joined words, a sed script, a file, and a command's input. */
void shell_reader_run_joined(const struct shell_reader *reader, const struct shell_word *word);
void shell_reader_run_sed(const struct shell_reader *reader, const struct shell_word *word);
/* `language` is LANGUAGE_UNKNOWN where the file's own first line decides. */
void shell_reader_run_file(struct shell_reader *reader, const struct shell_word *word,
                           enum language language);
void shell_reader_run_input(struct shell_reader *reader, const struct shell_command *command,
                            enum language language);

void shell_reader_note_written(struct shell_reader *reader, const struct shell_command *command);
void written_file_free(struct written_file *file);

/* `change` is 1 where a subshell opens, and -1 where it closes and its moves are undone. */
void shell_reader_note_subshells(struct shell_reader *reader, int change);
void shell_reader_note_move(struct shell_reader *reader, const struct shell_command *command);
