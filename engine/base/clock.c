#include "engine/base/clock.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#define DATE_AND_TIME "%Y-%m-%dT%H:%M:%S"

int64_t clock_milliseconds(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return clock_milliseconds(now);
}

int64_t clock_now(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_steady(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

/* Files are stamped by the coarse clock, which lags. The wait is bounded in case it is set back. */
int64_t clock_fence(void)
{
    enum { PAUSE_NANOSECONDS = 200000, MOST_PAUSES = 250 };
    int64_t fence = clock_now() + 1;
    for (int i = 0; i < MOST_PAUSES && read_clock(CLOCK_REALTIME_COARSE) < fence; i++)
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
    return fence;
}

struct label clock_label(int64_t time)
{
    struct label label = {0};
    time_t seconds = time / 1000;
    struct tm parts = {0};
    gmtime_r(&seconds, &parts);
    size_t size = strftime(label.text, sizeof(label.text), DATE_AND_TIME, &parts);
    snprintf(label.text + size, sizeof(label.text) - size, ".%03dZ", (int)(time % 1000));
    return label;
}

bool clock_parse(const char *label, int64_t *time)
{
    struct tm parts = {0};
    const char *rest = label ? strptime(label, DATE_AND_TIME, &parts) : NULL;
    if (!rest || *rest != '.' || strspn(rest + 1, "0123456789") != 3 || strcmp(rest + 4, "Z") != 0)
        return false;
    *time = (int64_t)timegm(&parts) * 1000 + strtol(rest + 1, NULL, 10);
    return true;
}
