#include "engine/sandbox/remote/remote_process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "engine/base/file.h"
#include "engine/base/process.h"

enum { KILL_AFTER_MS = 5000, STDERR_TAIL_SIZE = 500, READ_SIZE = 64 << 10 };

struct remote_process {
    pid_t id; /* 0 once it is gone */
    int status;
    bool signalled;
    int pidfd;
    int errors;
    struct buffer stderr_tail;
    struct watch *exit_watch;
    struct watch *error_watch;
    struct timer *timer;
    loop_handler *on_exit;
    void *context;
};

static void on_errors(void *context, UNUSED int events)
{
    struct remote_process *process = context;
    struct buffer *words = &process->stderr_tail;
    ssize_t got = read(process->errors, buffer_reserve(words, READ_SIZE), READ_SIZE);
    buffer_resize(words, words->size + (got > 0 ? (size_t)got : 0));
    buffer_drop_front(words, words->size > STDERR_TAIL_SIZE ? words->size - STDERR_TAIL_SIZE : 0);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        watch_free(take(process->error_watch));
}

static void on_gone(void *context, int events)
{
    struct remote_process *process = context;
    if (process->signalled)
        kill(-process->id, SIGKILL);
    waitpid(take(process->id), &process->status, 0);
    watch_free(take(process->exit_watch));
    timer_stop(process->timer);
    on_errors(process, events);
    process->on_exit(process->context);
}

static void on_overdue(void *context)
{
    struct remote_process *process = context;
    kill(-process->id, process->signalled ? SIGKILL : SIGTERM);
    if (!process->signalled)
        timer_start(process->timer, KILL_AFTER_MS);
    process->signalled = true;
}

/* Its standard descriptors, as the child and as the engine hold them. */
struct pipes {
    int theirs[3];
    int ours[3];
};

static void pipes_close(struct pipes *pipes)
{
    for (int i = 0; i < 3; i++) {
        fd_close(&pipes->theirs[i]);
        fd_close(&pipes->ours[i]);
    }
}

static bool pipes_open(struct pipes *pipes, struct error *error)
{
    for (int i = 0; i < 3; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return error_system(error, "cannot make a pipe");
        pipes->theirs[i] = ends[i != STDIN_FILENO];
        pipes->ours[i] = ends[i == STDIN_FILENO];
    }
    return true;
}

struct remote_process *remote_process_start(struct loop *loop, char *const *argv,
                                            loop_handler *on_exit, struct channel_setup *setup,
                                            struct error *error)
{
    OWNED(pipes_close) struct pipes pipes = {{-1, -1, -1}, {-1, -1, -1}};
    pid_t id = pipes_open(&pipes, error) ? process_start(argv, pipes.theirs, true, error) : -1;
    if (id < 0)
        return NULL;
    int pidfd = (int)syscall(SYS_pidfd_open, id, 0);
    if (pidfd < 0) {
        error_format_errno(error, "cannot watch %s", argv[0]);
        kill(-id, SIGKILL);
        waitpid(id, NULL, 0);
        return NULL;
    }
    struct remote_process *process = NEW(struct remote_process);
    *process = (struct remote_process){
        .id = id,
        .pidfd = pidfd,
        .errors = take_fd(&pipes.ours[STDERR_FILENO]),
        .timer = timer_new(loop, on_overdue, process),
        .exit_watch = watch_new(loop, pidfd, POLLIN, on_gone, process),
        .on_exit = on_exit,
        .context = setup->context,
    };
    fd_set_nonblocking(process->errors);
    process->error_watch = watch_new(loop, process->errors, POLLIN, on_errors, process);
    setup->input = take_fd(&pipes.ours[STDOUT_FILENO]);
    setup->output = take_fd(&pipes.ours[STDIN_FILENO]);
    return process;
}

void remote_process_stop_after(struct remote_process *process, int64_t milliseconds)
{
    if (process->id)
        timer_start(process->timer, milliseconds);
}

bool remote_process_is_gone(const struct remote_process *process)
{
    return !process->id;
}

void remote_process_explain(const struct remote_process *process, struct error *error)
{
    OWNED_BUFFER struct buffer text = {0};
    buffer_add_text(&text, error->text);
    if (process->status && !process->signalled && WIFEXITED(process->status))
        buffer_format(&text, "; the runner exited with status %d", WEXITSTATUS(process->status));
    if (!process->signalled && WIFSIGNALED(process->status))
        buffer_format(&text, "; the runner was ended by signal %d", WTERMSIG(process->status));
    OWNED_MEMORY char *words = text_copy(buffer_text(&process->stderr_tail));
    for (char *rest = words, *line; (line = strsep(&rest, "\r\n"));)
        if (*line)
            buffer_format(&text, "; %s", line);
    error_format(error, "%s", text.data);
}

void remote_process_free(struct remote_process *process)
{
    if (!process)
        return;
    if (process->id)
        kill(-process->id, SIGTERM);
    watch_free(process->exit_watch);
    watch_free(process->error_watch);
    timer_free(process->timer);
    fd_close(&process->pidfd);
    fd_close(&process->errors);
    buffer_free(&process->stderr_tail);
    free(process);
}
