/* What a proposer is told of its story. */
#include "engine/model/story.h"

#include <string.h>

#include "engine/base/map.h"

static void list_not_kept(const struct story *story, struct strings *not_kept)
{
    OWNED_MAP struct map kept = {0};
    list_each (path, &story->kept_new.paths)
        map_set(&kept, *path, *path);
    list_each (path, &story->kept.paths)
        map_set(&kept, *path, *path);
    list_each (change, &story->finished.changes) {
        if (!map_get(&kept, change->path))
            strings_add(not_kept, change->path);
    }
}

static void note_grants(const struct story *story, struct strings *notes)
{
    const struct limits *asked = &story->proposed.limits;
    const struct vote *approval = story_vote(story, QUESTION_RUN);
    const struct limits *granted = &approval->limits;
    if (!granted->timeout)
        return;
    list_each (host, &story->proposed.hosts) {
        if (!strings_contain(&approval->hosts, *host))
            strings_add_owned(notes, text_format("It was approved without the host %s.", *host));
    }
    if (granted->timeout < asked->timeout || granted->memory < asked->memory)
        strings_add_owned(notes, text_format("Only a person can raise the limits, so it had %s and "
                                             "%s of memory.",
                                             duration_label(granted->timeout).text,
                                             size_label(granted->memory).text));
}

static void note_inputs(const struct proposed *proposed, struct strings *notes)
{
    if (proposed->withheld.count > 0) {
        OWNED_MEMORY char *paths = strings_join(&proposed->withheld, ", ");
        strings_add_owned(notes, text_format("Left out of the inputs as secrets: %s.", paths));
    }
    if (proposed->workspace && proposed->inputs_bundle.sha256)
        strings_add(notes, "This gate has a workspace, so the inputs are in " SANDBOX_INPUTS ".");
}

/* A note on a vote in favour is for the record alone. */
static const char *objection(const struct story *story, enum question question)
{
    const struct vote *vote = story_vote(story, question);
    return vote->in_favour ? NULL : vote->message;
}

/* The last thing that anyone said of it. */
static char *message_of(const struct story *story)
{
    bool in_conflict = story->changes_status == CHANGES_CONFLICT;
    if (story->last_event == EVENT_NOT_APPLIED && (story->status == STATUS_HELD || in_conflict))
        return text_format("a keep failed (%s)", story->not_applied.message);
    const char *messages[] = {story->failed.message,
                              story->finished.changes_refused,
                              in_conflict ? story->conflict.message : NULL,
                              objection(story, QUESTION_KEEP),
                              story->cancelled.message,
                              story->dropped.message,
                              objection(story, QUESTION_RUN)};
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        if (messages[i])
            return text_copy(messages[i]);
    }
    return NULL;
}

bool story_returns_files(const struct story *story)
{
    return (story->changes_status == CHANGES_KEPT || story_kept_only_new(story)) &&
           !story->proposed.workspace;
}

static void add_changes(const struct story *story, struct result *result)
{
    bool kept_some = story_kept_only_new(story);
    schema_copy_list(&change_schema, &result->changes, &story->finished.changes);
    list_each (change, &result->changes) {
        if (change->group)
            change->group[strcspn(change->group, "\n")] = '\0'; /* its title will do */
    }
    result->changes_status = kept_some ? CHANGES_KEPT : story->changes_status;
    if (result->changes_status == CHANGES_KEPT)
        list_not_kept(story, &result->not_kept);
    if (kept_some && objection(story, QUESTION_KEEP))
        strings_add_owned(&result->notes, text_format("The reason for the discard: %s",
                                                      objection(story, QUESTION_KEEP)));
    if (result->changes_status == CHANGES_CONFLICT)
        strings_add_all(&result->conflicts, &story->conflict.paths);
    result->has_files = story_returns_files(story);
    if (result->has_files)
        result->sent_at = story->proposed.sent_at ?: story->proposed_at;
}

void story_result(const struct story *story, struct result *result)
{
    const struct actor *decider = story_decider(story);
    const struct finished *finished = &story->finished;
    *result = (struct result){
        .id = text_copy(story->id),
        .status = story->status,
        .name = text_copy(story->proposed.name),
        .agent = text_copy(story->proposed.agent),
        .digest = text_copy(story_version(story)->digest),
        .decided_by = decider->kind ? text_copy(actor_label(decider).text) : NULL,
        .message = message_of(story),
    };
    schema_copy_list(&flag_schema, &result->flags, &story_version(story)->flags);
    schema_copy(&run_report_schema, &result->report, &finished->report);
    if (finished->report.stop_reason == STOP_NONE)
        result->report.exit_code = -1;
    add_changes(story, result);
    note_inputs(&story->proposed, &result->notes);
    note_grants(story, &result->notes);
    strings_add_all(&result->notes, &finished->notes);
    strings_add_all(&result->scratch, &finished->scratch);
    result->draft_changes = finished->draft_changes;
    result->takes_input = story->proposed.takes_input;
}
