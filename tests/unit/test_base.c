#include "tests/unit/support.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/base/process.h"
#include "engine/base/u64_map.h"

static void a_long_context_gives_way_to_the_cause(UNUSED void **state)
{
    struct error error;
    error_format(&error, "the cause");
    error_prefix(&error, "%2000d", 1);
    assert_true(text_ends(error.text, ": the cause"));
}

static void lists_end_with_a_zeroed_item(UNUSED void **state)
{
    OWNED_STRINGS struct strings strings = {0};
    for (int i = 0; i < 70; i++) {
        strings_add_owned(&strings, text_format("%d", i));
        assert_null(strings.items[strings.count]);
    }
    free(strings.items[3]);
    list_remove(&strings, 3);
    assert_int_equal(strings.count, 69);
    assert_string_equal(strings.items[3], "4");
    assert_null(strings.items[69]);
}

static void sizes_and_times_are_read_as_people_type_them(UNUSED void **state)
{
    static const struct {
        bool (*parse)(const char *, int64_t *, struct error *);
        const char *text;
        int64_t value; /* -1 if refused */
    } cases[] = {
        {size_parse, "512", 512},       {size_parse, "64k", 65536},
        {size_parse, "1.5G", 3 << 29},  {size_parse, "2 MiB", 2 << 20},
        {size_parse, "-1", -1},         {size_parse, "1e9", -1},
        {size_parse, "0x10", -1},       {size_parse, "99999999T", -1},
        {size_parse, "", -1},           {duration_parse, "30", 30000},
        {duration_parse, "0.5", 500},   {duration_parse, "0.0001", 1},
        {duration_parse, "250ms", 250}, {duration_parse, "5m", 300000},
        {duration_parse, "soon", -1},   {number_parse, "12", 12},
        {number_parse, "12 cores", -1}, {number_parse, "99999999999999999999", -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        int64_t value = -1;
        assert_int_equal(cases[i].parse(cases[i].text, &value, &error), cases[i].value >= 0);
        assert_int_equal(value, cases[i].value);
    }
    assert_string_equal(size_label(3 << 29).text, "1.5G");
    assert_string_equal(duration_label(300000).text, "5m");
}

static void times_survive_their_labels(UNUSED void **state)
{
    int64_t time;
    assert_string_equal(clock_label(1896080700250).text, "2030-01-31T09:05:00.250Z");
    assert_true(clock_parse("2030-01-31T09:05:00.250Z", &time));
    assert_int_equal(time, 1896080700250);
    assert_false(clock_parse("2030-01-31T09:05:00Z", &time));
}

static void hashes_are_sha256(UNUSED void **state)
{
    assert_string_equal(hash_bytes("abc", 3).hex,
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

static void quoted_words_split_back(UNUSED void **state)
{
    static const char *const words[] = {"plain", "", "it's", "two words", "$HOME `id` *", "a\nb"};
    OWNED_BUFFER struct buffer line = {0};
    OWNED_STRINGS struct strings split = {0};
    struct error error;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        text_add_quoted(&line, words[i]);
        buffer_add_byte(&line, ' ');
    }
    assert_works(process_split(line.data, &split, &error));
    assert_int_equal(split.count, COUNT_OF(words));
    for (size_t i = 0; i < COUNT_OF(words); i++)
        assert_string_equal(split.items[i], words[i]);
    assert_fails(process_split("echo $(id)", &split, &error), "not a simple command");
}

static void a_path_is_below_a_folder_only_at_a_slash(UNUSED void **state)
{
    assert_string_equal(path_below("/a/b", "/a/b/c"), "c");
    assert_string_equal(path_below("/a/b/", "/a/b"), "");
    assert_string_equal(path_below("/", "/a"), "a");
    assert_null(path_below("/a/b", "/a/bc"));
}

static void removal_goes_deep_and_follows_no_link(UNUSED void **state)
{
    OWNED_SCRATCH struct scratch scratch = scratch_new();
    struct error error;
    scratch_write(&scratch, "outside/canary", "");
    scratch_write(&scratch, "tree/locked/file", "");
    assert_int_equal(symlinkat("../outside", scratch.fd, "tree/link"), 0);
    assert_int_equal(fchmodat(scratch.fd, "tree/locked", 0, 0), 0);
    OWNED_FD int folder = folder_ensure(scratch.fd, "tree", 0700, &error);
    for (int depth = 0; depth < 1500; depth++) {
        OWNED_FD int above = folder;
        folder = folder_ensure(above, "deeper", 0700, &error);
    }
    assert_works(folder >= 0 && folder_remove(scratch.fd, "tree", &error));
    assert_int_equal(faccessat(scratch.fd, "tree", F_OK, 0), -1);
    assert_int_equal(faccessat(scratch.fd, "outside/canary", F_OK, 0), 0);
}

static void reading_stops_at_the_limit(UNUSED void **state)
{
    OWNED_BUFFER struct buffer bytes = {0};
    struct error error;
    assert_fails(file_read(AT_FDCWD, "/dev/zero", 1 << 20, &bytes, &error), "limit of 1M");
    assert_true(bytes.size <= 1 << 20);
}

static void a_real_path_need_not_exist_and_names_its_links(UNUSED void **state)
{
    OWNED_SCRATCH struct scratch top = scratch_new();
    OWNED_MEMORY char *base = realpath(top.path, NULL);
    scratch_write(&top, "a/b/file", "");
    assert_int_equal(symlinkat("a/b", top.fd, "deep") | symlinkat("../gone", top.fd, "a/up") |
                         symlinkat("loop", top.fd, "loop"),
                     0);
    static const struct {
        const char *path;
        const char *real;
        size_t links;
    } cases[] = {{"a//./b/", "a/b", 0},
                 {"deep/file", "a/b/file", 1},
                 {"deep/../new/x", "a/new/x", 1},
                 {"deep/../up/x", "gone/x", 2},
                 {"loop", "loop", 40}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_STRINGS struct strings spellings = {0};
        OWNED_MEMORY char *path = text_format("%s/%s", base, cases[i].path);
        OWNED_MEMORY char *real = path_real(path, &spellings);
        assert_string_equal(path_below(base, real), cases[i].real);
        assert_int_equal(spellings.count, cases[i].links);
    }
}

static void a_walk_follows_the_links_that_it_is_told_of(UNUSED void **state)
{
    OWNED_PATH_WALK struct path_walk walk = path_walk_start("/a", "./link//../c");
    assert_int_equal(path_walk_next(&walk), PATH_DOWN);
    assert_string_equal(walk.at.data, "/a/link");
    assert_string_equal(walk.rest, "//../c");
    assert_true(path_walk_follow(&walk, "/../x/y"));
    assert_int_equal(path_walk_next(&walk), PATH_UP);
    assert_string_equal(walk.at.data, "");
    OWNED_MEMORY char *end = path_walk_finish(&walk);
    assert_string_equal(end, "/x/c");
}

static void a_table_holds_every_name_as_it_grows(UNUSED void **state)
{
    OWNED_U64_MAP struct u64_map map = {0};
    for (int64_t number = 1; number <= 1000; number++)
        *u64_map_place(&map, hash_keyed(&number, sizeof(number))) -= number;
    u64_map_set(&map, 0, 7);
    for (int64_t number = 1; number <= 1000; number++)
        assert_int_equal(u64_map_get(&map, hash_keyed(&number, sizeof(number))), -number);
    assert_int_equal(u64_map_get(&map, 0), 7);
    assert_int_equal(u64_map_get(&map, text_key("")), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_context_gives_way_to_the_cause),
        cmocka_unit_test(lists_end_with_a_zeroed_item),
        cmocka_unit_test(sizes_and_times_are_read_as_people_type_them),
        cmocka_unit_test(times_survive_their_labels),
        cmocka_unit_test(hashes_are_sha256),
        cmocka_unit_test(quoted_words_split_back),
        cmocka_unit_test(a_path_is_below_a_folder_only_at_a_slash),
        cmocka_unit_test(a_real_path_need_not_exist_and_names_its_links),
        cmocka_unit_test(a_walk_follows_the_links_that_it_is_told_of),
        cmocka_unit_test(a_table_holds_every_name_as_it_grows),
        cmocka_unit_test(removal_goes_deep_and_follows_no_link),
        cmocka_unit_test(reading_stops_at_the_limit),
    };
    return cmocka_run_group_tests_name("base", tests, NULL, NULL);
}
