/* Matches a shell script's commands, pipelines and paths, and follows what it writes and runs. */
#pragma once

#include "engine/scan/match/fragment.h"
#include "engine/scan/shell/shell.h"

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
    struct fragment *fragment;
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

void shell_reader_free(struct shell_reader *reader);
/* These read from reader->batch, and may queue nested code in the fragment. */
void shell_reader_command(struct shell_reader *reader, const struct shell_command *command);
void shell_reader_pipeline(struct shell_reader *reader, const struct shell_command *first,
                           const struct shell_command *last);
/* sed.c: reads a word of WORD_SED. */
void sed_read(struct fragment *fragment, const struct excerpt *values,
              const struct shell_word *word);
