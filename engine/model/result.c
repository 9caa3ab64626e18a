#include "engine/model/result.h"

#include <string.h>

enum { SIGNAL_BASE = 128, PATHS_NAMED = 10 };

const char *const status_names[] = {
    "pending", "running", "held", "done", "rejected", "withdrawn", "expired", "error", NULL,
};

const char *const changes_status_names[] = {
    "none", "pending", "kept", "discarded", "conflict", "undone", "refused", NULL,
};

const struct schema result_schema = SCHEMA(result,
    FIELD(result, id, FIELD_STRING, .always = true),
    FIELD(result, status, FIELD_CHOICE, .choices = status_names, .always = true, .required = true),
    FIELD(result, name, FIELD_STRING),
    FIELD(result, agent, FIELD_STRING),
    FIELD(result, digest, FIELD_STRING),
    FIELD(result, decided_by, FIELD_STRING, .always = true),
    FIELD(result, message, FIELD_STRING, .always = true),
    FIELD(result, edit, FIELD_BYTES, .always = true),
    FIELD(result, flags, FIELD_LIST, .schema = &flag_schema, .always = true),
    FIELD(result, takes_input, FIELD_BOOL),
    FIELD(result, queued, FIELD_BOOL),
    FIELD(result, report, FIELD_INLINE, .schema = &run_report_schema),
    FIELD_NAMED("stdout", result, out, FIELD_BYTES, .always = true),
    FIELD_NAMED("stderr", result, err, FIELD_BYTES, .always = true),
    FIELD(result, changes, FIELD_LIST, .schema = &change_schema, .always = true),
    FIELD(result, changes_status, FIELD_CHOICE, .choices = changes_status_names, .always = true),
    FIELD(result, not_kept, FIELD_STRINGS),
    FIELD(result, conflicts, FIELD_STRINGS),
    FIELD(result, scratch, FIELD_STRINGS),
    FIELD(result, draft_changes, FIELD_NUMBER),
    FIELD(result, has_files, FIELD_BOOL),
    FIELD(result, sent_at, FIELD_NUMBER),
    FIELD(result, notes, FIELD_STRINGS));

const struct schema progress_schema = SCHEMA(progress,
    FIELD(progress, id, FIELD_STRING, .required = true),
    FIELD(progress, on_draft, FIELD_BOOL),
    FIELD(progress, queued, FIELD_BOOL),
    FIELD(progress, copied_files, FIELD_NUMBER),
    FIELD(progress, wants_input, FIELD_BOOL),
    FIELD(progress, wants_interrupts, FIELD_BOOL),
    FIELD(progress, output_paused, FIELD_BOOL),
    FIELD_NAMED("stdout", progress, out, FIELD_BYTES),
    FIELD_NAMED("stderr", progress, err, FIELD_BYTES));

void result_free(struct result *result)
{
    schema_free(&result_schema, result);
}

bool status_is_final(enum status status)
{
    return status != STATUS_PENDING && status != STATUS_RUNNING && status != STATUS_HELD;
}

int result_exit_status(const struct result *result)
{
    switch (result->status) {
    case STATUS_REJECTED:
    case STATUS_WITHDRAWN:
    case STATUS_EXPIRED:
        return EXIT_NOT_RUN;
    case STATUS_DONE:
    case STATUS_HELD:
        if (result->report.stop_reason == STOP_TIMEOUT)
            return EXIT_TIMED_OUT;
        /* A status that does not fit in a byte must never wrap round to success. */
        if (result->report.exit_code < 0 || result->report.exit_code > UINT8_MAX)
            return EXIT_BROKEN;
        return (int)result->report.exit_code;
    default:
        return EXIT_BROKEN;
    }
}

static bool has_text(const char *text)
{
    return text && *text;
}

/* Adds a sentence, closed by a message where there is one. */
static void add_with_message(struct strings *sentences, const char *sentence, const char *message)
{
    if (has_text(message))
        strings_add_owned(sentences, text_format("%s: %s", sentence, message));
    else
        strings_add_owned(sentences, text_format("%s.", sentence));
}

static void explain_status(const struct result *result, struct strings *sentences)
{
    static const char *const meanings[] = {
        [STATUS_PENDING] = "Nothing has run yet: the script is waiting for a person to review it",
        [STATUS_RUNNING] = "The script was approved and is running",
        [STATUS_WITHDRAWN] = "The script did not run. It was withdrawn",
        [STATUS_EXPIRED] = "The script did not run. It expired undecided, which is no refusal",
        [STATUS_ERROR] = "The gate failed, through no fault of the script",
    };
    if (result->status == STATUS_REJECTED) {
        OWNED_MEMORY char *sentence = text_format("The script did not run. It was rejected by %s",
                                                  has_text(result->decided_by) ? result->decided_by
                                                                               : "the gate");
        add_with_message(sentences, sentence, result->message);
    } else if (result->queued) {
        strings_add(sentences, "The script was approved, and is queued behind other commands.");
    } else if (meanings[result->status]) {
        add_with_message(sentences, meanings[result->status], result->message);
    }
}

/* The notes name any limit that was reached, with its size and the way to ask for more. */
static void explain_run(const struct result *result, struct strings *sentences)
{
    const struct run_report *report = &result->report;
    if (report->stop_reason == STOP_SIGNAL) {
        int number = (int)(report->exit_code - SIGNAL_BASE);
        strings_add_owned(sentences, text_format("The script was ended by signal %d (%s).", number,
                                                 strsignal(number)));
    } else if (report->stop_reason == STOP_TIMEOUT) {
        strings_add(sentences, "The script timed out.");
    } else if (report->stop_reason == STOP_CANCELLED) {
        /* Where the changes were given up, the message goes with that. */
        bool is_of_changes = result->changes_status == CHANGES_DISCARDED ||
                             result->changes_status == CHANGES_REFUSED;
        add_with_message(sentences, "The script was cancelled",
                         is_of_changes ? NULL : result->message);
    }
}

void sentence_add_with_paths(struct strings *sentences, const char *sentence,
                             const struct strings *paths)
{
    OWNED_BUFFER struct buffer text = {0};
    buffer_add_text(&text, sentence);
    for (size_t i = 0; i < paths->count && i < PATHS_NAMED; i++)
        buffer_format(&text, "%s%s", i == 0 ? ": " : ", ", paths->items[i]);
    if (paths->count > PATHS_NAMED)
        buffer_format(&text, " and %zu more", paths->count - PATHS_NAMED);
    buffer_add_byte(&text, '.');
    strings_add_owned(sentences, buffer_take(&text));
}

static void explain_changes(const struct result *result, struct strings *sentences)
{
    switch (result->changes_status) {
    case CHANGES_PENDING:
        add_with_message(sentences,
                         "The script ran. Its file changes are waiting for a person to keep "
                         "or discard them",
                         result->message);
        break;
    case CHANGES_KEPT:
        if (result->not_kept.count > 0)
            sentence_add_with_paths(sentences,
                                    "Only some file changes were kept. These were discarded",
                                    &result->not_kept);
        break;
    case CHANGES_DISCARDED:
        add_with_message(sentences, "The script ran, but its file changes were discarded",
                         result->message);
        break;
    case CHANGES_CONFLICT:
        sentence_add_with_paths(
            sentences,
            "The script's file changes were not applied, because of a conflict with "
            "files that someone else changed meanwhile or is using",
            &result->conflicts);
        break;
    case CHANGES_UNDONE:
        strings_add(sentences, "The script's file changes were kept, and later undone.");
        break;
    case CHANGES_REFUSED:
        add_with_message(sentences,
                         "The script ran, but its file changes were refused, and none was kept",
                         result->message);
        break;
    case CHANGES_NONE:
        if (result->draft_changes > 0)
            strings_add_owned(sentences,
                              text_format("Its changes are in the session's draft (%lld path%s so "
                                          "far), and reach the workspace once a person keeps them.",
                                          (long long)result->draft_changes,
                                          result->draft_changes == 1 ? "" : "s"));
        break;
    }
}

void result_explain(const struct result *result, struct strings *sentences)
{
    explain_status(result, sentences);
    if (result->edit.size > 0)
        strings_add(sentences, "The operator edited the script.");
    explain_run(result, sentences);
    explain_changes(result, sentences);
    strings_add_all(sentences, &result->notes);
}

char *progress_explain(const struct progress *progress)
{
    if (progress->queued)
        return text_format("%s is approved, and is queued behind other commands", progress->id);
    if (progress->copied_files > 0)
        return text_format("%s starts once its draft is made; %lld files are copied so far",
                           progress->id, (long long)progress->copied_files);
    if (progress->output_paused)
        return text_format("%s has printed half of its output limit; the rest comes when it ends",
                           progress->id);
    return NULL;
}
