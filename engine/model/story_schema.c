/* The keys of a story, and so of the log's records. Stored logs depend on them. */
#include "engine/model/story.h"

const char *const event_names[] = {
    "proposed", "edited",    "restated",  "approved", "rejected",    "withdrawn",
    "expired",  "input",     "cancelled", "finished", "failed",      "gathered",
    "revising", "revised",   "emptied",   "keeping",  "kept",        "kept-new",
    "conflict", "discarded", "undoing",   "undone",   "not-applied", NULL,
};

const char *const question_names[] = {"", "run", "keep", NULL};

const char *const input_kind_names[] = {"data", "end", "interrupt", NULL};

static const struct schema version_schema = SCHEMA(version,
    FIELD(version, script, FIELD_OBJECT, .schema = &content_schema, .erasable = true),
    FIELD(version, flags, FIELD_LIST, .schema = &flag_schema, .always = true, .erasable = true),
    FIELD(version, rules, FIELD_STRING),
    FIELD_NAMED("command_prefixes", version, prefixes, FIELD_STRINGS, .erasable = true),
    FIELD(version, sandbox, FIELD_OBJECT, .schema = &profile_schema),
    FIELD(version, digest, FIELD_STRING),
    FIELD(version, work_digest, FIELD_STRING, .erasable = true));

const struct schema proposed_schema = SCHEMA(proposed,
    FIELD(proposed, name, FIELD_STRING, .erasable = true),
    FIELD(proposed, named, FIELD_BOOL),
    FIELD(proposed, agent, FIELD_STRING, .erasable = true),
    FIELD(proposed, uid, FIELD_NUMBER, .nullable = true),
    FIELD(proposed, route, FIELD_CHOICE, .choices = route_names),
    FIELD(proposed, sent_at, FIELD_NUMBER),
    FIELD(proposed, reason, FIELD_STRING, .erasable = true),
    FIELD(proposed, context, FIELD_OBJECT, .schema = &content_schema, .erasable = true),
    FIELD(proposed, language, FIELD_CHOICE, .choices = language_names),
    FIELD(proposed, guessed, FIELD_BOOL),
    FIELD(proposed, interpreter, FIELD_STRING),
    FIELD(proposed, args, FIELD_STRINGS, .erasable = true),
    FIELD(proposed, takes_input, FIELD_BOOL),
    FIELD(proposed, input_is_optional, FIELD_BOOL),
    FIELD(proposed, hosts, FIELD_STRINGS, .erasable = true),
    FIELD(proposed, limits, FIELD_OBJECT, .schema = &limits_schema),
    FIELD(proposed, raises_limits, FIELD_BOOL),
    FIELD(proposed, workspace, FIELD_STRING),
    FIELD(proposed, start, FIELD_STRING, .erasable = true),
    FIELD(proposed, session, FIELD_STRING, .erasable = true),
    FIELD(proposed, shell, FIELD_STRING, .erasable = true),
    FIELD(proposed, draft, FIELD_STRING),
    FIELD(proposed, origin, FIELD_STRING, .erasable = true),
    FIELD(proposed, variables, FIELD_STRINGS, .erasable = true),
    FIELD(proposed, tmp, FIELD_OBJECT, .schema = &content_schema, .erasable = true),
    FIELD(proposed, inputs, FIELD_LIST, .schema = &change_schema, .erasable = true),
    FIELD(proposed, overflow, FIELD_OBJECT, .schema = &overflow_schema, .erasable = true),
    FIELD(proposed, inputs_bundle, FIELD_OBJECT, .schema = &content_schema, .erasable = true),
    FIELD(proposed, withheld, FIELD_STRINGS, .erasable = true),
    FIELD(proposed, fingerprint, FIELD_STRING, .erasable = true),
    FIELD(proposed, version, FIELD_INLINE, .schema = &version_schema));

const struct schema edited_schema = SCHEMA(edited,
    FIELD(edited, actor, FIELD_INLINE, .schema = &actor_schema),
    FIELD(edited, version, FIELD_INLINE, .schema = &version_schema),
    FIELD(edited, diff, FIELD_OBJECT, .schema = &content_schema, .erasable = true));

static const struct schema restated_schema = SCHEMA(restated,
    FIELD(restated, sandbox, FIELD_OBJECT, .schema = &profile_schema),
    FIELD(restated, digest, FIELD_STRING),
    FIELD_NAMED("command_prefixes", restated, prefixes, FIELD_STRINGS, .erasable = true));

const struct schema vote_schema = SCHEMA(vote,
    FIELD(vote, question, FIELD_CHOICE, .choices = question_names),
    FIELD(vote, in_favour, FIELD_BOOL),
    FIELD(vote, cast_at, FIELD_NUMBER),
    FIELD(vote, actor, FIELD_INLINE, .schema = &actor_schema),
    FIELD(vote, message, FIELD_STRING, .erasable = true),
    FIELD(vote, digest, FIELD_STRING),
    FIELD(vote, hosts, FIELD_STRINGS),
    FIELD(vote, limits, FIELD_OBJECT, .schema = &limits_schema),
    FIELD(vote, keep, FIELD_BOOL),
    FIELD(vote, refuses_input, FIELD_BOOL),
    FIELD(vote, settings, FIELD_NUMBER),
    FIELD(vote, paths, FIELD_STRINGS, .erasable = true),
    FIELD(vote, overflow, FIELD_OBJECT, .schema = &overflow_schema, .erasable = true));

static const struct schema input_piece_schema = SCHEMA(input_piece,
    FIELD(input_piece, kind, FIELD_CHOICE, .choices = input_kind_names, .always = true),
    FIELD(input_piece, data, FIELD_OBJECT, .schema = &content_schema, .erasable = true));

static const struct schema carried_schema = SCHEMA(carried,
    FIELD(carried, start, FIELD_STRING),
    FIELD(carried, variables, FIELD_STRINGS),
    FIELD(carried, tmp, FIELD_OBJECT, .schema = &content_schema));

const struct schema finished_schema = SCHEMA(finished,
    FIELD(finished, report, FIELD_INLINE, .schema = &run_report_schema),
    FIELD_NAMED("stdout", finished, out, FIELD_OBJECT, .schema = &content_schema, .erasable = true),
    FIELD_NAMED("stderr", finished, err, FIELD_OBJECT, .schema = &content_schema, .erasable = true),
    FIELD(finished, notes, FIELD_STRINGS, .erasable = true),
    FIELD(finished, alerts, FIELD_STRINGS, .erasable = true),
    FIELD(finished, changes, FIELD_LIST, .schema = &change_schema, .erasable = true),
    FIELD(finished, overflow, FIELD_OBJECT, .schema = &overflow_schema, .erasable = true),
    FIELD(finished, patch, FIELD_OBJECT, .schema = &content_schema, .erasable = true),
    FIELD(finished, changes_refused, FIELD_STRING, .erasable = true),
    FIELD(finished, draft, FIELD_STRING),
    FIELD(finished, draft_changes, FIELD_NUMBER),
    FIELD(finished, scratch, FIELD_STRINGS, .erasable = true),
    FIELD(finished, carried, FIELD_OBJECT, .schema = &carried_schema, .erasable = true));

const struct schema remark_schema = SCHEMA(remark,
    FIELD(remark, actor, FIELD_INLINE, .schema = &actor_schema),
    FIELD(remark, message, FIELD_STRING, .erasable = true),
    FIELD(remark, paths, FIELD_STRINGS, .erasable = true),
    FIELD(remark, overflow, FIELD_OBJECT, .schema = &overflow_schema, .erasable = true));

const struct schema story_schema = SCHEMA(story,
    FIELD(story, id, FIELD_STRING),
    FIELD(story, status, FIELD_CHOICE, .choices = status_names),
    FIELD(story, changes_status, FIELD_CHOICE, .choices = changes_status_names),
    FIELD(story, last_event, FIELD_CHOICE, .choices = event_names),
    FIELD(story, proposed_at, FIELD_NUMBER),
    FIELD(story, decided_at, FIELD_NUMBER),
    FIELD(story, updated_at, FIELD_NUMBER),
    FIELD(story, is_gathered, FIELD_BOOL),
    FIELD(story, changes_digest, FIELD_STRING),
    FIELD(story, proposed, FIELD_OBJECT, .schema = &proposed_schema),
    FIELD(story, edited, FIELD_OBJECT, .schema = &edited_schema),
    FIELD(story, restated, FIELD_OBJECT, .schema = &restated_schema),
    FIELD(story, votes, FIELD_LIST, .schema = &vote_schema),
    FIELD(story, dropped, FIELD_OBJECT, .schema = &remark_schema),
    FIELD(story, input, FIELD_LIST, .schema = &input_piece_schema),
    FIELD(story, cancelled, FIELD_OBJECT, .schema = &remark_schema),
    FIELD(story, finished, FIELD_OBJECT, .schema = &finished_schema),
    FIELD(story, failed, FIELD_OBJECT, .schema = &remark_schema),
    FIELD(story, kept_new, FIELD_OBJECT, .schema = &remark_schema),
    FIELD(story, kept, FIELD_OBJECT, .schema = &remark_schema),
    FIELD(story, conflict, FIELD_OBJECT, .schema = &remark_schema),
    FIELD(story, undone, FIELD_OBJECT, .schema = &remark_schema),
    FIELD(story, not_applied, FIELD_OBJECT, .schema = &remark_schema));

void story_free(struct story *story)
{
    schema_free(&story_schema, story);
}
