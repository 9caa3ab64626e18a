#include "tests/unit/support.h"

#include "engine/base/file.h"
#include "tui/console/widgets/change_list.h"

static void add(struct story *story, enum file_type type, char *path)
{
    struct change *change = list_add(&story->finished.changes);
    change->path = path;
    change->after.type = type;
}

/* a.txt, then new/ with new/deep/ and ten files in each, then z.txt. */
static void add_tree(struct story *story)
{
    add(story, FILE_REGULAR, text_copy("a.txt"));
    add(story, FILE_FOLDER, text_copy("new"));
    add(story, FILE_FOLDER, text_copy("new/deep"));
    for (int i = 0; i < 20; i++)
        add(story, FILE_REGULAR, text_format(i < 10 ? "new/deep/%d" : "new/f%d", i));
    add(story, FILE_REGULAR, text_copy("z.txt"));
}

static void test_a_new_folder_is_one_row_that_opens(UNUSED void **state)
{
    OWNED_STORY struct story story = {0};
    add_tree(&story);
    OWNED(change_list_free) struct change_list list = {0};
    change_list_fill(&list, &story, &(struct change_list){0});
    assert_int_equal(list.rows.count, 3);
    assert_int_equal(change_list_tally(&list, 1, list.rows.items[1].count).files, 20);
    change_list_flip(&list, &list.rows.items[1]);
    assert_int_equal(list.rows.count, 14);
    assert_true(list.rows.items[2].folds);
    assert_int_equal(list.rows.items[13].depth, 0);
}

static bool is_covered(const struct strings *paths, const char *path)
{
    list_each (named, paths)
        if (path_below(*named, path))
            return true;
    return paths->count == 0;
}

static void test_the_paths_sent_keep_exactly_the_ticked_files(UNUSED void **state)
{
    OWNED_STORY struct story story = {0};
    add_tree(&story);
    OWNED(change_list_free) struct change_list list = {0};
    change_list_fill(&list, &story, &(struct change_list){0});
    uint64_t seed = 1;
    for (int step = 0; step < 500; step++) {
        const struct change_row *row =
            &list.rows.items[random_below(&seed, (uint32_t)list.rows.count - 1)];
        if (random_below(&seed, 3) == 0)
            change_list_flip(&list, row);
        else
            change_list_toggle(&list, row->first, row->count);
        OWNED_STRINGS struct strings paths = {0};
        change_list_paths(&list, &paths);
        list_each (item, &list)
            if (item->change->after.type == FILE_REGULAR)
                assert_int_equal(is_covered(&paths, item->change->path), change_is_chosen(item));
    }
}

static void add_file(struct story *story, const char *path, int64_t size)
{
    *list_add(&story->finished.changes) = (struct change){
        .path = text_copy(path),
        .after = {.type = size < 0 ? FILE_FOLDER : FILE_REGULAR, .size = size}};
}

static void test_ticks_go_by_path_into_a_drafts_next_snapshot(UNUSED void **state)
{
    OWNED_STORY struct story first = {.is_gathered = true};
    OWNED_STORY struct story second = {.is_gathered = true};
    add_file(&first, "b", 1);
    add_file(&first, "c", 1);
    add_file(&first, "out", -1);
    const struct {
        const char *path;
        int64_t size;
        bool is_chosen;
        bool is_newer;
    } expected[] = {{"a", 1, true, true},
                    {"b", 2, false, true},
                    {"c", 1, true, false},
                    {"out", -1, false, false},
                    {"out/new", 1, false, true}};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        add_file(&second, expected[i].path, expected[i].size);
    OWNED(change_list_free) struct change_list earlier = {0};
    OWNED(change_list_free) struct change_list list = {0};
    change_list_fill(&earlier, &first, &(struct change_list){0});
    change_list_toggle(&earlier, 0, 1);
    change_list_toggle(&earlier, 2, 1);
    change_list_fill(&list, &second, &earlier);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_int_equal(change_is_chosen(&list.items[i]), expected[i].is_chosen);
        assert_int_equal(list.items[i].is_newer, expected[i].is_newer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_new_folder_is_one_row_that_opens),
        cmocka_unit_test(test_the_paths_sent_keep_exactly_the_ticked_files),
        cmocka_unit_test(test_ticks_go_by_path_into_a_drafts_next_snapshot),
    };
    return cmocka_run_group_tests_name("console changes", tests, NULL, NULL);
}
