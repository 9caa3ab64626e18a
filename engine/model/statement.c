#include "engine/model/statement.h"

#include "engine/base/hash.h"

static const struct schema list_digest_schema = SCHEMA(list_digest,
    FIELD(list_digest, count, FIELD_NUMBER),
    FIELD(list_digest, sha256, FIELD_STRING));

const struct schema run_statement_schema = SCHEMA(run_statement,
    FIELD(run_statement, uid, FIELD_NUMBER, .nullable = true),
    FIELD(run_statement, agent, FIELD_STRING),
    FIELD(run_statement, reason, FIELD_STRING),
    FIELD(run_statement, context, FIELD_STRING),
    FIELD(run_statement, name, FIELD_STRING),
    FIELD(run_statement, named, FIELD_BOOL),
    FIELD(run_statement, script, FIELD_STRING),
    FIELD(run_statement, editor, FIELD_OBJECT, .schema = &actor_schema),
    FIELD(run_statement, flags, FIELD_LIST, .schema = &flag_schema),
    FIELD(run_statement, language, FIELD_CHOICE, .choices = language_names),
    FIELD(run_statement, interpreter, FIELD_STRING),
    FIELD(run_statement, args, FIELD_STRINGS),
    FIELD(run_statement, takes_input, FIELD_BOOL),
    FIELD(run_statement, inputs, FIELD_OBJECT, .schema = &list_digest_schema),
    FIELD(run_statement, withheld, FIELD_STRINGS),
    FIELD(run_statement, hosts, FIELD_STRINGS),
    FIELD(run_statement, limits, FIELD_OBJECT, .schema = &limits_schema),
    FIELD(run_statement, workspace, FIELD_STRING),
    FIELD(run_statement, start, FIELD_STRING),
    FIELD(run_statement, session, FIELD_STRING),
    FIELD(run_statement, variables, FIELD_STRINGS),
    FIELD(run_statement, tmp, FIELD_STRING),
    FIELD(run_statement, sandbox, FIELD_OBJECT, .schema = &profile_schema));

const struct schema keep_statement_schema = SCHEMA(keep_statement,
    FIELD(keep_statement, run, FIELD_STRING),
    FIELD_NAMED("stdin", keep_statement, input, FIELD_STRINGS),
    FIELD(keep_statement, exit_code, FIELD_NUMBER, .nullable = true),
    FIELD(keep_statement, stop_reason, FIELD_CHOICE, .choices = stop_reason_names),
    FIELD(keep_statement, observed, FIELD_LIST, .schema = &observation_schema),
    FIELD(keep_statement, alerts, FIELD_STRINGS),
    FIELD_NAMED("stdout", keep_statement, out, FIELD_STRING),
    FIELD_NAMED("stderr", keep_statement, err, FIELD_STRING),
    FIELD(keep_statement, changes, FIELD_OBJECT, .schema = &list_digest_schema),
    FIELD(keep_statement, patch, FIELD_STRING),
    FIELD(keep_statement, workspace, FIELD_STRING),
    FIELD(keep_statement, sandbox, FIELD_OBJECT, .schema = &profile_schema));

static char *digest_of(const struct buffer *text)
{
    return text_copy(hash_bytes(text->data, text->size).hex);
}

/* The hash of the list `key` in a part, or NULL if it is empty. */
static char *hash_list(const struct schema *schema, const void *part, const char *key,
                       const struct overflow *overflow, size_t loaded)
{
    if (overflow->list.sha256 || loaded == 0)
        return text_copy(overflow->list.sha256);
    OWNED_BUFFER struct buffer text = {0};
    overflow_write(&text, schema, part, key);
    return digest_of(&text);
}

static json_t *run_statement(const struct story *story)
{
    const struct proposed *proposed = &story->proposed;
    const struct version *version = story_version(story);
    OWNED_MEMORY char *inputs = hash_list(&proposed_schema, proposed, "inputs", &proposed->overflow,
                                          proposed->inputs.count);
    struct run_statement statement = {
        .uid = proposed->uid,
        .agent = proposed->agent,
        .reason = proposed->reason,
        .context = proposed->context.sha256,
        .name = proposed->name,
        .named = proposed->named,
        .script = version->script.sha256,
        .editor = story->edited.actor,
        .flags = version->flags,
        .language = proposed->language,
        .interpreter = proposed->interpreter,
        .args = proposed->args,
        .takes_input = proposed->takes_input,
        .inputs = {overflow_count(&proposed->overflow, proposed->inputs.count), inputs},
        .withheld = proposed->withheld,
        .hosts = proposed->hosts,
        .limits = proposed->limits,
        .workspace = proposed->workspace,
        .start = proposed->start,
        .session = proposed->session,
        .variables = proposed->variables,
        .tmp = proposed->tmp.sha256,
        .sandbox = version->sandbox,
    };
    return schema_to_json(&run_statement_schema, &statement);
}

static json_t *keep_statement(const struct story *story)
{
    const struct finished *finished = &story->finished;
    OWNED_MEMORY char *changes = hash_list(&finished_schema, finished, "changes",
                                           &finished->overflow, finished->changes.count);
    OWNED_STRINGS struct strings input = {0};
    list_each (piece, &story->input)
        strings_add(&input, piece->data.sha256 ?: input_kind_names[piece->kind]);
    struct keep_statement statement = {
        .run = story_version(story)->digest,
        .input = input,
        .exit_code = finished->report.exit_code,
        .stop_reason = finished->report.stop_reason,
        .observed = finished->report.observed,
        .alerts = finished->alerts,
        .out = finished->out.sha256,
        .err = finished->err.sha256,
        .changes = {overflow_count(&finished->overflow, finished->changes.count), changes},
        .patch = finished->patch.sha256,
        .workspace = story->proposed.workspace,
        .sandbox = story_version(story)->sandbox,
    };
    return schema_to_json(&keep_statement_schema, &statement);
}

void statement_write(struct buffer *out, const struct story *story, enum question question)
{
    OWNED_JSON json_t *json = (question == QUESTION_RUN ? run_statement : keep_statement)(story);
    json_object_set_new(json, "v", json_integer(STATEMENT_VERSION));
    json_object_set_new(json, "question", json_string(question_names[question]));
    json_write_canonical(out, json);
}

char *statement_digest(const struct story *story, enum question question)
{
    OWNED_BUFFER struct buffer text = {0};
    statement_write(&text, story, question);
    return digest_of(&text);
}

/* Stored standing approvals and fingerprints depend on how proposed_schema spells these members. */
static char *partial_digest(const struct proposed *covered)
{
    OWNED_JSON json_t *json = schema_to_json(&proposed_schema, covered);
    OWNED_BUFFER struct buffer text = {0};
    json_write(&text, json);
    return digest_of(&text);
}

/* Times of input files are left out, so a resend is the same. */
char *work_digest(const struct proposed *proposed, const struct content *script)
{
    return partial_digest(&(struct proposed){
        .version.script.sha256 = script->sha256,
        .name = proposed->named ? proposed->name : NULL, /* it stands in front of that file */
        .language = proposed->language,
        .interpreter = proposed->interpreter,
        .args = proposed->args,
        .takes_input = proposed->takes_input,
        .hosts = proposed->hosts,
        .limits = proposed->limits,
        .workspace = proposed->workspace,
        .start = proposed->start,
        .variables = proposed->variables,
        .tmp.sha256 = proposed->tmp.sha256,
        .inputs = proposed->inputs,
    });
}

char *sent_digest(const struct proposed *proposed, const struct proposal *proposal)
{
    return partial_digest(&(struct proposed){
        .version.script.sha256 = proposed->version.script.sha256,
        .name = proposed->named ? proposed->name : NULL,
        .language = proposed->language,
        .args = proposed->args,
        .takes_input = proposed->takes_input,
        .hosts = proposed->hosts,
        .limits = {.timeout = proposal->timeout, .memory = proposal->memory},
        .session = proposal->session,
        .inputs = proposed->inputs,
    });
}
