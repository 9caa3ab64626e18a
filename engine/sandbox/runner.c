/* A one-off, on any runner: open, run, collect and close. */
#include "engine/sandbox/runner.h"

struct run {
    LIST_ENTRY(run) link;
    const struct runner_type *type;
    struct sandbox *sandbox;
    struct run_events events;
    struct limits limits;
    struct outcome outcome;
};

static void run_free(struct run *run)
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
    struct run *run = context;
    run->type->close(take(run->sandbox));
    run->events.on_end(run->events.context, failure ? NULL : &run->outcome, failure);
    run_free(run);
}

static void pass_output(void *context, enum stream stream, const char *data, size_t size)
{
    const struct run *run = context;
    if (run->events.on_output)
        run->events.on_output(run->events.context, stream, data, size);
}

static void keep_outcome(void *context, struct outcome *outcome)
{
    struct run *run = context;
    run->outcome = *outcome;
    *outcome = OUTCOME_EMPTY;
    if (run->outcome.sandbox_killed)
        end(run, NULL);
}

static void add_changes(void *context, struct outcome *collected)
{
    struct run *run = context;
    enum stop_reason reason = collected->report.stop_reason;
    if (reason != STOP_NONE && reason != run->outcome.report.stop_reason)
        outcome_stop(&run->outcome, reason, &run->limits);
    strings_add_all(&run->outcome.notes, &collected->notes);
    run->outcome.written = take_fd(&collected->written);
    run->outcome.tmp = take_fd(&collected->tmp);
    end(run, NULL);
}

/* The three requests go out together, so that the sandbox never waits for the next. */
struct run *run_start(struct runner *runner, const struct job *job, const struct run_events *events,
                      struct error *error)
{
    struct sandbox_spec spec = job->sandbox;
    spec.script_folder = job->command.start;
    struct run *run = NEW(struct run);
    *run = (struct run){
        .type = runner->type, .events = *events, .limits = spec.limits, .outcome = OUTCOME_EMPTY};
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
        return run;
    run_free(run);
    return NULL;
}

void run_cancel(struct run *run)
{
    run->type->cancel(run->sandbox);
}

void runner_close(struct runner *runner)
{
    for (struct run *run = LIST_FIRST(&runner->runs), *next; run; run = next) {
        next = LIST_NEXT(run, link);
        run_free(run);
    }
    runner->type->free(runner);
}
