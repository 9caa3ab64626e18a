/* The tables that drive the lexer. Lists of words have single spaces between them. */
#pragma once

#include <stdbool.h>

#include "engine/model/language.h"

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
