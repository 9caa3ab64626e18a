/* What read_shell.c, which offers commands, shares with shell_effects.c, which follows them. */
#pragma once

#include "engine/base/file.h"
#include "engine/scan/shell.h"
#include "engine/scan/unit.h"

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

/* Notes the folder that a command moves to, and the file that it writes. */
void shell_reader_note_effects(struct shell_reader *reader, const struct shell_command *command);
void shell_reader_free(struct shell_reader *reader);
