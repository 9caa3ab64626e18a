/* Real sessions, through their own interface. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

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

static void a_time_out_may_come_at_any_moment_of_a_start(UNUSED void **state)
{
    struct fixture fixture;
    fixture_open(&fixture);
    for (int round = 0; round < 60; round++) {
        fixture.limits.timeout = round % 6;
        attempt(&fixture, shell("setsid -f sleep 1001; sleep 1002"));
        assert_int_equal(fixture.last.report.stop_reason, STOP_TIMEOUT);
        assert_false(fixture.last.sandbox_killed);
    }
    fixture.limits = usual_limits();
    assert_string_equal(sh(&fixture, SLEEPERS), "");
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

static void a_later_command_is_confined_like_the_first(UNUSED void **state)
{
    static const char report[] =
        "grep -E '^(Cap|NoNewPrivs|Seccomp|TracerPid|Uid|Gid|Groups|Sig[BI]|Cpus_all)' "
        "/proc/self/status\n"
        "cd /proc/$$; cat limits oom_score_adj cgroup uid_map; ls fd; readlink "
        "ns/{ipc,net,pid,user,uts} fd/0\n"
        "ls /proc/1/fd 2> /dev/null || echo init is closed; ls /proc/$$/root/dev/pts\n";
    struct error error = {0};
    struct fixture fixture;
    struct started with_inputs;
    fixture_open(&fixture);
    OWNED_MEMORY char *first = text_copy(sh(&fixture, report));
    assert_contains(first, "CapBnd:\t0000000000000000\n");
    assert_contains(first, "NoNewPrivs:\t1\n");
    assert_contains(first, "\n/dev/null\ninit is closed\n");
    assert_string_equal(sh(&fixture, report), first);
    OWNED_FD int inputs = fd_from_bytes("", 0, &error);
    start_with(&fixture, &with_inputs, shell(report), inputs);
    assert_string_equal(finish(&with_inputs), first);
    fixture_close(&fixture);
}

/* Each prints its folder's name as it finds it, and what it gets from a module there. */
static void a_script_runs_as_if_it_lay_where_it_starts(UNUSED void **state)
{
    static const struct {
        const char *name;
        const char *code;
    } scripts[] = {
        {"a.sh", "#!/bin/bash\n"
                 "[ \"$0 $LINENO\" = \"a.sh 2\" ] && [ \"${BASH_SOURCE[0]}\" = \"$0\" ] && ! "
                 "(return 2> /dev/null) &&\n"
                 "cd \"$(dirname \"$0\")\" && echo \"$PWD $(cat data) $1\"\n"},
        {"a.py", "import inspect, multiprocessing, os, sys, helper\n"
                 "def word(_): return helper.word\n"
                 "if __name__ == '__main__' and sys.argv[0] == 'a.py' and 'def' in "
                 "inspect.getsource(word):\n"
                 "    with multiprocessing.get_context('spawn').Pool(1) as pool:\n"
                 "        print(os.path.dirname(__file__), *pool.map(word, [0]), sys.argv[1])\n"},
        {"a.js",
         "if (process.send) console.log(__dirname, require('./helper.js'), process.argv[2]);\n"
         "else if (require.main === module) require('child_process').fork(__filename, "
         "[process.argv[2]]);\n"},
        {"a.mjs", "import word from 'helper';\n"
                  "console.log(new URL('.', import.meta.url).pathname.slice(0, -1), word, "
                  "process.argv[2]);\n"},
        {"a.pl", "use FindBin '$Bin'; use lib $Bin; require 'helper.pl';\n"
                 "print \"$Bin \", word(), \" $ARGV[0]\\n\" if $0 eq 'a.pl' && !caller;\n"},
        {"a.rb",
         "require_relative 'helper'\n"
         "puts \"#{__dir__} #{WORD} #{ARGV[0]}\" if __FILE__ == $0 && DATA.read == \"end\\n\"\n"
         "__END__\n"
         "end\n"},
    };
    struct error error;
    struct fixture fixture;
    fixture_open(&fixture);
    scratch_write(&fixture.scratch, "draft/it's/data", "found");
    scratch_write(&fixture.scratch, "draft/it's/helper.py", "word = 'found'");
    scratch_write(&fixture.scratch, "draft/it's/helper.js", "module.exports = 'found'");
    scratch_write(&fixture.scratch, "draft/node_modules/helper/index.js",
                  "module.exports = 'found'");
    scratch_write(&fixture.scratch, "draft/it's/helper.pl", "sub word { 'found' } 1");
    scratch_write(&fixture.scratch, "draft/it's/helper.rb", "WORD = 'found'");
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        struct command_spec command = script(scripts[i].name, scripts[i].code);
        command.start = "/project/it's";
        command.arguments = (struct strings){(char *[]){"given", NULL}, 1};
        assert_works(fixture.runner->type->interpreter(fixture.runner, command.language, &error));
        assert_string_equal(run(&fixture, command), "/project/it's found given\n");
    }
    assert_string_equal(sh(&fixture, "find . -name 'a.*' -o -name step.sh"), "");
    assert_string_equal(run(&fixture, script("helper.py", "print(__file__)")),
                        "/project/helper.py\n");
    scratch_write(&fixture.scratch, "draft/helper.py", "word = 'other'");
    assert_string_equal(
        run(&fixture, script("helper.py", "import helper; print(__file__, helper.word)")),
        "/project/proposed-helper.py other\n");
    attempt(&fixture, script("a.py", "\nraise KeyError(7)"));
    assert_string_equal(buffer_text(&fixture.last.err),
                        "Traceback (most recent call last):\n  File \"/project/a.py\", line 2, in "
                        "<module>\n    raise KeyError(7)\nKeyError: 7\n");
    assert_int_equal(fixture.last.report.exit_code, 1);
    fixture_close(&fixture);
}

static int bundle_of(const char *path)
{
    struct error error = {0};
    struct bundle_writer writer = {fd_from_bytes("", 0, &error), INT64_MAX};
    assert_works(
        bundle_add(&writer, &(struct bundle_entry){(char *)path, FILE_REGULAR, 0644}, "", &error));
    return writer.fd;
}

static void inputs_are_each_commands_own(UNUSED void **state)
{
    struct fixture fixture;
    struct started first;
    struct started second;
    OWNED_FD int one = bundle_of("one");
    OWNED_FD int two = bundle_of("two");
    fixture_open(&fixture);
    sh(&fixture, "mkfifo go");
    start_with(&fixture, &first, shell("read -r _ < go; ls /inputs"), one);
    start_with(&fixture, &second, shell("touch /inputs/new 2> /dev/null; ls /inputs"), two);
    assert_string_equal(finish(&second), "two\n");
    assert_string_equal(sh(&fixture, "ls /inputs; echo > go"), "");
    assert_string_equal(finish(&first), "one\n");
    fixture_close(&fixture);
}

static void input_reaches_the_command_that_takes_it(UNUSED void **state)
{
    static const char block[300000];
    struct error error = {0};
    struct fixture fixture;
    struct started reader;
    struct command_spec command = shell("read -r line; echo $line; wc -c");
    command.takes_input = true;
    fixture_open(&fixture);
    start_with(&fixture, &reader, command, -1);
    assert_works(run_input(reader.run, "early\n", 6, &error));
    await(&fixture, reader.output.size > 0);
    assert_string_equal(sh(&fixture, "cat"), "");
    assert_works(run_input(reader.run, block, sizeof block, &error) &&
                 run_input(reader.run, NULL, 0, &error));
    assert_fails(run_input(reader.run, "late", 4, &error), "does not take input");
    assert_string_equal(finish(&reader), "early\n300000\n");
    fixture_close(&fixture);
}

/* Its own child shows that each way in is tried properly. */
static void a_command_cannot_take_over_another_or_its_script(UNUSED void **state)
{
    static const char intruder[] =
        "import ctypes, glob, os, time\n"
        "libc = ctypes.CDLL(None)\n"
        "def ways(pid):\n"
        "    found = ['seize'] * (libc.ptrace(0x4206, pid, 0, 0) == 0)\n"
        "    found += ['poke'] * (libc.process_vm_writev(pid, 0, 0, 0, 0, 0) == 0)\n"
        "    found += ['take'] * (libc.syscall(438, os.pidfd_open(pid), 0, 0) >= 0)\n"
        "    return found + [path for path in (f'/proc/{pid}/mem', f'/proc/{pid}/fd/255') if "
        "opens(path)]\n"
        "def opens(path):\n"
        "    try: return os.open(path, os.O_WRONLY | os.O_CREAT)\n"
        "    except OSError: return False\n"
        "others = [int(name) for name in os.listdir('/proc') if name.isdigit() and int(name) != "
        "os.getpid()]\n"
        "print(len(others) >= 2, [way for pid in others for way in ways(pid)])\n"
        "scripts = glob.glob('/run/scripts/*/script/*')\n"
        "print(len(scripts), [path for path in scripts + ['/run/scripts/new'] if opens(path)])\n"
        "child = os.fork() or time.sleep(60)\n"
        "print(ways(child))\n"
        "os.kill(child, 9)\n";
    struct fixture fixture;
    struct started victim;
    fixture_open(&fixture);
    start(&fixture, &victim, shell("mkfifo go; echo up; read -r _ < go\nexit 3"));
    assert_string_equal(run(&fixture, script("a.py", intruder)), "True []\n2 []\n['seize']\n");
    sh(&fixture, "echo > go");
    finish(&victim);
    assert_int_equal(fixture.last.report.exit_code, 3);
    fixture_close(&fixture);
}

static void the_session_outlasts_whatever_its_commands_signal(UNUSED void **state)
{
    struct fixture fixture;
    fixture_open(&fixture);
    for (int round = 0; round < 5; round++) {
        sh(&fixture, "for number in {1..31}; do kill -$number 1; done; kill -KILL -1 2> /dev/null");
        assert_string_equal(sh(&fixture, "kill -STOP -1 2> /dev/null; echo stopped"), "stopped\n");
        assert_string_equal(sh(&fixture, "echo alive"), "alive\n");
    }
    fixture_close(&fixture);
}

/* The loop ends by itself, and the process that hides keeps the pipe open while it lives. */
static void a_cancel_finds_processes_that_hide(UNUSED void **state)
{
    static const char hider[] = "import ctypes, os, threading, time\n"
                                "libc, end = ctypes.CDLL(None), time.time() + 30\n"
                                "os.open('alive', os.O_WRONLY)\n"
                                "if os.fork() == 0:\n"
                                "    libc.prctl(4, 0)\n"
                                "    threading.Thread(target=time.sleep, args=[30]).start()\n"
                                "    libc.pthread_exit(0)\n"
                                "if os.fork() == 0:\n"
                                "    os.setsid()\n"
                                "    print('up', flush=True)\n"
                                "    while time.time() < end and os.fork() == 0: pass\n"
                                "    os._exit(0)\n"
                                "time.sleep(30)\n";
    struct fixture fixture;
    struct started doomed;
    char byte;
    fixture_open(&fixture);
    assert_int_equal(mkfifoat(fixture.scratch.fd, "draft/alive", 0600), 0);
    OWNED_FD int alive = openat(fixture.scratch.fd, "draft/alive", O_RDONLY | O_NONBLOCK);
    sh(&fixture, "sleep 1001 &");
    start(&fixture, &doomed, script("a.py", hider));
    run_cancel(doomed.run);
    finish(&doomed);
    assert_false(fixture.last.sandbox_killed);
    assert_int_equal(read(alive, &byte, 1), 0);
    assert_string_equal(sh(&fixture, SLEEPERS), "1001 ");
    fixture_close(&fixture);
}

static void assert_stopped(struct fixture *fixture, struct command_spec command,
                           enum stop_reason reason)
{
    attempt(fixture, command);
    assert_string_equal(stop_reason_names[fixture->last.report.stop_reason],
                        stop_reason_names[reason]);
}

#define HOG "held = b'x' * (100 << 20); import time; time.sleep(20)"

static void the_memory_limit_ends_the_offender_alone(UNUSED void **state)
{
    static const char segment[] =
        "import ctypes, time\n"
        "libc = ctypes.CDLL(None)\n"
        "libc.shmat.restype = ctypes.c_void_p\n"
        "ctypes.memset(libc.shmat(libc.shmget(0, 100 << 20, 0o1600), None, 0), 1, 100 << 20)\n"
        "time.sleep(20)\n";
    struct fixture fixture;
    struct limits limits = usual_limits();
    limits.memory = 64 << 20;
    fixture_open_with(&fixture, limits, false);
    sh(&fixture, "sleep 1001 & mkfifo go");
    assert_stopped(&fixture, script("a.py", HOG), STOP_MEMORY);
    assert_stopped(&fixture, script("a.py", segment), STOP_MEMORY);
    sh(&fixture, "(read -r _ < go; python3 -c \"" HOG "\"; sleep 1002) &");
    sh(&fixture, "sleep 1003 &");
    OWNED_FD int go = openat(fixture.scratch.fd, "draft/go", O_RDWR);
    assert_int_equal(write(go, "\n", 1), 1);
    await(&fixture, fixture.notes.size > 0);
    assert_contains(buffer_text(&fixture.notes), "passed its memory limit of 64M");
    fixture.limits.memory = 256 << 20;
    run(&fixture, script("a.py", "held = b'x' * (100 << 20); import time; time.sleep(0.3)"));
    assert_string_equal(sh(&fixture, SLEEPERS), "1001 1003 ");
    fixture_close(&fixture);
}

static void the_disk_limit_ends_the_writer_and_lets_it_clear_up(UNUSED void **state)
{
    struct fixture fixture;
    struct limits limits = usual_limits();
    limits.disk = 4 << 20;
    fixture_open_with(&fixture, limits, false);
    sh(&fixture, "sleep 1001 & head -c 3M /dev/zero > ~/first");
    assert_stopped(&fixture, shell("head -c 3M /dev/zero > second; sleep 20"), STOP_DISK);
    sh(&fixture, "rm second; echo small > third");
    for (int round = 0; round < 20; round++) {
        assert_stopped(&fixture, shell("head -c 9M /dev/zero > /tmp/brief"), STOP_DISK);
        sh(&fixture, "rm /tmp/brief");
    }
    assert_string_equal(sh(&fixture, SLEEPERS), "1001 ");
    fixture_close(&fixture);
}

static void the_process_limit_ends_the_command_that_forks(UNUSED void **state)
{
    struct fixture fixture;
    struct limits limits = usual_limits();
    limits.processes = 12;
    fixture_open_with(&fixture, limits, false);
    sh(&fixture, "sleep 1001 &");
    assert_stopped(&fixture, shell("for _ in {1..50}; do sleep 1002 & done"), STOP_PROCESSES);
    assert_string_equal(sh(&fixture, SLEEPERS), "1001 ");
    fixture_close(&fixture);
}

static char *observed(const struct outcome *outcome)
{
    OWNED_BUFFER struct buffer text = {0};
    list_each (seen, &outcome->report.observed)
        buffer_format(&text, "%s ", path_name(seen->target));
    return buffer_take(&text);
}

/* The proxy refuses each request itself, so nothing is looked up or dialled. */
static void grants_and_observations_are_each_commands_own(UNUSED void **state)
{
#define ASK(port)                                                                                  \
    "exec 3<> /dev/tcp/127.0.0.1/${HTTP_PROXY##*:}; printf 'CONNECT 127.0.0.1:" #port              \
    " HTTP/1.1\\r\\n\\r\\n' >&3; "
    struct fixture fixture;
    struct started waiting;
    struct command_spec first = shell(
        "echo ${HTTP_PROXY##*:} > port; echo up; read -r _ < go; " ASK(2) "cat <&3");
    struct command_spec second = shell(
        ASK(3) "head -1 <&3; getent ahostsv4 second.invalid; echo > go");
    first.hosts = second.hosts = (struct strings){(char *[]){"127.0.0.1:1", NULL}, 1};
    fixture_open(&fixture);
    sh(&fixture, "mkfifo go");
    start(&fixture, &waiting, first);
    assert_contains(run(&fixture, second), " 403 ");
    OWNED_MEMORY char *by_second = observed(&fixture.last);
    assert_contains(finish(&waiting), " 403 ");
    OWNED_MEMORY char *by_first = observed(&fixture.last);
    if (!fixture.last.report.unobserved) {
        assert_string_equal(by_second, "127.0.0.1:3 head getent second.invalid ");
        assert_string_equal(by_first, "127.0.0.1:2 cat ");
    }
    assert_string_equal(
        sh(&fixture, "{ 3<> /dev/tcp/127.0.0.1/$(< port) || echo closed; } 2> /dev/null"),
        "closed\n");
    fixture_close(&fixture);
}

static void on_reply(void *context, UNUSED int events)
{
    loop_stop(context);
}

/* Sends the bytes, closes its side, and returns all that comes back. */
static struct buffer exchange(struct fixture *fixture, int port, const char *data, size_t size)
{
    struct buffer reply = {0};
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    OWNED_FD int client = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(client, (struct sockaddr *)&address, sizeof address), 0);
    fd_set_nonblocking(client);
    struct watch *watch = watch_new(fixture->loop, client, POLLIN | POLLOUT, on_reply,
                                    fixture->loop);
    for (ssize_t count = -1; count != 0 && (count > 0 || errno != ECONNRESET);) {
        run_loop(fixture->loop);
        ssize_t sent = size ? write(client, data, size) : 0;
        if (sent > 0 && (data += sent, size -= (size_t)sent) == 0) {
            shutdown(client, SHUT_WR);
            watch_change(watch, POLLIN);
        }
        if (sent < 0 && errno == ECONNRESET)
            break;
        if ((count = read(client, buffer_reserve(&reply, 1 << 16), 1 << 16)) > 0)
            buffer_resize(&reply, reply.size + (size_t)count);
    }
    watch_free(watch);
    return reply;
}

static void a_server_is_listed_forwarded_and_stopped(UNUSED void **state)
{
    static const char server[] =
        "import os, signal, socket\n"
        "signal.signal(signal.SIGTERM, lambda *_: print('asked', flush=True))\n"
        "server = socket.create_server(('127.0.0.7', 8000))\n"
        "while True:\n"
        "    with server.accept()[0] as client:\n"
        "        client.sendall(client.makefile('rb').read().upper())\n";
    static char request[3 << 20];
    struct error error = {0};
    struct fixture fixture;
    fixture_open(&fixture);
    scratch_write(&fixture.scratch, "draft/server.py", server);
    sh(&fixture, "python3 server.py &");
    await(&fixture, fixture.status.ports.count == 1);
    struct session_port port = fixture.status.ports.items[0];
    assert_true(port.port == 8000 && port.forwarded_to == 0 && fixture.status.processes.count == 1);
    assert_int_equal(fixture.status.processes.items[0].pid, port.pid);
    assert_contains(fixture.status.processes.items[0].command_line, "python3 server.py");

    int host_port = session_forward(fixture.session, 8000, 0, &error);
    assert_fails(session_forward(fixture.session, 8001, host_port, &error) > 0, "cannot listen");
    assert_fails(session_forward(fixture.session, 1 << 16, 0, &error) > 0, "from 1 to 65535");
    memset(request, 'x', sizeof request);
    OWNED_BUFFER struct buffer reply = exchange(&fixture, host_port, request, sizeof request);
    assert_true(reply.size == sizeof request && strspn(reply.data, "X") == sizeof request);
    session_inspect(fixture.session, on_status, &fixture);
    await(&fixture, fixture.status.ports.items[0].forwarded_to == host_port);

    session_stop_process(fixture.session, port.pid);
    await(&fixture, fixture.background.size > 0);
    session_stop_process(fixture.session, 1);
    session_stop_process(fixture.session, port.pid);
    await(&fixture, fixture.status.processes.count == 0 && fixture.status.ports.count == 0);
    OWNED_BUFFER struct buffer refusal = exchange(&fixture, host_port, "x", 1);
    assert_int_equal(refusal.size, 0);
    fixture_close(&fixture);
}

static void many_commands_may_each_leave_a_process(UNUSED void **state)
{
    struct fixture fixture;
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){160, usual.rlim_max});
    fixture_open(&fixture);
    for (int count = 0; count < 40; count++)
        sh(&fixture, "sleep 1001 &> /dev/null &");
    assert_string_equal(
        sh(&fixture, "for name in /proc/[0-9]*/comm; do echo; done | wc -l | grep -cx '4[2-6]'"),
        "1\n");
    fixture_close(&fixture);
    setrlimit(RLIMIT_NOFILE, &usual);
}

static void a_flood_in_the_background_holds_up_no_command(UNUSED void **state)
{
    struct fixture fixture;
    fixture_open(&fixture);
    sh(&fixture, "timeout 20 yes &");
    await(&fixture, fixture.background.size > 0);
    assert_string_equal(sh(&fixture, "grep -lx yes /proc/[0-9]*/comm | wc -l"), "1\n");
    fixture_close(&fixture);
}

static void a_command_that_cannot_start_fails_alone(UNUSED void **state)
{
    struct fixture fixture;
    struct started misnamed;
    struct command_spec lost = shell("pwd");
    fixture_open(&fixture);
    start(&fixture, &misnamed, script("a/b.sh", ":"));
    assert_contains(misnamed.failure.text, "not a plain file name");
    lost.start = "/proc/self/fd/3";
    assert_string_equal(run(&fixture, lost), "/project\n");
    assert_contains(fixture.last.notes.items[0], "is no folder in the sandbox");
    fixture_close(&fixture);
}

static void a_session_that_cannot_open_says_why_to_all_who_wait(UNUSED void **state)
{
    struct error error = {0};
    struct fixture fixture;
    struct started doomed;
    fixture_open(&fixture);
    session_close(fixture.session);
    struct session_spec spec = {"/missing", "/project", "/project",
                                "/missing", "/missing", usual_limits()};
    assert_works(fixture.session = session_open(
                     fixture.runner, &spec,
                     &(struct session_events){.on_failure = on_failure, .context = &fixture},
                     &error));
    start(&fixture, &doomed, shell(":"));
    assert_contains(doomed.failure.text, "cannot open /missing");
    await(&fixture, *fixture.failure.text);
    assert_fails(session_forward(fixture.session, 80, 0, &error) > 0, "cannot open /missing");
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
        cmocka_unit_test(a_time_out_may_come_at_any_moment_of_a_start),
        cmocka_unit_test(no_process_is_left_after_a_close),
        cmocka_unit_test(a_later_command_is_confined_like_the_first),
        cmocka_unit_test(a_script_runs_as_if_it_lay_where_it_starts),
        cmocka_unit_test(inputs_are_each_commands_own),
        cmocka_unit_test(input_reaches_the_command_that_takes_it),
        cmocka_unit_test(a_command_cannot_take_over_another_or_its_script),
        cmocka_unit_test(the_session_outlasts_whatever_its_commands_signal),
        cmocka_unit_test(a_cancel_finds_processes_that_hide),
        cmocka_unit_test(the_memory_limit_ends_the_offender_alone),
        cmocka_unit_test(the_disk_limit_ends_the_writer_and_lets_it_clear_up),
        cmocka_unit_test(the_process_limit_ends_the_command_that_forks),
        cmocka_unit_test(grants_and_observations_are_each_commands_own),
        cmocka_unit_test(a_server_is_listed_forwarded_and_stopped),
        cmocka_unit_test(many_commands_may_each_leave_a_process),
        cmocka_unit_test(a_flood_in_the_background_holds_up_no_command),
        cmocka_unit_test(a_command_that_cannot_start_fails_alone),
        cmocka_unit_test(a_session_that_cannot_open_says_why_to_all_who_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
