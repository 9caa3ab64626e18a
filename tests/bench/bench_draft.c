/*
 * Times a draft through its handle. Usage: bench_draft STATE WORKSPACE FILE start|all
 * Prints milliseconds: the start, and with "all" the medians for a command with no change,
 * with one edit that is stored, and for a save of FILE to show in the draft.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <time.h>

#include "engine/base/file.h"
#include "engine/workspace/draft/draft.h"

enum { RUNS = 51, PAUSE_MICROSECONDS = 30000 };

static struct loop *loop;
static struct draft *draft;
static char *in_draft;
static char *in_workspace;
static int inotify;

static double milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "bench_draft: %s\n", what);
        exit(1);
    }
}

static void on_reply(void *stored, struct draft_reply *reply, const struct error *failure)
{
    require(!failure, failure ? failure->text : "");
    *(int64_t *)stored = reply->stored;
    loop_stop(loop);
}

static int64_t ask(enum draft_operation operation)
{
    int64_t stored;
    draft_ask(draft, &(struct draft_request){operation, "set", "command", .inputs = -1}, on_reply,
              &stored);
    loop_run(loop);
    return stored;
}

static void append_to(const char *path)
{
    OWNED_FD int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    require(write(file, "x\n", 2) == 2, "cannot write the file");
}

static double time_command(bool edits)
{
    double start = milliseconds();
    ask(DRAFT_FOLLOW);
    if (edits)
        append_to(in_draft);
    require(ask(DRAFT_COLLECT) == edits, "the set has the wrong size");
    double time = milliseconds() - start;
    if (edits)
        ask(DRAFT_SETTLE);
    return time;
}

static double time_save(UNUSED bool edits)
{
    char event[4096];
    while (read(inotify, event, sizeof(event)) > 0) {
    }
    double start = milliseconds();
    append_to(in_workspace);
    require(poll(&(struct pollfd){inotify, POLLIN}, 1, 10000) == 1, "a save did not show");
    return milliseconds() - start;
}

static int compare(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static void print_median(double (*timer)(bool edits), bool edits)
{
    double times[RUNS];
    for (int run = 0; run < RUNS; run++) {
        usleep(PAUSE_MICROSECONDS);
        times[run] = timer(edits);
    }
    qsort(times, RUNS, sizeof(double), compare);
    printf("%f\n", times[RUNS / 2]);
}

int main(int argc, char **argv)
{
    struct error error;
    if (text_equal(argv[0], DRAFT_PROCESS))
        return draft_main();
    require(argc == 5, "usage: bench_draft STATE WORKSPACE FILE start|all");
    struct draft_setup setup = {argv[1], path_join(argv[1], "draft"), {argv[2]}};
    require(folder_ensure(AT_FDCWD, setup.folder, 0700, &error) >= 0 && (loop = loop_new(&error)),
            error.text);
    double start = milliseconds();
    require((draft = draft_open(loop, &setup, &(struct draft_events){0}, &error)), error.text);
    ask(DRAFT_FOLLOW);
    printf("%f\n", milliseconds() - start);
    if (text_equal(argv[4], "start"))
        return 0;
    in_draft = path_join(draft_files(setup.folder, &setup.workspace, false), argv[3]);
    in_workspace = path_join(argv[2], argv[3]);
    print_median(time_command, false);
    print_median(time_command, true);
    inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    require(inotify_add_watch(inotify, path_parent(in_draft), IN_MOVED_TO) >= 0, "cannot watch");
    print_median(time_save, false);
    return 0;
}
