/* Slow work, counted so that a stopping gate can wait for it. */
#include "engine/gate/core.h"

#include "engine/base/clock.h"

const struct schema no_answer = {1, (const struct field[]){{0}}};

void gate_task_now(const struct task_type *type, void *context)
{
    OWNED_MEMORY void *answer = must_allocate(1, type->answer->size);
    struct error error;
    bool worked = type->work(context, answer, &error);
    type->done(context, answer, worked ? NULL : &error);
    schema_free(type->answer, answer);
}

static void count_in(struct gate *gate)
{
    if (gate->tasks++ == 0)
        gate->busy_since = clock_now();
}

static void count_out(struct gate *gate)
{
    gate->tasks--;
    gate_check_stopped(gate);
}

struct counted_task {
    struct gate *gate;
    const struct task_type *type;
    void *context;
    struct timer *failure_timer;
    struct error failure;
};

static bool counted_work(void *context, void *answer, struct error *error)
{
    const struct counted_task *task = context;
    return task->type->work(task->context, answer, error);
}

static void counted_done(void *context, void *answer, const struct error *failure)
{
    OWNED_MEMORY struct counted_task *task = context;
    task->type->done(task->context, answer, failure);
    timer_free(task->failure_timer);
    count_out(task->gate);
}

static void on_start_failure(void *context)
{
    struct counted_task *task = context;
    OWNED_MEMORY void *answer = must_allocate(1, task->type->answer->size);
    counted_done(task, answer, &task->failure);
}

pid_t gate_task(struct gate *gate, const struct task_type *type, void *context)
{
    struct counted_task *task = NEW(struct counted_task);
    *task = (struct counted_task){gate, type, context,
                                  timer_new(gate->loop, on_start_failure, task)};
    count_in(gate);
    struct task_type counted = {type->answer, counted_work, counted_done};
    pid_t child = task_start(gate->loop, &counted, task, &task->failure);
    if (!child)
        timer_start(task->failure_timer, 0);
    return child;
}

struct counted_refresh {
    struct gate *gate;
    refresh_handler *handler;
    void *context;
};

static void on_refreshed(void *context, const struct error *failure)
{
    OWNED_MEMORY struct counted_refresh *refresh = context;
    refresh->handler(refresh->context, failure);
    count_out(refresh->gate);
}

void gate_refresh(struct gate *gate, refresh_handler *handler, void *context)
{
    struct counted_refresh *refresh = NEW(struct counted_refresh);
    *refresh = (struct counted_refresh){gate, handler, context};
    count_in(gate);
    workspace_await(gate->workspace, on_refreshed, refresh);
}
