#include "engine/proposal/address.h"
#include "tui/cli/command.h"
#include "tui/cli/host.h"

static int run(const struct invocation *invocation, struct error *error)
{
    OWNED_SETTINGS struct settings settings = {0};
    if (!settings_load(invocation->given, &settings, error))
        return -1;
    OWNED_MEMORY char *state_folder = address_for_gate(invocation->dir, settings.workspace);
    return host_serve(state_folder, &settings, error) ? 0 : -1;
}

const struct command command_serve = {
    .name = "serve",
    .summary = "Run the gate without a console",
    .details =
        "Decide with `signoff list`, `show`, `approve` and `reject`, or attach consoles with\n"
        "`signoff`. Checkpoints of the log are printed as it goes.",
    .options = &settings_schema,
    .run = run,
};
