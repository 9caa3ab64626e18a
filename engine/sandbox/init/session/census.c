#include "engine/sandbox/init/session/census.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/file.h"

enum { COMMAND_LINE_LIMIT = 256, LISTENER_LIMIT = 256 };

static char *read_file_of(pid_t process, const char *name)
{
    OWNED_MEMORY char *path = text_format("/proc/%d/%s", process, name);
    return kernel_read(AT_FDCWD, path);
}

static int open_in(pid_t process, const char *name)
{
    OWNED_MEMORY char *path = text_format("/proc/%d/%s", process, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static int64_t number_in(const char *stat, int field)
{
    return strtoll(proc_stat_field(stat, field), NULL, 10);
}

static ino_t mark_in(int folder, const char *thread)
{
    char target[64] = "";
    OWNED_MEMORY char *path = text_format("%s/ns/cgroup", thread);
    return readlinkat(folder, path, target, sizeof target - 1) > 0
               ? (ino_t)kernel_number(target, "[")
               : 0;
}

/* When a process's first thread has ended, only the others have namespaces. */
ino_t census_mark(pid_t thread)
{
    OWNED_MEMORY char *path = text_format("/proc/%d", thread);
    ino_t mark = mark_in(AT_FDCWD, path);
    OWNED_FD int threads = mark ? -1 : open_in(thread, "task");
    OWNED_STRINGS struct strings names = {0};
    struct error ignored;
    if (threads >= 0)
        folder_list(threads, &names, &ignored);
    for (size_t i = 0; !mark && i < names.count; i++)
        mark = mark_in(threads, names.items[i]);
    return mark;
}

int census_hold_mark(pid_t process, ino_t *mark)
{
    struct stat status = {0};
    int held = open_in(process, "ns/cgroup");
    fstat(held, &status);
    *mark = status.st_ino;
    return held;
}

static void add_process(struct census *census, pid_t pid)
{
    OWNED_MEMORY char *stat = read_file_of(pid, "stat");
    const char *state = proc_stat_field(stat, STAT_STATE);
    int64_t threads = number_in(stat, STAT_THREADS);
    if (!*state || (strchr("ZX", *state) && threads <= 1))
        return;
    int64_t ticks = number_in(stat, STAT_USER_TIME) + number_in(stat, STAT_SYSTEM_TIME);
    *list_add(census) = (struct census_entry){
        .pid = pid,
        .parent = (pid_t)number_in(stat, STAT_PARENT),
        .mark = census_mark(pid),
        .threads = threads,
        .memory = number_in(stat, STAT_RESIDENT) * getpagesize(),
        .cpu_ms = ticks * 1000 / sysconf(_SC_CLK_TCK),
        .name = hash_keyed(stat, (size_t)(state - stat)),
    };
}

static int by_pid(const void *left, const void *right)
{
    return ((const struct census_entry *)left)->pid - ((const struct census_entry *)right)->pid;
}

struct census census_take(pid_t spare)
{
    struct census census = {0};
    struct error ignored;
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int all = open("/proc", O_RDONLY | O_CLOEXEC);
    folder_list(all, &names, &ignored);
    list_each (name, &names) {
        pid_t pid = (pid_t)kernel_number(*name, "");
        if (pid > 1 && pid != spare)
            add_process(&census, pid);
    }
    if (census.count > 1)
        qsort(census.items, census.count, sizeof *census.items, by_pid);
    return census;
}

void census_free(struct census *census)
{
    free(take(*census).items);
}

bool census_is_undisturbed(pid_t process)
{
    OWNED_MEMORY char *status = read_file_of(process, "status");
    const char *state = status ? strstr(status, "\nState:\t") : NULL;
    return state && strchr("RSD", state[strlen("\nState:\t")]) &&
           strstr(status, "\nSigPnd:\t0000000000000000\nShdPnd:\t0000000000000000\n");
}

int census_kill(ino_t mark, int signal)
{
    int count = 0;
    OWNED_CENSUS struct census census = census_take(0);
    list_each (process, &census)
        count += process->mark == mark && kill(process->pid, signal) == 0;
    return count;
}

/* Only some file systems count what is bound for the disk. What went through write() stands in. */
int64_t census_written(pid_t process)
{
    OWNED_MEMORY char *text = read_file_of(process, "io");
    return MAX(kernel_number(text, "\nwrite_bytes:"), kernel_number(text, "\nwchar:"));
}

int64_t census_last_pid(void)
{
    OWNED_MEMORY char *text = kernel_read(AT_FDCWD, "/proc/loadavg");
    return kernel_number(text ? strrchr(text, ' ') : NULL, "");
}

static bool is_alive(const struct census *census, pid_t pid)
{
    return census->count > 0 && bsearch(&(struct census_entry){pid}, census->items, census->count,
                                        sizeof *census->items, by_pid);
}

/* Returns how many of the listeners it was the first to be found with. */
static size_t claim_listeners(pid_t process, struct tcp_listeners *listeners)
{
    size_t claimed = 0;
    struct error ignored;
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int descriptors = open_in(process, "fd");
    folder_list(descriptors, &names, &ignored);
    list_each (name, &names) {
        char target[64] = "";
        if (readlinkat(descriptors, *name, target, sizeof target - 1) < 0 ||
            !text_starts(target, "socket:"))
            continue;
        list_each (listener, listeners) {
            if (listener->pid < 0 && (int64_t)listener->inode == kernel_number(target, "[")) {
                listener->pid = process;
                claimed++;
            }
        }
    }
    return claimed;
}

/* Looking through every process's descriptors is slow, so what was found before is kept. */
void census_listeners(const struct census *census, struct tcp_listeners *listeners)
{
    struct tcp_listeners earlier = take(*listeners);
    size_t unclaimed = 0;
    proc_usage_listeners(listeners);
    listeners->count = MIN(listeners->count, LISTENER_LIMIT);
    list_each (listener, listeners) {
        listener->pid = -1;
        list_each (known, &earlier) {
            if (known->inode == listener->inode && (!known->pid || is_alive(census, known->pid)))
                listener->pid = known->pid;
        }
        unclaimed += listener->pid < 0;
    }
    free(earlier.items);
    for (size_t i = 0; unclaimed > 0 && i < census->count; i++)
        unclaimed -= claim_listeners(census->items[i].pid, listeners);
    list_each (listener, listeners)
        listener->pid = MAX(listener->pid, 0);
}

uint64_t census_fingerprint(const struct census *census, const struct tcp_listeners *listeners)
{
    uint64_t fingerprint = 0;
    list_each (process, census)
        fingerprint = fingerprint_add(fingerprint, process->name);
    list_each (listener, listeners)
        fingerprint = fingerprint_add(fingerprint, listener->inode + (uint64_t)listener->pid);
    return fingerprint;
}

static char *command_line(pid_t process)
{
    char line[COMMAND_LINE_LIMIT];
    OWNED_FD int file = open_in(process, "cmdline");
    ssize_t size = read(file, line, sizeof line);
    while (size > 0 && line[size - 1] == '\0')
        size--;
    for (ssize_t at = 0; at < size; at++) {
        if (line[at] == '\0')
            line[at] = ' ';
    }
    return size > 0 ? text_slice(line, (size_t)size) : text_copy("");
}

void census_describe(const struct census *census, const struct tcp_listeners *listeners,
                     struct session_status *status)
{
    list_each (process, census)
        *list_add(&status->processes) = (struct session_process){process->pid, process->parent,
                                                                 process->memory, process->cpu_ms,
                                                                 command_line(process->pid)};
    list_each (listener, listeners) {
        bool is_listed = false;
        list_each (port, &status->ports)
            is_listed |= port->port == listener->port;
        if (!is_listed)
            *list_add(&status->ports) = (struct session_port){listener->port, listener->pid};
    }
}
