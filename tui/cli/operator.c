#include "tui/cli/operator.h"

#include <errno.h>

#include "engine/proposal/address.h"
#include "tui/render.h"

const struct schema format_options_schema = SCHEMA(format_options,
    FIELD(format_options, json, FIELD_BOOL, .help = "print one line of JSON for each"));

bool operator_connect(struct operator_link *gate, const struct invocation *invocation,
                      struct error *error)
{
    OWNED_MEMORY char *state_folder = address_find(invocation->dir, NULL, error);
    if (!state_folder) {
        error->number = ECONNREFUSED;
        return false;
    }
    OWNED_FD int socket = state_folder_connect(state_folder, error);
    if (socket < 0 || !(gate->loop = loop_new(error)))
        return false;
    gate->link = control_client_new(gate->loop, take_fd(&socket), NULL);
    return true;
}

void operator_disconnect(struct operator_link *gate)
{
    control_client_free(gate->link);
    loop_free(gate->loop);
}

bool operator_ask(const struct invocation *invocation, const struct control_request *order,
                  struct control_reply *answer, int *file, struct error *error)
{
    OWNED_OPERATOR struct operator_link gate = {0};
    OWNED_CONTROL_REPLY struct control_reply unwanted = {0};
    return operator_connect(&gate, invocation, error) &&
           control_client_ask(gate.link, order, answer ?: &unwanted, file, error);
}

int operator_decide(const struct invocation *invocation, struct control_request order,
                    const char *done, struct error *error)
{
    order.id = invocation->operands.items[0];
    if (!operator_ask(invocation, &order, NULL, NULL, error))
        return -1;
    print_line(stdout, "%s %s", done, order.id);
    return 0;
}
