#include "tests/unit/support.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "engine/audit/audit.h"
#include "engine/base/file.h"

enum { STORIES = 5000, LEFT_OPEN = 1000, RECENT = 1500 };

static struct error error;

static struct audit *open_audit(const struct scratch *state)
{
    struct audit *audit = audit_open(state->fd, &error);
    assert_works(audit);
    return audit;
}

static void append(struct audit *audit, const char *id, const char *status)
{
    struct audit_record record = {.time = 1000, .event = "step", .id = id, .status = status};
    assert_works(audit_append(audit, &record, &error));
}

static size_t story_length(struct audit *audit, const char *id)
{
    OWNED_JSON json_t *story = audit_story(audit, id, &error);
    assert_works(story);
    for (size_t i = 0; i < json_array_size(story); i++)
        assert_string_equal(json_member_text(json_array_get(story, i), "id"), id);
    return json_array_size(story);
}

static void assert_ids(struct audit *audit, size_t recent, const char *expected)
{
    OWNED_STRINGS struct strings ids = {0};
    assert_works(audit_ids(audit, recent, &ids, &error));
    OWNED_MEMORY char *joined = strings_join(&ids, " ");
    assert_string_equal(joined, expected);
}

static struct buffer read_file(const struct scratch *state, const char *name)
{
    struct buffer bytes = {0};
    assert_works(file_read(state->fd, name, SIZE_MAX, &bytes, &error));
    return bytes;
}

/* In place, so that an open descriptor sees it. */
static void write_file(const struct scratch *state, const char *name, const char *data, size_t size)
{
    OWNED_FD int file = openat(state->fd, name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_works(fd_write_all(file, data, size, &error));
}

static void lines_are_chained(void **unused UNUSED)
{
    OWNED_SCRATCH struct scratch state = scratch_new();
    struct audit *audit = open_audit(&state);
    OWNED_JSON json_t *body = json_pack("{ssss}", "id", "left out", "note", "a\nb");
    assert_works(audit_append(audit, &(struct audit_record){0, "one", .body = body}, &error));
    append(audit, "x", "pending");
    OWNED_MEMORY char *unsynced = audit_checkpoint(audit);
    assert_works(audit_sync(audit, &error));
    OWNED_MEMORY char *synced = audit_checkpoint(audit);
    audit_close(audit);

    OWNED_MEMORY char *first = text_format(
        "{\"v\":2,\"seq\":1,\"prev\":\"%064d\",\"prev_kept\":\"%064d\",\"time\":"
        "\"1970-01-01T00:00:00.000Z\",\"event\":\"one\",\"note\":\"a\\nb\"}",
        0, 0);
    struct hash hash = hash_bytes(first, strlen(first));
    OWNED_MEMORY char *pair = text_format("%064d%s", 0, hash.hex);
    OWNED_MEMORY char *second = text_format(
        "{\"v\":2,\"seq\":2,\"prev\":\"%s\",\"prev_kept\":\"%s\",\"time\":"
        "\"1970-01-01T00:00:01.000Z\",\"event\":\"step\",\"id\":\"x\",\"status\":\"pending\"}",
        hash.hex, hash_bytes(pair, strlen(pair)).hex);
    OWNED_MEMORY char *both = text_format("%s\n%s\n", first, second);
    OWNED_BUFFER struct buffer log = read_file(&state, AUDIT_FILE);
    assert_string_equal(log.data, both);
    assert_true(text_starts(unsynced, "0:0000"));
    assert_true(text_starts(synced, "2:"));
    assert_string_equal(synced + 2, hash_bytes(second, strlen(second)).hex);
}

static void an_id_cannot_break_out_of_the_envelope(void **unused UNUSED)
{
    OWNED_SCRATCH struct scratch state = scratch_new();
    struct audit *audit = open_audit(&state);
    const char *ids[] = {"a\",\"status\":\"done", "a\nb", "a\\", "", "\xff"};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        assert_fails(audit_append(audit, &(struct audit_record){0, "e", ids[i]}, &error),
                     "id cannot be");
    append(audit, "fine", "done");
    audit_close(audit);
}

static void nothing_can_pass_for_the_marker(void **unused UNUSED)
{
    OWNED_MEMORY char *marker = text_format(",\"erasable\":\"%064d\"", 0);
    OWNED_JSON json_t *text = json_pack("{sssnss}", "by", marker, ERASABLE_KEY, "out", marker);
    OWNED_JSON json_t *nested = json_pack("{s{siss}}", "by", "a", 1, ERASABLE_KEY, "");
    OWNED_BUFFER struct buffer line = {0};
    struct audit_record written = {.event = "e", .body = text};
    assert_works(record_write(&line, &checkpoint_origin, &written, &error));
    struct record record = {.line = {line.data, line.size}};
    assert_works(record_parse(&record, &error) && record_matches_marker(&record));
    line.data[line.size - 5] = '1';
    assert_false(record_matches_marker(&record));

    buffer_free(&line);
    written.body = nested;
    assert_fails(record_write(&line, &checkpoint_origin, &written, &error), "of its own");
}

static void ids_come_oldest_first(void **unused UNUSED)
{
    OWNED_SCRATCH struct scratch state = scratch_new();
    struct audit *audit = open_audit(&state);
    const char *steps[][2] = {{"a", "pending"}, {"b", "pending"}, {"c", "active"}, {"d", "done"},
                              {"b", "done"},    {"a", "held"},    {"e", "done"},   {"e", "running"},
                              {"b", "done"},    {NULL, NULL}};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        append(audit, steps[i][0], steps[i][1]);
    for (int round = 0; round < 2; round++) {
        assert_ids(audit, 0, "a c e");
        assert_ids(audit, 1, "a b c e");
        assert_ids(audit, 9, "a b c d e");
        audit_close(audit);
        audit = open_audit(&state);
    }
    audit_close(audit);
}

static void a_line_torn_anywhere_is_set_aside(void **unused UNUSED)
{
    OWNED_SCRATCH struct scratch state = scratch_new();
    struct audit *audit = open_audit(&state);
    append(audit, "a", "pending");
    OWNED_JSON json_t *body = json_pack("{ss}", "note", "longer than nothing");
    assert_works(audit_append(audit, &(struct audit_record){0, "e", "a", "done", body}, &error));
    audit_close(audit);
    OWNED_BUFFER struct buffer whole = read_file(&state, AUDIT_FILE);
    size_t second = strchr(whole.data, '\n') + 1 - whole.data;
    for (size_t size = second + 1; size < whole.size; size += 1 + (whole.size - size) / 8) {
        write_file(&state, AUDIT_FILE, whole.data, size);
        audit = open_audit(&state);
        assert_ids(audit, 0, "a");
        audit_close(audit);
        OWNED_BUFFER struct buffer log = read_file(&state, AUDIT_FILE);
        OWNED_JSON json_t *last = json_parse_object(log.data + second, log.size - second, &error);
        assert_works(last);
        OWNED_MEMORY char *torn = text_slice(whole.data + second, size - second);
        assert_string_equal(json_member_text(last, "event"), "recovered");
        assert_string_equal(json_member_text(json_object_get(last, "torn"), "text"), torn);
    }
}

static void a_damaged_log_is_not_carried_on(void **unused UNUSED)
{
    OWNED_SCRATCH struct scratch state = scratch_new();
    struct audit *audit = open_audit(&state);
    append(audit, "a", "pending");
    append(audit, "a", "done");
    audit_close(audit);
    OWNED_BUFFER struct buffer log = read_file(&state, AUDIT_FILE);
    const char *second = strchr(log.data, '\n') + 1;
    write_file(&state, AUDIT_FILE, second, strlen(second));
    assert_fails(audit_open(state.fd, &error), "record 2 follows record 0");
    write_file(&state, AUDIT_FILE, log.data + 1, log.size - 1);
    assert_fails(audit_open(state.fd, &error), "the line at byte 0");
    log.data[strlen("{\"v\":")] = '3';
    write_file(&state, AUDIT_FILE, log.data, log.size);
    assert_fails(audit_open(state.fd, &error), "format version 3");
}

static void nothing_is_written_once_the_log_was_moved(void **unused UNUSED)
{
    OWNED_SCRATCH struct scratch state = scratch_new();
    struct audit *audit = open_audit(&state);
    append(audit, "a", "pending");
    assert_int_equal(renameat(state.fd, AUDIT_FILE, state.fd, "moved"), 0);
    assert_fails(audit_append(audit, &(struct audit_record){0, "e"}, &error), "moved or changed");
    assert_int_equal(renameat(state.fd, "moved", state.fd, AUDIT_FILE), 0);
    assert_fails(audit_append(audit, &(struct audit_record){0, "e"}, &error), "moved or changed");
    assert_fails(audit_sync(audit, &error), "moved or changed");
    audit_close(audit);
}

static struct label story_id(const char *prefix, uint32_t number)
{
    struct label id;
    snprintf(id.text, sizeof(id.text), "%s%u", prefix, number);
    return id;
}

static void check_long_log(struct audit *audit, uint64_t *seed)
{
    for (int i = 0; i < 300; i++) {
        uint32_t number = random_below(seed, STORIES);
        assert_int_equal(story_length(audit, story_id("s", number).text),
                         number < STORIES - LEFT_OPEN ? 2 : 1);
        assert_int_equal(story_length(audit, story_id("unused", number).text), 0);
    }
    OWNED_STRINGS struct strings ids = {0};
    assert_works(audit_ids(audit, RECENT, &ids, &error));
    assert_int_equal(ids.count, LEFT_OPEN + RECENT);
    for (size_t i = 0; i < ids.count; i++)
        assert_string_equal(ids.items[i], story_id("s", STORIES - ids.count + i).text);
}

/* Each story closes long after it opens. */
static void the_index_is_right_before_and_after_a_start(void **unused UNUSED)
{
    OWNED_SCRATCH struct scratch state = scratch_new();
    struct audit *audit = open_audit(&state);
    for (uint32_t i = 0; i < STORIES; i++) {
        append(audit, story_id("s", i).text, "pending");
        if (i >= LEFT_OPEN)
            append(audit, story_id("s", i - LEFT_OPEN).text, "done");
    }
    uint64_t seed = 1;
    check_long_log(audit, &seed);
    audit_close(audit);
    audit = open_audit(&state);
    check_long_log(audit, &seed);
    audit_close(audit);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_are_chained),
        cmocka_unit_test(an_id_cannot_break_out_of_the_envelope),
        cmocka_unit_test(nothing_can_pass_for_the_marker),
        cmocka_unit_test(ids_come_oldest_first),
        cmocka_unit_test(a_line_torn_anywhere_is_set_aside),
        cmocka_unit_test(a_damaged_log_is_not_carried_on),
        cmocka_unit_test(nothing_is_written_once_the_log_was_moved),
        cmocka_unit_test(the_index_is_right_before_and_after_a_start),
    };
    return cmocka_run_group_tests_name("audit", tests, NULL, NULL);
}
