#include "engine/sandbox/host/command.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "engine/base/clock.h"
#include "engine/proxy/egress.h"

enum { UNSENT_LIMIT = 1 << 20 };

/* Processes take a while to give back much memory: allow a millisecond for each megabyte. */
int64_t time_to_stop(const struct limits *limits)
{
    return GRACE_MS + MIN(limits->memory >> 20, COPY_MS);
}

bool local_command_prepare(const struct interpreters *found, const struct strings *environment,
                           const struct command_spec *spec, struct exec_request *request,
                           struct error *error)
{
    schema_copy(&command_spec_schema, &request->command, spec);
    strings_free(&request->command.environment);
    strings_add_all(&request->command.environment, environment);
    variables_set(&request->command.environment, &spec->environment);
    return interpreters_command(found, spec, &request->argv, error);
}

bool local_command_send(int socket, const struct exec_request *request, const int *fds,
                        struct error *error)
{
    return message_send(socket, MESSAGE_RUN, &exec_request_schema, request, fds, error) ||
           error->number == EPIPE || error->number == ECONNRESET;
}

struct local_command *local_command_new(struct loop *loop, const struct command_spec *spec,
                                        const struct limits *limits, output_handler *on_output,
                                        void *context)
{
    struct local_command *command = NEW(struct local_command);
    *command = (struct local_command){.loop = loop,
                                      .on_output = on_output,
                                      .context = context,
                                      .input = {.fd = -1, .is_open = spec->takes_input},
                                      .outcome = OUTCOME_EMPTY};
    strings_add_all(&command->hosts, &spec->hosts);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        command->outputs[stream] = (struct output_pipe){.command = command,
                                                        .stream = stream,
                                                        .fd = -1,
                                                        .capture.limit = (size_t)limits->output};
    return command;
}

static void close_input(struct input_pipe *input)
{
    watch_free(take(input->watch));
    fd_close(&input->fd);
    buffer_free(&input->unsent);
    input->is_open = false;
}

static void write_input(void *context, UNUSED int events)
{
    struct local_command *command = context;
    struct input_pipe *input = &command->input;
    ssize_t size = write(input->fd, buffer_text(&input->unsent), input->unsent.size);
    bool is_broken = size < 0 && errno != EAGAIN;
    if (size > 0)
        buffer_drop_front(&input->unsent, (size_t)size);
    if (is_broken || (input->unsent.size == 0 && !input->is_open))
        close_input(input);
    else if (input->unsent.size == 0)
        watch_free(take(input->watch));
    else if (!input->watch)
        input->watch = watch_new(command->loop, input->fd, POLLOUT, write_input, command);
}

bool local_command_input(struct local_command *command, const char *data, size_t size,
                         struct error *error)
{
    struct input_pipe *input = &command->input;
    errno = input->is_open ? EAGAIN : EPIPE;
    if (size > 0 && (!input->is_open || input->unsent.size >= UNSENT_LIMIT))
        return error_system(error, "the command does not take input now");
    if (size > 0)
        buffer_add(&input->unsent, data, size);
    input->is_open = size > 0;
    if (input->fd >= 0)
        write_input(command, POLLOUT);
    return true;
}

/* Returns how many bytes there were to read. */
static ssize_t read_output(struct output_pipe *output)
{
    const struct local_command *command = output->command;
    char data[1 << 16];
    ssize_t size = read(output->fd, data, sizeof data);
    if (size == 0)
        watch_free(take(output->watch));
    size_t shown = size > 0 ? capture_add(&output->capture, data, (size_t)size) : 0;
    if (shown > 0 && command->on_output)
        command->on_output(command->context, output->stream, data, shown);
    return size;
}

static void on_readable(void *context, UNUSED int events)
{
    read_output(context);
}

/* In a session, what the command left running may never stop writing. */
static void finish_output(struct output_pipe *output, struct buffer *kept, struct outcome *outcome)
{
    int left = 0;
    ioctl(output->fd, FIONREAD, &left);
    for (ssize_t size; output->watch && left >= 0 && (size = read_output(output)) > 0;)
        left -= (int)size;
    long long dropped = capture_finish(&output->capture);
    *kept = take(output->capture.kept);
    outcome->report.dropped_bytes += dropped;
    if (dropped > 0)
        strings_add_owned(
            &outcome->notes,
            text_format("%s was too long: %lld bytes were dropped after its first %zu",
                        output->stream == STREAM_OUT ? "stdout" : "stderr", dropped,
                        capture_head_size(&output->capture)));
}

static void finish_outputs(struct local_command *command)
{
    struct outcome *outcome = &command->outcome;
    finish_output(&command->outputs[STREAM_OUT], &outcome->out, outcome);
    finish_output(&command->outputs[STREAM_ERR], &outcome->err, outcome);
}

static void begin(struct local_command *command, struct message *message)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        struct output_pipe *output = &command->outputs[stream];
        output->fd = take_fd(&message->fds[stream]);
        output->watch = watch_new(command->loop, output->fd, POLLIN, on_readable, output);
    }
    command->began = clock_steady();
    if ((command->input.fd = take_fd(&message->fds[STREAM_COUNT])) >= 0)
        write_input(command, POLLOUT);
}

/* Init's report is read over the proxy's. */
static bool end(struct local_command *command, const struct message *message, struct error *error)
{
    struct outcome *outcome = &command->outcome;
    egress_stop(take(command->egress), &outcome->notes);
    int64_t unlisted = take(outcome->report.observed_dropped);
    if (!message_read(message, &outcome_schema, outcome, error))
        return false;
    outcome->report.observed_dropped += unlisted;
    finish_outputs(command);
    return true;
}

bool local_command_hear(struct local_command *command, struct message *message, struct error *error)
{
    if (message->kind == MESSAGE_EXITED)
        return end(command, message, error);
    if (message->kind == MESSAGE_LISTENER && !command->egress)
        command->egress = egress_start(command->loop, take_fd(&message->fds[0]), &command->hosts,
                                       &command->outcome.report);
    else if (message->kind == MESSAGE_RUNNING && !command->began)
        begin(command, message);
    else
        return error_set(error, "the sandbox sent a message out of turn");
    return true;
}

void local_command_abandon(struct local_command *command)
{
    egress_stop(take(command->egress), &command->outcome.notes);
    command->outcome.report.wall_ms = command->began ? clock_steady() - command->began : 0;
    finish_outputs(command);
}

void local_command_free(struct local_command **command)
{
    struct local_command *owned = take(*command);
    if (!owned)
        return;
    egress_stop(owned->egress, &owned->outcome.notes);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        watch_free(owned->outputs[stream].watch);
        fd_close(&owned->outputs[stream].fd);
        buffer_free(&owned->outputs[stream].capture.kept);
    }
    close_input(&owned->input);
    strings_free(&owned->hosts);
    outcome_free(&owned->outcome);
    free(owned);
}
