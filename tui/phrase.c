#include "tui/phrase.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "engine/base/clock.h"
#include "engine/base/path.h"

struct label phrase(const char *format, ...)
{
    OWNED_MEMORY char *text = FORMATTED(format);
    struct label label;
    (void)snprintf(label.text, sizeof label.text, "%s", text);
    return label;
}

struct label phrase_count(size_t count, const char *noun)
{
    return phrase("%zu %s%s", count, noun, count == 1 ? "" : "s");
}

struct label phrase_size(int64_t bytes)
{
    return bytes < 1024 ? phrase_count(bytes, "byte") : size_label(bytes);
}

struct label phrase_duration(int64_t milliseconds)
{
    if (milliseconds < 1000)
        return phrase("%" PRId64 " ms", milliseconds);
    return phrase("%.1f s", (double)milliseconds / 1000);
}

struct label phrase_time(int64_t time)
{
    struct tm then = {0};
    struct tm now = {0};
    localtime_r(&(time_t){time / 1000}, &then);
    localtime_r(&(time_t){clock_now() / 1000}, &now);
    struct label label = {0};
    bool today = then.tm_year == now.tm_year && then.tm_yday == now.tm_yday;
    (void)strftime(label.text, sizeof label.text, today ? "%H:%M" : "%b %e", &then);
    return label;
}

struct label phrase_date(int64_t time)
{
    struct label label = {0};
    struct tm parts = {0};
    localtime_r(&(time_t){time / 1000}, &parts);
    strftime(label.text, sizeof(label.text), "%Y-%m-%d %H:%M:%S", &parts);
    return label;
}

static struct label finished_outcome(const struct row *row)
{
    if (row->changes_status != CHANGES_NONE)
        return phrase("%s", changes_status_names[row->changes_status]);
    if (row->kind == ENTRY_CHANGES)
        return phrase("emptied");
    if (row->stop_reason > STOP_SIGNAL)
        return phrase("%s", stop_reason_names[row->stop_reason]);
    return phrase("exit %" PRId64, row->exit_code);
}

struct label phrase_outcome(const struct row *row)
{
    switch (row->status) {
    case STATUS_PENDING:
        return phrase_time(row->proposed_at);
    case STATUS_RUNNING:
        if (row->queued)
            return phrase("queued");
        if (row->copied_files > 0)
            return phrase("copying");
        return phrase("%" PRId64 "s/%s", (clock_now() - row->started_at) / 1000,
                      duration_label(row->timeout).text);
    case STATUS_HELD:
        if (row->changes_status == CHANGES_CONFLICT)
            return phrase("conflict");
        return phrase_count(row->change_count, "change");
    case STATUS_DONE:
        return finished_outcome(row);
    default:
        return phrase("%s", status_names[row->status]);
    }
}

struct label phrase_ending(const struct run_report *report)
{
    static const char *const limits[] = {[STOP_TIMEOUT] = "time",
                                         [STOP_MEMORY] = "memory",
                                         [STOP_DISK] = "disk",
                                         [STOP_PROCESSES] = "process"};
    switch (report->stop_reason) {
    case STOP_NONE:
    case STOP_EXIT:
        return phrase("Exited with status %" PRId64, report->exit_code);
    case STOP_SIGNAL:
        return phrase("Killed by signal %" PRId64, report->exit_code - 128);
    case STOP_CANCELLED:
        return phrase("Stopped");
    default:
        return phrase("Stopped at the %s limit", limits[report->stop_reason]);
    }
}

char *phrase_session(const struct session_row *session)
{
    struct buffer text = {0};
    if (session->copied_files > 0)
        buffer_format(&text, "copying, %s so far, ",
                      phrase_count(session->copied_files, "file").text);
    else if (session->commands > 0)
        buffer_format(&text, "%s running, ", phrase_count(session->commands, "command").text);
    else if (session->status.processes.count == 0)
        buffer_add_text(&text, "idle, ");
    if (session->unkept > 0)
        buffer_format(&text, "%s not kept, ", phrase_count(session->unkept, "change").text);
    buffer_format(&text, "since %s", phrase_time(session->started_at).text);
    return buffer_take(&text);
}

char *phrase_path(const char *path)
{
    const char *below = path_below(path_home(), path);
    return below && *below ? text_format("~/%s", below) : text_copy(path);
}
