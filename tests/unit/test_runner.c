/* Real sandboxes, through the runner's own interface. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "engine/base/bundle/bundle.h"
#include "engine/proxy/proxy.h"
#include "engine/sandbox/runner.h"
#include "tests/unit/support.h"

struct fixture {
    struct scratch scratch;
    char *project;
    struct loop *loop;
    struct runner *runner;
    const struct runner_type *type;
    struct sandbox *sandbox;
    struct outcome outcome;
    struct error failure;
    bool stops_at_output;
};

static void on_output(void *context, UNUSED enum stream stream, UNUSED const char *data,
                      UNUSED size_t size)
{
    struct fixture *fixture = context;
    if (take(fixture->stops_at_output))
        loop_stop(fixture->loop);
}

static void on_answer(void *context, struct outcome *outcome)
{
    struct fixture *fixture = context;
    outcome_free(&fixture->outcome);
    fixture->outcome = *outcome;
    *outcome = OUTCOME_EMPTY;
    loop_stop(fixture->loop);
}

static void on_failure(void *context, const struct error *failure)
{
    struct fixture *fixture = context;
    fixture->failure = *failure;
    loop_stop(fixture->loop);
}

/* `worker` is a --runner command, or NULL. */
static void fixture_open(struct fixture *fixture, const char *worker)
{
    struct error error = {0};
    *fixture = (struct fixture){.scratch = scratch_new(), .outcome = OUTCOME_EMPTY};
    scratch_write(&fixture->scratch, "project/old", "old");
    fixture->project = text_format("%s/project", fixture->scratch.path);
    OWNED_MEMORY char *spool = text_format("%s/spool", fixture->scratch.path);
    struct sandbox_plan plan = {
        .workspace = fixture->project, .spool = spool, .limits = default_limits};
    assert_works(fixture->loop = loop_new(&error));
    assert_works(fixture->runner = worker ? remote_open(fixture->loop, &plan, worker, &error)
                                          : local_runner_open(fixture->loop, &plan, &error));
    fixture->type = fixture->runner->type;
    struct sandbox_spec spec = {
        .folder.path = fixture->project, .limits = default_limits, .inputs = -1};
    struct sandbox_events events = {on_output, on_answer, on_answer, on_failure, fixture};
    assert_works(fixture->sandbox = fixture->type->open(fixture->runner, &spec, &events, &error));
}

static void fixture_close(struct fixture *fixture)
{
    fixture->type->close(fixture->sandbox);
    runner_close(fixture->runner);
    loop_free(fixture->loop);
    outcome_free(&fixture->outcome);
    free(fixture->project);
    scratch_remove(&fixture->scratch);
}

static struct command_spec shell(const char *script)
{
    return (struct command_spec){
        .name = "step.sh", .language = LANGUAGE_SH, .script = {(char *)script, strlen(script)}};
}

static void await_answer(struct fixture *fixture)
{
    run_loop(fixture->loop);
    assert_string_equal(fixture->failure.text, "");
}

static bool start(struct fixture *fixture, struct command_spec command, struct error *error)
{
    return fixture->type->run(fixture->sandbox, &command, error);
}

/* Returns its output, which lasts until the next answer. */
static const char *run(struct fixture *fixture, struct command_spec command)
{
    struct error error = {0};
    assert_works(start(fixture, command, &error));
    await_answer(fixture);
    assert_string_equal(buffer_text(&fixture->outcome.err), "");
    return buffer_text(&fixture->outcome.out);
}

static void assert_collects(struct fixture *fixture, const char *expected)
{
    struct error error = {0};
    OWNED_ENTRIES struct bundle_entries entries = {0};
    OWNED_BUFFER struct buffer seen = {0};
    assert_works(fixture->type->collect(fixture->sandbox, &error));
    await_answer(fixture);
    int bundle = fixture->outcome.written;
    assert_works(bundle < 0 || bundle_list(bundle, &entries, &error));
    list_each (entry, &entries) {
        buffer_format(&seen, entry->type == FILE_NONE ? " -%s" : " %s=", entry->path);
        assert_works(entry->type != FILE_REGULAR || bundle_read(bundle, entry, 99, &seen, &error));
    }
    assert_string_equal(buffer_text(&seen), expected);
}

static void changes_are_collected_and_the_host_is_untouched(UNUSED void **state)
{
    struct fixture fixture;
    fixture_open(&fixture, NULL);
    assert_collects(&fixture, "");
    assert_string_equal(
        run(&fixture,
            shell("printf a > new; : > brief; rm old brief; echo one >> /dev/stdout; exit 3")),
        "one\n");
    assert_int_equal(fixture.outcome.report.exit_code, 3);
    assert_collects(&fixture, " new=a -old");
    assert_int_equal(faccessat(fixture.scratch.fd, "project/old", F_OK, 0), 0);
    assert_int_equal(faccessat(fixture.scratch.fd, "project/new", F_OK, 0), -1);
    fixture_close(&fixture);
}

static void input_and_an_interrupt_reach_the_command(UNUSED void **state)
{
    struct error error = {0};
    struct fixture fixture;
    struct command_spec command = shell("exec cat");
    command.takes_input = true;
    fixture_open(&fixture, NULL);
    fixture.stops_at_output = true;
    assert_works(start(&fixture, command, &error));
    assert_works(fixture.type->input(fixture.sandbox, "typed", 5, &error));
    await_answer(&fixture);
    fixture.type->interrupt(fixture.sandbox);
    await_answer(&fixture);
    assert_string_equal(buffer_text(&fixture.outcome.out), "typed");
    assert_int_equal(fixture.outcome.report.exit_code, EXIT_SIGNALLED + SIGINT);
    fixture_close(&fixture);
}

static void a_starting_folder_is_not_looked_up_among_inits_descriptors(UNUSED void **state)
{
    struct fixture fixture;
    struct command_spec command = shell("printf %s \"$PWD\"");
    for (int fd = 3; fd < 24; fd++) {
        fixture_open(&fixture, NULL);
        OWNED_MEMORY char *path = command.start = text_format("/proc/self/fd/%d", fd);
        assert_string_equal(run(&fixture, command), fixture.project);
        fixture_close(&fixture);
    }
}

static void what_a_cancelled_command_wrote_is_collected(UNUSED void **state)
{
    struct error error = {0};
    struct fixture fixture;
    fixture_open(&fixture, NULL);
    fixture.stops_at_output = true;
    assert_works(start(&fixture, shell("printf a > made; echo ready; sleep 50"), &error));
    await_answer(&fixture);
    assert_fails(start(&fixture, shell(":"), &error), "only one command");
    fixture.type->cancel(fixture.sandbox);
    await_answer(&fixture);
    assert_int_equal(fixture.outcome.report.stop_reason, STOP_CANCELLED);
    assert_collects(&fixture, " made=a");
    fixture_close(&fixture);
}

static void requests_fail_after_the_sandbox_has(UNUSED void **state)
{
    struct error error = {0};
    struct fixture fixture;
    struct command_spec misnamed = shell(":");
    misnamed.name = "a/b";
    fixture_open(&fixture, NULL);
    assert_works(start(&fixture, misnamed, &error));
    run_loop(fixture.loop);
    assert_contains(fixture.failure.text, "not a plain file name");
    assert_fails(start(&fixture, shell(":"), &error), "has ended");
    assert_fails(fixture.type->collect(fixture.sandbox, &error), "has ended");
    fixture_close(&fixture);
}

static void a_worker_refuses_a_second_command(UNUSED void **state)
{
    struct error error = {0};
    struct fixture fixture;
    fixture_open(&fixture, "false");
    assert_works(start(&fixture, shell(":"), &error));
    run_loop(fixture.loop);
    assert_contains(fixture.failure.text, "started no worker");
    assert_fails(start(&fixture, shell(":"), &error), "only one command");
    fixture_close(&fixture);
}

int main(UNUSED int count, char **words)
{
    if (text_equal(words[0], SANDBOX_LAUNCHER))
        return sandbox_launcher_main();
    if (text_equal(words[0], PROXY_PROCESS))
        return proxy_main();
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changes_are_collected_and_the_host_is_untouched),
        cmocka_unit_test(input_and_an_interrupt_reach_the_command),
        cmocka_unit_test(a_starting_folder_is_not_looked_up_among_inits_descriptors),
        cmocka_unit_test(what_a_cancelled_command_wrote_is_collected),
        cmocka_unit_test(requests_fail_after_the_sandbox_has),
        cmocka_unit_test(a_worker_refuses_a_second_command),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
