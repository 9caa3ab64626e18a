/* Real sessions, through their own interface. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "engine/base/bundle/bundle.h"
#include "engine/base/file.h"
#include "engine/proxy/proxy.h"
#include "engine/sandbox/session.h"
#include "tests/unit/support.h"

struct fixture {
    struct scratch scratch;
    struct loop *loop;
    struct runner *runner;
    struct session_sandbox *session;
    struct limits limits; /* of each command */
    struct buffer background;
    struct buffer notes;
    struct session_status status;
    struct error failure;
    struct outcome last;
};

struct started {
    struct fixture *fixture;
    struct run *run; /* NULL once it has ended */
    struct buffer output;
    struct outcome outcome;
    struct error failure;
};

/* Every event stops the loop. */
#define await(fixture, condition)                                                                  \
    while (!(condition))                                                                           \
    run_loop((fixture)->loop)

static void on_background(void *context, UNUSED enum stream stream, const char *data, size_t size)
{
    struct fixture *fixture = context;
    buffer_add(&fixture->background, data, size);
    loop_stop(fixture->loop);
}

static void on_status(void *context, const struct session_status *status)
{
    struct fixture *fixture = context;
    schema_free(&session_status_schema, &fixture->status);
    if (status)
        schema_copy(&session_status_schema, &fixture->status, status);
    loop_stop(fixture->loop);
}

static void on_note(void *context, const char *note)
{
    struct fixture *fixture = context;
    buffer_add_text(&fixture->notes, note);
    loop_stop(fixture->loop);
}

static void on_failure(void *context, const struct error *failure)
{
    struct fixture *fixture = context;
    fixture->failure = *failure;
    loop_stop(fixture->loop);
}

static void fixture_open_with(struct fixture *fixture, struct limits limits, bool is_one_off)
{
    struct error error = {0};
    *fixture = (struct fixture){.scratch = scratch_new(), .limits = limits, .last = OUTCOME_EMPTY};
    scratch_write(&fixture->scratch, "draft/old", "old");
    scratch_write(&fixture->scratch, "home/.profile", "");
    scratch_write(&fixture->scratch, "tmp/.keep", "");
    OWNED_MEMORY char *root = path_join(fixture->scratch.path, "draft");
    OWNED_MEMORY char *home = path_join(fixture->scratch.path, "home");
    OWNED_MEMORY char *tmp = path_join(fixture->scratch.path, "tmp");
    struct session_spec spec = {root, "/project", "/project", home, tmp, limits, is_one_off};
    struct session_events events = {on_background, on_status, on_note, on_failure, fixture};
    assert_works(fixture->loop = loop_new(&error));
    assert_works(fixture->runner = local_runner_open(
                     fixture->loop, &(struct sandbox_plan){.limits = default_limits}, &error));
    assert_works(fixture->session = session_open(fixture->runner, &spec, &events, &error));
}

static struct limits usual_limits(void)
{
    struct limits limits = default_limits;
    limits.disk = 0;
    return limits;
}

static void fixture_open(struct fixture *fixture)
{
    fixture_open_with(fixture, usual_limits(), false);
}

static void fixture_close(struct fixture *fixture)
{
    if (fixture->session)
        session_close(fixture->session);
    runner_close(fixture->runner);
    loop_free(fixture->loop);
    buffer_free(&fixture->background);
    buffer_free(&fixture->notes);
    schema_free(&session_status_schema, &fixture->status);
    outcome_free(&fixture->last);
    scratch_remove(&fixture->scratch);
}

static void on_output(void *context, UNUSED enum stream stream, const char *data, size_t size)
{
    struct started *started = context;
    buffer_add(&started->output, data, size);
    loop_stop(started->fixture->loop);
}

static void on_end(void *context, struct outcome *outcome, const struct error *failure)
{
    struct started *started = context;
    started->run = NULL;
    if (failure) {
        started->failure = *failure;
    } else {
        started->outcome = *outcome;
        *outcome = OUTCOME_EMPTY;
    }
    loop_stop(started->fixture->loop);
}

static struct command_spec script(const char *name, const char *code)
{
    return (struct command_spec){.name = (char *)name,
                                 .language = language_from_path(name),
                                 .script = {(char *)code, strlen(code)}};
}

static struct command_spec shell(const char *code)
{
    return script("step.sh", code);
}

static void start_with(struct fixture *fixture, struct started *started,
                       struct command_spec command, int inputs)
{
    struct error error = {0};
    struct run_events events = {on_output, on_end, started};
    *started = (struct started){fixture, .outcome = OUTCOME_EMPTY};
    assert_works(started->run = session_run(fixture->session, &command, &fixture->limits, inputs,
                                            &events, &error));
}

/* Returns once it has printed something. */
static void start(struct fixture *fixture, struct started *started, struct command_spec command)
{
    start_with(fixture, started, command, -1);
    await(fixture, started->output.size > 0 || !started->run);
}

/* Returns its stdout, which lasts until the next command is finished, as fixture->last does. */
static const char *finish(struct started *started)
{
    struct fixture *fixture = started->fixture;
    await(fixture, !started->run);
    assert_string_equal(started->failure.text, "");
    buffer_free(&started->output);
    outcome_free(&fixture->last);
    fixture->last = started->outcome;
    return buffer_text(&fixture->last.out);
}

static const char *attempt(struct fixture *fixture, struct command_spec command)
{
    struct started started;
    start_with(fixture, &started, command, -1);
    return finish(&started);
}

static const char *run(struct fixture *fixture, struct command_spec command)
{
    const char *output = attempt(fixture, command);
    assert_string_equal(buffer_text(&fixture->last.err), "");
    assert_int_equal(fixture->last.report.stop_reason, STOP_EXIT);
    return output;
}

static const char *sh(struct fixture *fixture, const char *code)
{
    return run(fixture, shell(code));
}

#define SLEEPERS                                                                                   \
    "grep -ahzxE '10[0-9]{2}' /proc/[0-9]*/cmdline 2>/dev/null | sort -z | tr '\\0' ' '"
#define AWAIT_SLEEPER(seconds) "until grep -saqzx " #seconds " /proc/[0-9]*/cmdline; do :; done; "

static void assert_file(const struct fixture *fixture, const char *path, const char *expected)
{
    struct error error = {0};
    struct stat status;
    OWNED_BUFFER struct buffer found = {0};
    assert_works(file_read(fixture->scratch.fd, path, SIZE_MAX, &found, &error));
    assert_string_equal(buffer_text(&found), expected);
    assert_int_equal(fstatat(fixture->scratch.fd, path, &status, 0), 0);
    assert_int_equal(status.st_uid, geteuid());
}

static void commands_write_straight_into_the_given_folders(UNUSED void **state)
{
    struct fixture fixture;
    fixture_open(&fixture);
    assert_string_equal(
        sh(&fixture, "printf a >> old; printf b > ~/b; printf c > /tmp/c; pwd; ls -A; exit 3"),
        "/project\nold\n");
    assert_int_equal(fixture.last.report.exit_code, 3);
    assert_file(&fixture, "draft/old", "olda");
    assert_file(&fixture, "home/b", "b");
    assert_file(&fixture, "tmp/c", "c");
    scratch_write(&fixture.scratch, "draft/new", "d");
    assert_string_equal(sh(&fixture, "printf e >> new; cat ~/b /tmp/c new; id -u | grep -cx 0"),
                        "bcde0\n");
    fixture_close(&fixture);
}

static void background_processes_live_on_until_they_are_killed(UNUSED void **state)
{
    struct fixture fixture;
    fixture_open(&fixture);
    sh(&fixture,
       "sleep 1001 & echo $! > first; nohup sleep 1002 &> log & setsid -f sleep 1003; mkfifo go; "
       "(read -r _ < go; echo late; echo later >&2; exec sleep 1004) &");
    assert_string_equal(sh(&fixture, "echo > go; " AWAIT_SLEEPER(1004) SLEEPERS),
                        "1001 1002 1003 1004 ");
    await(&fixture, fixture.background.size == strlen("late\nlater\n"));
    assert_string_equal(
        sh(&fixture, "kill $(< first); while [ -d /proc/$(< first) ]; do :; done; " SLEEPERS),
        "1002 1003 1004 ");
    fixture_close(&fixture);
}

static void a_cancel_or_a_time_out_ends_one_command_with_all_it_started(UNUSED void **state)
{
    struct fixture fixture;
    struct started other;
    struct started doomed;
    fixture_open(&fixture);
    sh(&fixture, "sleep 1001 &");
    start(&fixture, &other, shell("sleep 1002 & " AWAIT_SLEEPER(1002) "echo up; wait"));
    start(
        &fixture, &doomed,
        shell("setsid -f sleep 1003; (sleep 1004 &); " AWAIT_SLEEPER(1003) "echo up; sleep 1005"));
    run_cancel(doomed.run);
    assert_string_equal(finish(&doomed), "up\n");
    assert_int_equal(fixture.last.report.stop_reason, STOP_CANCELLED);
    assert_string_equal(sh(&fixture, SLEEPERS), "1001 1002 ");
    fixture.limits.timeout = 200;
    attempt(&fixture, shell("setsid -f sleep 1006; sleep 1007"));
    assert_int_equal(fixture.last.report.exit_code, EXIT_TIMED_OUT);
    fixture.limits = usual_limits();
    assert_string_equal(sh(&fixture, SLEEPERS), "1001 1002 ");
    run_interrupt(other.run);
    finish(&other);
    assert_int_equal(fixture.last.report.exit_code, EXIT_SIGNALLED + SIGINT);
    fixture_close(&fixture);
}

static void no_process_is_left_after_a_close(UNUSED void **state)
{
    struct fixture fixture;
    struct started running;
    char byte;
    fixture_open(&fixture);
    assert_int_equal(mkfifoat(fixture.scratch.fd, "draft/alive", 0600), 0);
    OWNED_FD int alive = openat(fixture.scratch.fd, "draft/alive", O_RDONLY | O_NONBLOCK);
    sh(&fixture, "exec 3> alive; setsid -f sleep 1001");
    start(&fixture, &running, shell("exec 3> alive; echo up; sleep 1002"));
    assert_int_equal(read(alive, &byte, 1), -1);
    session_close(take(fixture.session));
    assert_int_equal(read(alive, &byte, 1), 0);
    buffer_free(&running.output);
    fixture_close(&fixture);
}

int main(int count, char **words)
{
    if (text_equal(words[0], SANDBOX_LAUNCHER))
        return sandbox_launcher_main();
    if (text_equal(words[0], PROXY_PROCESS))
        return proxy_main();
    signal(SIGPIPE, SIG_IGN);
    if (count > 1)
        cmocka_set_test_filter(words[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commands_write_straight_into_the_given_folders),
        cmocka_unit_test(background_processes_live_on_until_they_are_killed),
        cmocka_unit_test(a_cancel_or_a_time_out_ends_one_command_with_all_it_started),
        cmocka_unit_test(no_process_is_left_after_a_close),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
