#include "tests/unit/support.h"

#include <locale.h>
#include <string.h>

#include "tui/render.h"

static int use_locale(const char *name)
{
    (void)render_is_unicode();
    return setlocale(LC_CTYPE, name) ? 0 : -1;
}

static int use_unicode(UNUSED void **state)
{
    return use_locale("C.UTF-8");
}

static int use_ascii(UNUSED void **state)
{
    return use_locale("C");
}

static void assert_shown(const char *text, const char *expected)
{
    OWNED_BUFFER struct buffer shown = {0};
    render_line(&shown, text, strlen(text));
    assert_string_equal(buffer_text(&shown), expected);
}

static void test_controls_and_stray_bytes_are_escaped(UNUSED void **state)
{
    assert_shown("echo one\recho two", "echo one^Mecho two");
    assert_shown("\033]0;title\a\b\x7f\t\n", "^[]0;title^G^H^?^I^J");
    assert_shown("\xc2\x9b[2J", "<U+009B>[2J");
    assert_shown("\x9b\xff\xc0\x80\xed\xa0\x80", "<9B><FF><C0><80><ED><A0><80>");
    assert_shown("cut \xe2\x82", "cut <E2><82>");
}

static void test_what_leaves_no_ink_is_escaped(UNUSED void **state)
{
    assert_shown("a\u202Eb\u202C", "a<U+202E>b<U+202C>");
    assert_shown("a\u200Bb\u200Dc\u00ADd\uFEFF", "a<U+200B>b<U+200D>c<U+00AD>d<U+FEFF>");
    assert_shown("\u3164\u2800\U000E0041", "<U+3164><U+2800><U+E0041>");
    assert_shown("rm\u00A0x\u2028\uE000", "rm<U+00A0>x<U+2028><U+E000>");
    assert_shown("a\uFE0F\u034F", "a<U+FE0F><U+034F>");
}

static void test_real_writing_is_left_alone(UNUSED void **state)
{
    static const char *const texts[] = {"café",       "cafe\u0301", "日本語",
                                        "tiếng Việt", "हिन्दी",      "שלום",
                                        "🎉",          "❤\uFE0F",    "👩🏽\u200D💻"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_shown(texts[i], texts[i]);
    assert_int_equal(render_width("日本", strlen("日本")), 4);
    assert_int_equal(render_width("e\u0301\r", strlen("e\u0301\r")), 3);
}

static void test_marks_and_selectors_cannot_carry_hidden_data(UNUSED void **state)
{
    assert_shown("\u0301a", "<U+0301>a");
    assert_shown("a\u0301\u0301\u0301\u0301", "a\u0301\u0301\u0301<U+0301>");
    assert_shown("🎉\uFE0F\uFE0F\uFE01", "🎉\uFE0F<U+FE0F><U+FE01>");
    assert_shown("🎉\u200Da", "🎉<U+200D>a");
    assert_string_equal(render_glyph("❤\uFE0F", strlen("❤\uFE0F")).text, "❤");
}

static void test_a_block_keeps_its_lines_and_tabs(UNUSED void **state)
{
    static const char text[] = "a\tb\r\nc\0d\n";
    OWNED_BUFFER struct buffer shown = {0};
    render_block(&shown, text, sizeof text - 1);
    assert_string_equal(shown.data, "a\tb^M\nc^@d\n");
}

static void test_text_in_pieces_is_shown_as_it_is_whole(UNUSED void **state)
{
    /* NOLINTBEGIN(misc-misleading-bidirectional): an escape reorders nothing in this file. */
    static const char *const parts[] = {"a",      "\n",     "\x1b[m", "é",        "\u0301", "🎉",
                                        "\u200D", "\uFE0F", "\u202E", "\xF0\x9F", "\x80"};
    /* NOLINTEND(misc-misleading-bidirectional) */
    uint64_t seed = 16;
    for (int round = 0; round < 5000; round++) {
        OWNED_BUFFER struct buffer whole = {0};
        OWNED_BUFFER struct buffer expected = {0};
        OWNED_BUFFER struct buffer growing = {0};
        OWNED_BUFFER struct buffer shown = {0};
        struct render_mark mark = {0};
        for (int i = 0; i < 12; i++)
            buffer_add_text(&whole, parts[random_below(&seed, COUNT_OF(parts))]);
        for (size_t i = 0; i < whole.size; i++) {
            buffer_add_byte(&growing, whole.data[i]);
            if (random_below(&seed, 2))
                render_more(&shown, &growing, false, &mark);
        }
        render_more(&shown, &growing, true, &mark);
        render_block(&expected, whole.data, whole.size);
        assert_string_equal(shown.data, expected.data);
    }
}

static void test_other_locales_get_only_ascii(UNUSED void **state)
{
    assert_shown("café 🎉", "caf<U+00E9> <U+1F389>");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_controls_and_stray_bytes_are_escaped, use_unicode),
        cmocka_unit_test_setup(test_what_leaves_no_ink_is_escaped, use_unicode),
        cmocka_unit_test_setup(test_real_writing_is_left_alone, use_unicode),
        cmocka_unit_test_setup(test_marks_and_selectors_cannot_carry_hidden_data, use_unicode),
        cmocka_unit_test_setup(test_a_block_keeps_its_lines_and_tabs, use_unicode),
        cmocka_unit_test_setup(test_text_in_pieces_is_shown_as_it_is_whole, use_unicode),
        cmocka_unit_test_setup(test_other_locales_get_only_ascii, use_ascii),
    };
    return cmocka_run_group_tests_name("render", tests, NULL, NULL);
}
