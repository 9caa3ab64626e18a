#include "engine/sandbox/init/proc_usage.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/kcmp.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "engine/base/file.h"
#include "engine/base/map.h"
#include "engine/base/tree.h"
#include "engine/sandbox/init/observe/syscall_args.h"
#include "engine/sandbox/kernel.h"

#define SHARED_FOLDER "/dev/shm"

enum { KIB = 1024, FEW_DESCRIPTORS = 256 };

/* A pipe, or a file that has no name. */
struct nameless_file {
    bool is_open; /* and so counted in full */
    int64_t touched;
    int64_t mapped_size;
};

struct usage_reader {
    struct proc_usage_request request;
    struct proc_usage usage;
    struct map by_inode;
    struct {
        struct nameless_file **items;
        size_t count;
    } objects;
};

static void report_progress(const struct usage_reader *reader)
{
    reader->request.progress.go_on(reader->request.progress.context);
}

static int64_t kilobytes(const char *text, const char *key)
{
    return MAX(kernel_number(text, key), 0) * KIB;
}

static const char *skip_words(const char *text, int count)
{
    for (; count > 0; count--) {
        text += strcspn(text, " \n");
        text += strspn(text, " ");
    }
    return text;
}

const char *proc_stat_field(const char *stat, int field)
{
    const char *name_end = stat ? strrchr(stat, ')') : NULL;
    return name_end ? skip_words(name_end, field + 1) : "";
}

/* Opens a folder of /proc and lists it. What has ended meanwhile lists as empty. */
static int open_and_list(int folder, const char *path, struct strings *names)
{
    struct error ignored;
    int opened = openat(folder, path, O_RDONLY | O_CLOEXEC);
    folder_list(opened, names, &ignored);
    return opened;
}

static int number_of(const char *name)
{
    return (int)strtol(name, NULL, 10);
}

static bool is_scripts_process(const char *name)
{
    return isdigit((unsigned char)*name) && !text_equal(name, "1");
}

static struct nameless_file *object_at(struct usage_reader *reader, dev_t device, ino_t inode)
{
    OWNED_MEMORY char *key = text_format("%jx:%jx", (uintmax_t)device, (uintmax_t)inode);
    struct nameless_file *object = map_get(&reader->by_inode, key);
    if (!object) {
        object = *list_add(&reader->objects) = NEW(struct nameless_file);
        map_set(&reader->by_inode, key, object);
    }
    return object;
}

static bool is_first_descriptor(struct usage_reader *reader, const struct stat *file)
{
    struct nameless_file *object = object_at(reader, file->st_dev, file->st_ino);
    bool is_first = !object->is_open;
    object->is_open = true;
    return is_first;
}

/* Opening a pipe anew would give it another reader, so init borrows the script's descriptor. */
static int64_t pipe_content(int process, int descriptor)
{
    BORROWED_FD int pipe = (int)syscall(SYS_pidfd_getfd, process, descriptor, 0);
    struct stat status;
    int size = 0;
    if (fstat(pipe, &status) == 0 && S_ISFIFO(status.st_mode))
        ioctl(pipe, FIONREAD, &size);
    return roundup((int64_t)size, getpagesize());
}

/* A file that has no name takes room all the same: a memfd in memory, a deleted file on disk. */
static void count_nameless(struct usage_reader *reader, int descriptors, const char *name,
                           int64_t size)
{
    char target[PATH_MAX] = "";
    if (readlinkat(descriptors, name, target, sizeof target - 1) < 0)
        return;
    if (text_starts(target, "/memfd:"))
        reader->usage.memory_files += size;
    else if (path_below(SHARED_FOLDER, target))
        reader->usage.dev_shm += size;
    else if (reader->request.disk && path_below(reader->request.disk, target))
        reader->usage.nameless_on_disk += size;
}

static void count_descriptors(struct usage_reader *reader, int thread, pid_t id)
{
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int descriptors = open_and_list(thread, "fd", &names);
    OWNED_FD int process = (int)syscall(SYS_pidfd_open, id, 0);
    list_each (name, &names) {
        struct stat file;
        report_progress(reader);
        if (fstatat(descriptors, *name, &file, 0) < 0)
            continue;
        if (S_ISFIFO(file.st_mode) && is_first_descriptor(reader, &file))
            reader->usage.pipes += pipe_content(process, number_of(*name));
        else if (S_ISREG(file.st_mode) && file.st_nlink == 0 && is_first_descriptor(reader, &file))
            count_nameless(reader, descriptors, *name, file.st_blocks * S_BLKSIZE);
    }
}

/* The kernel names each shared mapping that has no file behind it after /dev/zero. */
static bool is_nameless_memory(const char *path)
{
    return text_starts(path, "[anon_shmem:") ||
           (text_ends(path, " (deleted)") &&
            (text_starts(path, "/dev/zero ") || text_starts(path, "/memfd:") ||
             path_below(SHARED_FOLDER, path)));
}

/* Reads "START-END MODE OFFSET MAJOR:MINOR INODE PATH". NULL unless that maps nameless memory. */
static struct nameless_file *note_mapping(struct usage_reader *reader, const char *line)
{
    if (!is_nameless_memory(skip_words(line, 5)) || skip_words(line, 1)[3] != 's')
        return NULL;
    char *rest;
    uint64_t start = strtoull(line, &rest, 16);
    uint64_t size = strtoull(rest + 1, NULL, 16) - start;
    unsigned major = (unsigned)strtoul(skip_words(line, 3), &rest, 16);
    unsigned minor = (unsigned)strtoul(rest + 1, &rest, 16);
    struct nameless_file *object = object_at(reader, makedev(major, minor),
                                             strtoull(rest, NULL, 10));
    /* No machine has this much, and so no sum of sizes overflows. */
    uint64_t end = MIN(strtoull(skip_words(line, 2), NULL, 16) + size, UINT64_C(1) << 40);
    object->mapped_size = MAX(object->mapped_size, (int64_t)end);
    return object;
}

static void count_mappings(struct usage_reader *reader, int thread, bool any_touched)
{
    OWNED_MEMORY char *text = kernel_read(thread, any_touched ? "smaps" : "maps");
    struct nameless_file *object = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;) {
        if (!isupper((unsigned char)*line))
            object = note_mapping(reader, line);
        else if (object && text_starts(line, "Pss:"))
            object->touched += kilobytes(line, ":");
    }
}

/* Between vfork and exec, a child shows all of its parent's memory as its own. */
static bool borrows_memory(pid_t id, const char *status)
{
    return syscall(SYS_kcmp, id, (pid_t)kernel_number(status, "\nPPid:"), KCMP_VM, 0, 0) == 0 &&
           kernel_number(status, "\nPPid:") != 1;
}

static void count_memory(struct usage_reader *reader, int thread, const char *status)
{
    const struct proc_usage_request *request = &reader->request;
    struct proc_usage *usage = &reader->usage;
    pid_t id = (pid_t)kernel_number(status, "\nTgid:");
    if (request->exact || request->memory_files || request->disk ||
        kernel_number(status, "\nFDSize:") > FEW_DESCRIPTORS)
        count_descriptors(reader, thread, id);
    if (borrows_memory(id, status))
        return;
    OWNED_MEMORY char *shares = request->exact ? kernel_read(thread, "smaps_rollup") : NULL;
    bool exact = kernel_number(shares, "\nPss_Anon:") >= 0;
    int64_t shared = kilobytes(status, "\nRssShmem:");
    /* One that has just ended or run exec must not count with all that it shared. */
    if (request->exact && !exact) {
        OWNED_MEMORY char *again = kernel_read(thread, "status");
        if (kernel_number(again, "\nRssAnon:") < 0)
            return;
    }
    usage->processes++;
    usage->anonymous += exact ? kilobytes(shares, "\nPss_Anon:") + kilobytes(shares, "\nSwapPss:")
                              : kilobytes(status, "\nRssAnon:") + kilobytes(status, "\nVmSwap:");
    usage->anonymous += kilobytes(status, "\nVmPTE:");
    if (exact)
        count_mappings(reader, thread, shared > 0);
    else
        usage->mapped += shared;
}

/* When a process's first thread has ended, only the others tell of its memory. */
static void count_through_other_thread(struct usage_reader *reader, int process)
{
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int threads = open_and_list(process, "task", &names);
    list_each (name, &names) {
        OWNED_FD int thread = openat(threads, *name, O_PATH | O_CLOEXEC);
        OWNED_MEMORY char *status = kernel_read(thread, "status");
        if (kernel_number(status, "\nRssAnon:") >= 0) {
            count_memory(reader, thread, status);
            return;
        }
    }
}

static void count_faults(struct usage_reader *reader, int process, const char *path, int field)
{
    OWNED_MEMORY char *stat = kernel_read(process, path);
    for (; field <= STAT_CHILDRENS_FAULTS; field++)
        reader->usage.faults += strtoll(proc_stat_field(stat, field), NULL, 10) * getpagesize();
}

static void count_process(struct usage_reader *reader, int all, const char *name)
{
    OWNED_FD int process = openat(all, name, O_PATH | O_CLOEXEC);
    OWNED_MEMORY char *status = kernel_read(process, "status");
    int64_t threads = MAX(kernel_number(status, "\nThreads:"), 0);
    report_progress(reader);
    reader->usage.threads += threads;
    count_faults(reader, process, "stat", STAT_FAULTS);
    if (kernel_number(status, "\nRssAnon:") >= 0)
        count_memory(reader, process, status);
    else if (threads > 1)
        count_through_other_thread(reader, process);
}

static enum tree_step count_segment(void *context, const struct tree_node *node,
                                    UNUSED struct error *error)
{
    struct usage_reader *reader = context;
    report_progress(reader);
    if (S_ISREG(node->status.st_mode) && is_first_descriptor(reader, &node->status))
        reader->usage.dev_shm += node->status.st_blocks * S_BLKSIZE;
    return TREE_CONTINUE;
}

static void count_segments(struct usage_reader *reader)
{
    struct shm_info segments = {0};
    struct error ignored;
    shmctl(0, SHM_INFO, (struct shmid_ds *)&segments);
    reader->usage.memory_files += (int64_t)segments.shm_rss * getpagesize();
    OWNED_FD int folder = open(SHARED_FOLDER, O_RDONLY | O_CLOEXEC);
    tree_walk(folder, count_segment, NULL, reader, &ignored);
}

struct diag_query {
    struct nlmsghdr header;
    union {
        struct unix_diag_req local;
        struct inet_diag_req_v2 inet;
    };
};

/* The numbers in one attribute of a socket's description, which starts with `skip` other bytes. */
static const uint32_t *attribute(const struct nlmsghdr *socket, size_t skip, int type)
{
    int left = (int)(socket->nlmsg_len - NLMSG_SPACE(skip));
    const struct rtattr *next = (const void *)((const char *)socket + NLMSG_SPACE(skip));
    for (; RTA_OK(next, left); next = RTA_NEXT(next, left)) {
        if (next->rta_type == type)
            return RTA_DATA(next);
    }
    return NULL;
}

/* What is on its way is charged to the sender, so the receiver tells once the sender is closed. */
static int64_t held_by_local(const struct nlmsghdr *socket)
{
    size_t skip = sizeof(struct unix_diag_msg);
    const uint32_t *memory = attribute(socket, skip, UNIX_DIAG_MEMINFO);
    const uint32_t *peer = attribute(socket, skip, UNIX_DIAG_PEER);
    const uint32_t *unread = attribute(socket, skip, UNIX_DIAG_RQLEN);
    return (memory ? (int64_t)memory[SK_MEMINFO_WMEM_ALLOC] : 0) +
           (peer && !*peer && unread ? *unread : 0);
}

static int64_t held_by_inet(const struct nlmsghdr *socket)
{
    const uint32_t *memory = attribute(socket, sizeof(struct inet_diag_msg), INET_DIAG_SKMEMINFO);
    return memory ? (int64_t)memory[SK_MEMINFO_RMEM_ALLOC] + memory[SK_MEMINFO_WMEM_QUEUED] : 0;
}

static void each_socket(struct diag_query query,
                        void (*visit)(void *context, const struct nlmsghdr *), void *context)
{
    _Alignas(struct nlmsghdr) char answer[32 << 10];
    OWNED_FD int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    query.header = (struct nlmsghdr){sizeof query, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP};
    if (kernel < 0 || send(kernel, &query, sizeof query, 0) < 0)
        return;
    for (ssize_t size; (size = recv(kernel, answer, sizeof answer, MSG_DONTWAIT)) > 0;) {
        for (struct nlmsghdr *part = (void *)answer; NLMSG_OK(part, size);
             part = NLMSG_NEXT(part, size)) {
            if (part->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return;
            visit(context, part);
        }
    }
}

struct socket_sum {
    int64_t (*held_by)(const struct nlmsghdr *);
    const struct progress_hook *progress;
    int64_t total;
};

static void add_socket(void *context, const struct nlmsghdr *socket)
{
    struct socket_sum *sum = context;
    sum->progress->go_on(sum->progress->context);
    sum->total += sum->held_by(socket);
}

static int64_t add_up(struct diag_query query, int64_t (*held_by)(const struct nlmsghdr *),
                      const struct progress_hook *progress)
{
    struct socket_sum sum = {held_by, progress};
    each_socket(query, add_socket, &sum);
    return sum.total;
}

static void add_listener(void *listeners, const struct nlmsghdr *socket)
{
    const struct inet_diag_msg *found = NLMSG_DATA(socket);
    struct tcp_listener *added = list_add((struct tcp_listeners *)listeners);
    *added = (struct tcp_listener){found->idiag_inode, ntohs(found->id.idiag_sport),
                                   found->idiag_family};
    memcpy(added->address, found->id.idiag_src, sizeof added->address);
}

void proc_usage_listeners(struct tcp_listeners *listeners)
{
    struct diag_query query = {.inet = {AF_INET, IPPROTO_TCP, .idiag_states = 1U << TCP_LISTEN}};
    each_socket(query, add_listener, listeners);
    query.inet.sdiag_family = AF_INET6;
    each_socket(query, add_listener, listeners);
}

/* Listing these walks a table of the whole host's, so it is done only if the script has any. */
static int64_t inet_memory(const struct progress_hook *progress)
{
    static const struct {
        uint8_t family;
        uint8_t protocol;
        const char *count;
        int inits; /* the DNS stub's */
    } kinds[] = {
        {AF_INET, IPPROTO_TCP, "TCP: inuse "},
        {AF_INET, IPPROTO_UDP, "UDP: inuse ", 1},
        {AF_INET6, IPPROTO_TCP, "TCP6: inuse "},
        {AF_INET6, IPPROTO_UDP, "UDP6: inuse "},
    };
    OWNED_MEMORY char *v4 = kernel_read(AT_FDCWD, "/proc/net/sockstat");
    OWNED_MEMORY char *v6 = kernel_read(AT_FDCWD, "/proc/net/sockstat6");
    int64_t total = 0;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct diag_query query = {.inet = {kinds[i].family, kinds[i].protocol,
                                            1 << (INET_DIAG_SKMEMINFO - 1),
                                            .idiag_states = ~(1U << TCP_TIME_WAIT)}};
        if (kernel_number(kinds[i].family == AF_INET ? v4 : v6, kinds[i].count) > kinds[i].inits)
            total += add_up(query, held_by_inet, progress);
    }
    return total;
}

/* What waits in sockets' buffers. A kind that sock_diag(7) cannot list counts as nothing. */
static int64_t socket_memory(const struct progress_hook *progress)
{
    struct diag_query query = {
        .local = {AF_UNIX, .udiag_states = ~0U,
                  .udiag_show = UDIAG_SHOW_MEMINFO | UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN}};
    return add_up(query, held_by_local, progress) + inet_memory(progress);
}

struct proc_usage proc_usage_read(struct proc_usage_request request)
{
    struct usage_reader reader = {request};
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int all = open_and_list(AT_FDCWD, "/proc", &names);
    count_segments(&reader);
    count_faults(&reader, all, "1/stat", STAT_CHILDRENS_FAULTS);
    list_each (name, &names) {
        if (is_scripts_process(*name) &&
            (!request.only || u64_map_get(request.only, (uint64_t)number_of(*name))))
            count_process(&reader, all, *name);
    }
    reader.usage.sockets = socket_memory(&request.progress);
    list_each (object, &reader.objects) {
        if (!(*object)->is_open) {
            reader.usage.mapped += (*object)->touched;
            reader.usage.mapped_size += (*object)->mapped_size;
        }
        free(*object);
    }
    free(reader.objects.items);
    map_free(&reader.by_inode);
    return reader.usage;
}

int64_t proc_usage_memory(const struct proc_usage *usage)
{
    return usage->anonymous + usage->memory_files + usage->dev_shm + usage->sockets + usage->pipes +
           usage->mapped;
}

static void visit_busy_threads(int all, const char *process, bool (*visit)(int thread))
{
    OWNED_MEMORY char *path = text_format("%s/task", process);
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int threads = open_and_list(all, path, &names);
    list_each (name, &names) {
        OWNED_MEMORY char *file = text_format("%s/stat", *name);
        OWNED_MEMORY char *stat = kernel_read(threads, file);
        char state = *proc_stat_field(stat, STAT_STATE);
        if (state == 'R' || state == 'D')
            visit(number_of(*name));
    }
}

void proc_usage_each_busy_thread(bool (*visit)(int thread))
{
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int all = open_and_list(AT_FDCWD, "/proc", &names);
    list_each (name, &names) {
        if (is_scripts_process(*name))
            visit_busy_threads(all, *name, visit);
    }
}
