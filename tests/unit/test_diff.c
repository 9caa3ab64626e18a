#include "tests/unit/support.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "engine/base/diff/diff.h"
#include "engine/base/file.h"
#include "engine/base/process.h"

static char *unified(const char *before, const char *after, const char *name)
{
    OWNED_DIFF struct diff diff = diff_lines(before, strlen(before), after, strlen(after));
    struct buffer patch = {0};
    diff_unified(&patch, &diff, name, name);
    return buffer_take(&patch);
}

static void assert_hunks(const char *before, const char *after, const char *hunks)
{
    OWNED_MEMORY char *patch = unified(before, after, "f");
    OWNED_MEMORY char *wanted = text_format("%s%s", *hunks ? "--- f\n+++ f\n" : "", hunks);
    assert_string_equal(patch, wanted);
}

static void test_unified_form(UNUSED void **state)
{
    assert_hunks("a\n", "a\n", "");
    assert_hunks("", "a\n", "@@ -0,0 +1 @@\n+a\n");
    assert_hunks("a\nb\n", "", "@@ -1,2 +0,0 @@\n-a\n-b\n");
    assert_hunks("a", "a\n", "@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+a\n");
    assert_hunks("x\n1\n2\n3\n4\n5\n6\ny\n", "1\n2\n3\n4\n5\n6\n",
                 "@@ -1,8 +1,6 @@\n-x\n 1\n 2\n 3\n 4\n 5\n 6\n-y\n");
    assert_hunks("x\n1\n2\n3\n4\n5\n6\n7\ny\n", "1\n2\n3\n4\n5\n6\n7\n",
                 "@@ -1,4 +1,3 @@\n-x\n 1\n 2\n 3\n@@ -6,4 +5,3 @@\n 5\n 6\n 7\n-y\n");
}

static void test_a_new_block_is_shown_whole(UNUSED void **state)
{
    assert_hunks("/*\n * b\n */\n", "/*\n * a\n */\n\n/*\n * b\n */\n",
                 "@@ -1,3 +1,7 @@\n+/*\n+ * a\n+ */\n+\n /*\n  * b\n  */\n");
    assert_hunks("a\n\n@test\ndef c():\n", "a\n\n@test\ndef b():\n    pass\n\n@test\ndef c():\n",
                 "@@ -1,4 +1,8 @@\n a\n \n+@test\n+def b():\n+    pass\n+\n @test\n def c():\n");
    assert_hunks("if a {\n  x\n}\nend\n", "if a {\n  x\n}\nif b {\n  x\n}\nend\n",
                 "@@ -1,4 +1,7 @@\n if a {\n   x\n }\n+if b {\n+  x\n+}\n end\n");
}

static void assert_words(const char *before, const char *after, const char *wanted)
{
    static const char *const marks[][2] = {{"", ""}, {"[", "]"}, {"{", "}"}};
    OWNED_DIFF struct diff diff = diff_words(before, strlen(before), after, strlen(after));
    OWNED_BUFFER struct buffer shown = {0};
    list_each (piece, &diff)
        buffer_format(&shown, "%s%.*s%s", marks[piece->kind][0], (int)piece->size, piece->text,
                      marks[piece->kind][1]);
    assert_string_equal(buffer_text(&shown), wanted);
}

static void test_words(UNUSED void **state)
{
    assert_words("sum(r.amount)", "sum(float(r.amount))", "sum({float(}r.amount){)}");
    assert_words("a quick fox ran", "a slow dog ran", "a [quick fox]{slow dog} ran");
    assert_words("caf\xC3\xA9 x", "caf\xC3\xA8 x", "[caf\xC3\xA9]{caf\xC3\xA8} x");
    assert_words("", "", "");
}

static int similarity(const char *before, const char *after)
{
    OWNED_DIFF struct diff diff = diff_lines(before, strlen(before), after, strlen(after));
    return diff_similarity(&diff);
}

static void test_similarity(UNUSED void **state)
{
    assert_int_equal(similarity("", ""), 100);
    assert_int_equal(similarity("a\nb\n", "a\nc\n"), 50);
    assert_int_equal(similarity("a\n", "b\n"), 0);
}

/* Checks that the pieces spell both texts, in order. Returns how many are shared. */
static size_t check_lines(const struct buffer *before, const struct buffer *after)
{
    OWNED_DIFF struct diff diff = diff_lines(before->data, before->size, after->data, after->size);
    OWNED_BUFFER struct buffer old = {0};
    OWNED_BUFFER struct buffer new = {0};
    size_t old_line = 0;
    size_t new_line = 0;
    list_each (piece, &diff) {
        assert_int_equal(piece->old_line, piece->kind == DIFF_ADDED ? 0 : ++old_line);
        assert_int_equal(piece->new_line, piece->kind == DIFF_REMOVED ? 0 : ++new_line);
        assert_false(piece > diff.items && piece[-1].kind == DIFF_ADDED &&
                     piece->kind == DIFF_REMOVED);
        buffer_add(&old, piece->text, piece->old_line ? piece->size : 0);
        buffer_add(&new, piece->text, piece->new_line ? piece->size : 0);
    }
    assert_string_equal(buffer_text(&old), buffer_text(before));
    assert_string_equal(buffer_text(&new), buffer_text(after));
    return old_line + new_line - diff.count;
}

/* Lines of one letter each. */
static struct buffer random_text(uint64_t *seed, size_t lines, uint32_t letters)
{
    struct buffer text = {0};
    while (lines-- > 0)
        buffer_format(&text, "%c\n", 'a' + random_below(seed, letters));
    return text;
}

static size_t longest_common(const struct buffer *before, const struct buffer *after)
{
    OWNED_MEMORY size_t *lengths = must_allocate(after->size / 2 + 1, sizeof *lengths);
    for (size_t old = 0; old < before->size; old += 2) {
        for (size_t new = 1, diagonal = 0; new <= after->size / 2; new ++) {
            size_t above = lengths[new];
            bool same = before->data[old] == after->data[2 * (new - 1)];
            lengths[new] = same ? diagonal + 1 : MAX(above, lengths[new - 1]);
            diagonal = above;
        }
    }
    return lengths[after->size / 2];
}

static void test_small_diffs_are_shortest(UNUSED void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        uint32_t letters = 1 + random_below(&seed, 20);
        OWNED_BUFFER struct buffer before = random_text(&seed, random_below(&seed, 40), letters);
        OWNED_BUFFER struct buffer after = random_text(&seed, random_below(&seed, 40), letters);
        assert_int_equal(check_lines(&before, &after), longest_common(&before, &after));
    }
}

static void test_diffs_past_the_budget_are_nearly_shortest(UNUSED void **state)
{
    uint64_t seed = 2;
    for (uint32_t letters = 2; letters < 20; letters += 8) {
        OWNED_BUFFER struct buffer before = random_text(&seed, 4000, letters);
        OWNED_BUFFER struct buffer after = random_text(&seed, 3500, letters);
        assert_true(check_lines(&before, &after) >= longest_common(&before, &after) * 9 / 10);
    }
}

static void test_a_large_move_is_found(UNUSED void **state)
{
    OWNED_BUFFER struct buffer before = {0};
    OWNED_BUFFER struct buffer after = {0};
    for (int line = 0; line < 20000; line++) {
        buffer_format(&before, "%d\n}\n", line);
        buffer_format(&after, "%d\n}\n", (line + 5000) % 20000);
    }
    assert_int_equal(check_lines(&before, &after), 30000);
}

static void assert_patch_applies(const char *before, const char *after, const char *name)
{
    struct error error;
    OWNED_SCRATCH struct scratch scratch = scratch_new();
    scratch_write(&scratch, name, before);
    OWNED_MEMORY char *patch = unified(before, after, name);
    OWNED_FD int input = fd_from_bytes(patch, strlen(patch), &error);
    char *argv[] = {"patch", "-p0", "--fuzz=0", "--force", "-d", scratch.path, NULL};
    pid_t child = process_start(argv, (int[]){input, -1, STDERR_FILENO}, false, &error);
    int status = -1;
    assert_works(child > 0 && waitpid(child, &status, 0) == child);
    assert_int_equal(status, 0);
    OWNED_BUFFER struct buffer patched = {0};
    assert_works(file_read(scratch.fd, name, SIZE_MAX, &patched, &error));
    assert_string_equal(buffer_text(&patched), after);
}

static char *awkward_text(uint64_t *seed)
{
    static const char *const lines[] = {"a\n", "b\n",  "c\n",  "\n",     "\r\n", "-- x\n",
                                        " \n", "\\\n", "@@\n", "\xFF\n", "end"};
    struct buffer text = {0};
    for (uint32_t count = random_below(seed, 25); count > 0; count--)
        buffer_add_text(&text, lines[random_below(seed, COUNT_OF(lines))]);
    buffer_add_text(&text, random_below(seed, 3) ? "" : "no newline");
    return buffer_take(&text);
}

static void test_patch_applies_them(UNUSED void **state)
{
    static const char *const names[] = {"plain",    "two words ",   "new\nline", "tab\there",
                                        "\"q\" \\", "\xFF\xC3\xA9", "-dash",     "a/b c/d"};
    uint64_t seed = 3;
    for (size_t round = 0; round < 10 * COUNT_OF(names); round++) {
        OWNED_MEMORY char *before = awkward_text(&seed);
        OWNED_MEMORY char *after = awkward_text(&seed);
        assert_patch_applies(before, after, names[round % COUNT_OF(names)]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_unified_form),
        cmocka_unit_test(test_a_new_block_is_shown_whole),
        cmocka_unit_test(test_words),
        cmocka_unit_test(test_similarity),
        cmocka_unit_test(test_small_diffs_are_shortest),
        cmocka_unit_test(test_diffs_past_the_budget_are_nearly_shortest),
        cmocka_unit_test(test_a_large_move_is_found),
        cmocka_unit_test(test_patch_applies_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
