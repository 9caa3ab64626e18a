#include "engine/sandbox/remote/run.h"

enum { SILENCE_MS = 12 * WIRE_ALIVE_MS, RETURN_MS = 30 * 60 * 1000 };

static bool pass_output(struct run *run, const json_t *message, struct error *error)
{
    struct wire_output output = {0};
    bool valid = schema_from_json(&wire_output_schema, message, &output, error);
    enum stream stream = output.err ? STREAM_ERR : STREAM_OUT;
    run->streamed[stream] += (int64_t)output.data.size;
    if (valid && run->events.on_output && run->streamed[stream] <= run->job.limits.output)
        run->events.on_output(run->events.context, stream, buffer_text(&output.data),
                              output.data.size);
    schema_free(&wire_output_schema, &output);
    return valid;
}

static bool check_written(void *context, UNUSED void *answer, struct error *error)
{
    const struct run *run = context;
    return wire_check_written(run->outcome.written, &run->job.folder.read_only, error) ||
           error_wrap(error, "the worker's changes are refused");
}

static bool accept_outcome(struct run *run, const json_t *message, struct error *error)
{
    if (!wire_read_outcome(message, &run->job.limits, &run->outcome, error))
        return error_wrap(error, "the worker's outcome is refused");
    if (!run->job.return_tmp)
        fd_close(&run->outcome.tmp);
    if (run->outcome.written >= 0 && run->job.folder.read_only.count &&
        !remote_run_aside(run, check_written, error))
        return false;
    remote_run_conclude(run, NULL);
    return true;
}

static bool while_waiting(struct run *run, const json_t *message, struct error *error)
{
    run->stage = STAGE_RUNNING;
    return wire_check_hello(message, "worker", error);
}

static bool out_of_turn(struct error *error)
{
    return error_set(error, "the worker sent a message out of turn");
}

static bool while_running(struct run *run, const json_t *message, struct error *error)
{
    enum wire_type type = wire_type_of(message);
    if (type == WIRE_ENDED && run->sent) {
        run->stage = STAGE_RETURNING;
        if (!run->cancelled)
            timer_start(run->deadline, RETURN_MS);
        return true;
    }
    return type == WIRE_OUTPUT ? pass_output(run, message, error)
                               : type == WIRE_ALIVE || out_of_turn(error);
}

static bool while_returning(struct run *run, const json_t *message, int attachment,
                            struct error *error)
{
    switch (wire_type_of(message)) {
    case WIRE_WRITTEN:
        return wire_keep_bundle(attachment, &run->outcome.written, error);
    case WIRE_TMP:
        return wire_keep_bundle(attachment, &run->outcome.tmp, error);
    case WIRE_OUTCOME:
        return accept_outcome(run, message, error);
    default:
        return out_of_turn(error);
    }
}

static bool receive(struct run *run, const json_t *message, int attachment, struct error *error)
{
    if (run->stage == STAGE_WAITING)
        return while_waiting(run, message, error);
    if (wire_type_of(message) == WIRE_FAILURE)
        return error_set(error, "on the worker: %.800s", json_member_text(message, "error") ?: "");
    return run->stage == STAGE_RUNNING ? while_running(run, message, error)
                                       : while_returning(run, message, attachment, error);
}

void remote_run_on_message(void *context, const json_t *message, int attachment)
{
    struct run *run = context;
    struct error error;
    if (!receive(run, message, attachment, &error))
        remote_run_conclude(run, &error);
    else if (run->stage == STAGE_RUNNING && !run->cancelled)
        timer_start(run->deadline, SILENCE_MS);
}

void remote_run_on_close(void *context, const struct error *error)
{
    struct run *run = context;
    struct error failure;
    if (run->stage != STAGE_WAITING)
        error_format(&failure, WORKER_LOST "%s%.300s", error ? ": " : "", error ? error->text : "");
    else if (error)
        error_format(&failure,
                     "the runner printed something other than a worker's greeting, as a shell "
                     "start-up file might (%.300s)",
                     error->text);
    else
        error_format(&failure, "the runner started no worker");
    remote_run_conclude(run, &failure);
}
