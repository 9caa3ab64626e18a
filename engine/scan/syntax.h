/* The tables that drive the lexer, and its marks. Lists of words have single spaces in between. */
#pragma once

#include "engine/scan/lexer.h"
#include "engine/scan/words.h"

/* A mark is one byte for each of the script: an enum token_kind, with more detail. */
enum {
    /* Kinds of TOKEN_STRING. */
    MARK_RAW = TOKEN_COMMAND + 1, /* backslashes stand for themselves */
    MARK_PATTERN,                 /* a regex or a list of words */
    MARK_SHELL,                   /* a command, as in backticks */

    MARK_KIND = 0x0f,
    MARK_QUOTE = 0x10, /* a string's delimiter or prefix */
    /* The top bits count the strings whose interpolations hold this byte. */
    MARK_DEPTH_SHIFT = 5,
    MARK_DEPTH_LIMIT = 7,
};

static inline int mark_kind(unsigned char mark)
{
    return mark & MARK_KIND;
}

static inline int mark_depth(unsigned char mark)
{
    return mark >> MARK_DEPTH_SHIFT;
}

static inline enum token_kind mark_token(unsigned char mark)
{
    return mark_kind(mark) > TOKEN_COMMAND ? TOKEN_STRING : (enum token_kind)mark_kind(mark);
}

struct quote {
    const char *open;
    const char *close;         /* NULL: the byte after `open` is the delimiter */
    int kind;                  /* a mark's kind */
    const char *interpolation; /* starts code that runs up to a matching "}" */
    bool one_line;
    bool two_parts;  /* as in s/a/b/ */
    bool as_operand; /* only where a value may start, for it is also an operator */
    bool classes;    /* the delimiter may stand between [ and ] */
};

/* An expression whose value is known well enough without running it. */
struct constant {
    const char *spelling;
    const char *value;
};

struct syntax {
    const char *keywords;
    const char *operators;      /* the words that a value may follow */
    const char *definers;       /* the words that a new name follows */
    const char *type_tests;     /* the words after which a name is only looked at */
    const char *mock_members;   /* members that only a mock of a function has */
    const char *openers;        /* may start a comment, string, variable or continuation */
    const char *comment;        /* up to the end of the line */
    const char *comment_ends;   /* line ends other than \n, as a list of words */
    const char *manual_open;    /* starts a comment when a line starts with it and a letter */
    const char *manual_close;   /* starts the last line of that comment */
    const char *data_markers;   /* lines after which nothing is code */
    const char *prefixes;       /* letters before a quote: r is raw, and f and t interpolate */
    const char *sigils;         /* start a variable */
    const char *separators;     /* between the parts of a name */
    const struct quote *quotes; /* longest first; ends with one that has no `open` */
    const struct quote *named_quotes; /* those that `open` with a word */
    const struct quote *heredoc;
    const struct constant *constants;  /* ends with one that has no spelling */
    const char *globals;               /* names that may stand before any built-in one */
    const char *const *module_endings; /* make a file's name of a module's; ends with NULL */
    bool dotted_modules;
    bool relative_modules; /* only "./x" and its like are files of the workspace */
    bool quoted_members;   /* a["b"] is a.b */
    bool plain_code;       /* an opener always opens, whatever tokens stand before it */
    bool docstrings;
    bool annotations;
    bool free_form;  /* an expression goes on past the end of a line */
    char name_byte;  /* one more byte that a name may hold */
    char joiner;     /* the operator that joins strings */
    bool bare_calls; /* arguments need no parentheses */
};

const struct syntax *syntax_of(enum language language);
