#include "tests/unit/support.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "engine/base/bundle/bundle.h"
#include "engine/base/file.h"

#define OWNED_WRITER OWNED(writer_close)

enum { ORDINARY_UID = 61001 };

static struct error error;

static void writer_close(struct bundle_writer *writer)
{
    fd_close(&writer->fd);
}

static struct bundle_writer new_writer(void)
{
    return (struct bundle_writer){fd_from_bytes(NULL, 0, &error), INT64_MAX};
}

/* `text` is a file's content or a link's target. */
static void add(struct bundle_writer *writer, enum file_type type, const char *path, int mode,
                const char *text)
{
    struct bundle_entry entry = {(char *)path, type, mode, .size = (int64_t)strlen(text),
                                 .target = (char *)text};
    assert_works(bundle_add(writer, &entry, text, &error));
}

static struct buffer bytes_of(int file)
{
    struct buffer bytes = {0};
    lseek(file, 0, SEEK_SET);
    assert_works(fd_read_all(file, SIZE_MAX, &bytes, &error));
    return bytes;
}

static struct stat status_of(const struct scratch *scratch, const char *path)
{
    struct stat status = {0};
    fstatat(scratch->fd, path, &status, AT_SYMLINK_NOFOLLOW);
    return status;
}

static void assert_holds(const struct scratch *scratch, const char *path, const char *text)
{
    OWNED_BUFFER struct buffer content = {0};
    assert_works(file_read(scratch->fd, path, SIZE_MAX, &content, &error));
    assert_string_equal(buffer_text(&content), text);
}

static void test_the_stored_format(UNUSED void **state)
{
    static const char stored[] = "SOB\1\1\0\xA4\1\1\0\0\0\3\0\0\0\2\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0"
                                 "f\0\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0hi";
    OWNED_WRITER struct bundle_writer writer = new_writer();
    struct bundle_entry entry = {"f", FILE_REGULAR, 0644, {2, 3}, 2};
    assert_works(bundle_add(&writer, &entry, "hi", &error));
    OWNED_BUFFER struct buffer bytes = bytes_of(writer.fd);
    assert_int_equal(bytes.size, sizeof stored - 1);
    assert_int_equal(writer.size, bytes.size);
    assert_memory_equal(bytes.data, stored, bytes.size);
}

static void test_damage_is_refused_before_anything_changes(UNUSED void **state)
{
    static const struct {
        off_t offset; /* within the second entry */
        const char *bytes;
        const char *words;
    } damages[] = {
        {0, "X", "no entry"},       {3, "\2", "format 2"},
        {4, "\7", "impossible"},    {11, "\x7F", "longer than"},
        {15, "\x7F", "impossible"}, {31, "\x80", "impossible"},
        {24, "\3", "cut short"},    {32, "/", "relative"},
        {32, "..", "relative"},     {8, "\5", "NUL"},
        {36, "\1", "out of place"}, {44, "\3", "out of place"},
    };
    OWNED_SCRATCH struct scratch scratch = scratch_new();
    for (size_t i = 0; i < COUNT_OF(damages); i++) {
        OWNED_WRITER struct bundle_writer writer = new_writer();
        add(&writer, FILE_FOLDER, "first", 0755, "");
        off_t second = writer.size;
        add(&writer, FILE_REGULAR, "ab/c", 0644, "hi");
        assert_true(pwrite(writer.fd, damages[i].bytes, strlen(damages[i].bytes),
                           second + damages[i].offset) > 0);
        assert_fails(bundle_unpack(writer.fd, scratch.fd, &error), damages[i].words);
        assert_int_equal(status_of(&scratch, "first").st_mode, 0);
    }
}

static void test_limits(UNUSED void **state)
{
    OWNED_WRITER struct bundle_writer writer = new_writer();
    add(&writer, FILE_REGULAR, "f", 0644, "four");
    OWNED_ENTRIES struct bundle_entries entries = {0};
    OWNED_BUFFER struct buffer content = {0};
    assert_works(bundle_list(writer.fd, &entries, &error));
    assert_fails(bundle_read(writer.fd, entries.items, 3, &content, &error), "larger than");
    assert_int_equal(error.number, EFBIG);
    OWNED_WRITER struct bundle_writer copy = new_writer();
    copy.limit = 2 * writer.size - 1;
    assert_works(bundle_add_from(&copy, writer.fd, entries.items, &error));
    assert_fails(bundle_add_from(&copy, writer.fd, entries.items, &error), "limit");
    assert_int_equal(error.number, EFBIG);
}

static void test_entries_apply_in_order(UNUSED void **state)
{
    OWNED_SCRATCH struct scratch scratch = scratch_new();
    scratch_write(&scratch, "was-folder/inner", "old");
    scratch_write(&scratch, "was-file", "old");
    OWNED_WRITER struct bundle_writer writer = new_writer();
    add(&writer, FILE_FOLDER, "was-folder", 0500, "");
    add(&writer, FILE_NONE, "was-folder", 0, "");
    add(&writer, FILE_REGULAR, "was-folder", 06755, "new");
    add(&writer, FILE_FOLDER, "was-file", 0700, "");
    add(&writer, FILE_FOLDER, "was-file", 0555, "");
    add(&writer, FILE_REGULAR, "was-file/a/b", 0400, "below");
    add(&writer, FILE_NONE, "missing/too", 0, "");
    add(&writer, FILE_SPECIAL, "pipe", 0644, "");
    for (int twice = 0; twice < 2; twice++)
        assert_works(bundle_unpack(writer.fd, scratch.fd, &error));
    assert_holds(&scratch, "was-folder", "new");
    assert_holds(&scratch, "was-file/a/b", "below");
    assert_int_equal(status_of(&scratch, "was-folder").st_mode, S_IFREG | 0755);
    assert_true(status_of(&scratch, "was-folder").st_mtime > 0);
    assert_int_equal(status_of(&scratch, "was-file").st_mode, S_IFDIR | 0555);
    assert_int_equal(status_of(&scratch, "missing").st_mode | status_of(&scratch, "pipe").st_mode,
                     0);
}

static void test_nothing_else_is_harmed(UNUSED void **state)
{
    OWNED_SCRATCH struct scratch outside = scratch_new();
    OWNED_SCRATCH struct scratch scratch = scratch_new();
    scratch_write(&outside, "canary", "alive");
    scratch_write(&scratch, "full/kept", "kept");
    assert_int_equal(linkat(outside.fd, "canary", scratch.fd, "hard", 0), 0);
    mode_t mode = status_of(&outside, ".").st_mode;
    OWNED_WRITER struct bundle_writer writer = new_writer();
    add(&writer, FILE_REGULAR, "hard", 0644, "dead");
    add(&writer, FILE_FOLDER, "link", 0777, "");
    add(&writer, FILE_SYMLINK, "link", 0, outside.path);
    add(&writer, FILE_NONE, "link/canary", 0, "");
    assert_works(bundle_unpack(writer.fd, scratch.fd, &error));
    add(&writer, FILE_REGULAR, "link/canary", 0644, "dead");
    assert_fails(bundle_unpack(writer.fd, scratch.fd, &error), "link/canary");
    assert_holds(&outside, "canary", "alive");
    assert_int_equal(status_of(&outside, ".").st_mode, mode);

    OWNED_WRITER struct bundle_writer over_folder = new_writer();
    add(&over_folder, FILE_REGULAR, "full", 0644, "");
    assert_fails(bundle_unpack(over_folder.fd, scratch.fd, &error), "not empty");
    assert_holds(&scratch, "full/kept", "kept");
}

static void test_holes_stay_holes(UNUSED void **state)
{
    const int64_t middle = (int64_t)1 << 32;
    OWNED_SCRATCH struct scratch scratch = scratch_new();
    OWNED_FD int file = openat(scratch.fd, "sparse", O_WRONLY | O_CREAT, 0644);
    assert_true(pwrite(file, "data", 4, middle) == 4 && ftruncate(file, 2 * middle) == 0);
    OWNED_WRITER struct bundle_writer writer = new_writer();
    writer.limit = 4 << 20;
    assert_works(bundle_add_file(&writer, scratch.fd, "sparse", "copy", &error) &&
                 bundle_unpack(writer.fd, scratch.fd, &error));
    assert_int_equal(status_of(&scratch, "copy").st_size, 2 * middle);
    assert_true(status_of(&scratch, "copy").st_blocks < 8192);
    OWNED_ENTRIES struct bundle_entries entries = {0};
    OWNED_BUFFER struct buffer part = {0};
    assert_works(bundle_list(writer.fd, &entries, &error) &&
                 bundle_read_part(writer.fd, entries.items, middle - 2, 5, &part, &error) &&
                 bundle_read_part(writer.fd, entries.items, 2 * middle - 1, 5, &part, &error));
    assert_int_equal(part.size, 6);
    assert_memory_equal(part.data, "\0\0dat\0", 6);
}

static bool is_not_skipped(UNUSED void *context, const char *path, UNUSED const struct stat *status)
{
    return !text_equal(path, "top/skipped");
}

static void test_prefix_and_filter(UNUSED void **state)
{
    OWNED_SCRATCH struct scratch scratch = scratch_new();
    scratch_write(&scratch, "skipped/below", "");
    scratch_write(&scratch, "taken", "");
    OWNED_WRITER struct bundle_writer writer = new_writer();
    OWNED_ENTRIES struct bundle_entries entries = {0};
    assert_works(bundle_add_tree(&writer, scratch.fd, "top", is_not_skipped, NULL, &error) &&
                 bundle_list(writer.fd, &entries, &error));
    assert_int_equal(entries.count, 1);
    assert_string_equal(entries.items[0].path, "top/taken");
}

/* Equal trees, times and modes included, make equal bundles. */
static void assert_survives(const struct scratch *original)
{
    OWNED_SCRATCH struct scratch copy = scratch_new();
    OWNED_WRITER struct bundle_writer first = new_writer();
    OWNED_WRITER struct bundle_writer second = new_writer();
    assert_works(bundle_add_tree(&first, original->fd, "", NULL, NULL, &error) &&
                 bundle_unpack(first.fd, copy.fd, &error) &&
                 bundle_add_tree(&second, copy.fd, "", NULL, NULL, &error));
    OWNED_BUFFER struct buffer before = bytes_of(first.fd);
    OWNED_BUFFER struct buffer after = bytes_of(second.fd);
    assert_true(before.size > 0 && before.size == after.size);
    assert_memory_equal(before.data, after.data, before.size);
}

static void grow_tree(int folder, uint64_t *seed, int depth)
{
    static const char *const names[] = {"a", "a b", "new\nline", "\xFF\xFE", "-rf", "...", "a.b"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        uint32_t kind = random_below(seed, depth > 0 ? 4 : 3);
        if (kind == 0) {
            assert_int_equal(
                symlinkat(names[random_below(seed, COUNT_OF(names))], folder, names[i]), 0);
        } else if (kind == 3) {
            OWNED_FD int below = folder_ensure(folder, names[i], 0700, &error);
            grow_tree(below, seed, depth - 1);
            fchmod(below, 0500 | random_below(seed, 01000));
        } else {
            OWNED_FD int file = openat(folder, names[i], O_WRONLY | O_CREAT,
                                       0400 | random_below(seed, 01000));
            for (uint32_t writes = random_below(seed, 3); writes > 0; writes--)
                assert_true(pwrite(file, seed, sizeof *seed, random_below(seed, 300000)) > 0);
        }
        struct timespec time = {(time_t)random_below(seed, INT32_MAX) - 1000000, 1 + (long)i};
        utimensat(folder, names[i], (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW);
    }
}

static void test_random_trees_survive(UNUSED void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 20; round++) {
        OWNED_SCRATCH struct scratch scratch = scratch_new();
        grow_tree(scratch.fd, &seed, 3);
        assert_survives(&scratch);
    }
}

static void test_a_tree_deeper_than_any_path_survives(UNUSED void **state)
{
    OWNED_SCRATCH struct scratch scratch = scratch_new();
    OWNED_FD int folder = dup(scratch.fd);
    for (int depth = 0; depth < 300; depth++) {
        OWNED_FD int above = take_fd(&folder);
        folder = folder_ensure(above, "a-rather-long-name", 0755, &error);
    }
    assert_survives(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_stored_format),
        cmocka_unit_test(test_damage_is_refused_before_anything_changes),
        cmocka_unit_test(test_limits),
        cmocka_unit_test(test_entries_apply_in_order),
        cmocka_unit_test(test_nothing_else_is_harmed),
        cmocka_unit_test(test_holes_stay_holes),
        cmocka_unit_test(test_prefix_and_filter),
        cmocka_unit_test(test_random_trees_survive),
        cmocka_unit_test(test_a_tree_deeper_than_any_path_survives),
    };
    /* Read-only folders would not hinder root. */
    bool is_root = geteuid() == 0 && seteuid(ORDINARY_UID) == 0;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return is_root && seteuid(0) < 0 ? 1 : failures;
}
