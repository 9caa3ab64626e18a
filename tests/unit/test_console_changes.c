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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_new_folder_is_one_row_that_opens),
        cmocka_unit_test(test_the_paths_sent_keep_exactly_the_ticked_files),
    };
    return cmocka_run_group_tests_name("console changes", tests, NULL, NULL);
}
