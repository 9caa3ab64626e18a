/* An operator's edit: a new version, scanned again and still awaiting approval. */
#include "engine/gate/core.h"

#include "engine/base/diff/diff.h"

struct edit {
    struct entry *entry;
    struct actor actor;
    struct buffer code;
    char *digest; /* of the version that was edited */
    struct ticket ticket;
};

static bool describe_edit(void *context, void *answer, struct error *error)
{
    const struct edit *edit = context;
    struct edited *edited = answer;
    struct gate *gate = edit->entry->gate;
    const struct proposed *proposed = &edit->entry->story->proposed;
    OWNED_BUFFER struct buffer original = {0};
    if (!blobs_read(gate->blobs, &proposed->version.script, &original, error) ||
        !describe_version(gate, proposed, &edit->code, &edited->version, error))
        return false;
    OWNED_DIFF struct diff diff = diff_lines(buffer_text(&original), original.size,
                                             buffer_text(&edit->code), edit->code.size);
    OWNED_MEMORY char *before = text_format("proposed/%s", proposed->name);
    OWNED_MEMORY char *after = text_format("edited/%s", proposed->name);
    OWNED_BUFFER struct buffer text = {0};
    diff_unified(&text, &diff, before, after);
    return blobs_put(gate->blobs, buffer_text(&text), text.size, &edited->diff, error);
}

static bool check_editable(const struct entry *entry, const char *digest, struct error *error)
{
    return story_allows(entry->story, EVENT_EDITED, error) &&
           decide_check_digest(entry, digest, error);
}

static void on_edit_described(void *context, void *answer, const struct error *failure)
{
    OWNED_MEMORY struct edit *edit = context;
    struct edited *edited = answer;
    struct entry *entry = edit->entry;
    struct error error;
    if (!failure && !check_editable(entry, edit->digest, &error))
        failure = &error;
    if (!failure && !text_equal(edited->version.digest, edit->digest)) {
        actor_set(&edited->actor, edit->actor.by, &edit->actor);
        schema_free(&edited_schema, &entry->story->edited);
        entry->story->edited = take(*edited);
        journal_event(entry, EVENT_EDITED);
    }
    entry->holds--;
    journal_visit(entry);
    operators_conclude(entry->gate, edit->ticket, failure);
    free(edit->actor.by);
    free(edit->digest);
    buffer_free(&edit->code);
}

bool edit_begin(struct entry *entry, const struct actor *actor, struct order *order,
                struct ticket ticket, struct error *error)
{
    static const struct task_type type = {&edited_schema, describe_edit, on_edit_described};
    if (!check_editable(entry, order->digest, error) || !script_tidy(&order->code, error))
        return false;
    struct edit *edit = NEW(struct edit);
    *edit = (struct edit){entry, {0}, take(order->code), text_copy(entry->row.digest), ticket};
    actor_set(&edit->actor, actor->by, actor);
    entry->holds++;
    entry->seen = true;
    gate_task(entry->gate, &type, edit);
    return true;
}
