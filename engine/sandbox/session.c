#include "engine/sandbox/session.h"

static const char *const hints_names[] = {"none", "public", "all", NULL};

const struct schema session_spec_schema = SCHEMA(session_spec,
    FIELD(session_spec, root, FIELD_STRING, .required = true),
    FIELD(session_spec, mount_point, FIELD_STRING, .required = true),
    FIELD(session_spec, folder, FIELD_STRING, .required = true),
    FIELD(session_spec, home, FIELD_STRING, .required = true),
    FIELD(session_spec, tmp, FIELD_STRING, .required = true),
    FIELD(session_spec, limits, FIELD_OBJECT, .schema = &limits_schema),
    FIELD(session_spec, hints, FIELD_CHOICE, .choices = hints_names),
    FIELD(session_spec, is_one_off, FIELD_BOOL));

static const struct schema session_process_schema = SCHEMA(session_process,
    FIELD(session_process, pid, FIELD_NUMBER, .always = true),
    FIELD(session_process, parent, FIELD_NUMBER, .always = true),
    FIELD(session_process, memory, FIELD_NUMBER, .always = true),
    FIELD(session_process, cpu_ms, FIELD_NUMBER, .always = true),
    FIELD(session_process, command_line, FIELD_STRING, .required = true, .always = true));

static const struct schema session_port_schema = SCHEMA(session_port,
    FIELD(session_port, port, FIELD_NUMBER, .always = true),
    FIELD(session_port, pid, FIELD_NUMBER, .always = true),
    FIELD(session_port, forwarded_to, FIELD_NUMBER));

const struct schema session_status_schema = SCHEMA(session_status,
    FIELD(session_status, processes, FIELD_LIST, .schema = &session_process_schema, .always = true),
    FIELD(session_status, ports, FIELD_LIST, .schema = &session_port_schema, .always = true));

const struct schema session_overlays_schema = SCHEMA(session_overlays,
    FIELD(session_overlays, workspace, FIELD_STRING, .required = true),
    FIELD(session_overlays, state, FIELD_STRING, .required = true),
    FIELD(session_overlays, work, FIELD_STRING, .required = true),
    FIELD(session_overlays, mounts, FIELD_LIST, .schema = &overlay_mount_schema),
    FIELD(session_overlays, hidden, FIELD_STRINGS),
    FIELD(session_overlays, removed, FIELD_STRINGS));

struct session_sandbox *session_open(struct runner *runner, const struct session_spec *spec,
                                     const struct session_events *events, struct error *error)
{
    if (runner->type->open_session)
        return runner->type->open_session(runner, spec, events, error);
    error_format(error, "this runner has no sessions");
    return NULL;
}

bool session_finish(struct session_sandbox *session, loop_handler *handler, void *context)
{
    return session->type->finish && session->type->finish(session, handler, context);
}

void session_close(struct session_sandbox *session)
{
    session->type->close(session);
}

struct run *session_run(struct session_sandbox *session, const struct command_spec *command,
                        const struct limits *limits, int inputs, const struct run_events *events,
                        struct error *error)
{
    return session->type->run(session, command, limits, inputs, events, error);
}

void session_inspect(struct session_sandbox *session, session_status_handler *handler,
                     void *context)
{
    session->type->inspect(session, handler, context);
}

void session_stop_process(struct session_sandbox *session, int64_t pid)
{
    session->type->stop_process(session, pid);
}

int session_forward(struct session_sandbox *session, int port, int host_port, struct error *error)
{
    return session->type->forward(session, port, host_port, error);
}

void session_connect(struct session_sandbox *session, int port, int socket)
{
    session->type->connect(session, port, socket);
}

bool session_overlay(struct session_sandbox *session, const struct session_overlays *overlays,
                     struct error *error)
{
    return session->type->overlay(session, overlays, error);
}
