#include "engine/base/language.h"

#include <fnmatch.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "engine/base/memory.h"

/* Only the start of a script, and of each line, is read. */
enum { GUESS_LIMIT = 16384, LINE_LIMIT = 256 };

const char *const language_names[] = {
    "", "python", "bash", "sh", "javascript", "perl", "ruby", NULL,
};

/* Both lists are words between spaces. */
static const struct {
    const char *extension;
    const char *aliases;
    const char *extensions;
} spellings[LANGUAGE_COUNT] = {
    [LANGUAGE_UNKNOWN] = {"", "", ""},
    [LANGUAGE_PYTHON] = {".py", "python py pypy cpython", "py pyw"},
    [LANGUAGE_BASH] = {".sh", "bash shell shellscript", "sh bash"},
    [LANGUAGE_SH] = {".sh", "sh dash ash posix", ""},
    [LANGUAGE_JAVASCRIPT] = {".js", "javascript js node nodejs node.js mjs cjs", "js mjs cjs"},
    [LANGUAGE_PERL] = {".pl", "perl pl", "pl pm"},
    [LANGUAGE_RUBY] = {".rb", "ruby rb", "rb"},
};

struct clue {
    enum language language;
    const char *lines; /* extended globs, for a line without its indentation */
};

/* The first line that fits one of these decides, so a here-document's text does not. */
static const struct clue strong_clues[] = {
    {LANGUAGE_JAVASCRIPT, "@(@(const|var) *=*|let * = *|import *[\"']*|//*|[\"']use strict*|"
                          "?(async )function*\\(?*\\)*|export @(default|const|function|class)*|"
                          "@(console|process|module).*|require\\(*\\).*|class *{)"},
    {LANGUAGE_PERL, "@(use [a-zA-Z]*;|@(my|our) [$@%\\(]*|sub *{*|@(print|say) [\"'$]*;|$* = *;)"},
    {LANGUAGE_PYTHON, "@(import [a-zA-Z_]*|from * import *|\"\"\"*|'''*|print\\(*|@[a-z]*|"
                      "@(def|async|class|for|while|if|with|try)@(| *|\\(*):|assert *|raise *\\(*)"},
    {LANGUAGE_RUBY, "@(require?(_relative) [\"']*|puts?([ \\(]*)|end|def *[!:]|module [A-Z]*|"
                    "*[.]* do?( \\|*\\|))"},
    {LANGUAGE_BASH,
     "@(@(echo|printf|cd|ls|cat|set|export|source|git|grep|find|sed|rm|mkdir|cp|mv|"
     "make|curl|sudo|npm|pip|python|python3|node|bash|sh|tee) [!=]*|*;?( )@(then|do)|"
     "fi|done|esac|+([A-Z_0-9])=[$\"]*)"},
};

static const struct clue weak_clues[] = {
    {LANGUAGE_PYTHON, "@(+([a-zA-Z_0-9.,]) ?([-+*/])= *|+([a-zA-Z_0-9.])\\(*\\))"},
};

const char *language_extension(enum language language)
{
    return spellings[language].extension;
}

static bool has_word(const char *words, const char *word, size_t size)
{
    while (*words) {
        size_t length = strcspn(words, " ");
        if (length == size && strncasecmp(words, word, size) == 0)
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

enum language language_from_name(const char *name)
{
    size_t size = name ? strlen(name) : 0;
    while (size > 0 && strchr("0123456789.", name[size - 1]))
        size--;
    for (int language = 0; language < LANGUAGE_COUNT && size > 0; language++)
        if (has_word(spellings[language].aliases, name, size))
            return language;
    return LANGUAGE_UNKNOWN;
}

enum language language_from_path(const char *path)
{
    const char *dot = path ? strrchr(path, '.') : NULL;
    for (int language = 0; language < LANGUAGE_COUNT && dot; language++)
        if (has_word(spellings[language].extensions, dot + 1, strlen(dot + 1)))
            return language;
    return LANGUAGE_UNKNOWN;
}

/* Copies the start of the line at `code`, without blanks around it. Returns the line's size. */
static size_t copy_line(char line[LINE_LIMIT], const char *code, size_t size)
{
    const char *newline = memchr(code, '\n', size);
    size_t whole = newline ? (size_t)(newline - code) + 1 : size;
    size_t start = 0;
    size_t end = whole;
    while (start < end && strchr(" \t", code[start]))
        start++;
    while (end > start && strchr(" \t\r\n", code[end - 1]))
        end--;
    snprintf(line, LINE_LIMIT, "%.*s", (int)(end - start), code + start);
    return whole;
}

static size_t mark_size(const char *code, size_t size)
{
    return size >= 3 && memcmp(code, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

enum language language_from_shebang(const char *code, size_t size)
{
    size_t start = mark_size(code, size);
    if (size < start + 2 || memcmp(code + start, "#!", 2) != 0)
        return LANGUAGE_UNKNOWN;
    char line[LINE_LIMIT];
    copy_line(line, code + start + 2, size - start - 2);
    char *rest = NULL;
    for (char *word = strtok_r(line, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest)) {
        const char *name = basename(word);
        if (strcmp(name, "env") != 0 && word[0] != '-' && !strchr(word, '='))
            return language_from_name(name);
    }
    return LANGUAGE_UNKNOWN;
}

static enum language follow_clues(const struct clue *clues, size_t count, const char *code,
                                  size_t size)
{
    for (size_t at = mark_size(code, size); at < size && at < GUESS_LIMIT;) {
        char line[LINE_LIMIT];
        at += copy_line(line, code + at, size - at);
        for (size_t i = 0; i < count && line[0] && line[0] != '#'; i++)
            if (fnmatch(clues[i].lines, line, FNM_EXTMATCH) == 0)
                return clues[i].language;
    }
    return LANGUAGE_UNKNOWN;
}

enum language language_guess(const char *code, size_t size)
{
    enum language language = language_from_shebang(code, size);
    if (!language)
        language = follow_clues(strong_clues, COUNT_OF(strong_clues), code, size);
    if (!language)
        language = follow_clues(weak_clues, COUNT_OF(weak_clues), code, size);
    return language ? language : LANGUAGE_BASH;
}
