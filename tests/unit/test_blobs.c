#include "tests/unit/support.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/audit/prune.h"
#include "engine/base/clock.h"
#include "engine/base/file.h"

static struct error error;

struct fixture {
    struct scratch state;
    struct blobs *blobs;
    struct audit *audit;
};

static int set_up(void **place)
{
    struct fixture *fixture = *place = NEW(struct fixture);
    fixture->state = scratch_new();
    fixture->blobs = blobs_open(fixture->state.fd, &error);
    fixture->audit = audit_open(fixture->state.fd, &error);
    return fixture->blobs && fixture->audit ? 0 : -1;
}

static int tear_down(void **place)
{
    struct fixture *fixture = *place;
    audit_close(fixture->audit);
    blobs_close(fixture->blobs);
    scratch_remove(&fixture->state);
    free(fixture);
    return 0;
}

static void assert_holds(struct blobs *blobs, const struct content *content, const char *data,
                         size_t size)
{
    OWNED_JSON json_t *json = schema_to_json(&content_schema, content);
    OWNED_CONTENT struct content copy = {0};
    assert_works(schema_from_json(&content_schema, json, &copy, &error));
    assert_string_equal(copy.sha256, hash_bytes(data, size).hex);

    OWNED_BUFFER struct buffer twice = {0};
    assert_works(blobs_read(blobs, &copy, &twice, &error));
    OWNED_FD int file = blobs_open_file(blobs, &copy, &error);
    assert_works(file >= 0 && fd_read_all(file, size, &twice, &error));
    assert_int_equal(twice.size, 2 * size);
    assert_true(memcmp(twice.data, data, size) == 0 && memcmp(twice.data + size, data, size) == 0);

    OWNED_BUFFER struct buffer line = {0};
    json_write(&line, json);
    struct blob_name name;
    assert_int_equal(record_next_blob(&(struct span){line.data, line.size}, &name),
                     size > INLINE_LIMIT);
}

static void any_bytes_come_back(void **place)
{
    struct fixture *fixture = *place;
    const size_t sizes[] = {0, 1, INLINE_LIMIT, INLINE_LIMIT + 1, 65536, 200000, 262144};
    OWNED_MEMORY char *data = must_allocate(262144, 1);
    uint64_t seed = 1;
    for (size_t i = 0; i < 60000; i++)
        data[i] = (char)random_below(&seed, 256);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        OWNED_CONTENT struct content content = {0};
        assert_works(blobs_put(fixture->blobs, data, sizes[i], &content, &error));
        assert_holds(fixture->blobs, &content, data, sizes[i]);
        OWNED_FD int file = fd_from_bytes(data, sizes[i], &error);
        assert_works(blobs_put_file(fixture->blobs, file, 262144, &content, &error));
        assert_holds(fixture->blobs, &content, data, sizes[i]);
        assert_fails(blobs_put_file(fixture->blobs, file, (int64_t)sizes[i] - 1, &content, &error),
                     "larger than");
    }
}

static struct content put_large(struct fixture *fixture, char fill)
{
    char data[INLINE_LIMIT + 1];
    struct content content = {0};
    memset(data, fill, sizeof(data));
    assert_works(blobs_put(fixture->blobs, data, sizeof(data), &content, &error));
    return content;
}

static void damage_is_found_and_storing_again_mends_it(void **place)
{
    struct fixture *fixture = *place;
    OWNED_CONTENT struct content content = put_large(fixture, 'a');
    OWNED_MEMORY char *path = text_format(BLOBS_FOLDER "/%s", content.sha256);
    OWNED_FD int file = openat(fixture->state.fd, path, O_WRONLY);
    OWNED_BUFFER struct buffer out = {0};
    assert_int_equal(write(file, "b", 1), 1);
    assert_fails(blobs_read(fixture->blobs, &content, &out, &error), "its bytes have changed");
    assert_int_equal(out.size, 0);
    OWNED_CONTENT struct content again = put_large(fixture, 'a');
    assert_works(blobs_read(fixture->blobs, &again, &out, &error));

    unlinkat(fixture->state.fd, path, 0);
    assert_fails(blobs_read(fixture->blobs, &content, &out, &error), "pruned");
    assert_int_equal(error.number, ENOENT);
    text_replace(&content.sha256, "../" AUDIT_FILE);
    assert_fails(blobs_read(fixture->blobs, &content, &out, &error), "not a SHA-256");
    assert_works(blobs_put(fixture->blobs, "a", 1, &content, &error));
    content.text.data[0] = 'b';
    assert_fails(blobs_read(fixture->blobs, &content, &out, &error), "does not have the hash");
}

/* A blob that was stored in 1970, and named then or later, or (with no status) never. */
static struct content put_old(struct fixture *fixture, char fill, int64_t named, const char *status)
{
    struct content content = put_large(fixture, fill);
    OWNED_MEMORY char *path = text_format(BLOBS_FOLDER "/%s", content.sha256);
    assert_int_equal(utimensat(fixture->state.fd, path, (struct timespec[2]){0}, 0), 0);
    OWNED_JSON json_t *body = json_pack("{so}", "out", schema_to_json(&content_schema, &content));
    struct audit_record record = {named, "step", (char[]){fill, '\0'}, status, body};
    assert_works(!status || audit_append(fixture->audit, &record, &error));
    return content;
}

static void a_prune_spares_all_that_is_or_will_be_needed(void **place)
{
    struct fixture *fixture = *place;
    int64_t before = clock_now() - 1000;
    struct content cases[6] = {0};
    cases[0] = put_old(fixture, 'a', 0, "done");
    cases[1] = put_old(fixture, 'b', 0, NULL);
    cases[2] = put_old(fixture, 'c', 0, "held");
    cases[3] = put_old(fixture, 'd', before, "done");
    cases[4] = put_old(fixture, 'e', 0, "done");
    cases[5] = put_old(fixture, 'f', 0, "done");
    OWNED_CONTENT struct content stored_again = put_large(fixture, 'e');
    OWNED_CONTENT struct content named_again = put_old(fixture, 'f', before + 1, "done");

    int64_t removed = 0;
    assert_works(audit_prune(fixture->audit, before, NULL, &removed, &error));
    assert_int_equal(removed, 2);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_FD int file = blobs_open_file(fixture->blobs, &cases[i], &error);
        assert_int_equal(file >= 0, i >= 2);
        content_free(&cases[i]);
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(any_bytes_come_back),
        TEST(damage_is_found_and_storing_again_mends_it),
        TEST(a_prune_spares_all_that_is_or_will_be_needed),
    };
    return cmocka_run_group_tests_name("blobs", tests, NULL, NULL);
}
