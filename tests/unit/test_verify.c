#include "tests/unit/support.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/audit/prune.h"
#include "engine/audit/verify.h"
#include "engine/base/clock.h"
#include "engine/base/file.h"

enum { RECORDS = 6, WITH_BLOB = 3 };

static struct error error;

/* A small log, its checkpoint, and where each line starts; starts[1] is the first. */
struct sample {
    struct scratch state;
    int file;
    struct buffer log;
    struct checkpoint end;
    size_t starts[RECORDS + 2];
    char *blob;
};

static void append(struct sample *sample, struct audit *audit, size_t size)
{
    static const char filler[INLINE_LIMIT + 1] = "{\"sha256\":\"";
    struct blobs *blobs = blobs_open(sample->state.fd, &error);
    OWNED_CONTENT struct content content = {0};
    assert_works(blobs_put(blobs, filler, size, &content, &error));
    blobs_close(blobs);
    /* Some records have an erasable part, and some have none. */
    OWNED_JSON json_t *body = json_pack("{snso}", size % 3 ? ERASABLE_KEY : "other", "out",
                                        schema_to_json(&content_schema, &content));
    assert_works(audit_append(audit, &(struct audit_record){0, "e", "a", "done", body}, &error));
    if (size > INLINE_LIMIT && !sample->blob)
        sample->blob = text_format(BLOBS_FOLDER "/%s", content.sha256);
}

static int set_up(void **place)
{
    struct sample *sample = *place = NEW(struct sample);
    sample->state = scratch_new();
    struct audit *audit = audit_open(sample->state.fd, &error);
    for (size_t seq = 1; seq <= RECORDS; seq++)
        append(sample, audit, seq == WITH_BLOB ? INLINE_LIMIT + 1 : 2 * seq);
    assert_works(audit_sync(audit, &error));
    OWNED_MEMORY char *checkpoint = audit_checkpoint(audit);
    audit_close(audit);
    assert_works(checkpoint_parse(checkpoint, &sample->end, &error));
    assert_works(file_read(sample->state.fd, AUDIT_FILE, SIZE_MAX, &sample->log, &error));
    for (size_t seq = 1; seq <= RECORDS; seq++)
        sample->starts[seq + 1] = strchr(sample->log.data + sample->starts[seq], '\n') + 1 -
                                  sample->log.data;
    sample->file = openat(sample->state.fd, AUDIT_FILE, O_WRONLY);
    return 0;
}

static int tear_down(void **place)
{
    struct sample *sample = *place;
    fd_close(&sample->file);
    scratch_remove(&sample->state);
    buffer_free(&sample->log);
    free(sample->blob);
    free(sample);
    return 0;
}

static struct verdict verify(const struct sample *sample, bool anchored)
{
    struct verdict verdict;
    assert_works(audit_verify(sample->state.fd, anchored ? &sample->end : NULL, &verdict, &error));
    assert_true(verdict.bad_record == 0 || !verdict_is_good(&verdict));
    return verdict;
}

static void rewrite(const struct sample *sample, const char *data, size_t size)
{
    assert_int_equal(pwrite(sample->file, data, size, 0), size);
    assert_int_equal(ftruncate(sample->file, (off_t)size), 0);
}

static int64_t line_at(const struct sample *sample, size_t offset)
{
    int64_t seq = 1;
    while (offset >= sample->starts[seq + 1])
        seq++;
    return seq;
}

/* The checkpoint always names the record. Without it, only the last may change unnoticed. */
static void assert_caught(const struct sample *sample, int64_t seq)
{
    assert_int_equal(verify(sample, true).bad_record, seq);
    if (seq < RECORDS - 1)
        assert_int_equal(verify(sample, false).bad_record, seq);
    else if (seq < RECORDS)
        assert_in_range(verify(sample, false).bad_record, seq - 1, seq);
}

static void a_sound_log_passes(void **place)
{
    struct verdict verdict = verify(*place, true);
    assert_true(verdict_is_good(&verdict));
    assert_int_equal(verdict.head.seq, RECORDS);
    assert_int_equal(verdict.blobs, 1);
    assert_int_equal(verdict.torn_bytes, 0);
}

static void a_flip_of_any_bit_is_found(void **place)
{
    struct sample *sample = *place;
    for (size_t at = 0; at < sample->log.size; at++) {
        for (int bit = 0; bit < 8; bit++) {
            char flipped = (char)(sample->log.data[at] ^ (1 << bit));
            assert_int_equal(pwrite(sample->file, &flipped, 1, (off_t)at), 1);
            assert_caught(sample, line_at(sample, at));
        }
        assert_int_equal(pwrite(sample->file, sample->log.data + at, 1, (off_t)at), 1);
    }
}

static void a_dropped_byte_is_found(void **place)
{
    struct sample *sample = *place;
    for (size_t at = 0; at < sample->log.size; at++) {
        OWNED_BUFFER struct buffer log = {0};
        buffer_add(&log, sample->log.data, at);
        buffer_add_text(&log, sample->log.data + at + 1);
        rewrite(sample, log.data, log.size);
        assert_caught(sample, line_at(sample, at));
    }
}

static void a_cut_is_a_crash_unless_a_checkpoint_says_otherwise(void **place)
{
    struct sample *sample = *place;
    for (size_t size = sample->log.size; size-- > 0;) {
        assert_int_equal(ftruncate(sample->file, (off_t)size), 0);
        int64_t seq = line_at(sample, size);
        struct verdict verdict = verify(sample, false);
        assert_true(verdict_is_good(&verdict));
        assert_int_equal(verdict.head.seq, seq - 1);
        assert_int_equal(verdict.torn_bytes, size - sample->starts[seq]);
        verdict = verify(sample, true);
        assert_int_equal(verdict.bad_record, seq);
        assert_contains(verdict.fault.text, "cut short");
    }
}

/* Line `left` is replaced by line `right` and the reverse; line 0 is none. */
static void exchange(const struct sample *sample, size_t left, size_t right, bool both_ways)
{
    OWNED_BUFFER struct buffer log = {0};
    for (size_t seq = 1; seq <= RECORDS; seq++) {
        size_t from = seq == left ? right : seq == right && both_ways ? left : seq;
        buffer_add(&log, sample->log.data + sample->starts[from],
                   sample->starts[from + 1] - sample->starts[from]);
    }
    rewrite(sample, log.data, log.size);
}

static void dropped_repeated_and_swapped_lines_are_found(void **place)
{
    struct sample *sample = *place;
    for (int64_t left = 1; left <= RECORDS; left++) {
        for (int64_t right = 0; right <= RECORDS; right++) {
            if (right == left)
                continue;
            exchange(sample, left, right, false);
            assert_caught(sample, left);
            exchange(sample, left, right, true);
            assert_caught(sample, right && right < left ? right : left);
        }
    }
}

static void only_a_checkpoint_finds_a_chain_that_was_made_anew(void **place)
{
    struct sample *sample = *place;
    rewrite(sample, sample->log.data, sample->starts[2]);
    struct audit *audit = audit_open(sample->state.fd, &error);
    for (int i = 0; i < RECORDS; i++)
        append(sample, audit, 1);
    audit_close(audit);
    assert_int_equal(verify(sample, false).bad_record, 0);
    assert_contains(verify(sample, true).fault.text, "rewritten");
}

static void a_changed_or_missing_blob_is_found(void **place)
{
    struct sample *sample = *place;
    OWNED_FD int blob = openat(sample->state.fd, sample->blob, O_WRONLY);
    assert_int_equal(pwrite(blob, "x", 1, INLINE_LIMIT), 1);
    assert_caught(sample, WITH_BLOB);
    assert_contains(verify(sample, true).fault.text, "its bytes have changed");
    assert_int_equal(ftruncate(blob, 0), 0);
    assert_caught(sample, WITH_BLOB);
    assert_int_equal(unlinkat(sample->state.fd, sample->blob, 0), 0);
    assert_caught(sample, WITH_BLOB);
    assert_contains(verify(sample, true).fault.text, sample->blob);
}

static void a_blob_that_no_record_names_is_checked_too(void **place)
{
    struct sample *sample = *place;
    OWNED_MEMORY char *path = text_format(BLOBS_FOLDER "/%s", hash_bytes("a", 1).hex);
    scratch_write(&sample->state, path, "a");
    assert_int_equal(verify(sample, true).blobs, 2);
    scratch_write(&sample->state, path, "b");
    assert_contains(verify(sample, true).fault.text, path);
}

static void a_prune_excuses_only_the_records_before_it(void **place)
{
    struct sample *sample = *place;
    struct audit *audit = audit_open(sample->state.fd, &error);
    int64_t removed = 0;
    assert_works(audit_prune(audit, clock_now() + 1000, NULL, &removed, &error));
    struct verdict verdict = verify(sample, true);
    assert_true(verdict_is_good(&verdict));
    assert_int_equal(verdict.pruned, 1);

    append(sample, audit, INLINE_LIMIT + 1);
    audit_close(audit);
    assert_int_equal(verify(sample, true).bad_record, 0);
    assert_int_equal(unlinkat(sample->state.fd, sample->blob, 0), 0);
    assert_int_equal(verify(sample, true).bad_record, RECORDS + 2);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_sound_log_passes),
        TEST(a_flip_of_any_bit_is_found),
        TEST(a_dropped_byte_is_found),
        TEST(a_cut_is_a_crash_unless_a_checkpoint_says_otherwise),
        TEST(dropped_repeated_and_swapped_lines_are_found),
        TEST(only_a_checkpoint_finds_a_chain_that_was_made_anew),
        TEST(a_changed_or_missing_blob_is_found),
        TEST(a_blob_that_no_record_names_is_checked_too),
        TEST(a_prune_excuses_only_the_records_before_it),
    };
    return cmocka_run_group_tests_name("verify", tests, NULL, NULL);
}
