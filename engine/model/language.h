/* The languages that scripts are written in, and the ways to tell which one is meant. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum language {
    LANGUAGE_UNKNOWN,
    LANGUAGE_PYTHON,
    LANGUAGE_BASH,
    LANGUAGE_SH,
    LANGUAGE_JAVASCRIPT,
    LANGUAGE_PERL,
    LANGUAGE_RUBY,
    LANGUAGE_COUNT,
};

extern const char *const language_names[];

/* As in ".py". */
const char *language_extension(enum language language);

/* Each of these gives LANGUAGE_UNKNOWN where it cannot tell. */
enum language language_from_name(const char *name); /* or an alias, in any case: "Python3", "py" */
enum language language_from_path(const char *path);
enum language language_from_shebang(const char *code, size_t size);
/* Judges by the code alone, and always names a language. It runs regexes: not for the engine. */
enum language language_guess(const char *code, size_t size);

static inline bool language_is_shell(enum language language)
{
    return language == LANGUAGE_BASH || language == LANGUAGE_SH;
}
