#include "engine/base/clock.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#define DATE_AND_TIME "%Y-%m-%dT%H:%M:%S"

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t clock_now(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_steady(void)
{
    return read_clock(CLOCK_MONOTONIC);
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
