/* What the operator's subcommands share: requests to a running `serve`. */
#pragma once

#include "engine/gate/control/client.h"
#include "tui/cli/command.h"

struct operator_client {
    struct loop *loop;
    struct control_client *client;
};

#define OWNED_OPERATOR OWNED(operator_disconnect)

/* Fails with ECONNREFUSED if no gate is running there. */
bool operator_connect(struct operator_client *gate, const struct invocation *invocation,
                      struct error *error);
void operator_disconnect(struct operator_client *gate);

/* Connects for one request. `reply` may be NULL. */
bool operator_ask(const struct invocation *invocation, const struct control_request *request,
                  struct control_reply *reply, struct error *error);

/* Adds to a result's JSON what only the queue knows. */
void operator_annotate(json_t *result, enum entry_kind kind, bool is_queued);

/* For commands whose only option is --json. */
struct format_options {
    bool json;
};

extern const struct schema format_options_schema;
