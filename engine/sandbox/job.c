#include "engine/sandbox/job.h"

#include <signal.h>
#include <string.h>

const struct schema sandbox_plan_schema = SCHEMA(sandbox_plan,
    FIELD(sandbox_plan, rootfs, FIELD_STRING),
    FIELD(sandbox_plan, workspace, FIELD_STRING),
    FIELD(sandbox_plan, spool, FIELD_STRING),
    FIELD(sandbox_plan, exposed, FIELD_STRINGS),
    FIELD(sandbox_plan, concealed, FIELD_STRINGS),
    FIELD(sandbox_plan, environment, FIELD_STRINGS),
    FIELD(sandbox_plan, interpreters, FIELD_STRINGS),
    FIELD(sandbox_plan, toolchains, FIELD_STRINGS),
    FIELD(sandbox_plan, limits, FIELD_OBJECT, .schema = &limits_schema));

static const struct schema job_folder_schema = SCHEMA(job_folder,
    FIELD(job_folder, path, FIELD_STRING),
    FIELD(job_folder, source, FIELD_STRING),
    FIELD(job_folder, hidden, FIELD_STRINGS),
    FIELD(job_folder, read_only, FIELD_STRINGS),
    FIELD(job_folder, mixed_owners, FIELD_BOOL));

const struct schema sandbox_spec_schema = SCHEMA(sandbox_spec,
    FIELD(sandbox_spec, folder, FIELD_OBJECT, .schema = &job_folder_schema),
    FIELD(sandbox_spec, limits, FIELD_OBJECT, .schema = &limits_schema),
    FIELD(sandbox_spec, script_folder, FIELD_STRING));

const struct schema command_spec_schema = SCHEMA(command_spec,
    FIELD(command_spec, name, FIELD_STRING, .required = true),
    FIELD(command_spec, language, FIELD_CHOICE, .choices = language_names),
    FIELD(command_spec, script, FIELD_BYTES),
    FIELD(command_spec, arguments, FIELD_STRINGS),
    FIELD(command_spec, environment, FIELD_STRINGS),
    FIELD(command_spec, hosts, FIELD_STRINGS),
    FIELD(command_spec, start, FIELD_STRING),
    FIELD(command_spec, save_state, FIELD_BOOL),
    FIELD(command_spec, takes_input, FIELD_BOOL));

const struct schema job_schema = SCHEMA(job,
    FIELD(job, sandbox, FIELD_INLINE, .schema = &sandbox_spec_schema),
    FIELD(job, command, FIELD_INLINE, .schema = &command_spec_schema));

const struct schema outcome_schema = SCHEMA(outcome,
    FIELD(outcome, report, FIELD_OBJECT, .schema = &run_report_schema),
    FIELD(outcome, out, FIELD_BYTES),
    FIELD(outcome, err, FIELD_BYTES),
    FIELD(outcome, notes, FIELD_STRINGS),
    FIELD(outcome, start, FIELD_STRING),
    FIELD(outcome, variables, FIELD_STRINGS));

void outcome_free(struct outcome *outcome)
{
    schema_free(&outcome_schema, outcome);
    fd_close(&outcome->written);
    *outcome = OUTCOME_EMPTY;
}

static char *limit_explain(enum stop_reason reason, const struct limits *limits)
{
    switch (reason) {
    case STOP_TIMEOUT:
        return text_format("the run passed its time limit of %s; ask for more with --timeout",
                           duration_label(limits->timeout).text);
    case STOP_MEMORY:
        return text_format("the run passed its memory limit of %s; ask for more with --memory",
                           size_label(limits->memory).text);
    case STOP_DISK:
        return text_format("the run passed its limit of %s for all that it writes",
                           size_label(limits->disk).text);
    case STOP_PROCESSES:
        return text_format("the run reached its limit of %lld processes and threads",
                           (long long)limits->processes);
    default:
        return NULL;
    }
}

void outcome_stop(struct outcome *outcome, enum stop_reason reason, const struct limits *limits)
{
    struct run_report *report = &outcome->report;
    char *note = limit_explain(reason, limits);
    report->stop_reason = reason;
    if (report->exit_code == 0)
        report->exit_code = reason == STOP_TIMEOUT ? EXIT_TIMED_OUT : EXIT_SIGNALLED + SIGKILL;
    if (note)
        strings_add_owned(&outcome->notes, note);
}

void variables_set(struct strings *environment, const struct strings *variables)
{
    list_each (variable, variables) {
        size_t name_size = strcspn(*variable, "=") + 1;
        size_t at = 0;
        while (at < environment->count &&
               strncmp(environment->items[at], *variable, name_size) != 0)
            at++;
        if (at < environment->count)
            text_replace(&environment->items[at], *variable);
        else
            strings_add(environment, *variable);
    }
}
