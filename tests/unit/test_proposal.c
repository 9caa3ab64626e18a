#include "tests/unit/support.h"

#include <string.h>

#include "engine/base/bundle/bundle.h"
#include "engine/model/result.h"
#include "engine/proposal/server/deferred.h"
#include "engine/proposal/wire.h"

static bool read_json(const char *text, struct proposal *proposal, int *inputs, struct error *error)
{
    OWNED_JSON json_t *object = wire_parse(text, strlen(text), error);
    return object && proposal_from_json(object, proposal, inputs, error);
}

static bool prepare(const char *text, enum language *language, struct error *error)
{
    OWNED_PROPOSAL struct proposal proposal = {0};
    OWNED_FD int inputs = -1;
    return read_json(text, &proposal, &inputs, error) &&
           proposal_prepare(&proposal, language, error);
}

static void scripts_are_tidied(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"a", "a"},
        {"\n\na\n", "\n\na\n"},
        {"\xEF\xBB\xBF"
         "a\r\nb\r\n",
         "a\nb\n"},
        {"#!/bin/sh\na\r\nb\r\n", "#!/bin/sh\na\nb\n"},
        {"cat <<E\na\r\nb\r\nE\n", "cat <<E\na\r\nb\r\nE\n"},
        {"echo one\recho two\n", "echo one\recho two\n"},
        {"a\rb\r", "a\nb\n"},
        {"a\r\nb\r", "a\nb\n"},
        {"caf\xE9\n", "caf\xE9\n"},
        {"```python\na\n```", "a\n"},
        {"\r\n``` sh title\r\na\r\n``` \r\n\r\n", "a\n"},
        {"~~~\na\n~~~\n", "a\n"},
        {"````\n```\na\n```\n````\n", "```\na\n```\n"},
        {"```sh\ncat <<E\n```c\nb\n```\nE\n```\n", "cat <<E\n```c\nb\n```\nE\n"},
        {"cat <<E\n```\nb\n```\nE\n", "cat <<E\n```\nb\n```\nE\n"},
        {"`date`\n", "`date`\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        OWNED_BUFFER struct buffer code = {0};
        buffer_add_text(&code, cases[i][0]);
        assert_works(script_tidy(&code, &error));
        assert_string_equal(code.data, cases[i][1]);
    }
}

static void the_first_hint_names_the_language(UNUSED void **state)
{
    static const struct {
        const char *json;
        enum language language;
    } cases[] = {
        {"{\"code\":\"#!/bin/sh\\n:\",\"language\":\" Python3 \"}", LANGUAGE_PYTHON},
        {"{\"code\":\"#!/bin/sh\\r\\n:\\r\\n\",\"name\":\"a.py\"}", LANGUAGE_SH},
        {"{\"code\":\"```sh\\n1\\n```\",\"name\":\"a.rb\",\"language\":\"\"}", LANGUAGE_RUBY},
        {"{\"code\":\"```JS\\n1\\n```\",\"language\":null,\"other\":1}", LANGUAGE_JAVASCRIPT},
        {"{\"code\":\"import os\\nprint(os.sep)\"}", LANGUAGE_UNKNOWN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        enum language language;
        assert_works(prepare(cases[i].json, &language, &error));
        assert_int_equal(language, cases[i].language);
    }
}

static void a_bad_proposal_names_its_cause(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"{\"script\":\"a\"}", "no \"code\""},
        {"{\"code\":[\"a\"]}", "\"code\""},
        {"{\"code\":\"a\",\"code\":\"b\"}", "duplicate"},
        {"{\"code\":\" \\n\"}", "empty"},
        {"{\"code\":\"```\\n```\"}", "empty"},
        {"{\"code\":\"r\\u0000m\"}", "NUL"},
        {"{\"code\":\"```sh\\na\"}", "never closes"},
        {"{\"code\":\"```\\na\\n```\\nthen\\n```\\nb\\n```\"}", "more text follows"},
        {"{\"code\":\"a\",\"language\":\"cobol\"}", "unknown language \"cobol\""},
        {"{\"code\":\"#!/usr/bin/php\\na\"}", "unknown interpreter \"#!/usr/bin/php\""},
        {"{\"code\":\"a\",\"id\":\"../a\"}", "\"id\""},
        {"{\"code\":\"a\",\"id\":\"-a\"}", "\"id\""},
        {"{\"code\":\"a\",\"cwd\":\"here\"}", "\"cwd\""},
        {"{\"code\":\"a\",\"timeout\":-1}", "\"timeout\""},
        {"{\"code\":\"a\",\"args\":[\"\\u0000\"]}", "\"args\""},
        {"{\"code\":\"a\",\"inputs\":\"a.csv\"}", "inputs: must be"},
        {"{\"code\":\"a\",\"inputs\":[\"a.csv\"]}", "inputs: each must"},
        {"{\"code\":\"a\",\"inputs\":{\"../a\":\"\"}}", "relative path"},
        {"{\"code\":\"a\",\"inputs\":{\"/a\":\"\"}}", "relative path"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        enum language language;
        assert_fails(prepare(cases[i][0], &language, &error), cases[i][1]);
    }
}

static char *repeat(const char *before, const char *piece, size_t count, const char *after)
{
    OWNED_BUFFER struct buffer text = {0};
    buffer_add_text(&text, before);
    while (count-- > 0)
        buffer_add_text(&text, piece);
    buffer_add_text(&text, after);
    return buffer_take(&text);
}

static void limits_are_exact(UNUSED void **state)
{
    static const struct {
        const char *before, *piece;
        size_t most;
        const char *after, *words;
    } cases[] = {
        {"{\"language\":\"sh\",\"code\":\"", ",", SCRIPT_LIMIT, "\"}", "4 MiB"},
        {"{\"code\":\"a\",\"name\":\"", "n", 255, "\"}", "\"name\""},
        {"{\"code\":\"a\",\"id\":\"", "i", ID_LIMIT, "\"}", "\"id\""},
        {"{\"code\":\"a\",\"x\":[", "1,", JSON_VALUES_LIMIT - 3, "1]}", "100000 values"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        enum language language;
        __auto_type limit = cases[i];
        OWNED_MEMORY char *most = repeat(limit.before, limit.piece, limit.most, limit.after);
        OWNED_MEMORY char *more = repeat(limit.before, limit.piece, limit.most + 1, limit.after);
        assert_works(prepare(most, &language, &error));
        assert_fails(prepare(more, &language, &error), limit.words);
    }
}

static void inputs_have_two_spellings(UNUSED void **state)
{
    static const char *const cases[] = {
        "{\"code\":\"a\",\"inputs\":{\"./in/a.txt\":\"hi\"}}",
        "{\"code\":\"a\",\"inputs\":[{\"path\":\"in/a.txt\",\"content_base64\":\"aGk=\"}]}",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        OWNED_PROPOSAL struct proposal proposal = {0};
        OWNED_FD int inputs = -1;
        OWNED_ENTRIES struct bundle_entries entries = {0};
        OWNED_BUFFER struct buffer content = {0};
        assert_works(read_json(cases[i], &proposal, &inputs, &error));
        assert_works(bundle_list(inputs, &entries, &error));
        assert_int_equal(entries.count, 1);
        assert_string_equal(entries.items[0].path, "in/a.txt");
        assert_works(bundle_read(inputs, entries.items, 10, &content, &error));
        assert_string_equal(content.data, "hi");
    }
}

static void results_give_a_status_and_words(UNUSED void **state)
{
    const struct {
        struct result result;
        int exit_status;
        const char *words;
    } cases[] = {
        {{.status = STATUS_DONE, .report = {7, STOP_EXIT}}, 7, ""},
        {{.status = STATUS_DONE, .report = {256, STOP_EXIT}}, 125, ""},
        {{.status = STATUS_DONE, .report = {137, STOP_TIMEOUT}}, 124, "timed out"},
        {{.status = STATUS_DONE, .report = {137, STOP_MEMORY}, .notes = {(char *[]){"2G"}, 1}},
         137,
         "2G"},
        {{.status = STATUS_DONE, .report = {139, STOP_SIGNAL}}, 139, "signal 11"},
        {{.status = STATUS_DONE, .edit = {"-", 1}}, 0, "edited"},
        {{.status = STATUS_DONE, .changes_status = CHANGES_DISCARDED, .message = "no"},
         0,
         "discarded: no"},
        {{.status = STATUS_DONE,
          .changes_status = CHANGES_CONFLICT,
          .conflicts = {(char *[]){"a.txt"}, 1}},
         0,
         "is using: a.txt"},
        {{.status = STATUS_DONE, .changes_status = CHANGES_KEPT, .not_kept = {(char *[]){"b"}, 1}},
         0,
         "discarded: b"},
        {{.status = STATUS_REJECTED, .decided_by = "operator:a", .message = "why"},
         126,
         "did not run. It was rejected by operator:a: why"},
        {{.status = STATUS_WITHDRAWN}, 126, "withdrawn"},
        {{.status = STATUS_EXPIRED}, 126, "expired"},
        {{.status = STATUS_ERROR, .message = "no ruby"}, 125, "no ruby"},
        {{.status = STATUS_HELD, .changes_status = CHANGES_PENDING, .message = "disk full"},
         0,
         "discard them: disk full"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_STRINGS struct strings sentences = {0};
        result_explain(&cases[i].result, &sentences);
        OWNED_MEMORY char *words = strings_join(&sentences, " ");
        assert_int_equal(result_exit_status(&cases[i].result), cases[i].exit_status);
        assert_int_equal(sentences.count, *cases[i].words ? 1 : 0);
        assert_contains(words, cases[i].words);
    }
}

static void a_scan_finds_the_outermost_id(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"{\"id\":\"a\"}", "\"a\""},
        {"{ \"x\": {\"id\": 1, \"y\": 2}, \"z\": \"\\\",\\\"id\\\":2,\",\n \"id\" : 3 }", "3"},
        {"{\"i\\u0064\": \"a\\u002d, b\", \"code\": \"\\ud800", "\"a-, b\""},
        {"{\"idle\": 1, \"x\": [{\"id\": 1}]}", ""},
        {"[{\"id\": 1}, {\"id\": 2}]", ""},
        {"{\"id\": 12", ""},
        {"{\"id\": nonsense}", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct json_scan scan = {0};
        for (const char *at = cases[i][0]; *at; at++)
            json_scan_step(&scan, *at);
        OWNED_JSON json_t *id = json_scan_id(&scan);
        OWNED_BUFFER struct buffer text = {0};
        if (id)
            json_write(&text, id);
        assert_string_equal(buffer_text(&text), cases[i][1]);
    }
}

static void defer(struct deferred *deferred, int64_t uid, int number, int64_t now)
{
    struct deferral deferral = {.proposal.id = text_format("%d-%d", (int)uid, number), .uid = uid};
    deferred_add(deferred, deferral, now);
}

static void a_deferred_proposal_lapses(UNUSED void **state)
{
    OWNED(deferred_free) struct deferred deferred = {0};
    defer(&deferred, 1, 0, 0);
    defer(&deferred, 1, 1, 1);
    assert_non_null(deferred_find(&deferred, "1-0", DEFERRED_LIFE - 1));
    assert_null(deferred_find(&deferred, "1-0", DEFERRED_LIFE));
    assert_non_null(deferred_find(&deferred, "1-1", DEFERRED_LIFE));
    assert_int_equal(deferred.count, 1);
}

static void a_flood_of_deferred_proposals_displaces_only_its_own(UNUSED void **state)
{
    OWNED(deferred_free) struct deferred deferred = {0};
    defer(&deferred, 1, 0, 0);
    for (int number = 0; number < DEFERRED_COUNT + 10; number++)
        defer(&deferred, 2, number, 0);
    defer(&deferred, 1, 1, 0);
    assert_int_equal(deferred.count, DEFERRED_COUNT);
    assert_non_null(deferred_find(&deferred, "1-0", 0));
    assert_non_null(deferred_find(&deferred, "1-1", 0));
    assert_null(deferred_find(&deferred, "2-11", 0));
    assert_non_null(deferred_find(&deferred, "2-12", 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scripts_are_tidied),
        cmocka_unit_test(the_first_hint_names_the_language),
        cmocka_unit_test(a_bad_proposal_names_its_cause),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(inputs_have_two_spellings),
        cmocka_unit_test(results_give_a_status_and_words),
        cmocka_unit_test(a_scan_finds_the_outermost_id),
        cmocka_unit_test(a_deferred_proposal_lapses),
        cmocka_unit_test(a_flood_of_deferred_proposals_displaces_only_its_own),
    };
    return cmocka_run_group_tests_name("proposal", tests, NULL, NULL);
}
