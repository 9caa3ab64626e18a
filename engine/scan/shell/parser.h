/* What the two halves of the shell parser share: shell.c reads commands, shell_word.c words. */
#pragma once

#include "engine/scan/lexer.h"
#include "engine/scan/shell/shell.h"

struct shell_parser {
    struct cursor in;
    unsigned char *kinds;
    enum language language;
    shell_visitor *visit;
    void *context;
    size_t lost;
    int depth;
    bool in_backticks;
    bool stopped;
};

void parser_mark(struct shell_parser *parser, size_t size, enum token_kind kind);
void parser_lose(struct shell_parser *parser, size_t at);
/* Reads commands up to the end or, if `enclosed`, up to an unmatched ")". */
void parser_read_commands(struct shell_parser *parser, bool enclosed);

bool parser_sees_word(const struct shell_parser *parser);
/* Adds the word's value, and a NUL, to `values`. */
struct shell_word parser_read_word(struct shell_parser *parser, struct excerpt *values);
/* Reads the text of a here-document, which ends at `end`. */
void parser_read_heredoc(struct shell_parser *parser, size_t end, bool expands,
                         struct excerpt *values);
/* Reads ((…)) if that is what stands here. */
bool parser_read_arithmetic(struct shell_parser *parser);
