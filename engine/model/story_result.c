/* What a proposer is told of its story. */
#include "engine/model/story.h"

#include <string.h>

#include "engine/base/map.h"
#include "engine/sandbox/job.h"

static void read_content(struct blobs *blobs, const struct content *content, struct buffer *out,
                         struct strings *notes)
{
    struct error error;
    if (content->sha256 && !blobs_read(blobs, content, out, &error))
        strings_add_owned(notes, text_format("Part of this result is missing: %s.", error.text));
}

static void list_not_kept(const struct story *story, struct strings *not_kept)
{
    OWNED_MAP struct map kept = {0};
    list_each (path, &story->kept_new.paths)
        map_set(&kept, *path, *path);
    list_each (path, &story->reviewed.paths)
        map_set(&kept, *path, *path);
    list_each (change, &story->finished.changes) {
        if (!map_get(&kept, change->path))
            strings_add(not_kept, change->path);
    }
}

static void note_grants(const struct story *story, struct strings *notes)
{
    const struct limits *asked = &story->proposed.limits;
    const struct limits *granted = &story->decided.limits;
    if (!granted->timeout)
        return;
    list_each (host, &story->proposed.hosts) {
        if (!strings_contain(&story->decided.hosts, *host))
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
    if (proposed->workspace && proposed->inputs.count > 0)
        strings_add(notes, "This gate has a workspace, so the inputs are in " SANDBOX_INPUTS ".");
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
                              story->reviewed.message,
                              story->cancelled.message,
                              story->decided.message};
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        if (messages[i])
            return text_copy(messages[i]);
    }
    return NULL;
}

static void add_changes(const struct story *story, struct result *result)
{
    bool kept_some = story->changes_status == CHANGES_DISCARDED && story->kept_new.paths.count > 0;
    schema_copy_list(&change_schema, &result->changes, &story->finished.changes);
    list_each (change, &result->changes) {
        if (change->group)
            change->group[strcspn(change->group, "\n")] = '\0'; /* its title will do */
    }
    result->changes_status = kept_some ? CHANGES_KEPT : story->changes_status;
    if (result->changes_status == CHANGES_KEPT)
        list_not_kept(story, &result->not_kept);
    if (kept_some && story->reviewed.message)
        strings_add_owned(&result->notes,
                          text_format("The reason for the discard: %s", story->reviewed.message));
    if (result->changes_status == CHANGES_CONFLICT)
        strings_add_all(&result->conflicts, &story->conflict.paths);
    result->has_files = result->changes_status == CHANGES_KEPT && !story->proposed.workspace;
    if (result->has_files)
        result->sent_at = story->proposed.sent_at ?: story->proposed_at;
}

void story_result(const struct story *story, struct blobs *blobs, struct result *result)
{
    const struct finished *finished = &story->finished;
    *result = (struct result){
        .id = text_copy(story->id),
        .status = story->status,
        .name = text_copy(story->proposed.name),
        .agent = text_copy(story->proposed.agent),
        .digest = text_copy(story_version(story)->digest),
        .decided_by = text_copy(story->decided.actor.by),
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
    if (blobs) {
        read_content(blobs, &story->edited.diff, &result->edit, &result->notes);
        read_content(blobs, &finished->out, &result->out, &result->notes);
        read_content(blobs, &finished->err, &result->err, &result->notes);
    }
}
