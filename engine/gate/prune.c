/* Removing old blobs, and the old change sets that an undo would need. */
#include "engine/gate/core.h"

#include "engine/base/clock.h"
#include "engine/gate/state_folder.h"

static bool prune(struct audit *audit, int state_folder, int64_t before, const struct actor *actor,
                  int64_t *removed, struct error *error)
{
    OWNED_JSON json_t *who = schema_to_json(&actor_schema, actor);
    OWNED_STRINGS struct strings open = {0};
    return audit_prune(audit, before, who, removed, error) && audit_ids(audit, 0, &open, error) &&
           held_prune(state_folder, before, &open, error);
}

bool prune_stored(struct gate *gate, int64_t before, const struct actor *actor, int64_t *removed,
                  struct error *error)
{
    sessions_forget(&gate->sessions, before);
    int64_t latest = gate->tasks > 0 ? gate->busy_since : clock_now();
    return prune(gate->audit, gate->state_folder, before < latest ? before : latest, actor, removed,
                 error);
}

bool gate_prune_stopped(const char *state_folder, int64_t before, int64_t *removed,
                        struct error *error)
{
    OWNED_FD int folder = state_folder_open(state_folder, error);
    OWNED_FD int lock = folder < 0 ? -1 : state_folder_lock(folder, state_folder, error);
    struct audit *audit = lock < 0 ? NULL : audit_open(folder, error);
    if (!audit)
        return false;
    struct actor actor = {0};
    actor_from_process(&actor, geteuid(), getpid());
    bool pruned = prune(audit, folder, before, &actor, removed, error);
    free(actor.by);
    audit_close(audit);
    return pruned;
}
