/* What `submit`, `wait` and `withdraw` share: one call to the gate, and the telling of its result.
 */
#pragma once

#include "engine/proposal/client/client.h"
#include "tui/cli/command.h"

struct telling {
    char *out; /* where kept files go, or NULL */
    bool json;
};

extern const struct schema telling_schema;

#define JSON_OPTION(owner)                                                                         \
    FIELD(owner, json, FIELD_BOOL, .help = "print the result as one line of JSON")

#define EXIT_STATUS_HELP                                                                           \
    "The exit status is the script's own, or 124 if it timed out, 125 if signoff itself failed,\n" \
    "and 126 if it did not run (rejected, withdrawn or expired)."

/* Makes the call and tells its result. Returns the exit status, or -1. */
int proposer_call(const struct invocation *invocation, struct client *client,
                  struct request request, const struct telling *telling, struct error *error);
/* The same for a request that is no more than its kind and the id in the command's operand. */
int proposer_call_about(const struct invocation *invocation, enum request_kind kind,
                        const struct telling *telling, struct error *error);
