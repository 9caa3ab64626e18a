#include "tests/unit/support.h"

#include <string.h>

#include "engine/model/flag.h"

struct sample {
    char *name;
    struct buffer bytes;
    struct strings words;
    int64_t wait;
    int64_t room;
    int64_t code;
    struct flags flags;
};

static const struct schema sample_schema = SCHEMA(sample,
    FIELD(sample, name, FIELD_STRING, .required = true),
    FIELD(sample, bytes, FIELD_BYTES),
    FIELD(sample, words, FIELD_STRINGS),
    FIELD(sample, wait, FIELD_DURATION),
    FIELD(sample, room, FIELD_SIZE),
    FIELD(sample, code, FIELD_NUMBER, .nullable = true),
    FIELD(sample, flags, FIELD_LIST, .schema = &flag_schema));

static void sample_free(struct sample *sample)
{
    schema_free(&sample_schema, sample);
}

static bool read_sample(const char *text, struct sample *sample, struct error *error)
{
    OWNED_JSON json_t *json = json_parse_object(text, strlen(text), error);
    return json && schema_check_keys(&sample_schema, json, error) &&
           schema_from_json(&sample_schema, json, sample, error);
}

static void any_bytes_survive_json_and_copying(UNUSED void **state)
{
    char *words[] = {"fine", "bad\xff", NULL};
    struct sample original = {"caf\xe9", {"a\0\xfe", 3}, {words, 2}, .wait = 1500, .code = -1};
    OWNED(sample_free) struct sample copy;
    schema_copy(&sample_schema, &copy, &original);
    OWNED_JSON json_t *json = schema_to_json(&sample_schema, &copy);
    OWNED_BUFFER struct buffer text = {0};
    json_write(&text, json);
    assert_contains(text.data, "\"name\":\"caf\xef\xbf\xbd\",\"name_base64\":\"Y2Fm6Q==\"");
    assert_contains(text.data, "\"wait\":1.5,\"code\":null}");

    OWNED(sample_free) struct sample read = {0};
    struct error error;
    assert_works(read_sample(text.data, &read, &error));
    assert_string_equal(read.name, original.name);
    assert_int_equal(read.bytes.size, 3);
    assert_memory_equal(read.bytes.data, original.bytes.data, 3);
    assert_string_equal(read.words.items[1], words[1]);
    assert_int_equal(read.wait, 1500);
    assert_int_equal(read.code, -1);
}

static void values_are_read_as_people_write_them(UNUSED void **state)
{
    OWNED(sample_free) struct sample read = {0};
    struct error error;
    assert_works(read_sample("\xef\xbb\xbf{\"name\": 7, \"wait\": \"2m\", \"room\": \"1K\",\r\n"
                             "\"code\": \"3\", \"words\": {\"A\": \"b\"}, \"bytes\": null}",
                             &read, &error));
    assert_string_equal(read.name, "7");
    assert_int_equal(read.wait, 120000);
    assert_int_equal(read.room, 1024);
    assert_int_equal(read.code, 3);
    assert_string_equal(read.words.items[0], "A=b");
}

static void errors_name_the_place(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"{}", "\"name\": this key is required"},
        {"{\"name\": \"a\\u0000b\"}", "\"name\": holds a NUL"},
        {"{\"name\": \"\", \"nmae\": 1}", "unknown key \"nmae\""},
        {"{\"name\": \"\", \"room\": -1}", "\"room\": \"-1\" is not a size"},
        {"{\"name\": \"\", \"words\": [\"a\", []]}", "\"words\": item 2: expected text"},
        {"{\"name\": \"\", \"flags\": [{\"rule\": \"r\", \"severity\": \"dire\"}]}",
         "\"flags\": item 1: \"severity\": \"dire\" is not one of low, medium, high"},
        {"{\"name\": \"a\",\n\"name\": \"b\"}", "line 2"},
        {"[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]", "more than 32 deep"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED(sample_free) struct sample read = {0};
        struct error error;
        assert_fails(read_sample(cases[i][0], &read, &error), cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_bytes_survive_json_and_copying),
        cmocka_unit_test(values_are_read_as_people_write_them),
        cmocka_unit_test(errors_name_the_place),
    };
    return cmocka_run_group_tests_name("schema", tests, NULL, NULL);
}
