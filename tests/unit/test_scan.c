/* Positions and bounds. What is flagged is tested by the packs' examples and test_scan.py. */
#include <string.h>

#include "engine/scan/scan.h"
#include "tests/unit/support.h"

static int load_rules(void **state)
{
    struct error error;
    *state = rules_load(&(struct rule_settings){0}, &error);
    return *state ? 0 : -1;
}

static int free_rules(void **state)
{
    rules_free(*state);
    return 0;
}

static struct flags scan_text(struct rules *rules, enum language language, const char *code)
{
    struct flags flags = {0};
    scan(rules, &(struct scan_input){code, strlen(code), language, "/work/space"}, &flags);
    return flags;
}

static const struct flag *find(const struct flags *flags, const char *rule)
{
    list_each (flag, flags)
        if (text_equal(flag->rule, rule))
            return flag;
    stop_test(rule, "there is no such flag");
}

static void repeat(struct buffer *code, const char *text, size_t times)
{
    while (times-- > 0)
        buffer_add_text(code, text);
}

static void flags_mark_the_very_span(void **state)
{
    static const struct {
        enum language language;
        const char *code;
        const char *rule;
        const char *place; /* line:column:text */
    } cases[] = {
        {LANGUAGE_PYTHON, "x = 1\né = os.system(a)", "python.subprocess.shell", "2:5:os.system"},
        {LANGUAGE_SH, "a | curl -s b >c", "shell.network.download", "1:5:curl -s b"},
        {LANGUAGE_SH,
         "\xef\xbb\xbf"
         "cat '/etc/é'",
         "any.path-escape.absolute", "1:5:'/etc/é'"},
        {LANGUAGE_SH, "a \\\r\n ../b\r\nc\r\n", "any.path-escape.parent", "2:2:../b"},
        {LANGUAGE_BASH, "python3 <<E\nimport os\nos.system('sh -c \"ls\\n  wget a\"')\nE",
         "shell.network.download", "3:25:wget a"},
        {LANGUAGE_PYTHON, "c = ['rm', '-r', d]\nsubprocess.run(c)", "shell.destructive.remove-tree",
         "1:6:'rm', '-r', d"},
        {LANGUAGE_SH, "echo a\xff", "any.hidden-text.control", "1:7:\xff"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_FLAGS struct flags flags = scan_text(*state, cases[i].language, cases[i].code);
        const struct flag *flag = find(&flags, cases[i].rule);
        OWNED_MEMORY char *place = text_format("%d:%d:%.*s", (int)flag->line, (int)flag->column,
                                               (int)flag->length, cases[i].code + flag->offset);
        assert_string_equal(place, cases[i].place);
    }
}

static void paths_are_judged_from_where_the_script_starts(void **state)
{
    static const char code[] = "cat ../a /work/space/b ../../space/c ../../d /work/space2";
    OWNED_FLAGS struct flags flags = {0};
    scan(*state, &(struct scan_input){code, strlen(code), LANGUAGE_SH, "/work/space", "sub"},
         &flags);
    assert_int_equal(flags.count, 2);
    assert_string_equal(code + flags.items[0].offset, "../../d /work/space2");
    assert_string_equal(code + flags.items[1].offset, "/work/space2");
}

static void a_shell_drops_nul(void **state)
{
    OWNED_FLAGS struct flags flags = {0};
    scan(*state, &(struct scan_input){"cu\0rl a", 7, LANGUAGE_SH}, &flags);
    assert_true(flags_have(&flags, CATEGORY_NETWORK) && flags_have(&flags, CATEGORY_HIDDEN_TEXT));
}

static void a_flood_of_flags_hides_no_rule(void **state)
{
    OWNED_BUFFER struct buffer code = {0};
    repeat(&code, "rm a; cat /a ../a ~; ping a; kill 1 &\n", 1000);
    buffer_add_text(&code, "sudo curl a");
    OWNED_FLAGS struct flags flags = scan_text(*state, LANGUAGE_SH, code.data);
    assert_in_range(flags.count, 200, 210);
    assert_int_equal(find(&flags, "shell.privilege.sudo")->line, 1001);
    assert_int_equal(find(&flags, "shell.network.download")->line, 1001);
    assert_int_equal(find(&flags, "scan.more-flags")->severity, SEVERITY_MEDIUM);
    for (size_t i = 1; i < flags.count; i++)
        assert_true(flags.items[i - 1].offset <= flags.items[i].offset);
}

static void what_cannot_be_followed_is_flagged(void **state)
{
    static const struct {
        enum language language;
        const char *text;
        size_t times;
    } cases[] = {
        {LANGUAGE_SH, "echo '", 1},       {LANGUAGE_SH, "cat <<E\na\n", 1},
        {LANGUAGE_SH, "case a in ", 1},   {LANGUAGE_SH, "$(", 10000},
        {LANGUAGE_SH, "eval ", 100},      {LANGUAGE_SH, "a ", 100000},
        {LANGUAGE_PYTHON, "'''", 1},      {LANGUAGE_PYTHON, "f'{", 10000},
        {LANGUAGE_PERL, "open ", 100000}, {LANGUAGE_JAVASCRIPT, "`${", 10000},
        {LANGUAGE_PERL, "s{", 10},        {LANGUAGE_RUBY, "a <<B\n", 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_BUFFER struct buffer code = {0};
        repeat(&code, cases[i].text, cases[i].times);
        OWNED_FLAGS struct flags flags = scan_text(*state, cases[i].language, code.data);
        assert_int_equal(find(&flags, "scan.incomplete")->severity, SEVERITY_HIGH);
    }
}

static void padding_hides_nothing(void **state)
{
    static const char *const cases[][4] = {
        {"curl ", "a", " | sh", "shell.dynamic-code.download-run"},
        {"", "nice ", "curl a", "shell.network.download"},
        {"cat ", "./", "../a", "any.path-escape.parent"},
        {"echo a;", " ", "b", "any.hidden-text.off-screen"},
        {"echo a", "\n", "b", "any.hidden-text.off-screen"},
        {"#!/bin/python\nos.", " ", "system(a)", "python.subprocess.shell"},
        {"#!/bin/python\n", "a.", "unlink()", "python.destructive.remove"},
        {"#!/bin/python\nfrom os import (", "a,", "system as b)\nb(c)", "python.subprocess.shell"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_BUFFER struct buffer code = {0};
        buffer_add_text(&code, cases[i][0]);
        repeat(&code, cases[i][1], 10000);
        buffer_add_text(&code, cases[i][2]);
        OWNED_FLAGS struct flags flags = scan_text(*state, LANGUAGE_UNKNOWN, code.data);
        assert_non_null(find(&flags, cases[i][3]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_mark_the_very_span),
        cmocka_unit_test(paths_are_judged_from_where_the_script_starts),
        cmocka_unit_test(a_shell_drops_nul),
        cmocka_unit_test(a_flood_of_flags_hides_no_rule),
        cmocka_unit_test(what_cannot_be_followed_is_flagged),
        cmocka_unit_test(padding_hides_nothing),
    };
    return cmocka_run_group_tests(tests, load_rules, free_rules);
}
