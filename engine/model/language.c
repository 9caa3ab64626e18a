#include "engine/model/language.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>
#include <strings.h>

#include "engine/base/text.h"

/* How much is read of a script, and of its shebang. */
enum { GUESS_LIMIT = 4096, LINE_LIMIT = 256 };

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

/* How lines start in each language. The first line that fits decides, so a here-document does not.
 */
static const struct {
    enum language language;
    const char *regex;
} clues[] = {
    {LANGUAGE_JAVASCRIPT,
     "(const|var) [\\w$[{]|let [\\w$]+ = |import (.* from )?[\"']|//|/\\*[ *\\r\\n]|[\"']use "
     "strict|"
     "(async )?function\\b[ \\w*]*\\([\\w{[.]|export (default|const|function|class) |"
     "(console|process|module)\\.|require\\(.*\\)\\.|class .*\\{"},
    {LANGUAGE_PERL,
     "use [a-zA-Z].*;|(my|our) [$@%(]|sub \\w+ *\\{|(print|say) [\"'$].*;|\\$\\w+ = "},
    {LANGUAGE_PYTHON,
     "import \\w|from \\S+ import |\"\"\"|'{3}|print\\(|@[a-z]|assert |raise \\w+\\(|"
     "(def|async|class|for|while|if|with|try)\\b.*: *(#.*)?\\r?$"},
    {LANGUAGE_RUBY, "require(_relative)? [\"']|puts\\b|end\\r?$|def \\w|module [A-Z]|"
                    ".*\\.\\w.* do( \\|.*\\|)?\\r?$"},
    {LANGUAGE_BASH,
     "(echo|printf|cd|ls|cat|set|export|source|git|grep|find|sed|rm|mkdir|cp|mv|make|"
     "curl|sudo|npm|pip|python3?|node|bash|sh|tee) +[^ =(]|.*; ?(then|do)\\b|"
     "(fi|done|esac)\\b|\\w+=\\$|\\./|[\\w/ -]+<<-?[\"']?[A-Z]"},
};

/* Where no line fits: an assignment with spaces, or a call, is at least no shell. */
static const char not_shell[] = "[\\w.]+(, *\\w+)* [-+*/]?= |[\\w.]+\\(.*\\)\\r?$";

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

static size_t mark_size(const char *code, size_t size)
{
    return size >= 3 && memcmp(code, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

enum language language_from_shebang(const char *code, size_t size)
{
    size_t start = mark_size(code, size);
    if (size < start + 2 || memcmp(code + start, "#!", 2) != 0)
        return LANGUAGE_UNKNOWN;
    char line[LINE_LIMIT + 1] = "";
    size -= start + 2;
    memcpy(line, code + start + 2, size < LINE_LIMIT ? size : LINE_LIMIT);
    line[strcspn(line, "\r\n")] = '\0';
    char *rest = NULL;
    for (char *word = strtok_r(line, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest)) {
        const char *name = basename(word);
        if (strcmp(name, "env") != 0 && word[0] != '-' && !strchr(word, '='))
            return language_from_name(name);
    }
    return LANGUAGE_UNKNOWN;
}

/* Where the first line that starts as the regex says is, or SIZE_MAX. */
static size_t find_line(const char *regex, const char *code, size_t size)
{
    OWNED_MEMORY char *whole = text_format("^[ \\t]*+(?!#)(?:%s)", regex);
    int reason = 0;
    size_t found = 0;
    pcre2_code *compiled = must_exist(pcre2_compile((PCRE2_SPTR)whole, PCRE2_ZERO_TERMINATED,
                                                    PCRE2_MULTILINE, &reason, &found, NULL));
    pcre2_match_data *match = must_exist(pcre2_match_data_create(1, NULL));
    bool matched = pcre2_match(compiled, (PCRE2_SPTR)code, size, 0, 0, match, NULL) >= 0;
    found = matched ? pcre2_get_ovector_pointer(match)[0] : SIZE_MAX;
    pcre2_match_data_free(match);
    pcre2_code_free(compiled);
    return found;
}

enum language language_guess(const char *code, size_t size)
{
    enum language language = language_from_shebang(code, size);
    if (language)
        return language;
    size_t start = mark_size(code, size);
    size = size - start < GUESS_LIMIT ? size - start : GUESS_LIMIT;
    code = size ? code + start : "";
    size_t earliest = SIZE_MAX;
    for (size_t i = 0; i < COUNT_OF(clues); i++) {
        size_t at = find_line(clues[i].regex, code, size);
        if (at < earliest) {
            earliest = at;
            language = clues[i].language;
        }
    }
    if (language)
        return language;
    return find_line(not_shell, code, size) < SIZE_MAX ? LANGUAGE_PYTHON : LANGUAGE_BASH;
}
