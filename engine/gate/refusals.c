/* Proposals that never entered the queue. The last few are remembered, as a pipe cannot answer. */
#include "engine/gate/core.h"

#include <string.h>

enum { REMEMBERED_REFUSALS = 64 };

static json_t *short_text(const char *text)
{
    return text ? json_text_sized(text, strnlen(text, ID_LIMIT)) : NULL;
}

static void log_refusal(struct gate *gate, const struct request *request, const char *reason)
{
    const struct proposal *proposal = &request->proposal;
    journal_write(gate, "refused", NULL, NULL,
                  json_pack("{s:o,s:s,s:o,s:o*,s:o*,s:o*}", "uid",
                            request->uid < 0 ? json_null() : json_integer(request->uid), "route",
                            route_names[request->route], "message", json_text(reason),
                            "proposal_id", short_text(proposal->id), "name",
                            short_text(proposal->name), "agent", short_text(proposal->agent)));
}

static void forget_at(struct refusals *refusals, size_t index)
{
    free(refusals->items[index].id);
    free(refusals->items[index].reason);
    list_remove(refusals, index);
}

void refusals_add(struct gate *gate, const struct request *request, const char *reason)
{
    log_refusal(gate, request, reason);
    gate_notice(gate, "refused a proposal: %s", reason);
    if (request->caller)
        caller_refuse(request->caller, reason);
    if (!proposal_id_is_valid(request->proposal.id))
        return;
    if (gate->refusals.count == REMEMBERED_REFUSALS)
        forget_at(&gate->refusals, 0);
    *list_add(&gate->refusals) = (struct refusal){text_copy(request->proposal.id), request->uid,
                                                  text_copy(reason), request->caller != NULL};
}

const struct refusal *refusals_find(const struct gate *gate, const char *id, int64_t asker)
{
    for (size_t i = gate->refusals.count; i-- > 0;) {
        const struct refusal *refusal = &gate->refusals.items[i];
        if (text_equal(refusal->id, id) && gate_may_ask(gate, asker, refusal->uid))
            return refusal;
    }
    return NULL;
}

void refusals_forget(struct gate *gate, const char *id)
{
    for (size_t i = gate->refusals.count; i-- > 0;) {
        if (!id || text_equal(gate->refusals.items[i].id, id))
            forget_at(&gate->refusals, i);
    }
    if (gate->refusals.count == 0)
        free(take(gate->refusals.items));
}
