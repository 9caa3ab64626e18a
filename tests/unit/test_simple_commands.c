#include <string.h>
#include <sys/wait.h>

#include "engine/base/file.h"
#include "engine/base/process.h"
#include "engine/scan/shell/prefix.h"
#include "engine/scan/words.h"
#include "tests/unit/support.h"

/* Adds "[word][word];" for each command. */
static bool describe(const char *code, struct buffer *out)
{
    struct simple_commands commands = {0};
    bool simple = simple_commands_parse(code, strlen(code), &commands);
    list_each (command, &commands) {
        list_each (word, &command->words)
            buffer_format(out, "[%s]", *word);
        buffer_add_byte(out, ';');
    }
    simple_commands_free(&commands);
    return simple;
}

static void plain_commands_give_their_words(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"pytest -k 'a or b' t.py::x", "[pytest][-k][a or b][t.py::x];"},
        {"git diff HEAD~1 |\n wc -l && ls;\n", "[git][diff][HEAD~1];[wc][-l];[ls];"},
        {"# why\ngrep \"a\\|\\$b$\" \\\n a\\ b ''", "[grep][a\\|$b$][a b][];"},
        {"pytest tests/*/test_?.py", "[pytest][tests/*/test_?.py];"},
        {"make CC=gcc || echo '$(x) é'", "[make][CC=gcc];[echo][$(x) é];"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_BUFFER struct buffer words = {0};
        assert_true(describe(cases[i][0], &words));
        assert_string_equal(buffer_text(&words), cases[i][1]);
    }
}

static void anything_more_fails(UNUSED void **state)
{
    static const char *const cases[] = {
        "",
        "# a",
        "a $(b)",
        "a `b`",
        "a \"$(b)\"",
        "a \"`b`\"",
        "a $b",
        "a \"$b\"",
        "a $'b'",
        "a <(b)",
        "a >b",
        "a <b",
        "a 2>&1",
        "a <<E\nE",
        "A=1 a",
        "a; A=1",
        "a &",
        "a & b",
        "a |& b",
        "(a)",
        "{ a; }",
        "a() { b; }",
        "! a",
        "time a",
        "if a; then b; fi",
        "[[ a ]]",
        "a *",
        "a b?",
        "a b/.*/c",
        "a b/'.'?",
        "a -b/*",
        "a /*",
        "b/* a",
        "a [b]",
        "a {b,c}",
        "a ~",
        "a b=~",
        "a b=c:~",
        "a &&",
        "a |",
        "; a",
        "a;; b",
        "a 'b",
        "a \"b",
        "a \\",
        "a\rb",
        "a 'b\x1b'",
        "a '\xff'",
        "a\xc2\xa0#",
        "a#b",
        "a\\\nb",
        "eval a",
        "'eval' a",
        ". a",
        "export A=1",
        "command eval a",
        "printf -v 'a[$(b)]' c",
        "test -v 'a[$(b)]'",
        "'' a",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_BUFFER struct buffer words = {0};
        if (describe(cases[i], &words) || words.size)
            fail_msg("taken for simple: %s", cases[i]);
    }
    struct simple_commands commands = {0};
    assert_false(simple_commands_parse("a\0b", 3, &commands));
}

static void keywords_and_builtins_that_alter_the_shell_fail(UNUSED void **state)
{
    static const char names[] =
        "! [[ ]] { } case coproc do done elif else esac fi for function if in select then time "
        "until while . alias bind builtin command compgen complete declare enable eval exec export "
        "fc getopts hash jobs let local mapfile read readarray readonly set shopt source trap "
        "typeset unset";
    words_each (name, names) {
        OWNED_MEMORY char *code = text_format("ls; '%.*s' a", (int)strcspn(name, " "), name);
        OWNED_BUFFER struct buffer words = {0};
        if (describe(code, &words))
            fail_msg("taken for simple: %s", code);
    }
}

static void assert_shell_prints(char *shell, const struct buffer *script, const char *expected)
{
    struct error error;
    OWNED_FD int input = fd_from_bytes(script->data, script->size, &error);
    OWNED_FD int output = fd_from_bytes("", 0, &error);
    pid_t child = process_start((char *[]){shell, NULL}, (int[]){input, output, output}, false,
                                &error);
    assert_works(child > 0 && waitpid(child, NULL, 0) == child);
    OWNED_BUFFER struct buffer printed = {0};
    assert_works(lseek(output, 0, SEEK_SET) == 0 &&
                 fd_read_all(output, SIZE_MAX, &printed, &error));
    assert_string_equal(buffer_text(&printed), expected);
}

/* No piece can spell a redirection or a program but `w`, which prints its words. */
static void real_shells_read_the_same_words(UNUSED void **state)
{
    static const char *const pieces[] = {
        "w", "w", "-", " ", " ", "'",     "'", "\"", "\"", "\\", "\\\\", "$",   "`",    "#",
        "~", "=", ":", "!", "*", "{w,w}", "%", "^",  "é",  "\t", "\nw ", ";w ", "&&w ",
    };
    OWNED_BUFFER struct buffer script = {0};
    OWNED_BUFFER struct buffer expected = {0};
    buffer_add_text(&script, "PATH=/none; w() { printf '[%s]' w \"$@\"; printf ';'; }\n");
    uint64_t seed = 5;
    for (int accepted = 0; accepted < 5000;) {
        OWNED_BUFFER struct buffer code = {0};
        buffer_add_text(&code, "w ");
        for (uint32_t left = 1 + random_below(&seed, 9); left > 0; left--)
            buffer_add_text(&code, pieces[random_below(&seed, COUNT_OF(pieces))]);
        if (strstr(code.data, "\\\n") || !describe(code.data, &expected))
            continue;
        buffer_format(&script, "%s\n", code.data);
        accepted++;
    }
    assert_shell_prints("bash", &script, expected.data);
    assert_shell_prints("sh", &script, expected.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_commands_give_their_words),
        cmocka_unit_test(anything_more_fails),
        cmocka_unit_test(keywords_and_builtins_that_alter_the_shell_fail),
        cmocka_unit_test(real_shells_read_the_same_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
