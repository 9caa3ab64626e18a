/* What the operator's subcommands share: orders to a running `serve`. */
#pragma once

#include "engine/gate/control/client.h"
#include "tui/cli/command.h"

struct operator_link {
    struct loop *loop;
    struct control_client *link;
};

#define OWNED_OPERATOR OWNED(operator_disconnect)

/* Fails with ECONNREFUSED if no gate is running there. */
bool operator_connect(struct operator_link *gate, const struct invocation *invocation,
                      struct error *error);
void operator_disconnect(struct operator_link *gate);

/* Connects for one order. `answer` and `file` may be NULL. */
bool operator_ask(const struct invocation *invocation, const struct control_request *order,
                  struct control_reply *answer, int *file, struct error *error);

/* Sends an order about the id in the first operand and says what was done. For a command's run. */
int operator_decide(const struct invocation *invocation, struct control_request order,
                    const char *done, struct error *error);

/* For commands whose only option is --json. */
struct format_options {
    bool json;
};

extern const struct schema format_options_schema;
