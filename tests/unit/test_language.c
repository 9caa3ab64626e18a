#include <string.h>

#include "engine/model/language.h"
#include "tests/unit/support.h"

struct example {
    const char *text;
    enum language language;
};

static void check(const struct example *example, enum language (*tell)(const char *, size_t))
{
    for (; example->text; example++) {
        enum language told = tell(example->text, strlen(example->text));
        if (told != example->language)
            fail_msg("\"%s\" was taken for \"%s\"", example->text, language_names[told]);
    }
}

static void names_and_aliases_in_any_case(UNUSED void **state)
{
    for (int language = 1; language < LANGUAGE_COUNT; language++)
        assert_int_equal(language_from_name(language_names[language]), language);
    assert_int_equal(language_from_name("Python3.12"), LANGUAGE_PYTHON);
    assert_int_equal(language_from_name("PY"), LANGUAGE_PYTHON);
    assert_int_equal(language_from_name("Node.js"), LANGUAGE_JAVASCRIPT);
    assert_int_equal(language_from_name("shell"), LANGUAGE_BASH);
    assert_int_equal(language_from_name("java"), LANGUAGE_UNKNOWN);
    assert_int_equal(language_from_name("3"), LANGUAGE_UNKNOWN);
    assert_int_equal(language_from_name(NULL), LANGUAGE_UNKNOWN);
}

static void extensions(UNUSED void **state)
{
    assert_int_equal(language_from_path("a/b.c.PY"), LANGUAGE_PYTHON);
    assert_int_equal(language_from_path("a.mjs"), LANGUAGE_JAVASCRIPT);
    assert_int_equal(language_from_path("a.py/b"), LANGUAGE_UNKNOWN);
    assert_int_equal(language_from_path("a."), LANGUAGE_UNKNOWN);
}

static void shebangs(UNUSED void **state)
{
    static const struct example examples[] = {
        {"#!/bin/sh -e\n", LANGUAGE_SH},
        {"#! /usr/bin/env python3\r\nprint(1)", LANGUAGE_PYTHON},
        {"\xef\xbb\xbf#!/usr/bin/env -S A=1 node --no-warnings", LANGUAGE_JAVASCRIPT},
        {"#!/usr/bin/awk -f python", LANGUAGE_UNKNOWN},
        {"\n#!/bin/sh", LANGUAGE_UNKNOWN},
        {"#!", LANGUAGE_UNKNOWN},
        {0},
    };
    check(examples, language_from_shebang);
}

static void guesses(UNUSED void **state)
{
    static const struct example examples[] = {
        {"print(1)", LANGUAGE_PYTHON},
        {"# sums\nx = 1\nfor i in range(3):\n    x += i", LANGUAGE_PYTHON},
        {"import os; os.system('ls')", LANGUAGE_PYTHON},
        {"total = 1 + 2", LANGUAGE_PYTHON},
        {"import fs from 'fs'", LANGUAGE_JAVASCRIPT},
        {"console.log(1)", LANGUAGE_JAVASCRIPT},
        {"use strict;\nprint 1;", LANGUAGE_PERL},
        {"3.times do |i|\n  puts i\nend", LANGUAGE_RUBY},
        {"cat > a.py <<E\nimport os\nE", LANGUAGE_BASH},
        {"./tool - <<E\nimport os\nE", LANGUAGE_BASH},
        {"{ ls; }", LANGUAGE_BASH},
        {"pytest -q", LANGUAGE_BASH},
        {"", LANGUAGE_BASH},
        {0},
    };
    check(examples, language_guess);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_and_aliases_in_any_case),
        cmocka_unit_test(extensions),
        cmocka_unit_test(shebangs),
        cmocka_unit_test(guesses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
