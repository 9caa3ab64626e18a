/* The spellings of numbers, sizes and durations that text.h declares. */
#include "engine/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Largest first. The first name is the one that labels use. */
struct unit {
    int64_t factor;
    const char *names[5];
};

static const struct unit size_units[] = {
    {INT64_C(1) << 40, {"T", "TB", "TiB"}},
    {1 << 30, {"G", "GB", "GiB"}},
    {1 << 20, {"M", "MB", "MiB"}},
    {1 << 10, {"K", "KB", "KiB"}},
    {1, {"B", ""}},
    {0},
};

static const struct unit duration_units[] = {
    {86400000, {"d", "day", "days"}},
    {3600000, {"h", "hour", "hours"}},
    {60000, {"m", "min", "minute", "minutes"}},
    {1000, {"s", "", "sec", "second", "seconds"}},
    {1, {"ms"}},
    {0},
};

static int64_t unit_factor(const struct unit *units, const char *name)
{
    for (; units->factor; units++) {
        for (size_t i = 0; i < COUNT_OF(units->names) && units->names[i]; i++) {
            if (strcasecmp(units->names[i], name) == 0)
                return units->factor;
        }
    }
    return 0;
}

static bool quantity_parse(const struct unit *units, const char *text, int64_t *quantity)
{
    char *end;
    double amount = strtod(text, &end);
    if (end == text || end != text + strspn(text, "0123456789."))
        return false;
    int64_t factor = unit_factor(units, end + strspn(end, " "));
    amount *= (double)factor;
    if (!factor || amount > 0x1p53)
        return false;
    *quantity = amount > 0 && amount < 1 ? 1 : (int64_t)(amount + 0.5);
    return true;
}

static struct label quantity_label(const struct unit *unit, int64_t quantity)
{
    while (unit->factor > 1 && quantity < unit->factor)
        unit++;
    struct label label;
    int64_t tenths = (int64_t)((double)quantity * 10 / (double)unit->factor + 0.5);
    if (tenths % 10)
        snprintf(label.text, sizeof(label.text), "%" PRId64 ".%d%s", tenths / 10,
                 (int)(tenths % 10), unit->names[0]);
    else
        snprintf(label.text, sizeof(label.text), "%" PRId64 "%s", tenths / 10, unit->names[0]);
    return label;
}

bool number_parse(const char *text, int64_t *number, struct error *error)
{
    char *end;
    errno = 0;
    long long parsed = strtoll(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno)
        return error_set(error, "\"%s\" is not a whole number", text);
    *number = parsed;
    return true;
}

bool size_parse(const char *text, int64_t *bytes, struct error *error)
{
    return quantity_parse(size_units, text, bytes) ||
           error_set(error, "\"%s\" is not a size such as 512M or 2G", text);
}

struct label size_label(int64_t bytes)
{
    return quantity_label(size_units, bytes);
}

bool duration_parse(const char *text, int64_t *milliseconds, struct error *error)
{
    return quantity_parse(duration_units, text, milliseconds) ||
           error_set(error, "\"%s\" is not a time such as 30 (seconds), 5m or 2h", text);
}

struct label duration_label(int64_t milliseconds)
{
    return quantity_label(duration_units, milliseconds);
}
