#include "engine/scan/rules/rules.h"
#include "tests/unit/support.h"

static bool passes(const char *regex, const char *text)
{
    OWNED_MEMORY struct prefilter *prefilter = NEW(struct prefilter);
    prefilter_add(prefilter, 17, regex);
    return prefilter_test(prefilter, text, strlen(text));
}

static void it_holds_back_what_cannot_match(UNUSED void **state)
{
    assert_true(passes("os\\.(?:system|popen)\\b", "os.popen("));
    assert_false(passes("os\\.(?:system|popen)\\b", "os.path.join("));
    assert_false(passes("\\b(?<!x)a{3}[b-d]", "aaaa"));
    assert_false(passes("[\\x{202a}-\\x{202e}]", "é"));
    assert_false(passes("(a+)b\\1", "b"));
    assert_true(passes("(?i)abc", "ABC"));
}

static void add_random(struct buffer *out, uint64_t *seed, const char *const *pieces, size_t count)
{
    for (uint32_t left = 1 + random_below(seed, 7); left > 0; left--)
        buffer_add_text(out, pieces[random_below(seed, count)]);
}

/* Returns how many of some random texts the regex matched. */
static size_t check_regex(struct patterns *patterns, struct pattern *pattern, uint64_t *seed)
{
    static const char *const letters[] = {"a", "a", "b", "A", " ", "-", "]", "é", "1", "\n"};
    OWNED_MEMORY struct prefilter *prefilter = NEW(struct prefilter);
    prefilter_add(prefilter, 0, pattern->text);
    size_t matches = 0;
    for (int i = 0; i < 40; i++) {
        OWNED_BUFFER struct buffer text = {0};
        add_random(&text, seed, letters, COUNT_OF(letters));
        struct cursor subject = {text.data, text.size,
                                 buffer_text(&text)[0] & 0x80 || text.size == 1 ? 0 : i % 2};
        struct scan_span found;
        if (pattern_match(patterns, pattern, &subject, false, &found) != MATCH_FOUND)
            continue;
        matches++;
        if (prefilter_search(prefilter, text.data, text.size, subject.at) != subject.at)
            fail_msg("/%s/ matches \"%s\" at %zu", pattern->text, text.data, subject.at);
    }
    return matches;
}

static void it_never_holds_back_a_match(UNUSED void **state)
{
    static const char *const pieces[] = {
        "a",    "a",      "b",           "é",    " ",   "-",   ".",   "|",     "?",       "*",
        "+",    "{2}",    "{0,2}",       "{1,}", "{0}", "{",   "(",   "(?:",   "(?=",     "(?!",
        "(?<=", "(?i)",   "(?i:",        "(?x)", ")",   ")",   ")",   "[",     "[^",      "]",
        "]",    "[a-b]",  "[[:alpha:]]", "\\w",  "\\S", "\\d", "\\b", "\\x61", "\\x{e9}", "\\n",
        "\\1",  "\\p{L}", "\\Q",         "\\K",  "^",   "$",
    };
    struct patterns patterns = {0};
    uint64_t seed = 9;
    size_t matches = 0;
    for (int i = 0; i < 30000; i++) {
        OWNED_BUFFER struct buffer regex = {0};
        add_random(&regex, &seed, pieces, COUNT_OF(pieces));
        struct pattern pattern = {regex.data};
        struct error error;
        if (pattern_compile(&pattern, &error))
            matches += check_regex(&patterns, &pattern, &seed);
        pcre2_code_free(pattern.code);
    }
    patterns_free(&patterns);
    assert_true(matches > 10000);
}

/* One that the prefilter gave up on would be run at every character of every script. */
static void built_in_patterns_compile_and_are_prefiltered(UNUSED void **state)
{
    struct error error;
    struct rules *rules = rules_load(&(struct rule_settings){0}, &error);
    assert_works(rules);
    list_each (pattern, &rules->patterns) {
        assert_works(pattern_compile(pattern, &error));
        if (pattern->contexts & ((1U << CONTEXT_CALL) - 1) && passes(pattern->text, "plain words"))
            fail_msg("not grouped: %s", pattern->text);
    }
    rules_free(rules);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_holds_back_what_cannot_match),
        cmocka_unit_test(it_never_holds_back_a_match),
        cmocka_unit_test(built_in_patterns_compile_and_are_prefiltered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
