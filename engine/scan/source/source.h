/* What the parts of the reader for Python, JavaScript, Perl and Ruby share. Places are offsets. */
#pragma once

#include "engine/base/map.h"
#include "engine/scan/match/match.h"
#include "engine/scan/syntax.h"

/* Stands for what only a run would tell: to a shell, a variable that can hold no command. */
#define UNKNOWN "$?"

enum { MEANING_LIMIT = 16, FILTER_BITS = 4096 };

struct binding {
    char *meanings[MEANING_LIMIT]; /* full names, as in "os.system" */
    size_t meaning_count;
    size_t value; /* where the string or list that it was last given starts, or 0 */
};

/* What names stand for. Scopes are ignored, and a new meaning joins the old: it cannot hide one. */
struct bindings {
    struct map by_name;
    size_t count;
    uint64_t filter[FILTER_BITS / 64];
};

struct bracket {
    size_t at;
    char opener; /* NUL outside all brackets */
    bool quiet;  /* its strings are no paths */
    bool types;  /* its names are types, unless they are called */
};

struct source_text {
    struct fragment *fragment;
    const struct syntax *syntax;
    const char *code;
    size_t size;
    unsigned char *marks;
    struct bindings bindings;
    struct buffer subject;
    const struct bracket *bracket; /* the innermost that is open */
    struct scan_span target;       /* the name, or {…}, before the last "=" */
    size_t assigned;               /* where the value after it starts */
    bool required; /* a name was bound to a module by a call, perhaps after its use */
};

/* The byte if it is code, else NUL. */
static inline char source_code_at(const struct source_text *source, size_t at)
{
    bool code = at < source->size && mark_kind(source->marks[at]) == TOKEN_CODE;
    return (char)(code ? source->code[at] : 0);
}

static inline bool source_string_at(const struct source_text *source, size_t at)
{
    return at < source->size && mark_token(source->marks[at]) == TOKEN_STRING;
}

size_t source_skip_gap(const struct source_text *source, size_t at, bool lines);

/* Past blanks, continuations and comments and, with `lines`, past line ends too. */
static inline size_t source_skip(const struct source_text *source, size_t at, bool lines)
{
    at += source_code_at(source, at) == ' ';
    char c = source_code_at(source, at);
    return (unsigned char)c > ' ' && c != '\\' ? at : source_skip_gap(source, at, lines);
}

/* The end of the name or variable at `at`; `at` itself if there is none. */
static inline size_t source_word_end(const struct source_text *source, size_t at)
{
    if (at >= source->size)
        return at;
    unsigned char mark = source->marks[at];
    if (mark_kind(mark) != TOKEN_CODE && mark_kind(mark) != TOKEN_VARIABLE)
        return at;
    at += mark_kind(mark) == TOKEN_VARIABLE;
    return at + name_size(source->code, source->size, at, source->syntax->name_byte);
}

/* Back over the blanks before `at`. */
size_t source_skip_back(const struct source_text *source, size_t at);
bool source_word_is(const struct source_text *source, size_t at, const char *words);
/* Adds the value (to NULL, nothing) of the string at `at`, and returns its end. */
size_t source_read_string(const struct source_text *source, size_t at, struct excerpt *value);

void bindings_free(struct bindings *bindings);
struct binding *bindings_find(const struct bindings *bindings, const char *name, size_t size);
/* False if there is no more room. */
bool bindings_add_meaning(struct bindings *bindings, const char *name, size_t size,
                          const char *meaning);
void bindings_set_value(struct bindings *bindings, const char *name, size_t size, size_t value);

/* imports.c: binds what import statements name, and marks them so that they are read no more. */
void source_read_imports(struct source_text *source);
/* Binds the last assignment's target, or each name in its braces, to a module or a member. */
void source_bind_target(struct source_text *source, const char *meaning);
/* Without the "node:" that it may start with. */
const char *source_module_name(const char *name);

/* arguments.c: reads the arguments after a name as paths, a command or code. */
void source_read_arguments(struct source_text *source, size_t at, enum argument_use use);

/* calls.c: matches the name at `at`, and returns its end. `member`: a "." stands before it. */
size_t source_read_name(struct source_text *source, size_t at, bool member, enum argument_use *use);
/* The size of the "." or its like at `at`, or 0. */
size_t source_separator_size(const struct source_text *source, size_t at);
