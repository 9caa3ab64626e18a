/* The loop, and the channels and tasks that live on it. */
#include "tests/unit/support.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "engine/base/channel.h"
#include "engine/base/file.h"
#include "engine/base/task.h"
#include "engine/model/run.h"

struct scene {
    struct loop *loop;
    struct buffer heard;
    struct buffer attached;
};

static void scene_free(struct scene *scene)
{
    loop_free(scene->loop);
    buffer_free(&scene->heard);
    buffer_free(&scene->attached);
}

static struct scene scene_new(void)
{
    struct error error;
    struct scene scene = {loop_new(&error)};
    assert_works(scene.loop);
    return scene;
}

static void on_early(void *scene)
{
    buffer_add_text(&((struct scene *)scene)->heard, "early ");
}

static void on_late(void *scene)
{
    buffer_add_text(&((struct scene *)scene)->heard, "late");
    loop_stop(((struct scene *)scene)->loop);
}

static void timers_fire_in_order_unless_stopped(UNUSED void **state)
{
    OWNED(scene_free) struct scene scene = scene_new();
    struct timer *timers[] = {timer_new(scene.loop, on_early, &scene),
                              timer_new(scene.loop, on_early, &scene),
                              timer_new(scene.loop, on_late, &scene)};
    for (int i = 0; i < 3; i++)
        timer_start(timers[i], i);
    timer_stop(timers[1]);
    run_loop(scene.loop);
    assert_string_equal(scene.heard.data, "early late");
    for (int i = 0; i < 3; i++)
        timer_free(timers[i]);
}

static void on_message(void *context, const json_t *message, int attachment)
{
    struct scene *scene = context;
    struct error error;
    json_write(&scene->heard, message);
    assert_works(attachment < 0 || fd_read_all(attachment, SIZE_MAX, &scene->attached, &error));
}

static void on_close(void *context, const struct error *error)
{
    struct scene *scene = context;
    buffer_add_text(&scene->heard, error ? error->text : " end");
    loop_stop(scene->loop);
}

static struct channel *listen_to(struct scene *scene, int input)
{
    return channel_new(
        scene->loop, &(struct channel_setup){input, -1, 100, 4 << 20, on_message, on_close, scene});
}

static void on_sent(void *sender, const struct error *error)
{
    assert_null(error);
    channel_free(*(struct channel **)sender);
}

static void a_file_larger_than_the_pipe_arrives_with_its_message(UNUSED void **state)
{
    OWNED(scene_free) struct scene scene = scene_new();
    OWNED_BUFFER struct buffer bytes = {0};
    struct error error;
    for (uint64_t seed = 1; bytes.size < 3 << 20;)
        buffer_add_byte(&bytes, (char)random_below(&seed, 256));
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    struct channel *receiver = listen_to(&scene, ends[0]);
    struct channel *sender = channel_new(
        scene.loop, &(struct channel_setup){-1, ends[1], .on_close = on_sent, .context = &sender});
    channel_send(sender, json_pack("{s:i}", "a", 1), fd_from_bytes(bytes.data, bytes.size, &error));
    channel_send(sender, json_pack("{s:i}", "b", 2), -1);
    channel_finish(sender);
    run_loop(scene.loop);
    assert_string_equal(scene.heard.data, "{\"a\":1}{\"b\":2} end");
    assert_int_equal(scene.attached.size, bytes.size);
    assert_memory_equal(scene.attached.data, bytes.data, bytes.size);
    channel_free(receiver);
}

static void a_bad_stream_ends_with_its_cause(UNUSED void **state)
{
    OWNED_MEMORY char *long_line = text_format("%200s", "{}");
    const char *const cases[][2] = {
        {"{}\n{", "in the middle of a message"},
        {"{\"attachment\":9}\nshort", "in the middle of a message"},
        {"{\"attachment\":99999999}\n", "over the limit of 4M"},
        {"rubbish\n", "bad JSON"},
        {long_line, "over the limit of 100B"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED(scene_free) struct scene scene = scene_new();
        struct error error;
        struct channel *receiver = listen_to(
            &scene, fd_from_bytes(cases[i][0], strlen(cases[i][0]), &error));
        run_loop(scene.loop);
        assert_contains(scene.heard.data, cases[i][1]);
        channel_free(receiver);
    }
}

static bool answer_well(UNUSED void *context, void *limits, UNUSED struct error *error)
{
    ((struct limits *)limits)->cpus = 7;
    return true;
}

static bool answer_badly(UNUSED void *context, UNUSED void *limits, struct error *error)
{
    return error_set(error, "no luck");
}

static bool die(UNUSED void *context, UNUSED void *limits, UNUSED struct error *error)
{
    return raise(SIGKILL) == 0;
}

static void on_done(void *context, void *limits, const struct error *failure)
{
    struct scene *scene = context;
    buffer_format(&scene->heard, "%d %s;", (int)((struct limits *)limits)->cpus,
                  failure ? failure->text : "fine");
    loop_stop(scene->loop);
}

static void a_task_gives_its_answer_or_its_failure(UNUSED void **state)
{
    OWNED(scene_free) struct scene scene = scene_new();
    struct task_type types[] = {{&limits_schema, answer_well, on_done, .isolated = true},
                                {&limits_schema, answer_badly, on_done},
                                {&limits_schema, die, on_done}};
    struct error error;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        assert_works(task_start(scene.loop, &types[i], &scene, &error));
        run_loop(scene.loop);
    }
    assert_string_equal(scene.heard.data,
                        "7 fine;0 no luck;0 a helper process ended early (signal 9);");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_fire_in_order_unless_stopped),
        cmocka_unit_test(a_file_larger_than_the_pipe_arrives_with_its_message),
        cmocka_unit_test(a_bad_stream_ends_with_its_cause),
        cmocka_unit_test(a_task_gives_its_answer_or_its_failure),
    };
    return cmocka_run_group_tests_name("loop", tests, NULL, NULL);
}
