/* Tells code from comments and strings, for the rules and for syntax colours. */
#pragma once

#include "engine/base/text.h"
#include "engine/model/language.h"

enum token_kind {
    TOKEN_CODE,
    TOKEN_COMMENT,
    TOKEN_DOCSTRING,
    TOKEN_STRING,
    TOKEN_HEREDOC,
    TOKEN_KEYWORD,
    TOKEN_NUMBER,
    TOKEN_VARIABLE,
    TOKEN_COMMAND, /* a shell word in command position */
};

/* Sets kinds[i] to the enum token_kind of code[i], for each of the `size` bytes. */
void lexer_classify(enum language language, const char *code, size_t size, unsigned char *kinds);
/*
 * Gives each byte its mark (see syntax.h), in any language but shell. Keywords and numbers stay
 * TOKEN_CODE. Returns where a string has no end or nesting is too deep, or NOWHERE.
 */
size_t lexer_mark(enum language language, const char *code, size_t size, unsigned char *marks);

struct simple_command {
    struct strings words; /* without their quotes */
    bool is_piped;        /* it reads what the command before it prints */
};

struct simple_commands {
    struct simple_command *items;
    size_t count;
};

/*
 * Succeeds only if a shell script is nothing but simple commands in lists and pipes: no
 * substitution, expansion of variables, redirection, assignment, background job or compound
 * command.
 */
bool lexer_simple_commands(const char *code, size_t size, struct simple_commands *commands);
void simple_commands_free(struct simple_commands *commands);
