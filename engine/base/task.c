#include "engine/base/task.h"

#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/base/process.h"

const struct schema no_answer = {1, (const struct field[]){{0}}};
const struct schema files_answer = {sizeof(int[MESSAGE_FDS]), (const struct field[]){{0}}};

struct task {
    struct task_type type;
    void *context;
    void *answer;
    int socket;
    struct task_group *group; /* or NULL */
    struct timer *failure_timer;
    struct error failure;
};

static int *files_of(const struct task *task)
{
    return task->type.answer == &files_answer ? task->answer : NULL;
}

static struct task *task_new(const struct task_type *type, void *context)
{
    struct task *task = NEW(struct task);
    *task = (struct task){*type, context, must_allocate(1, type->answer->size), .socket = -1};
    if (files_of(task))
        memcpy(task->answer, FDS(-1, -1, -1), files_answer.size);
    return task;
}

static void task_free(struct task *task)
{
    for (int slot = 0; files_of(task) && slot < MESSAGE_FDS; slot++)
        fd_discard(&files_of(task)[slot]);
    schema_free(task->type.answer, task->answer);
    free(task->answer);
    fd_close(&task->socket);
    timer_free(task->failure_timer);
    free(task);
}

void task_group_enter(struct task_group *group)
{
    if (group->count++ == 0)
        group->busy_since = clock_now();
}

void task_group_leave(struct task_group *group)
{
    if (--group->count == 0)
        group->on_idle(group->context);
}

static void finish(struct task *task, bool worked)
{
    struct task_group *group = task->group;
    task->type.done(task->context, task->answer, worked ? NULL : &task->failure);
    task_free(task);
    if (group)
        task_group_leave(group);
}

__attribute__((noreturn)) static void work(struct task *task, int socket, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_BROKEN);
    if (task->type.isolated) {
        close_range(0, (unsigned)socket - 1, 0);
        close_range((unsigned)socket + 1, ~0U, 0);
    }
    if (!task->type.work(task->context, task->answer, &task->failure) ||
        !message_send(socket, 0, task->type.answer, task->answer, files_of(task), &task->failure))
        message_send_failure(socket, &task->failure);
    _exit(0);
}

static bool read_answer(const struct task *task, int status, struct error *error)
{
    if (status != 0)
        return error_set(error, "a helper process ended early (%s %d)",
                         WIFSIGNALED(status) ? "signal" : "status",
                         WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    OWNED_MESSAGE struct message message;
    fd_set_nonblocking(task->socket);
    if (!message_receive(task->socket, SIZE_MAX, &message, error))
        return false;
    for (int slot = 0; files_of(task) && slot < MESSAGE_FDS; slot++)
        files_of(task)[slot] = take_fd(&message.fds[slot]);
    return message_read(&message, task->type.answer, task->answer, error);
}

static void on_task_exit(void *context, int status)
{
    struct task *task = context;
    finish(task, read_answer(task, status, &task->failure));
}

static pid_t start(struct loop *loop, struct task *task, struct error *error)
{
    int sockets[2];
    if (!message_pair(sockets, error))
        return 0;
    OWNED_FD int far_end = sockets[1];
    task->socket = sockets[0];
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0)
        work(task, far_end, parent);
    if (child < 0)
        return error_system(error, "cannot start a helper process");
    if (process_reap(loop, child, on_task_exit, task, error))
        return child;
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return 0;
}

pid_t task_start(struct loop *loop, const struct task_type *type, void *context,
                 struct error *error)
{
    struct task *task = task_new(type, context);
    pid_t child = start(loop, task, error);
    if (!child)
        task_free(task);
    return child;
}

static void on_start_failure(void *task)
{
    finish(task, false);
}

pid_t task_group_start(struct task_group *group, const struct task_type *type, void *context)
{
    struct task *task = task_new(type, context);
    task->group = group;
    task_group_enter(group);
    pid_t child = start(group->loop, task, &task->failure);
    if (!child) {
        task->failure_timer = timer_new(group->loop, on_start_failure, task);
        timer_start(task->failure_timer, 0);
    }
    return child;
}

void task_group_run(struct task_group *group, bool is_slow, const struct task_type *type,
                    void *context)
{
    if (is_slow) {
        task_group_start(group, type, context);
        return;
    }
    struct task *task = task_new(type, context);
    finish(task, type->work(context, task->answer, &task->failure));
}
