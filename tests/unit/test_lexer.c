#include <string.h>

#include "engine/scan/lexer.h"
#include "tests/unit/support.h"

/* A picture has a letter for each byte, in the order of enum token_kind. */
static void assert_picture(enum language language, const char *code, const char *picture)
{
    size_t size = strlen(code);
    OWNED_MEMORY char *kinds = must_allocate(size + 1, 1);
    lexer_classify(language, code, size, (unsigned char *)kinds);
    for (size_t i = 0; i < size; i++)
        kinds[i] = ".#dshknvc"[(int)kinds[i]];
    if (!text_equal(kinds, picture))
        fail_msg("\n%s\n%s\nand not\n%s", code, kinds, picture);
}

static void python(UNUSED void **state)
{
    assert_picture(LANGUAGE_PYTHON, "if a.if_ < 1.5: b = r'#\\'' # c",
                   "kk.........nnn......ssssss.###");
    assert_picture(LANGUAGE_PYTHON, "'''a'''\nf(\n'b'\n)", "ddddddd....sss..");
    assert_picture(LANGUAGE_PYTHON, "x=f\"{{a{d[\"k\"]:#x}\"", "..sssss...sss..ssss");
    assert_picture(LANGUAGE_PYTHON, "# a\rb", "###..");
    assert_picture(LANGUAGE_PYTHON, "x='a\nb", "..ss..");
}

static void javascript(UNUSED void **state)
{
    assert_picture(LANGUAGE_JAVASCRIPT, "a / b / c; /[/']/g", "...........sssssss");
    assert_picture(LANGUAGE_JAVASCRIPT, "return /*'*/ /a/ // b", "kkkkkk.#####.sss.####");
    assert_picture(LANGUAGE_JAVASCRIPT, "`a${{b:`c`}}d`", "ss.....sss..ss");
    assert_picture(LANGUAGE_JAVASCRIPT, "i++ / 2 //\xe2\x80\xa8x", "......n.##....");
}

static void perl(UNUSED void **state)
{
    assert_picture(LANGUAGE_PERL, "$#a; $h{s} && s{#}{'}e; q(a(b))",
                   "vvv..vv.......ssssssss..sssssss");
    assert_picture(LANGUAGE_PERL, "f(<<A);\n'\nA\nb", "..hhh...hhhh.");
    assert_picture(LANGUAGE_PERL, "=pod\n'\n=cut\n$a // 1", "ddddddddddd.vv....n");
}

static void ruby(UNUSED void **state)
{
    assert_picture(LANGUAGE_RUBY, "p %w[a #], a % b, \"#{@c}\"", "..sssssss.........s..vv.s");
    assert_picture(LANGUAGE_RUBY, "a <<~B\n #{c}\n B\nd << e", "..hhhh.h....hhhh......");
    assert_picture(LANGUAGE_RUBY, "when ?', :/ then 1", "kkkk.ss.....kkkk.n");
}

static void shell(UNUSED void **state)
{
    assert_picture(LANGUAGE_BASH, "A=1 ls a#b | sudo -u x wc # c", "....cc.......cccc......cc.###");
    assert_picture(LANGUAGE_BASH, "if a; then b \"$c $(d e)\"; fi", "kk.c..kkkk.c.svvsvvc..vs..kk");
    assert_picture(LANGUAGE_BASH, "a <<E | b\n$c '\nE\nd", "c.......c.vvhhhhhc");
    assert_picture(LANGUAGE_BASH, "a <<'E'\n$(b)\nE", "c...sss.hhhhhh");
    assert_picture(LANGUAGE_BASH, "case a in b|c) d;; esac", "kkkk...kk......c...kkkk");
    assert_picture(LANGUAGE_BASH, "find -exec a {} \\; -ok b", "cccc.......c...........c");
    assert_picture(LANGUAGE_BASH, "a $((1<<2))\nb", "c.nnnnnnnnn.c");
}

static void sh_lacks_what_bash_adds(UNUSED void **state)
{
    assert_picture(LANGUAGE_BASH, "a &>f b", "c......");
    assert_picture(LANGUAGE_SH, "a &>f b", "c.....c");
    assert_picture(LANGUAGE_BASH, "a $'\\';b #'", "c.sssssssss");
    assert_picture(LANGUAGE_SH, "a $'\\';b #'", "c..sss.c.##");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(python), cmocka_unit_test(javascript),
        cmocka_unit_test(perl),   cmocka_unit_test(ruby),
        cmocka_unit_test(shell),  cmocka_unit_test(sh_lacks_what_bash_adds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
