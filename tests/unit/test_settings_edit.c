#include "tests/unit/support.h"

#include "engine/adapters/setup/config_edit.h"

/* Makes the edit twice, as the second time must change nothing. `wanted` may be part of an error.
 */
static void assert_json(const char *before, enum json_edit_kind kind, const char *wanted)
{
    struct error error;
    OWNED_BUFFER struct buffer text = {0};
    OWNED_JSON json_t *value = json_string("v");
    struct json_edit edit = {kind, WORDS("a", "b"), value};
    buffer_add_text(&text, before);
    for (int twice = 0; twice < 2; twice++) {
        bool worked = json_edit(&text, &edit, &error);
        assert_string_equal(buffer_text(&text), worked ? wanted : before);
        assert_contains(worked ? wanted : error.text, wanted);
    }
}

static void test_json_keeps_its_layout(UNUSED void **state)
{
    assert_json("", JSON_EDIT_SET, "{\n  \"a\": {\n    \"b\": \"v\"\n  }\n}\n");
    assert_json("// only", JSON_EDIT_SET, "// only\n{\n  \"a\": {\n    \"b\": \"v\"\n  }\n}\n");
    assert_json(
        "\xEF\xBB\xBF{\r\n\t\"n\": 1.10 // why\r\n}", JSON_EDIT_SET,
        "\xEF\xBB\xBF{\r\n\t\"n\": 1.10, // why\r\n\t\"a\": {\r\n\t\t\"b\": \"v\"\r\n\t}\r\n}");
    assert_json("{\"u\": \"//\\\"}\", /* \"a\": */ \"\\u0061\": {\"b\": 12}}", JSON_EDIT_SET,
                "{\"u\": \"//\\\"}\", /* \"a\": */ \"\\u0061\": {\"b\": \"v\"}}");
}

static void test_json_kinds(UNUSED void **state)
{
    assert_json("{\"a\":{\"b\":1}}", JSON_EDIT_DEFAULT, "{\"a\":{\"b\":1}}");
    assert_json("{\"a\":{\"b\":null}}", JSON_EDIT_DEFAULT, "{\"a\":{\"b\":\"v\"}}");
    assert_json("{\"a\":{\"b\":[1]}}", JSON_EDIT_ITEM, "{\"a\":{\"b\":[1,\n  \"v\"\n]}}");
    assert_json("{\"a\":{\"b\":[]}}", JSON_EDIT_ITEM, "{\"a\":{\"b\":[\n  \"v\"\n]}}");
    assert_json("{\"a\":{\"b\":1}}", JSON_EDIT_ITEM, "\"b\" should be a list");
    assert_json("{\"a\":[]}", JSON_EDIT_SET, "\"a\" should be an object");
    assert_json("/*\n*/{\"a\": /* open", JSON_EDIT_SET, "line 2");
}

static void assert_toml(const char *before, bool is_item, const char *wanted)
{
    struct error error;
    OWNED_BUFFER struct buffer text = {0};
    OWNED_JSON json_t *value = json_string("v");
    struct toml_edit edit = {"a.b", "k", value, is_item};
    buffer_add_text(&text, before);
    for (int twice = 0; twice < 2; twice++) {
        bool worked = toml_edit(&text, &edit, &error);
        assert_string_equal(buffer_text(&text), worked ? wanted : before);
        assert_contains(worked ? wanted : error.text, wanted);
    }
}

static void test_toml_keeps_its_other_lines(UNUSED void **state)
{
    assert_toml("", false, "[a.b]\nk = \"v\"\n");
    assert_toml("k = 1", false, "k = 1\n\n[a.b]\nk = \"v\"\n");
    assert_toml("[a.bc]\r\nk = 1\r\n", true, "[a.bc]\r\nk = 1\r\n\r\n[a.b]\r\nk = [\"v\"]\r\n");
    assert_toml("[ a.\"b\" ] # c\nx = '#' # d\n\n# next\n[a.b.env]\nk = 1\n", false,
                "[ a.\"b\" ] # c\nx = '#' # d\nk = \"v\"\n\n# next\n[a.b.env]\nk = 1\n");
    assert_toml("[a.b]\nk = [ # ]\n \"]\\\"\",\n] # c\ny = \"\"\n", false,
                "[a.b]\nk = \"v\" # c\ny = \"\"\n");
    assert_toml("s = \"\"\"\n[a.b]\nk = \"\"\"\"\n", false,
                "s = \"\"\"\n[a.b]\nk = \"\"\"\"\n\n[a.b]\nk = \"v\"\n");
    assert_toml("[[p.'=]']]\n", false, "[[p.'=]']]\n\n[a.b]\nk = \"v\"\n");
    assert_toml("[a.b]\nk = [\"x\"]", true, "[a.b]\nk = [\"v\", \"x\"]");
}

static void test_toml_in_another_style_is_refused(UNUSED void **state)
{
    assert_toml("a = { c = 1 }\n", false, "a is not written as a [table]");
    assert_toml("[a]\nb.k = 1\n", false, "a.b.k is not written");
    assert_toml("[a.b]\nk = 1\n", true, "k should be a list");
    assert_toml("x = [1,\n", false, "bad TOML at: x = [1,");
    assert_toml("x = \"open\n", false, "bad TOML");
    assert_toml("[a.b]\nk #= []\n", true, "bad TOML at: k #");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_json_keeps_its_layout),
        cmocka_unit_test(test_json_kinds),
        cmocka_unit_test(test_toml_keeps_its_other_lines),
        cmocka_unit_test(test_toml_in_another_style_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
