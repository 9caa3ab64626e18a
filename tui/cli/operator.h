/* What the operator's subcommands share: one order to a running `serve`. */
#pragma once

#include "engine/gate/link.h"
#include "tui/cli/command.h"

/* `answer` and `file` may be NULL. Fails with ECONNREFUSED if no gate is running there. */
bool operator_ask(const struct invocation *invocation, const struct order *order,
                  struct answer *answer, int *file, struct error *error);
