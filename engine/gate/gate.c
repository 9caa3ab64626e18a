#include "engine/gate/core.h"

#include <stdarg.h>
#include <stdio.h>

struct gate *gate_open(struct loop *loop, const struct gate_setup *setup, struct error *error)
{
    struct gate *gate = NEW(struct gate);
    *gate = (struct gate){
        .loop = loop,
        .settings = setup->settings,
        .events = setup->events,
        .state_path = text_copy(setup->state_folder),
        .state_folder = -1,
        .lock = -1,
        .own_engine = setup->console >= 0,
        .intake = intake_new(gate),
        .expiry_timer = timer_new(loop, decide_expire, gate),
    };
    TAILQ_INIT(&gate->entries);
    TAILQ_INIT(&gate->to_visit);
    TAILQ_INIT(&gate->to_run);
    TAILQ_INIT(&gate->to_apply);
    actor_from_process(&gate->starter, geteuid(), getpid());
    journal_open(gate);
    if (setup_parts(gate, setup->console, error))
        return gate;
    gate_break(gate, error);
    gate_close(gate, error);
    return NULL;
}

void gate_stop(struct gate *gate)
{
    struct actor actor = gate_actor(gate, "gate");
    struct error error;
    struct entry *entry;
    gate->stopping = true;
    TAILQ_FOREACH (entry, &gate->entries, link) {
        if (entry->execution)
            execution_cancel(entry, &actor, "the gate was stopped", &error);
    }
    gate_check_stopped(gate);
}

void gate_check_stopped(struct gate *gate)
{
    if (gate->stopping && gate->running == 0 && gate->tasks == 0 && TAILQ_EMPTY(&gate->to_apply) &&
        TAILQ_EMPTY(&gate->to_visit))
        loop_stop(gate->loop);
}

void gate_break(struct gate *gate, const struct error *error)
{
    if (!gate->broken)
        gate->failure = *error;
    gate->broken = true;
    loop_stop(gate->loop);
}

static void close_parts(struct gate *gate)
{
    if (gate->inbox)
        inbox_close(gate->inbox);
    if (gate->runner)
        gate->runner->type->close(gate->runner);
    operators_close(gate->operators);
    intake_free(gate->intake);
    queue_clear(gate);
    layering_close(gate->layering);
    if (gate->held)
        held_close(gate->held);
    if (gate->workspace)
        workspace_close(gate->workspace);
    if (gate->blobs)
        blobs_close(gate->blobs);
    if (gate->audit)
        audit_close(gate->audit);
    if (gate->rules)
        rules_free(gate->rules);
}

bool gate_close(struct gate *gate, struct error *error)
{
    standing_end_unsaved(gate);
    journal_write(gate, "stopped", NULL, NULL, NULL);
    journal_close(gate);
    OWNED_MEMORY char *farewell = text_format("the gate has stopped%s%s", gate->broken ? ": " : "",
                                              gate->failure.text);
    waiters_refuse_all(gate, farewell);
    close_parts(gate);
    timer_free(gate->expiry_timer);
    schema_free_list(&standing_schema, &gate->standing);
    schema_free(&profile_schema, &gate->profile);
    refusals_forget(gate, NULL);
    strings_free(&gate->seen_files);
    sessions_forget(&gate->sessions, INT64_MAX);
    fd_close(&gate->lock);
    fd_close(&gate->state_folder);
    free(gate->starter.by);
    free(gate->state_path);
    free(gate->inbox_path);
    bool is_sound = !gate->broken;
    *error = gate->failure;
    free(gate);
    return is_sound;
}

const char *gate_inbox_path(const struct gate *gate)
{
    return gate->inbox_path;
}

struct actor gate_actor(const struct gate *gate, const char *by)
{
    return (struct actor){(char *)by, gate->starter.uid, gate->starter.login_uid};
}

/* Whoever runs the gate can read its log anyway. */
bool gate_may_ask(const struct gate *gate, int64_t asker, int64_t owner)
{
    return asker >= 0 && (asker == owner || asker == gate->starter.uid);
}

const char *gate_interpreter(const struct gate *gate, enum language language, struct error *error)
{
    return gate->runner->type->interpreter(gate->runner, language, error);
}

void gate_notice(struct gate *gate, const char *format, ...)
{
    char text[2 * sizeof(gate->failure.text)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    gate->events.on_notice(gate->events.context, text);
    operators_tell(gate, &(struct news){.kind = NEWS_NOTICE, .text = text});
}
