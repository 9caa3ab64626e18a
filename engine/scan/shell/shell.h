/* Reads a shell script as commands and words. It accepts anything, and runs nothing. */
#pragma once

#include "engine/scan/lexer.h"
#include "engine/scan/match/excerpt.h"
#include "engine/scan/words.h"

/* The reserved words that a command may follow. */
#define SHELL_KEYWORDS "if then elif else fi while until do done esac ! { }"

enum word_role {
    WORD_FILE, /* an operand that may name a file */
    WORD_TEXT, /* an option, pattern or message */
    WORD_PROGRAM,
    WORD_MODULE, /* a program that an interpreter finds, as after python -m */
    WORD_SCRIPT, /* a file that an interpreter runs */
    WORD_CODE,
    WORD_SED,    /* a script for sed */
    WORD_JOINED, /* code that goes on to the end of the command */
    WORD_ASSIGNMENT,
    WORD_READ,    /* < FILE */
    WORD_WRITTEN, /* > FILE, or curl -o FILE */
    WORD_INPUT,   /* the text of a here-document or here-string */
};

struct shell_word {
    struct scan_span source;
    /*
     * In the batch's values, before a NUL. Quotes are gone and $NAME stays. Of a longer expansion
     * an outline stays, with "_" for punctuation: $(curl_-s_x).
     */
    struct scan_span value;
    size_t skip;  /* bytes of the value before what the role describes, as in --file= */
    size_t words; /* of a program or of joined code: how many words are its own, with this one */
    enum word_role role;
    enum language language; /* of code or a script; of a program, what it runs from its input */
    bool literal;           /* the value's first byte was quoted, so it starts no expansion */
};

struct shell_words {
    struct shell_word *items;
    size_t count;
};

struct shell_command {
    struct scan_span arguments; /* indexes into the batch's lists */
    struct scan_span extras;
    int subshells;     /* 1 if one opens before this command, -1 if one closes */
    bool piped;        /* the next command reads its output */
    size_t background; /* where its "&" is, or NOWHERE */
};

/* Whole pipelines, with their here-documents. */
struct shell_batch {
    struct {
        struct shell_command *items;
        size_t count;
    } commands;
    struct shell_words arguments;
    struct shell_words extras; /* assignments and redirections */
    struct excerpt values;
};

static inline const char *shell_value(const struct shell_batch *batch,
                                      const struct shell_word *word)
{
    return batch->values.text.data + word->value.start;
}

/* Returns false to stop. */
typedef bool shell_visitor(void *context, const struct shell_batch *batch);

/*
 * Sets each byte's enum token_kind, and shows every command to `visit` (or NULL), those of a
 * substitution first. Returns where something is unclosed or too intricate, or NOWHERE.
 */
size_t shell_parse(enum language language, const char *code, size_t size, unsigned char *kinds,
                   shell_visitor *visit, void *context);
