#include "engine/sandbox/init/session/rounds.h"

#include <sys/param.h>
#include <sys/shm.h>

#include "engine/base/clock.h"
#include "engine/sandbox/init/session/command.h"

enum {
    SOON_MS = 10,
    WRITTEN_PER_CPU_MS = 2 << 20, /* about the most that a CPU can put in the page cache */
    DYING_MS = 1000,              /* an offender has this long to give back its memory */
    STRIKE_LIMIT = 20,
};

bool rounds_open(struct session_init *session, struct error *error)
{
    session->watchdog = (struct watchdog){
        .limits = session->spec.limits,
        .store = session->store,
        .disk = session->spec.limits.disk ? "/" : NULL,
        .cgroup = &session->first.cgroup,
        .cpus = CPU_COUNT(&session->first.cpus),
    };
    session->watchdog.limits.processes = session->first.args->request.limits.processes;
    watchdog_start(&session->watchdog);
    return disk_guard_open(&session->disk, &session->spec, error);
}

static bool is_unanswered(const struct session_command *command)
{
    return command->engine >= 0;
}

void rounds_expect_change(struct session_init *session)
{
    struct limits limits = session_init_store_limits(&session->spec);
    commands_each (command, session) {
        if (is_unanswered(command))
            limits.memory = MAX(limits.memory, command->request.limits.memory);
    }
    /* A lower memory.max would have the kernel choose whom to kill, so only memory.high sinks. */
    if (limits.memory > session->watchdog.limits.memory && session->first.cgroup.folder >= 0)
        cgroup_set_limits(&session->first.cgroup, &limits);
    session->watchdog.limits.memory = limits.memory;
    rounds_look_soon(session);
}

void rounds_look_soon(struct session_init *session)
{
    int64_t soon = clock_steady() + SOON_MS;
    if (!session->is_watching)
        disk_guard_resume(&session->disk);
    session->next_round = session->is_watching ? MIN(session->next_round, soon) : soon;
    session->is_watching = true;
}

static struct census take_census(struct session_init *session)
{
    const struct session_command *spare = command_spare(session);
    return census_take(spare ? spare->child.pid : 0);
}

/* Limits must hold while the engine is stopped, so init does not wait to tell it news. */
static bool engine_has_room(const struct session_init *session)
{
    return poll(&(struct pollfd){session->first.args->socket, POLLOUT}, 1, 0) > 0;
}

static void tell(struct session_init *session, const struct census *census,
                 enum sandbox_message kind)
{
    struct error ignored;
    struct session_status status = {0};
    struct tcp_listeners *listeners = &session->listeners;
    census_listeners(census, listeners);
    for (size_t i = listeners->count; i-- > 0;) {
        bool is_proxy = false;
        commands_each (command, session)
            is_proxy |= !listeners->items[i].pid &&
                        listeners->items[i].port == command->notify.observer.proxy_port;
        if (is_proxy)
            list_remove(listeners, i);
    }
    uint64_t fingerprint = census_fingerprint(census, listeners);
    if (kind == MESSAGE_STATUS && (fingerprint == session->told || !engine_has_room(session)))
        return;
    if (kind == MESSAGE_STATUS)
        session->told = fingerprint;
    census_describe(census, listeners, &status);
    message_send(session->first.args->socket, kind, &session_status_schema, &status, NULL,
                 &ignored);
    schema_free(&session_status_schema, &status);
}

void rounds_tell(struct session_init *session, enum sandbox_message kind)
{
    OWNED_CENSUS struct census census = take_census(session);
    tell(session, &census, kind);
}

/* What one command's processes add up to. */
struct suspect {
    struct session_command *command;
    pid_t largest;
    int64_t memory;
    int64_t threads;
    int64_t written; /* since the last round */
};

struct suspects {
    struct suspect *items; /* oldest first, and only those that have a process */
    size_t count;
};

/* One that has made itself undumpable does not tell, and is judged by its time on a CPU. */
static int64_t written_by(const struct census_entry *process)
{
    int64_t written = census_written(process->pid);
    return written >= 0 ? written : process->cpu_ms * WRITTEN_PER_CPU_MS;
}

static struct suspects list_suspects(struct session_init *session, const struct census *census)
{
    struct suspects suspects = {0};
    commands_each (command, session) {
        struct suspect suspect = {command};
        int64_t most = -1;
        list_each (process, census) {
            if (!command->began || process->mark != command->mark)
                continue;
            suspect.largest = process->memory > most ? process->pid : suspect.largest;
            most = MAX(most, process->memory);
            suspect.memory += process->memory;
            suspect.threads += process->threads;
            suspect.written += written_by(process);
        }
        int64_t earlier = command->written;
        command->written = suspect.written;
        suspect.written = MAX(suspect.written - earlier, 0);
        if (suspect.largest)
            *list_add(&suspects) = suspect;
        else if (command->phase == PHASE_LEFT && command->child.listener < 0)
            command->is_gone = true;
    }
    return suspects;
}

static bool keep_going(UNUSED void *context)
{
    return true;
}

/* A mapping that only ended processes have touched is taken to be half full. */
static int64_t memory_of(const struct u64_map *processes)
{
    struct proc_usage usage = proc_usage_read(
        (struct proc_usage_request){.exact = true, .progress = {keep_going}, .only = processes});
    return proc_usage_memory(&usage) + MAX(usage.mapped_size / 2 - usage.mapped, 0);
}

/* What lies in sockets and in named shared memory is no process's, and is put down to the newest.
 */
static void count_memory(struct suspects *suspects, const struct census *census)
{
    int64_t common = memory_of(&(struct u64_map){0});
    list_each (suspect, suspects) {
        OWNED_U64_MAP struct u64_map own = {0};
        list_each (process, census)
            u64_map_set(&own, (uint64_t)process->pid, process->mark == suspect->command->mark);
        bool is_newest = suspect == suspects->items + suspects->count - 1;
        suspect->memory = memory_of(&own) - (is_newest ? 0 : common);
    }
}

static int64_t share_of(const struct suspect *suspect, enum stop_reason reason)
{
    return reason == STOP_MEMORY ? suspect->memory
           : reason == STOP_DISK ? suspect->written
                                 : suspect->threads;
}

/* The one with the largest share, and of equals the newest; or NULL. */
static const struct suspect *find_offender(struct suspects *suspects, const struct census *census,
                                           enum stop_reason reason)
{
    const struct suspect *offender = NULL;
    if (reason == STOP_MEMORY && suspects->count > 1)
        count_memory(suspects, census);
    list_each (suspect, suspects) {
        if (!offender || share_of(suspect, reason) >= share_of(offender, reason))
            offender = suspect;
    }
    return offender;
}

static char *explain(const struct session_init *session, enum stop_reason reason,
                     enum disk_state disk)
{
    const struct limits *limits = &session->watchdog.limits;
    if (reason == STOP_MEMORY)
        return text_format("the session passed its memory limit of %s",
                           size_label(limits->memory).text);
    if (reason == STOP_PROCESSES)
        return text_format("the session reached its limit of %lld processes and threads",
                           (long long)session->spec.limits.processes);
    if (disk == DISK_OVER_LIMIT)
        return text_format("the session passed its limit of %s for all that it writes",
                           size_label(limits->disk).text);
    return text_format("the disk has only %s free, which a session must leave to others",
                       size_label(session->disk.free).text);
}

static void stop_command(struct session_command *command, enum stop_reason reason,
                         enum disk_state disk)
{
    struct outcome *outcome = &command->outcome;
    if (command->phase == PHASE_KILLING)
        return;
    command_kill(command, reason);
    if (reason == STOP_DISK && disk != DISK_OVER_LIMIT) {
        char **note = &outcome->notes.items[outcome->notes.count - 1];
        free(*note);
        *note = explain(command->session, reason, disk);
    }
}

static void end_offender(struct session_init *session, const struct suspect *offender,
                         enum stop_reason reason, enum disk_state disk)
{
    struct error ignored;
    if (offender->command->phase == PHASE_LEFT && engine_has_room(session)) {
        OWNED_MEMORY char *why = explain(session, reason, disk);
        OWNED_MEMORY char *note = text_format(
            "%s, so process %d was killed with all else that its command left running", why,
            offender->largest);
        message_send(session->first.args->socket, MESSAGE_NOTE, &session_notice_schema,
                     &(struct session_notice){.text = note}, NULL, &ignored);
    }
    stop_command(offender->command, reason, disk);
}

static bool is_any_dying(struct session_init *session)
{
    commands_each (command, session) {
        if (command->phase == PHASE_KILLING && clock_steady() - command->killed_at < DYING_MS)
            return true;
    }
    return false;
}

static enum disk_state look_at_disk(struct session_init *session, int64_t nameless, int64_t written)
{
    bool is_full;
    int64_t in_store = session->spec.limits.disk ? watchdog_store_use(&session->watchdog, &is_full)
                                                 : 0;
    return disk_guard_look(&session->disk, in_store + nameless, written);
}

/* A command that is just ending no longer tells what it wrote, until its end is judged. */
static bool defer_to_running(struct session_init *session)
{
    bool any = false;
    commands_each (command, session) {
        if (command->phase == PHASE_RUNNING || command->phase == PHASE_LINGERING)
            any = command->may_have_passed_disk = true;
    }
    return any;
}

static void blame_for_disk(struct session_init *session, const struct suspect *offender,
                           enum disk_state disk)
{
    commands_each (command, session)
        command->may_have_passed_disk = false;
    end_offender(session, offender, STOP_DISK, disk);
}

/*
 * Others fill the disk too. While it has half its margin, only a suspect that wrote much is blamed.
 * After that any is, unless none has written and no process has come and gone unseen.
 */
static void hold_disk(struct session_init *session, struct suspects *suspects)
{
    int64_t written = 0;
    int64_t before = session->disk.free;
    int64_t earlier_pid = session->last_pid;
    session->last_pid = census_last_pid();
    list_each (suspect, suspects)
        written += suspect->written;
    enum disk_state disk = look_at_disk(session, session->watchdog.nameless_on_disk, written);
    const struct suspect *offender = find_offender(suspects, NULL, STOP_DISK);
    bool is_deferred = disk == DISK_OVER_LIMIT && defer_to_running(session);
    if (is_deferred && offender && offender->written == 0 && !is_unanswered(offender->command))
        return;
    if (disk == DISK_FINE || !offender || is_any_dying(session))
        return;
    if (disk == DISK_IN_MARGIN ? offender->written >= (before - session->disk.free) / 4
                               : written > 0 || session->last_pid != earlier_pid)
        blame_for_disk(session, offender, disk);
}

/* A System V segment outlives the processes that used it. */
static void remove_unused_segments(void)
{
    struct shm_info all;
    struct shmid_ds segment;
    for (int index = shmctl(0, SHM_INFO, (struct shmid_ds *)&all); index >= 0; index--) {
        int id = shmctl(index, SHM_STAT_ANY, &segment);
        if (id >= 0 && segment.shm_nattch == 0)
            shmctl(id, IPC_RMID, NULL);
    }
}

/* `strikes` counts the rounds since the session was last within its limits. */
static void hold_limit(struct session_init *session, struct suspects *suspects,
                       const struct census *census, enum stop_reason reason)
{
    const struct suspect *offender = find_offender(suspects, census, reason);
    session->strikes++;
    session->first.cgroup.earlier_kills = cgroup_kills(&session->first.cgroup);
    if (offender) {
        session->strikes = 1;
        end_offender(session, offender, reason, DISK_FINE);
    } else {
        remove_unused_segments();
    }
}

static void plan_next(struct session_init *session, bool is_urgent)
{
    int64_t now = clock_steady();
    int64_t rate = (int64_t)WRITTEN_PER_CPU_MS * session->watchdog.cpus;
    int64_t pause = is_urgent ? 0 : disk_guard_room(&session->disk) / rate;
    session->next_round = MIN(session->watchdog.next_round, now + MAX(pause, SOON_MS));
    session->is_watching = is_urgent;
    commands_each (command, session)
        session->is_watching |= command->phase != PHASE_SPARE && !command->is_gone;
}

bool rounds_make(struct session_init *session, struct error *error)
{
    struct watchdog *watchdog = &session->watchdog;
    commands_each (command, session)
        watchdog->has_memory_files |= command->notify.made_memory_files;
    enum stop_reason reason = watchdog_round(watchdog, true);
    OWNED_CENSUS struct census census = take_census(session);
    struct suspects suspects = list_suspects(session, &census);
    list_each (suspect, &suspects) {
        struct run_report *report = &suspect->command->outcome.report;
        report->peak_memory = MAX(report->peak_memory, MIN(suspect->memory, watchdog->memory));
    }
    if (reason != STOP_NONE && !is_any_dying(session))
        hold_limit(session, &suspects, &census, reason);
    if (reason == STOP_NONE && watchdog->memory <= watchdog->limits.memory)
        session->strikes = 0;
    hold_disk(session, &suspects);
    free(suspects.items);
    tell(session, &census, MESSAGE_STATUS);
    plan_next(session, session->strikes > 0);
    session->is_watching |= census.count > 0 || session->told != 0;
    if (session->strikes < STRIKE_LIMIT)
        return true;
    OWNED_MEMORY char *why = explain(session, reason, DISK_FINE);
    return error_set(error, "%s, and ending its commands did not help", why);
}

/* Forks fail at the limit, and a script that gives up then may end between two rounds. */
static bool failed_at_process_limit(struct session_command *command, bool is_alone)
{
    struct session_init *session = command->session;
    bool was_seen = take(session->watchdog.met_process_limit);
    if (command->outcome.report.exit_code == 0 || (command->is_gone && is_alone && !was_seen))
        return false;
    OWNED_CENSUS struct census census = take_census(session);
    int64_t threads = 1; /* its first process is gone, but it counted too */
    list_each (process, &census)
        threads += process->threads;
    return was_seen || threads >= session->spec.limits.processes;
}

/* The look also settles the account of a command that was killed, so that no other is blamed. */
bool rounds_judge_end(struct session_command *command)
{
    struct session_init *session = command->session;
    enum stop_reason reason = command->outcome.report.stop_reason;
    bool is_alone = true;
    commands_each (other, session)
        is_alone &= other == command || !other->began || other->is_gone;
    disk_guard_recount(&session->disk);
    enum disk_state disk = look_at_disk(session, is_alone ? 0 : session->watchdog.nameless_on_disk,
                                        command->stored);
    if (reason == STOP_MEMORY)
        remove_unused_segments();
    if (command->engine < 0 || (reason != STOP_EXIT && reason != STOP_SIGNAL))
        return true;
    if ((disk == DISK_OVER_LIMIT && (is_alone || command->stored > 0)) ||
        (command->may_have_passed_disk && command->stored > 0))
        command_kill(command, STOP_DISK);
    else if (failed_at_process_limit(command, is_alone))
        command_kill(command, STOP_PROCESSES);
    return command->outcome.report.stop_reason == reason;
}
