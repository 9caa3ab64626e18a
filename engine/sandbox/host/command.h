/* The engine's end of one command in a local sandbox: its streams, its proxy and its outcome. */
#pragma once

#include "engine/sandbox/host/capture.h"
#include "engine/sandbox/host/local_runner.h"

struct output_pipe {
    struct local_command *command;
    enum stream stream;
    int fd;
    struct watch *watch; /* NULL once it has no writer */
    struct capture capture;
};

struct input_pipe {
    int fd;
    struct watch *watch; /* while it is full */
    struct buffer unsent;
    bool is_open; /* to more bytes */
};

struct local_command {
    struct loop *loop;
    output_handler *on_output; /* may be NULL */
    void *context;
    struct output_pipe outputs[STREAM_COUNT];
    struct input_pipe input;
    struct strings hosts;
    struct egress *egress;
    struct outcome outcome;
    int64_t began; /* or 0 */
};

/* Fills a zeroed request, whose command has the variables over those of `environment`. */
bool local_command_prepare(const struct interpreters *found, const struct strings *environment,
                           const struct command_spec *spec, struct exec_request *request,
                           struct error *error);
/* Sends RUN with these descriptors. An init that has just ended is no failure: it tells why. */
bool local_command_send(int socket, const struct exec_request *request, const int *fds,
                        struct error *error);
struct local_command *local_command_new(struct loop *loop, const struct command_spec *spec,
                                        const struct limits *limits, output_handler *on_output,
                                        void *context);
void local_command_free(struct local_command **command);

/* Takes LISTENER, RUNNING or EXITED, after which the outcome is whole. */
bool local_command_hear(struct local_command *command, struct message *message,
                        struct error *error);
/* Makes the outcome whole for a command whose init will never tell of it. */
void local_command_abandon(struct local_command *command);
/* As run_input. */
bool local_command_input(struct local_command *command, const char *data, size_t size,
                         struct error *error);

/* How long init may take to end processes within these limits. */
int64_t time_to_stop(const struct limits *limits);
