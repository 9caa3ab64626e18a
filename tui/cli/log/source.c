#include "tui/cli/log/source.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>

#include "engine/base/clock.h"
#include "engine/proposal/address.h"

bool log_source_open(struct log_source *source, const char *dir, struct error *error)
{
    source->path = address_find(dir, NULL, error);
    if (!source->path)
        return false;
    source->folder = open(source->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (source->folder < 0)
        return error_system(error, "cannot open %s", source->path);
    source->log = reader_open_log(source->folder, error);
    if (source->log >= 0)
        source->blobs = blobs_open(source->folder, error);
    return source->blobs || error_wrap(error, "%s", source->path);
}

void log_source_free(struct log_source *source)
{
    blobs_close(source->blobs);
    fd_close(&source->log);
    fd_close(&source->folder);
    free(source->path);
}

static int64_t midnight(int days_ago)
{
    struct tm now;
    localtime_r(&(time_t){time(NULL)}, &now);
    struct tm day = {.tm_year = now.tm_year, .tm_mon = now.tm_mon, .tm_isdst = -1};
    day.tm_mday = now.tm_mday - days_ago;
    return (int64_t)mktime(&day) * 1000;
}

/* Each part may be left out; one that is not there leaves `parts` alone. */
static const char *read_part(const char *text, const char *format, struct tm *parts)
{
    struct tm read = *parts;
    const char *rest = strptime(text, format, &read);
    if (rest)
        *parts = read;
    return rest ? rest : text;
}

static const char *read_fraction(const char *text, int64_t *milliseconds)
{
    if (*text != '.')
        return text;
    for (int64_t worth = 100; isdigit((unsigned char)*++text); worth /= 10)
        *milliseconds += worth * (*text - '0');
    return text;
}

static bool parse_date(const char *text, int64_t *time)
{
    struct tm parts = {.tm_isdst = -1};
    int64_t fraction = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    if (!rest)
        return false;
    rest = read_part(rest, *rest == 'T' ? "T%H:%M" : " %H:%M", &parts);
    rest = read_fraction(read_part(rest, ":%S", &parts), &fraction);
    bool local = *rest == '\0';
    rest = read_part(rest, " %z", &parts);
    int64_t east = parts.tm_gmtoff;
    *time = (local ? mktime(&parts) : timegm(&parts) - east) * 1000 + fraction;
    return *rest == '\0';
}

static bool parse_age(const char *text, int64_t *time)
{
    struct error ignored;
    int64_t age = 0;
    bool has_unit = *text && (isalpha((unsigned char)text[strlen(text) - 1]) || !strcmp(text, "0"));
    if (!has_unit || !duration_parse(text, &age, &ignored))
        return false;
    *time = clock_now() - age;
    return true;
}

bool log_parse_time(const char *text, int64_t *time, struct error *error)
{
    int days_ago = text_index((const char *const[]){"today", "yesterday", NULL}, text);
    if (days_ago >= 0)
        *time = midnight(days_ago);
    else if (!parse_date(text, time) && !parse_age(text, time))
        return error_set(error,
                         "\"%s\" is not a time: write 2030-01-31, \"2030-01-31 09:05\", today, "
                         "yesterday, or an age such as 2h or 30d",
                         text);
    *time = *time < 0 ? 0 : *time;
    return true;
}
