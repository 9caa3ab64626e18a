#include "engine/scan/lexer.h"

#include "engine/scan/shell/shell.h"
#include "engine/scan/source/marks.h"
#include "engine/scan/source/syntax.h"

static void mark_words(const char *keywords, const char *code, size_t size, unsigned char *kinds)
{
    /* For each first byte, a bit for each size of keyword: most names need no search. */
    uint32_t sizes[256] = {0};
    for (const char *word = keywords; *word; word += *word == ' ') {
        sizes[(unsigned char)*word] |= 1U << strcspn(word, " ");
        word = strchrnul(word, ' ');
    }
    for (size_t start = 0; start < size; start++) {
        bool number = is_digit(code[start]);
        size_t end = start;
        while (end < size && kinds[end] == TOKEN_CODE &&
               (is_word(code[end]) ||
                (number && code[end] == '.' && end + 1 < size && is_digit(code[end + 1]))))
            end++;
        bool member = start > 0 && code[start - 1] == '.';
        if (number)
            memset(kinds + start, TOKEN_NUMBER, end - start);
        else if (sizes[(unsigned char)code[start]] >> (end - start) % 32 & 1 && !member &&
                 words_have(keywords, code + start, end - start))
            memset(kinds + start, TOKEN_KEYWORD, end - start);
        start = end;
    }
}

void lexer_classify(enum language language, const char *code, size_t size, unsigned char *kinds)
{
    if (size == 0)
        return;
    if (language == LANGUAGE_UNKNOWN) {
        memset(kinds, TOKEN_CODE, size);
    } else if (language_is_shell(language)) {
        shell_parse(language, code, size, kinds, NULL, NULL);
    } else {
        marks_fill(language, code, size, kinds);
        for (size_t i = 0; i < size; i++)
            kinds[i] = mark_token(kinds[i]);
        mark_words(syntax_of(language)->keywords, code, size, kinds);
    }
}
