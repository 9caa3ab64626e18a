#include "engine/sandbox/init/watchdog.h"

#include <sys/param.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>
#include <time.h>

#include "engine/base/clock.h"
#include "engine/sandbox/init/observe/ptrace_restart.h"

enum {
    USUAL_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 250,
    PAUSE_PER_WORK = 50, /* so that watching takes a few percent of a CPU */
    EXACT_PAUSE_MS = 100,
    SHORTEST_LEEWAY_MS = 3,
    FILLED_PER_CPU_MS = 4 << 20, /* about the most that a CPU can fault in */
    PROCESS_LIMIT_MS = 1000,
};

/* How long to rest after work that began at this reading of init's CPU clock. */
static int64_t pause_after(clock_t before)
{
    return (clock() - before) * PAUSE_PER_WORK / (CLOCKS_PER_SEC / 1000);
}

/* How long the run needs, at full speed, to get a fifth past its memory limit. */
static int64_t leeway(const struct watchdog *watchdog)
{
    int64_t rate = (int64_t)FILLED_PER_CPU_MS * watchdog->cpus;
    int64_t limit = watchdog->limits.memory;
    return MAX(MAX(limit - watchdog->memory, 0) / rate + limit / 5 / rate, SHORTEST_LEEWAY_MS);
}

/* Out of inodes, or out of sight, it counts as full. */
int64_t watchdog_store_use(const struct watchdog *watchdog, bool *is_full)
{
    struct statfs store = {0};
    *is_full = fstatfs(watchdog->store, &store) < 0 || store.f_ffree == 0;
    return (int64_t)(store.f_blocks - store.f_bfree) * store.f_bsize;
}

static bool disk_is_full(struct watchdog *watchdog, int64_t nameless)
{
    watchdog->nameless_on_disk = nameless;
    if (!watchdog->folder)
        return false;
    if (clock_steady() >= watchdog->next_walk) {
        clock_t before = clock();
        watchdog->on_disk = workdir_disk_use(watchdog->folder);
        int64_t pause = pause_after(before);
        watchdog->next_walk = clock_steady() + MIN(pause, LONGEST_PAUSE_MS);
    }
    bool is_full;
    int64_t in_store = watchdog_store_use(watchdog, &is_full);
    return is_full || in_store + nameless + watchdog->on_disk > watchdog->limits.disk;
}

/*
 * Among dozens of busy processes init gets little CPU, and they would outrun a slow count. So they
 * are halted, and go on when init next calls waitpid.
 */
static bool halt_if_late(void *context)
{
    struct watchdog *watchdog = context;
    if (watchdog->halt_at && clock_steady() > watchdog->halt_at) {
        watchdog->halt_at = 0;
        proc_usage_each_busy_thread(ptrace_restart_interrupt);
    }
    return true;
}

static struct proc_usage read_usage(struct watchdog *watchdog, bool exact)
{
    return proc_usage_read((struct proc_usage_request){
        exact, watchdog->has_memory_files, watchdog->disk, {halt_if_late, watchdog}});
}

static int64_t host_shared(void)
{
    struct sysinfo host = {0};
    sysinfo(&host);
    return (int64_t)host.sharedram * host.mem_unit;
}

/*
 * /proc does not show the pages of a shared mapping that no live process has touched, as when
 * workers fill an array and exit. The host's total does. Its changes are put down to the run as far
 * as the run's own page faults and unmappings explain them, and never beyond its mappings' size.
 */
static void track_unmapped_shmem(struct watchdog *watchdog, const struct proc_usage *rough,
                                 int64_t faulted)
{
    struct memory_poll *poll = &watchdog->poll;
    bool is_full;
    int64_t shared = host_shared() - watchdog_store_use(watchdog, &is_full) - rough->memory_files;
    int64_t unmapped = MAX(poll->rough.mapped - rough->mapped, 0);
    poll->unmapped_shmem += MAX(MIN(shared - poll->other_shared, faulted), -unmapped);
    poll->unmapped_shmem = MAX(MIN(poll->unmapped_shmem, shared), 0);
    poll->other_shared = shared;
}

static void count_exactly(struct watchdog *watchdog)
{
    struct memory_poll *poll = &watchdog->poll;
    clock_t before = clock();
    poll->exact = read_usage(watchdog, true);
    poll->unmapped_shmem = MIN(poll->unmapped_shmem, poll->exact.mapped_size);
    poll->counted = proc_usage_memory(&poll->exact) +
                    MAX(poll->unmapped_shmem - poll->exact.mapped, 0);
    poll->growth = 0;
    int64_t pause = pause_after(before);
    poll->next_exact = clock_steady() + MAX(pause, EXACT_PAUSE_MS);
}

/*
 * A rough count is too high wherever memory is shared, and an exact one is slow. So an exact one is
 * made now and then, and at once when the run may have grown past its limit since the last. Page
 * faults show the growth that a rough count misses: shared pages that are copied on a write.
 */
static bool polled_memory_is_over(struct watchdog *watchdog, const struct proc_usage *rough)
{
    struct memory_poll *poll = &watchdog->poll;
    int64_t limit = watchdog->limits.memory;
    int64_t faulted = MAX(rough->faults - poll->rough.faults, 0);
    track_unmapped_shmem(watchdog, rough, faulted);
    poll->growth += MAX(proc_usage_memory(rough) - proc_usage_memory(&poll->rough), faulted);
    poll->rough = *rough;
    watchdog->memory = MIN(proc_usage_memory(rough) + poll->exact.pipes + poll->unmapped_shmem,
                           poll->counted + poll->growth);
    bool is_urgent = watchdog->memory > limit && poll->growth > limit / 16;
    if (!is_urgent && clock_steady() < poll->next_exact)
        return false;
    if (watchdog->halt_at)
        watchdog->halt_at = MIN(watchdog->halt_at, clock_steady() + leeway(watchdog));
    count_exactly(watchdog);
    /* What a process shared counts again with the others, if it ends in the middle of a count. */
    if (poll->counted > limit && read_usage(watchdog, false).processes < rough->processes)
        count_exactly(watchdog);
    watchdog->memory = poll->counted;
    watchdog->peak_memory = MAX(watchdog->peak_memory, poll->counted);
    return poll->counted > limit;
}

/* The charge is read twice, so that a file that grows or goes meanwhile is not taken for memory. */
static bool cgroup_is_over(struct watchdog *watchdog, const struct proc_usage *usage)
{
    const struct cgroup *cgroup = watchdog->cgroup;
    bool is_full;
    int64_t before = cgroup_memory(cgroup);
    int64_t files = MAX(watchdog_store_use(watchdog, &is_full) - usage->dev_shm, 0);
    int64_t spared = cgroup_file_memory(cgroup, files);
    int64_t after = cgroup_memory(cgroup);
    watchdog->memory = MIN(before, after) - spared;
    watchdog->peak_memory = MAX(watchdog->peak_memory, watchdog->memory);
    if (watchdog->memory > watchdog->limits.memory || cgroup_kills(cgroup) > cgroup->earlier_kills)
        return true;
    /* A little past the limit, so that a run does not stay held back just short of it. */
    uint64_t limit = (uint64_t)watchdog->limits.memory;
    cgroup_hold_at(cgroup, limit + limit / 16 + (uint64_t)files);
    return false;
}

/* The kernel refuses further processes. A run that stays against that limit is stopped. */
static bool stays_at_process_limit(struct watchdog *watchdog, const struct proc_usage *usage,
                                   int64_t now)
{
    if (usage->threads < watchdog->limits.processes || usage->threads == 1)
        watchdog->process_limit_since = 0;
    else if (!watchdog->process_limit_since)
        watchdog->process_limit_since = now;
    watchdog->met_process_limit |= watchdog->process_limit_since != 0;
    return watchdog->process_limit_since && now - watchdog->process_limit_since >= PROCESS_LIMIT_MS;
}

static enum stop_reason check_limits(struct watchdog *watchdog, bool processes_left)
{
    clock_t before = clock();
    int64_t now = clock_steady();
    bool is_polled = watchdog->cgroup->folder < 0;
    watchdog->halt_at = is_polled ? now + leeway(watchdog) : 0;
    struct proc_usage usage = processes_left ? read_usage(watchdog, false) : (struct proc_usage){0};
    int64_t rest = pause_after(before);
    bool is_over = is_polled ? processes_left && polled_memory_is_over(watchdog, &usage)
                             : cgroup_is_over(watchdog, &usage);
    enum stop_reason reason = is_over                                          ? STOP_MEMORY
                              : disk_is_full(watchdog, usage.nameless_on_disk) ? STOP_DISK
                              : stays_at_process_limit(watchdog, &usage, now)  ? STOP_PROCESSES
                                                                               : STOP_NONE;
    /* Near the limit, rounds come sooner, but the script keeps at least half of the time. */
    int64_t usual = watchdog->folder ? USUAL_PAUSE_MS : LONGEST_PAUSE_MS;
    int64_t pause = MIN(MAX(rest, usual), MAX(leeway(watchdog), rest / PAUSE_PER_WORK));
    watchdog->next_round = clock_steady() + MIN(pause, LONGEST_PAUSE_MS);
    return reason;
}

enum stop_reason watchdog_round(struct watchdog *watchdog, bool processes_left)
{
    watchdog->next_walk = 0;
    return check_limits(watchdog, processes_left);
}

void watchdog_start(struct watchdog *watchdog)
{
    watchdog->started = clock_steady();
    watchdog->next_round = watchdog->started + USUAL_PAUSE_MS;
    /* So that the first round only takes the measure. */
    watchdog->poll.other_shared = INT64_MAX / 2;
}

int watchdog_timeout(const struct watchdog *watchdog)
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
    return now >= watchdog->next_round ? check_limits(watchdog, true) : STOP_NONE;
}
