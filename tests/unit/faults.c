#include "tests/unit/faults.h"

#include <fcntl.h>
#include <pthread.h>
#include <seccomp.h>
#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/unit/support.h"

static const char *const watched_calls[] = {
    "write",     "copy_file_range", "ftruncate", "mkdirat",   "symlinkat", "linkat",    "unlinkat",
    "renameat",  "renameat2",       "chmod",     "fchmod",    "fchmodat",  "fchmodat2", "fchownat",
    "utimensat", "fsetxattr",       "fsync",     "fdatasync", "syncfs",    NULL,
};

struct supervision {
    fault_chooser *choose;
    void *context;
    struct fault_report *report; /* shared with the parent */
    int listener;
    sem_t ready;
};

static int choose_fault(struct supervision *supervision, const struct seccomp_data *data)
{
    OWNED_MEMORY char *name = seccomp_syscall_resolve_num_arch(data->arch, data->nr);
    struct fault_call call = {supervision->report->calls++, name, data->args[4]};
    supervision->report->syncs += strstr(name, "sync") != NULL;
    return supervision->choose(supervision->context, &call);
}

/* This thread starts before the filter is loaded, so its own calls are not stopped. */
static void *supervise(void *context)
{
    struct supervision *supervision = context;
    sem_wait(&supervision->ready);
    for (;;) {
        struct seccomp_notif *request;
        struct seccomp_notif_resp *response;
        if (seccomp_notify_alloc(&request, &response) < 0 ||
            seccomp_notify_receive(supervision->listener, request) < 0)
            _exit(EXIT_BROKEN);
        int fault = choose_fault(supervision, &request->data);
        supervision->report->crashed = fault == FAULT_CRASH;
        if (fault == FAULT_CRASH)
            _exit(0);
        *response = (struct seccomp_notif_resp){request->id, 0, -fault,
                                                fault ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        seccomp_notify_respond(supervision->listener, response);
        seccomp_notify_free(request, response);
    }
}

/* Writes to stderr go through, so that a sanitizer can report. */
static int start_filter(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    for (const char *const *name = watched_calls; *name; name++)
        seccomp_rule_add(filter, SCMP_ACT_NOTIFY, seccomp_syscall_resolve_name(*name),
                         text_equal(*name, "write"), SCMP_A0(SCMP_CMP_GT, STDERR_FILENO));
    seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(openat), 1,
                     SCMP_A2(SCMP_CMP_MASKED_EQ, O_CREAT, O_CREAT));
    return seccomp_load(filter) < 0 ? -1 : seccomp_notify_fd(filter);
}

static void begin_supervision(struct supervision *supervision)
{
    pthread_t thread;
    sem_init(&supervision->ready, 0, 0);
    if (pthread_create(&thread, NULL, supervise, supervision) != 0 ||
        (supervision->listener = start_filter()) < 0)
        _exit(EXIT_BROKEN);
    sem_post(&supervision->ready);
}

void begin_faults(fault_chooser *choose, void *context)
{
    static struct fault_report report;
    static struct supervision supervision;
    supervision = (struct supervision){choose, context, &report};
    begin_supervision(&supervision);
}

struct fault_report run_with_faults(bool (*work)(void *context), fault_chooser *choose,
                                    void *context)
{
    struct fault_report *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
                                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(shared != MAP_FAILED);
    pid_t child = fork();
    if (child == 0) {
        struct supervision supervision = {choose, context, shared};
        begin_supervision(&supervision);
        shared->worked = work(context);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    struct fault_report report = *shared;
    munmap(shared, sizeof(*shared));
    return report;
}
