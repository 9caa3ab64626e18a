#include "tests/unit/support.h"

#include <string.h>

#include "tui/console/views/preview.h"
#include "tui/console/widgets/listing.h"
#include "tui/console/widgets/pager.h"

static void add_numbered(struct buffer *text, const char *start, int first, int last)
{
    for (int number = first; number <= last; number++)
        buffer_format(text, "%s%d\n", start, number);
}

static void list_diff(struct document *document, const struct buffer *before,
                      const struct buffer *after, struct flags flags)
{
    OWNED_DIFF struct diff diff = diff_lines(before->data, before->size, after->data, after->size);
    listing_add_diff(document, before, &(struct listing_source){after, LANGUAGE_SH, flags}, &diff,
                     SIZE_MAX);
}

static unsigned style_of(const struct document *document, const char *words)
{
    assert_contains(document->text.data, words);
    return (unsigned)
        document->styles.data[strstr(document->text.data, words) - document->text.data];
}

static void test_a_diff_never_folds_a_flagged_line(UNUSED void **state)
{
    OWNED_BUFFER struct buffer before = {0};
    OWNED_BUFFER struct buffer after = {0};
    add_numbered(&before, "echo ", 1, 100);
    add_numbered(&after, "echo ", 1, 101);
    for (const char *line = after.data; *line; line = strchr(line, '\n') + 1) {
        struct flag flag = {
            .severity = SEVERITY_LOW, .offset = line - after.data, .length = 4, .message = "look"};
        OWNED_DOCUMENT struct document document = {0};
        list_diff(&document, &before, &after, (struct flags){&flag, 1});
        assert_int_equal(document.marks.count, 1);
        const struct document_mark *mark = document.marks.items;
        assert_memory_equal(document.text.data + mark->start, line, strcspn(line, "\n") + 1);
        assert_true(document.styles.data[mark->start] & STYLE_UNDERLINE);
        assert_contains(document.text.data, "unchanged lines");
    }
}

static void test_only_the_changed_words_stand_out(UNUSED void **state)
{
    OWNED_BUFFER struct buffer before = {0};
    OWNED_BUFFER struct buffer after = {0};
    buffer_add_text(&before, "cp draft.txt shared/folder\n");
    buffer_add_text(&after, "cp final.txt shared/folder\n");
    OWNED_DOCUMENT struct document document = {0};
    list_diff(&document, &before, &after, (struct flags){0});
    assert_int_equal(style_of(&document, "draft"), STYLE_RED | STYLE_REVERSE);
    assert_int_equal(style_of(&document, "final"), STYLE_GREEN | STYLE_REVERSE);
    assert_int_equal(style_of(&document, "shared"), STYLE_RED);
}

static void test_blank_runs_are_counted(UNUSED void **state)
{
    OWNED_BUFFER struct buffer script = {0};
    buffer_format(&script, "ls%300s; rm a\n", "");
    for (int line = 0; line < 200; line++)
        buffer_add_text(&script, " \n");
    buffer_add_text(&script, "rm b");
    OWNED_DOCUMENT struct document document = {0};
    listing_add(&document, &(struct listing_source){&script});
    assert_int_equal(document.lines.count, 3);
    assert_contains(document.text.data, "ls<300 spaces>; rm a");
    assert_contains(document.text.data, "200 blank lines");
    assert_contains(document.text.data, "202  rm b");
}

static void test_a_large_table_is_summarised_until_opened(UNUSED void **state)
{
    OWNED_BUFFER struct buffer table = {0};
    buffer_add_text(&table, "name,note\na,\"two \"\"\nlines\"\n5\" disk,x\n");
    add_numbered(&table, "row,", 1, 998);
    OWNED_DOCUMENT struct document summary = {0};
    assert_true(preview_build(&summary, "a.CSV", &(struct buffer){0}, &table, false));
    assert_contains(summary.text.data, "Header name,note");
    assert_contains(summary.text.data, "Rows   1000\n");
    assert_in_range(summary.lines.count, 5, 15);
    OWNED_DOCUMENT struct document whole = {0};
    assert_false(preview_build(&whole, "a.CSV", &(struct buffer){0}, &table, true));
    assert_contains(whole.text.data, "row,998");
}

static void test_the_same_text_stays_in_view_across_a_resize(UNUSED void **state)
{
    OWNED_BUFFER struct buffer script = {0};
    add_numbered(&script, "echo a line that is long enough to wrap in a narrow pane ", 1, 500);
    struct document document = {0};
    listing_add(&document, &(struct listing_source){&script});
    OWNED_PAGER struct pager pager = {0};
    pager_replace(&pager, &document);
    pager_fit(&pager, (struct area){.height = 10, .width = 100});
    assert_true(pager_search(&pager, "pane 300", 1));
    assert_false(pager_search(&pager, "Pane 300", 1));
    pager_fit(&pager, (struct area){.height = 10, .width = 40});
    assert_int_equal(pager.rows.count, 1000);
    assert_true(pager_shows(&pager, pager.match));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_diff_never_folds_a_flagged_line),
        cmocka_unit_test(test_only_the_changed_words_stand_out),
        cmocka_unit_test(test_blank_runs_are_counted),
        cmocka_unit_test(test_a_large_table_is_summarised_until_opened),
        cmocka_unit_test(test_the_same_text_stays_in_view_across_a_resize),
    };
    return cmocka_run_group_tests_name("console documents", tests, NULL, NULL);
}
