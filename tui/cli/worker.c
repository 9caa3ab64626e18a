#include <fcntl.h>

#include "engine/sandbox/remote/worker.h"
#include "engine/settings/settings.h"
#include "tui/cli/command.h"

static const struct schema options = SCHEMA(worker_options,
    FIELD(worker_options, rootfs, FIELD_STRING, .value_name = "DIR",
          .help = "an unpacked image on this machine, in place of the gate's"),
    FIELD(worker_options, expose, FIELD_STRINGS, .value_name = "PATH",
          .help = "also let scripts read this path on this machine"),
    FIELD(worker_options, interpreter, FIELD_STRINGS, .value_name = "LANG=PATH",
          .help = "the program on this machine that runs a language"));

static bool make_real(char **path, struct error *error)
{
    char *real = realpath(*path, NULL);
    if (!real)
        return error_system(error, "cannot find %s", *path);
    free(*path);
    *path = real;
    return true;
}

static bool serve(struct worker_options *given, struct error *error)
{
    if (isatty(STDIN_FILENO) || isatty(STDOUT_FILENO))
        return error_set(error, "a worker talks to an engine, not to a terminal: start the gate "
                                "with --runner 'ssh -T HOST signoff worker'");
    if (given->rootfs && !make_real(&given->rootfs, error))
        return false;
    list_each (path, &given->expose)
        if (!make_real(path, error))
            return false;
    OWNED_STRINGS struct strings concealed = {0};
    settings_conceal_usual(&concealed);
    return worker_serve(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0),
                        fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), given, &concealed, error);
}

static int run(const struct invocation *invocation, struct error *error)
{
    return serve(invocation->options, error) ? 0 : -1;
}

const struct command command_worker = {
    .name = "worker",
    .summary = "Run one job for a gate on another machine",
    .details = "Reads a job on stdin, runs it in a sandbox and writes the outcome on stdout.\n"
               "The gate starts it, as with --runner 'ssh HOST signoff worker'.",
    .options = &options,
    .run = run,
};
