#include "engine/base/task.h"

#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "engine/base/file.h"
#include "engine/base/process.h"

struct task {
    struct task_type type;
    void *context;
    int report; /* a file in memory: {"answer"} or {"error", "number"} */
};

__attribute__((noreturn)) static void work(const struct task *task, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_BROKEN);
    if (task->type.isolated) {
        close_range(0, (unsigned)task->report - 1, 0);
        close_range((unsigned)task->report + 1, ~0U, 0);
    }
    struct error error = {0};
    void *answer = must_allocate(1, task->type.answer->size);
    json_t *report = task->type.work(task->context, answer, &error)
                         ? json_pack("{s:o}", "answer", schema_to_json(task->type.answer, answer))
                         : json_pack("{s:o,s:i}", "error", json_text(error.text), "number",
                                     error.number);
    struct buffer text = {0};
    json_write(&text, report);
    _exit(fd_write_all(task->report, text.data, text.size, &error) ? 0 : EXIT_BROKEN);
}

static bool read_report(const struct task *task, int status, void *answer, struct error *error)
{
    if (status != 0)
        return error_set(error, "a helper process ended early (%s %d)",
                         WIFSIGNALED(status) ? "signal" : "status",
                         WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    OWNED_BUFFER struct buffer text = {0};
    lseek(task->report, 0, SEEK_SET);
    if (!fd_read_all(task->report, SIZE_MAX, &text, error))
        return false;
    OWNED_JSON json_t *report = json_parse_object(text.data, text.size, error);
    if (!report)
        return false;
    const char *failure = json_member_text(report, "error");
    if (!failure)
        return schema_from_json(task->type.answer, json_object_get(report, "answer"), answer,
                                error);
    error_format(error, "%s", failure);
    error->number = (int)json_integer_value(json_object_get(report, "number"));
    return false;
}

static void on_task_exit(void *context, int status)
{
    OWNED_MEMORY struct task *task = context;
    OWNED_MEMORY void *answer = must_allocate(1, task->type.answer->size);
    struct error error;
    bool worked = read_report(task, status, answer, &error);
    fd_close(&task->report);
    task->type.done(task->context, answer, worked ? NULL : &error);
    schema_free(task->type.answer, answer);
}

pid_t task_start(struct loop *loop, const struct task_type *type, void *context,
                 struct error *error)
{
    int report = fd_from_bytes(NULL, 0, error);
    if (report < 0)
        return 0;
    struct task *task = NEW(struct task);
    *task = (struct task){*type, context, report};
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0)
        work(task, parent);
    if (child < 0) {
        error_format_errno(error, "cannot start a helper process");
    } else if (process_reap(loop, child, on_task_exit, task, error)) {
        return child;
    } else {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
    fd_close(&task->report);
    free(task);
    return 0;
}
