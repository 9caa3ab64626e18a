#include "tests/unit/support.h"

#include <string.h>

#include "engine/proposal/server/request.h"
#include "engine/proposal/wire.h"

#define TOKEN "0123456789abcdef0123456789abcdef"
#define CALL WIRE_MARKER TOKEN "{}\n"
#define A "{\"code\":\"a\"}\n"
#define B "{\"code\":\"b\"}\n"
#define JSON(text) "json<" text ">"
#define RAW(text) "raw<" text ">"
#define CALLED "client<" TOKEN "{}>"

static void record(void *context, struct frame *frame)
{
    buffer_format(context, "%s<", route_names[frame->route]);
    if (frame->text.size > SCRIPT_LIMIT)
        buffer_add_text(context, "too large");
    else
        buffer_add(context, frame->text.data, frame->text.size);
    buffer_add_byte(context, '>');
}

struct rig {
    struct buffer frames;
    struct framer *framer;
};

static int set_up(void **state)
{
    struct rig *rig = NEW(struct rig);
    rig->framer = framer_new(record, &rig->frames);
    *state = rig;
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    framer_free(rig->framer);
    buffer_free(&rig->frames);
    free(rig);
    return 0;
}

static void feed(struct rig *rig, const char *text)
{
    framer_feed(rig->framer, text, strlen(text));
}

static void count_closes(struct rig *rig, size_t count)
{
    while (count-- > 0)
        framer_count_close(rig->framer);
}

static void expect(struct rig *rig, const char *frames)
{
    assert_string_equal(buffer_text(&rig->frames), frames);
    buffer_free(&rig->frames);
}

/* Whole, and a byte at a time. */
static void check(struct rig *rig, const char *stream, size_t writers, const char *frames)
{
    count_closes(rig, writers);
    feed(rig, stream);
    framer_end(rig->framer);
    expect(rig, frames);
    count_closes(rig, writers);
    for (const char *at = stream; *at; at++)
        framer_feed(rig->framer, at, 1);
    framer_end(rig->framer);
    expect(rig, frames);
}

static void json_is_cut_as_people_write_it(void **state)
{
    check(*state, A B, 1, JSON(A) JSON(B));
    check(*state, "\n \r\n" A "\n\n" B "\n", 1, JSON(A) JSON(B));
    check(*state, "\xEF\xBB\xBF" A "\xEF\xBB\xBF" B, 1, JSON(A) JSON(B));
    check(*state, "{\"code\":\"a\"}" B, 1, JSON("{\"code\":\"a\"}") JSON(B));
    check(*state, "{\"code\":\"}\\\"{\\\\\"}", 1, JSON("{\"code\":\"}\\\"{\\\\\"}"));
#define PRETTY "{\r\n\"code\" : \"a\",\r\n\"inputs\": [\r\n{\"a\":1},\r\n{\"b\":2}\r\n]\r\n}\r\n"
    check(*state, PRETTY B, 1, JSON(PRETTY) JSON(B));
    check(*state, " \n", 1, "");
}

static void a_script_is_never_split(void **state)
{
    static const char *const scripts[] = {
        "\n\nprint(1)\n",
        "{ echo a; echo b; } > out\n",
        "{\n  echo a\n} | sort\n",
        "{ \"$0\" --help; }\n",
        "{ : ; }\n",
        "{ code --version; }\n",
        "[ -f a ] && echo yes\n",
        "[[ -f a ]]\n",
        "cat <<END\n" A "END\n",
        "x = " A,
        "print(1)\n" A,
        "printf '\x1e'\n",
        "echo " WIRE_MARKER "is only text\n",
        "\xEF\xBB\xBFprint(1)",
    };
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        OWNED_MEMORY char *frames = text_format(RAW("%s"), scripts[i]);
        check(*state, scripts[i], 1, frames);
    }
}

static void broken_json_is_one_frame_and_spares_the_next(void **state)
{
    static const char *const broken[] = {
        "{\"code\":\"a\"\n",
        "{\"code\":\"a\",\n",
        "{\"code\":\"a\n",
        "{\"code\":\"import os\nos.getcwd()\"}\n",
        "{\"code\":\"f()\n{ echo; }\n\"}\n",
        "{\"code\":\"print(\"}\")\"}\n",
        "{\"code\":\"a\"}}\n",
        "{\"code\":\"a\"}, {\"code\":\"b\"}\n",
        "{'code': 'a'}\n",
        "{ 'code' : 'a' }\n",
        "{code:print(1)}\n",
        "{ code : 1 }\n",
        "{\\\"code\\\": 1}\n",
        "{“code”: “a”}\n",
        "{}\n",
        "[\n{\"code\":\"a\"},\n{\"code\":\"b\"}\n]\n",
        "{\"meta\":{\"code\":\"a\"}\n",
    };
    for (size_t i = 0; i < COUNT_OF(broken); i++) {
        OWNED_MEMORY char *stream = text_format("%s" B, broken[i]);
        OWNED_MEMORY char *frames = text_format(JSON("%s") JSON(B), broken[i]);
        check(*state, stream, 1, frames);
    }
    check(*state, "{\n  \"co", 1, JSON("{\n  \"co"));
}

static void only_another_writers_line_is_lifted_from_torn_json(void **state)
{
#define TORN "{\"code\":\"pri"
    check(*state, TORN A, 2, JSON(A) JSON(TORN));
    check(*state, TORN A B, 3, JSON(A) JSON(TORN) JSON(B));
    check(*state, TORN A B, 1, JSON(TORN A) JSON(B));
}

static void an_announcement_is_lifted_from_anywhere(void **state)
{
    check(*state, "print(" CALL "1)\n", 2, CALLED RAW("print(1)\n"));
    check(*state, "{\"co" CALL "de\":\"a\"}\n", 2, CALLED JSON(A));
    check(*state, "x" WIRE_MARKER "01" CALL, 2, CALLED RAW("x" WIRE_MARKER "01"));
    check(*state, WIRE_MARKER TOKEN "{" CALL, 2, CALLED RAW(WIRE_MARKER TOKEN "{"));
    check(*state, "x = " CALL A, 2, CALLED RAW("x = " A));
}

static void finished_json_comes_before_a_call_behind_it(void **state)
{
    check(*state, "{\"code\":\"a\"}" CALL "\n" B, 2, JSON("{\"code\":\"a\"}") CALLED JSON(B));
    check(*state, "{\"code\":\"a\n" CALL "b\"}\n", 2, JSON("{\"code\":\"a\n") CALLED);
    check(*state, "{\"code\":\"a\nb" CALL B, 3, JSON("{\"code\":\"a\nb") CALLED JSON(B));
}

static void a_dead_writer_does_not_swallow_the_next(void **state)
{
    check(*state, "print(1" A, 2, JSON(A) RAW("print(1"));
    check(*state, "x = " A "y = " B, 2, JSON(B) RAW("x = " A "y = "));
    check(*state, "{\"name\":" A, 2, JSON(A) JSON("{\"name\":"));
    check(*state, "echo 1\necho 2\n", 2, RAW("echo 1\necho 2\n"));
}

static void a_stalled_script_ends_whole(void **state)
{
    struct rig *rig = *state;
    feed(rig, "x = " A);
    framer_pause(rig->framer);
    expect(rig, "");
    feed(rig, "print(" B);
    count_closes(rig, 1);
    framer_pause(rig->framer);
    expect(rig, JSON(B));
    feed(rig, "x)\n");
    count_closes(rig, 1);
    framer_end(rig->framer);
    expect(rig, RAW("x = " A "print(x)\n"));
}

static void a_silent_writer_holds_nothing_up(void **state)
{
    struct rig *rig = *state;
    feed(rig, "echo 1\n");
    count_closes(rig, 1);
    framer_pause(rig->framer);
    expect(rig, RAW("echo 1\n"));
    feed(rig, "{\"code\":\"a\"}");
    framer_pause(rig->framer);
    expect(rig, JSON("{\"code\":\"a\"}"));
    feed(rig, "{\"code\":\"a\n");
    framer_pause(rig->framer);
    feed(rig, "more\"}\n" B);
    expect(rig, JSON("{\"code\":\"a\n") JSON(B));
}

static void feed_many(struct rig *rig, char byte, size_t count)
{
    char chunk[1 << 16];
    memset(chunk, byte, sizeof(chunk));
    for (size_t done = 0; done < count; done += sizeof(chunk))
        framer_feed(rig->framer, chunk, sizeof(chunk));
}

static void too_much_is_refused_once_and_at_once(void **state)
{
    struct rig *rig = *state;
    for (const char *filler = "x\n"; *filler; filler++) {
        feed_many(rig, *filler, SCRIPT_LIMIT);
        expect(rig, "");
        feed_many(rig, *filler, 1);
        expect(rig, RAW("too large"));
        feed(rig, CALL "more");
        count_closes(rig, 2);
        framer_end(rig->framer);
        expect(rig, CALLED);
    }
    feed(rig, "{\"code\":\"");
    feed_many(rig, 'x', JSON_LIMIT);
    expect(rig, JSON("too large"));
    feed(rig, "\"}\n" B);
    expect(rig, JSON(B));
}

static void an_id_is_found_in_broken_json(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"{\"code\":\"a\nb\", \"id\" : \"job-1\"", "job-1"},
        {"{\"id\":\"../x\",", NULL},
        {"{\"id\":\"cut", NULL},
        {"{\"id\":", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        struct frame frame = {ROUTE_JSON};
        OWNED(request_free) struct request request = {.inputs = -1};
        buffer_add_text(&frame.text, cases[i][0]);
        assert_fails(request_read_plain(&frame, &request, &error), "bad JSON");
        assert_true(text_equal(request.proposal.id, cases[i][1]));
        buffer_free(&frame.text);
    }
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(json_is_cut_as_people_write_it),
        WITH_RIG(a_script_is_never_split),
        WITH_RIG(broken_json_is_one_frame_and_spares_the_next),
        WITH_RIG(only_another_writers_line_is_lifted_from_torn_json),
        WITH_RIG(an_announcement_is_lifted_from_anywhere),
        WITH_RIG(finished_json_comes_before_a_call_behind_it),
        WITH_RIG(a_dead_writer_does_not_swallow_the_next),
        WITH_RIG(a_stalled_script_ends_whole),
        WITH_RIG(a_silent_writer_holds_nothing_up),
        WITH_RIG(too_much_is_refused_once_and_at_once),
        cmocka_unit_test(an_id_is_found_in_broken_json),
    };
    return cmocka_run_group_tests_name("framer", tests, NULL, NULL);
}
