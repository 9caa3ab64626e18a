#include "engine/gate/outcome.h"

#include <string.h>

#include "engine/audit/reserve.h"
#include "engine/audit/stories.h"
#include "engine/base/file.h"
#include "engine/workspace/draft/draft.h"

/* More than a change takes in the log, less its paths: two hashes, modes, sizes and keys. */
enum { CHANGE_RECORD_SIZE = 400 };

/* Changes must not be what leaves no room for the record that says that the script ran. */
static bool check_room(const struct parts *parts, const struct changes *changes, int patch,
                       struct error *error)
{
    struct stat status;
    int64_t size = fstat(patch, &status) == 0 ? status.st_size : 0;
    list_each (change, changes)
        size += CHANGE_RECORD_SIZE + (int64_t)(strlen(change->path) + strlen(change->from ?: ""));
    return reserve_check_free(parts->state.fd, size, error) || error_wrap(error, "cannot log them");
}

static bool store_patch(const struct parts *parts, const char *id, struct finished *finished,
                        struct error *error)
{
    if (finished->changes.count == 0)
        return true;
    OWNED_FD int patch = held_patch(parts->held, id, error);
    if (patch < 0 || !check_room(parts, &finished->changes, patch, error) ||
        !blobs_put_file(parts->blobs, patch, INT64_MAX, &finished->patch, error))
        return false;
    story_part_unload(parts->blobs, &finished_schema, finished, "changes");
    return true;
}

bool outcome_store_collected(const struct parts *parts, const char *id, int collected,
                             struct finished *finished, struct error *error)
{
    return draft_read_changes(collected, &finished->changes, error) &&
           store_patch(parts, id, finished, error);
}

static bool store_changes(const struct parts *parts, const struct ended_run *run,
                          struct finished *finished, struct error *error)
{
    const char *id = run->story->id;
    struct finished_run source = {id, run->outcome.written,
                                  parts->settings->workspace ? -1 : run->inputs, run->view};
    return held_collect(parts->held, &source, &finished->changes, error) &&
           store_patch(parts, id, finished, error);
}

/* Output that cannot be stored still leaves its start and its end, which the record has room for.
 */
static void store_output(struct blobs *blobs, const struct buffer *output, struct content *content,
                         struct finished *finished)
{
    enum { HALF = INLINE_LIMIT / 2 };
    struct error error;
    if (output->size == 0 || blobs_put_urgently(blobs, output->data, output->size, content, &error))
        return;
    strings_add_owned(
        &finished->notes,
        text_format("Only the first and last %s of its %s were kept: %s.", size_label(HALF).text,
                    content == &finished->out ? "output" : "error output", error.text));
    OWNED_BUFFER struct buffer ends = {0};
    buffer_add(&ends, output->data, HALF);
    buffer_add(&ends, output->data + output->size - HALF, HALF);
    finished->report.dropped_bytes += (int64_t)(output->size - ends.size);
    blobs_put(blobs, ends.data, ends.size, content, &error);
}

/* First of all, since whatever the failed attempt left may be what fills the disk. */
static void record_refusal(const struct parts *parts, const struct ended_run *run,
                           struct finished *finished)
{
    struct error error;
    finished->changes_refused = text_copy(run->refusal);
    strings_add_owned(&finished->alerts,
                      text_format("Its file changes were refused: %s.", run->refusal));
    if (!held_drop(parts->held, run->story->id, &error) ||
        !blobs_sweep_temp_files(parts->blobs, &error))
        strings_add_owned(&finished->alerts,
                          text_format("It left files in the state folder: %s.", error.text));
}

bool outcome_has_changes(const struct ended_run *run)
{
    return run->outcome.written >= 0 || run->collected >= 0;
}

bool outcome_is_slow_to_store(const struct ended_run *run)
{
    return outcome_has_changes(run) || run->outcome.out.size + run->outcome.err.size > SLOW_SIZE;
}

bool outcome_store(const struct parts *parts, struct ended_run *run, struct finished *finished,
                   struct error *error)
{
    struct outcome *outcome = &run->outcome;
    finished->report = take(outcome->report);
    finished->notes = take(outcome->notes);
    if (run->refusal)
        record_refusal(parts, run, finished);
    policy_alerts(run->story, &finished->report, &finished->alerts);
    store_output(parts->blobs, &outcome->out, &finished->out, finished);
    store_output(parts->blobs, &outcome->err, &finished->err, finished);
    if (run->draft) {
        finished->draft = text_copy(run->draft);
        finished->draft_changes = run->draft_changes;
        finished->scratch = take(run->scratch);
        finished->carried = (struct carried){take(outcome->start), take(outcome->variables)};
    }
    if (run->collected >= 0)
        return outcome_store_collected(parts, run->story->id, run->collected, finished, error);
    return outcome->written < 0 || store_changes(parts, run, finished, error);
}

void outcome_refuse_changes(struct ended_run *run, const struct error *why)
{
    if (outcome_has_changes(run))
        run->refusal = text_copy(why->text);
    fd_discard(&run->collected);
    fd_discard(&run->outcome.written);
}

void outcome_withhold(struct outcome *outcome, const char *note)
{
    buffer_free(&outcome->out);
    buffer_free(&outcome->err);
    fd_discard(&outcome->written);
    schema_free_list(&observation_schema, &outcome->report.observed);
    free(take(outcome->start));
    strings_free(&outcome->variables);
    strings_free(&outcome->notes);
    strings_add(&outcome->notes, note);
}
