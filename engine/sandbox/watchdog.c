#include "engine/sandbox/watchdog.h"

#include <sys/param.h>
#include <sys/vfs.h>
#include <time.h>

#include "engine/base/clock.h"
#include "engine/sandbox/census.h"
#include "engine/sandbox/cgroup.h"

enum {
    SHORTEST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 250,
    PAUSE_PER_WORK = 50, /* so that watching takes a few percent of a CPU */
    CROWDED_MS = 1000,
};

static bool disk_is_full(const struct watchdog *watchdog, int64_t nameless)
{
    struct statfs store;
    if (fstatfs(watchdog->folder->stage->store, &store) < 0)
        return true;
    int64_t in_store = (int64_t)(store.f_blocks - store.f_bfree) * store.f_bsize;
    return store.f_ffree == 0 ||
           in_store + nameless + folder_disk_use(watchdog->folder) > watchdog->limits.disk;
}

static struct census take_census(const struct watchdog *watchdog, bool exact)
{
    const struct run_folder *folder = watchdog->folder;
    return census_take((struct census_request){exact, watchdog->has_memory_files,
                                               folder->on_disk ? folder->path : NULL});
}

/* How long to rest after work that began at this reading of init's CPU clock. */
static int64_t pause_after(clock_t before)
{
    return (clock() - before) * PAUSE_PER_WORK / (CLOCKS_PER_SEC / 1000);
}

static int64_t count_exactly(struct watchdog *watchdog)
{
    clock_t before = clock();
    int64_t memory = take_census(watchdog, true).memory;
    watchdog->next_exact_count = clock_steady() + pause_after(before);
    watchdog->peak_memory = MAX(watchdog->peak_memory, memory);
    return memory;
}

static bool memory_is_spent(struct watchdog *watchdog, const struct census *census)
{
    if (watchdog->cgroup < 0)
        return census->memory > watchdog->limits.memory &&
               count_exactly(watchdog) > watchdog->limits.memory;
    watchdog->peak_memory = MAX(watchdog->peak_memory, cgroup_memory(watchdog->cgroup));
    return cgroup_ran_out(watchdog->cgroup);
}

/* A rough count is too high wherever memory is shared, so then it only prompts an exact one. */
static void follow_peak(struct watchdog *watchdog, const struct census *census)
{
    if (watchdog->cgroup >= 0 || census->memory <= watchdog->peak_memory)
        return;
    if (census->processes == 1 && !watchdog->has_memory_files)
        watchdog->peak_memory = census->memory;
    else if (clock_steady() >= watchdog->next_exact_count)
        count_exactly(watchdog);
}

/* The kernel refuses further processes. A run that stays against that limit is stopped. */
static bool stays_crowded(struct watchdog *watchdog, const struct census *census, int64_t now)
{
    if (census->threads < watchdog->limits.processes || census->threads == 1)
        watchdog->crowded_since = 0;
    else if (!watchdog->crowded_since)
        watchdog->crowded_since = now;
    watchdog->was_crowded |= watchdog->crowded_since != 0;
    return watchdog->crowded_since && now - watchdog->crowded_since >= CROWDED_MS;
}

enum stop_reason watchdog_round(struct watchdog *watchdog, bool processes_left)
{
    clock_t before = clock();
    int64_t now = clock_steady();
    struct census census = processes_left ? take_census(watchdog, false) : (struct census){0};
    enum stop_reason reason = memory_is_spent(watchdog, &census)                ? STOP_MEMORY
                              : disk_is_full(watchdog, census.nameless_on_disk) ? STOP_DISK
                              : stays_crowded(watchdog, &census, now)           ? STOP_PROCESSES
                                                                                : STOP_NONE;
    int64_t pause = pause_after(before);
    watchdog->next_round = clock_steady() + MIN(MAX(pause, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS);
    follow_peak(watchdog, &census);
    return reason;
}

void watchdog_start(struct watchdog *watchdog)
{
    watchdog->started = clock_steady();
    watchdog->next_round = watchdog->started + SHORTEST_PAUSE_MS;
}

int watchdog_patience(const struct watchdog *watchdog)
{
    int64_t now = clock_steady();
    int64_t left = watchdog->limits.timeout - (now - watchdog->started);
    return (int)MAX(MIN(left, watchdog->next_round - now), 0);
}

enum stop_reason watchdog_check(struct watchdog *watchdog)
{
    int64_t now = clock_steady();
    if (now - watchdog->started >= watchdog->limits.timeout)
        return STOP_TIMEOUT;
    return now >= watchdog->next_round ? watchdog_round(watchdog, true) : STOP_NONE;
}

char *limit_explain(enum stop_reason reason, const struct limits *limits)
{
    switch (reason) {
    case STOP_TIMEOUT:
        return text_format("the run passed its time limit of %s; ask for more with --timeout",
                           duration_label(limits->timeout).text);
    case STOP_MEMORY:
        return text_format("the run passed its memory limit of %s; ask for more with --memory",
                           size_label(limits->memory).text);
    case STOP_DISK:
        return text_format("the run passed its limit of %s for all that it writes",
                           size_label(limits->disk).text);
    case STOP_PROCESSES:
        return text_format("the run reached its limit of %lld processes and threads",
                           (long long)limits->processes);
    default:
        return NULL;
    }
}
