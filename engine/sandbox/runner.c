/* A one-off, on any runner: open, run, collect and close. */
#include "engine/sandbox/runner.h"

struct one_off {
    struct run run;
    LIST_ENTRY(one_off) link;
    const struct runner_type *type;
    struct sandbox *sandbox;
    struct run_events events;
    struct limits limits;
    struct outcome outcome;
};

static void run_free(struct one_off *run)
{
    LIST_REMOVE(run, link);
    if (run->sandbox)
        run->type->close(run->sandbox);
    outcome_free(&run->outcome);
    free(run);
}

/* `failure` is NULL if the run has its outcome. */
static void end(void *context, const struct error *failure)
{
    struct one_off *run = context;
    run->type->close(take(run->sandbox));
    run->events.on_end(run->events.context, failure ? NULL : &run->outcome, failure);
    run_free(run);
}

static void pass_output(void *context, enum stream stream, const char *data, size_t size)
{
    const struct one_off *run = context;
    if (run->events.on_output)
        run->events.on_output(run->events.context, stream, data, size);
}

static void keep_outcome(void *context, struct outcome *outcome)
{
    struct one_off *run = context;
    run->outcome = *outcome;
    *outcome = OUTCOME_EMPTY;
    if (run->outcome.sandbox_killed)
        end(run, NULL);
}

static void add_changes(void *context, struct outcome *collected)
{
    struct one_off *run = context;
    enum stop_reason reason = collected->report.stop_reason;
    if (reason != STOP_NONE && reason != run->outcome.report.stop_reason)
        outcome_stop(&run->outcome, reason, &run->limits);
    strings_add_all(&run->outcome.notes, &collected->notes);
    run->outcome.written = take_fd(&collected->written);
    end(run, NULL);
}

static void cancel(struct run *base)
{
    const struct one_off *run = (struct one_off *)base;
    run->type->cancel(run->sandbox);
}

static bool give_input(struct run *base, const char *data, size_t size, struct error *error)
{
    const struct one_off *run = (struct one_off *)base;
    return run->type->input ? run->type->input(run->sandbox, data, size, error)
                            : error_set(error, "this runner passes on no input");
}

static void interrupt(struct run *base)
{
    const struct one_off *run = (struct one_off *)base;
    (run->type->interrupt ?: run->type->cancel)(run->sandbox);
}

/* The three requests go out together, so that the sandbox never waits for the next. */
struct run *run_start(struct runner *runner, const struct job *job, const struct run_events *events,
                      struct error *error)
{
    static const struct run_type type = {cancel, give_input, interrupt};
    struct sandbox_spec spec = job->sandbox;
    spec.script_folder = job->command.start;
    struct one_off *run = NEW(struct one_off);
    *run = (struct one_off){.run.type = &type,
                            .type = runner->type,
                            .events = *events,
                            .limits = spec.limits,
                            .outcome = OUTCOME_EMPTY};
    LIST_INSERT_HEAD(&runner->runs, run, link);
    struct sandbox_events own = {.on_output = pass_output,
                                 .on_exit = keep_outcome,
                                 .on_collected = add_changes,
                                 .on_failure = end,
                                 .context = run};
    run->sandbox = run->type->open(runner, &spec, &own, error);
    bool cleared = run->sandbox && (!events->may_begin || events->may_begin(events->context) ||
                                    error_set(error, "the script was not cleared to begin"));
    if (cleared && run->type->run(run->sandbox, &job->command, error) &&
        run->type->collect(run->sandbox, error))
        return &run->run;
    run_free(run);
    return NULL;
}

void run_cancel(struct run *run)
{
    run->type->cancel(run);
}

bool run_input(struct run *run, const char *data, size_t size, struct error *error)
{
    return run->type->input(run, data, size, error);
}

void run_interrupt(struct run *run)
{
    run->type->interrupt(run);
}

void runner_close(struct runner *runner)
{
    for (struct one_off *run = LIST_FIRST(&runner->runs), *next; run; run = next) {
        next = LIST_NEXT(run, link);
        run_free(run);
    }
    runner->type->free(runner);
}
