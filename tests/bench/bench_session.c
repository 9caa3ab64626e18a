/*
 * Times a shell script in a session, beside the same with no sandbox, and prints both medians in
 * seconds. It works in the current folder's draft/, home/ and tmp/. Usage: SCRIPT RUNS PAUSE_MS
 */
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>

#include "engine/base/path.h"
#include "engine/sandbox/session.h"

#define PATH_VARIABLE "PATH=/usr/local/bin:/usr/bin:/bin"

static void require(bool holds, const char *problem)
{
    if (holds)
        return;
    fprintf(stderr, "bench_session: %s\n", problem);
    exit(1);
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int compare(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static double median(double *times, size_t count)
{
    qsort(times, count, sizeof *times, compare);
    return times[count / 2];
}

static void on_end(void *loop, struct outcome *outcome, const struct error *failure)
{
    require(!failure, failure ? failure->text : "");
    require(outcome->report.exit_code == 0, buffer_text(&outcome->err));
    loop_stop(loop);
}

static double time_inside(struct loop *loop, struct session_sandbox *session,
                          const struct limits *limits, char *script)
{
    struct error error = {0};
    struct command_spec command = {.name = "work.sh",
                                   .language = LANGUAGE_SH,
                                   .script = {script, strlen(script)},
                                   .environment = {(char *[]){PATH_VARIABLE, NULL}, 1}};
    double start = seconds();
    require(session_run(session, &command, limits, -1, &(struct run_events){NULL, on_end, loop},
                        &error),
            error.text);
    loop_run(loop);
    return seconds() - start;
}

static double time_outside(char *script)
{
    pid_t child;
    int status = -1;
    char *variables[] = {PATH_VARIABLE, "LANG=C.UTF-8", "PYTHONDONTWRITEBYTECODE=1", NULL};
    double start = seconds();
    if (posix_spawn(&child, "/bin/sh", NULL, NULL, (char *[]){"sh", "-c", script, NULL},
                    variables) == 0)
        waitpid(child, &status, 0);
    require(status == 0, "the script failed outside");
    return seconds() - start;
}

int main(int count, char **words)
{
    if (text_equal(words[0], SANDBOX_LAUNCHER))
        return sandbox_launcher_main();
    require(count == 4, "usage: SCRIPT RUNS PAUSE_MS");
    signal(SIGPIPE, SIG_IGN);
    struct error error = {0};
    size_t runs = strtoul(words[2], NULL, 10);
    useconds_t pause = (useconds_t)strtoul(words[3], NULL, 10) * 1000;
    struct limits limits = default_limits;
    limits.disk = 0;
    limits.cpus = sysconf(_SC_NPROCESSORS_ONLN);
    char *root = path_real("draft", NULL);
    struct session_spec spec = {root,  root, root, path_real("home", NULL), path_real("tmp", NULL),
                                limits};
    struct loop *loop = loop_new(&error);
    struct runner *runner =
        loop ? local_runner_open(loop, &(struct sandbox_plan){.limits = limits}, &error) : NULL;
    struct session_sandbox *session =
        runner ? session_open(runner, &spec, &(struct session_events){0}, &error) : NULL;
    require(session && chdir(root) == 0, error.text);
    OWNED_MEMORY double *outside = must_allocate(runs + 1, sizeof(double));
    OWNED_MEMORY double *inside = must_allocate(runs + 1, sizeof(double));
    for (size_t run = 0; run <= runs; run++) {
        usleep(pause);
        outside[run] = time_outside(words[1]);
        usleep(pause);
        inside[run] = time_inside(loop, session, &limits, words[1]);
    }
    printf("%f %f\n", median(outside + 1, runs), median(inside + 1, runs));
    session_close(session);
    runner_close(runner);
    return 0;
}
