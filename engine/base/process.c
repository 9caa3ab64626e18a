#include "engine/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <wordexp.h>

bool process_split(const char *command, struct strings *words, struct error *error)
{
    wordexp_t expanded;
    if (wordexp(command, &expanded, WRDE_NOCMD) != 0)
        return error_set(error, "\"%s\" is not a simple command; put shell syntax in sh -c '...'",
                         command);
    size_t count = expanded.we_wordc;
    for (size_t i = 0; i < count; i++)
        strings_add(words, expanded.we_wordv[i]);
    wordfree(&expanded);
    return count > 0 || error_set(error, "the command is empty");
}

static void arrange_descriptors(posix_spawn_file_actions_t *actions, const int stdio[3])
{
    posix_spawn_file_actions_init(actions);
    for (int fd = 0; fd < 3; fd++) {
        if (stdio[fd] < 0)
            posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDWR, 0);
        else
            posix_spawn_file_actions_adddup2(actions, stdio[fd], fd);
    }
    posix_spawn_file_actions_addclosefrom_np(actions, 3);
}

static void reset_signals(posix_spawnattr_t *attributes, bool detached)
{
    sigset_t signals;
    posix_spawnattr_init(attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(attributes, &signals);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                             (detached ? POSIX_SPAWN_SETSID : 0));
}

static pid_t spawn(const char *program, char *const *argv, char *const *environment,
                   const int stdio[3], bool detached, struct error *error)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    arrange_descriptors(&actions, stdio);
    reset_signals(&attributes, detached);
    pid_t child;
    int failure = posix_spawnp(&child, program, &actions, &attributes, argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (!failure)
        return child;
    errno = failure;
    error_format_errno(error, "cannot start %s", argv[0]);
    return -1;
}

pid_t process_start(char *const *argv, const int stdio[3], bool detached, struct error *error)
{
    return spawn(argv[0], argv, environ, stdio, detached, error);
}

pid_t process_start_self(const char *name, int input, struct error *error)
{
    char *words[] = {(char *)name, NULL};
    return spawn("/proc/self/exe", words, words + 1, (const int[]){input, -1, -1}, true, error);
}

struct reaper {
    pid_t child;
    int pidfd;
    struct watch *watch;
    exit_handler *handler;
    void *context;
    LIST_ENTRY(reaper) link;
};

/* These belong to the process: a child, such as a notifier, may still run when it exits. */
static LIST_HEAD(, reaper) reapers;

static void on_child_exit(void *context, UNUSED int events)
{
    OWNED_MEMORY struct reaper *reaper = context;
    int status = 0;
    waitpid(reaper->child, &status, 0);
    LIST_REMOVE(reaper, link);
    watch_free(reaper->watch);
    fd_close(&reaper->pidfd);
    if (reaper->handler)
        reaper->handler(reaper->context, status);
}

bool process_reap(struct loop *loop, pid_t child, exit_handler *handler, void *context,
                  struct error *error)
{
    int pidfd = (int)syscall(SYS_pidfd_open, child, 0);
    if (pidfd < 0)
        return error_system(error, "cannot watch process %d", child);
    struct reaper *reaper = NEW(struct reaper);
    *reaper = (struct reaper){child, pidfd, NULL, handler, context};
    reaper->watch = watch_new(loop, pidfd, POLLIN, on_child_exit, reaper);
    LIST_INSERT_HEAD(&reapers, reaper, link);
    return true;
}
