/* A regex, a NUL and a text: if PCRE2 finds a match, the prefilter must pass it. */
#include <assert.h>

#include "engine/base/text.h"
#include "engine/scan/rules/patterns.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct patterns patterns;
    const char *text = (const char *)data;
    size_t start = strnlen(text, size) + 1;
    if (start >= size || !text_is_utf8(text, size))
        return 0;
    OWNED_MEMORY char *regex = text_copy(text);
    struct pattern pattern = {regex};
    struct cursor subject = {text + start, size - start};
    struct error error;
    struct scan_span found;
    if (!pattern_compile(&pattern, &error))
        return 0;
    OWNED_MEMORY struct prefilter *prefilter = NEW(struct prefilter);
    prefilter_add(prefilter, 0, regex);
    if (prefilter_search(prefilter, subject.code, subject.size, 0) != 0)
        assert(pattern_match(&patterns, &pattern, &subject, false, &found) != MATCH_FOUND);
    pcre2_code_free(pattern.code);
    return 0;
}
