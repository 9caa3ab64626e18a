/* Times appending a record and syncing it, beside a bare write and fdatasync of as many bytes. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "engine/audit/audit.h"

enum { RUNS = 201, PAUSE_MICROSECONDS = 20000, TEXT_SIZE = 600, ENVELOPE_SIZE = 180 };
enum { APPEND, APPEND_AND_SYNC, WRITE, WRITE_AND_SYNC, TIMINGS };

static double times[TIMINGS][RUNS];

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int compare(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static double median(int timing)
{
    qsort(times[timing], RUNS, sizeof(double), compare);
    return times[timing][RUNS / 2];
}

static bool time_once(struct audit *audit, int bare, int run, struct error *error)
{
    char text[TEXT_SIZE + ENVELOPE_SIZE];
    memset(text, 'x', sizeof(text));
    OWNED_JSON json_t *body = json_pack("{ss#}", "text", text, TEXT_SIZE);
    usleep(PAUSE_MICROSECONDS);
    double start = microseconds();
    bool done = audit_append(audit, &(struct audit_record){1, "e", "id", "done", body}, error);
    times[APPEND][run] = microseconds() - start;
    done = done && audit_sync(audit, error);
    times[APPEND_AND_SYNC][run] = microseconds() - start;

    usleep(PAUSE_MICROSECONDS);
    start = microseconds();
    done = done && write(bare, text, sizeof(text)) > 0;
    times[WRITE][run] = microseconds() - start;
    done = done && fdatasync(bare) == 0;
    times[WRITE_AND_SYNC][run] = microseconds() - start;
    return done;
}

int main(void)
{
    struct error error = {.text = "cannot write"};
    OWNED_FD int bare = open("bare", O_WRONLY | O_CREAT | O_APPEND, 0600);
    struct audit *audit = audit_open(AT_FDCWD, &error);
    bool done = audit != NULL;
    for (int run = 0; done && run < RUNS; run++)
        done = time_once(audit, bare, run, &error);
    audit_close(audit);
    if (!done) {
        (void)fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    printf("| append, after 20 ms idle | %.0f µs | %.0f µs |\n", median(APPEND), median(WRITE));
    printf("| append and sync | %.0f µs | %.0f µs |\n", median(APPEND_AND_SYNC),
           median(WRITE_AND_SYNC));
    return 0;
}
