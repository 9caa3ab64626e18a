#include <errno.h>

#include "engine/gate/control/client.h"
#include "engine/proposal/address.h"
#include "tui/cli/command.h"
#include "tui/cli/host.h"
#include "tui/console/console.h"

/* A running gate keeps its own settings, so any others would be silently without effect. */
static bool check_attaching(const json_t *given, const char *state_folder, struct error *error)
{
    size_t harmless = !!json_object_get(given, "workspace") + !!json_object_get(given, "config");
    return json_object_size(given) == harmless ||
           error_set(error,
                     "a gate is already running in %s with its own settings; attach without gate "
                     "options, or restart it with them",
                     state_folder);
}

/* With no word on where, a `serve` for the current folder comes first. */
static int connect_nearby(const struct invocation *invocation, struct error *error)
{
    if (json_object_size(invocation->given) > 0)
        return -1;
    OWNED_MEMORY char *state_folder = address_find(invocation->dir, NULL, error);
    return state_folder ? state_folder_connect(state_folder, error) : -1;
}

static bool open_console(const struct invocation *invocation, struct error *error)
{
    OWNED_SETTINGS struct settings settings = {0};
    if (!host_check_terminal(error) || !settings_load(invocation->given, &settings, error))
        return false;
    OWNED_MEMORY char *state_folder = address_for_gate(invocation->dir, settings.workspace);
    OWNED_FD int socket = connect_nearby(invocation, error);
    if (socket < 0 && (socket = state_folder_connect(state_folder, error)) < 0)
        return error->number == ECONNREFUSED &&
               host_with_console(state_folder, &settings, NULL, error);
    return check_attaching(invocation->given, state_folder, error) &&
           console_run(take_fd(&socket), error);
}

static int run(const struct invocation *invocation, struct error *error)
{
    return open_console(invocation, error) ? 0 : -1;
}

const struct command command_console = {
    .name = "",
    .summary = "Review scripts that agents propose, and run the approved ones in a sandbox",
    .details = "With no command, this opens the console: attached to `signoff serve` if that is\n"
               "running, else with a gate of its own. `signoff demo` gives a tour.",
    .options = &settings_schema,
    .run = run,
};
