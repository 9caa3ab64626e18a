/* From a request to what the operator is shown, and the digest that pins it. */
#include "engine/gate/core.h"

#include <string.h>

#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/base/tree.h"
#include "engine/workspace/inputs.h"

enum { SEEN_FILE_LIMIT = 1 << 20 };

struct scan_context {
    const struct gate *gate;
    const struct proposed *proposed;
};

static bool is_input(const struct proposed *proposed, const char *path)
{
    list_each (input, &proposed->inputs) {
        if (input->after.type == FILE_REGULAR && text_equal(input->path, path))
            return true;
    }
    return false;
}

/* A file counts as seen if an operator kept these very bytes after a second look. */
static bool is_unseen(void *context, const char *path)
{
    const struct scan_context *scanned = context;
    if (!scanned->proposed->workspace)
        return is_input(scanned->proposed, path);
    struct error error;
    OWNED_NODE(place);
    if (!tree_path_is_plain(path) || !layering_find(scanned->gate->layering, path, &place, &error))
        return false;
    if (tree_node_type(&place) != FILE_REGULAR)
        return tree_node_type(&place) == FILE_SYMLINK;
    if (scanned->gate->seen_files.count == 0)
        return true;
    OWNED_BUFFER struct buffer bytes = {0};
    OWNED_FD int file = node_open(&place);
    return file < 0 || !fd_read_all(file, SEEN_FILE_LIMIT, &bytes, &error) ||
           !strings_contain(&scanned->gate->seen_files, hash_bytes(bytes.data, bytes.size).hex);
}

static char *digest_of(const struct proposed *covered)
{
    OWNED_JSON json_t *json = schema_to_json(&proposed_schema, covered);
    OWNED_BUFFER struct buffer text = {0};
    json_write(&text, json);
    return text_copy(hash_bytes(text.data, text.size).hex);
}

/* All that bears on what a run does. Times of input files are left out, so a resend is the same. */
static char *approval_digest(const struct proposed *proposed, const struct version *version)
{
    return digest_of(&(struct proposed){
        .version.script.sha256 = version->script.sha256,
        .name = proposed->named ? proposed->name : NULL, /* it stands in front of that file */
        .language = proposed->language,
        .interpreter = proposed->interpreter,
        .args = proposed->args,
        .hosts = proposed->hosts,
        .limits = proposed->limits,
        .workspace = proposed->workspace,
        .start = proposed->start,
        .variables = proposed->variables,
        .tmp.sha256 = proposed->tmp.sha256,
        .inputs = proposed->inputs,
    });
}

/* Only what the proposer sent, so it is the same under any settings. */
static char *fingerprint(const struct proposed *proposed, const struct proposal *proposal)
{
    return digest_of(&(struct proposed){
        .version.script.sha256 = proposed->version.script.sha256,
        .name = proposed->named ? proposed->name : NULL,
        .language = proposed->language,
        .args = proposed->args,
        .hosts = proposed->hosts,
        .limits = {.timeout = proposal->timeout, .memory = proposal->memory},
        .session = proposal->session,
        .inputs = proposed->inputs,
    });
}

bool describe_version(struct gate *gate, const struct proposed *proposed, const struct buffer *code,
                      struct version *version, struct error *error)
{
    if (!blobs_put(gate->blobs, buffer_text(code), code->size, &version->script, error))
        return error_wrap(error, "cannot store the script");
    const char *folder = proposed->workspace ?: SANDBOX_FOLDER;
    const char *start = proposed->start ? path_below(folder, proposed->start) : NULL;
    struct scan_input input = {
        .code = buffer_text(code),
        .size = code->size,
        .language = proposed->language,
        .workspace = folder,
        .start = start && *start ? start : NULL,
        .is_unseen = is_unseen,
        .context = &(struct scan_context){gate, proposed},
    };
    scan(gate->rules, &input, &version->flags);
    version->rules = text_copy(rules_digest(gate->rules));
    version->digest = approval_digest(proposed, version);
    return true;
}

static bool describe_inputs(struct gate *gate, int bundle, struct proposed *proposed,
                            struct error *error)
{
    if (bundle < 0)
        return true;
    OWNED_FD int admitted = inputs_admit(gate->workspace, bundle, INPUTS_LIMIT, &proposed->inputs,
                                         &proposed->withheld, error);
    return (admitted >= 0 &&
            (proposed->inputs.count == 0 ||
             blobs_put_file(gate->blobs, admitted, INT64_MAX, &proposed->inputs_bundle, error))) ||
           error_wrap(error, "the inputs");
}

/* Whether a path resolves would tell another user what the operator's private folders hold. */
static bool may_resolve(const struct gate *gate, const struct request *request)
{
    const char *workspace = gate->settings->workspace;
    if (!workspace || !request->proposal.cwd)
        return false;
    const char *below = path_below(workspace, request->proposal.cwd);
    return request->uid == gate->starter.uid ||
           (below && !strstr(below, "/../") && !text_starts(below, "../"));
}

/* The proposer's folder, if it lies in the workspace. */
static char *starting_folder(const struct gate *gate, const struct request *request)
{
    const char *workspace = gate->settings->workspace;
    OWNED_MEMORY char *real = may_resolve(gate, request) ? realpath(request->proposal.cwd, NULL)
                                                         : NULL;
    return real && path_below(workspace, real) ? take(real) : text_copy(workspace);
}

static void describe_limits(const struct limits *usual, const struct proposal *proposal,
                            struct proposed *proposed)
{
    proposed->limits = *usual;
    proposed->limits.timeout = proposal->timeout ?: usual->timeout;
    proposed->limits.memory = proposal->memory ?: usual->memory;
    proposed->raises_limits = proposal->timeout > usual->timeout ||
                              proposal->memory > usual->memory;
}

bool describe_request(struct gate *gate, const struct arrival *arrival, struct proposed *proposed,
                      struct error *error)
{
    const struct request *request = &arrival->request;
    const struct proposal *proposal = &request->proposal;
    const struct settings *settings = gate->settings;
    struct error missing;
    *proposed = (struct proposed){
        .name = text_copy(proposal->name),
        .named = arrival->named,
        .agent = text_copy(proposal->agent),
        .uid = request->uid,
        .route = request->route,
        .sent_at = settings->workspace ? 0 : request->sent_at,
        .reason = text_copy(proposal->reason),
        .language = arrival->choice.language,
        .guessed = arrival->choice.guessed,
        .interpreter = text_copy(gate_interpreter(gate, arrival->choice.language, &missing)),
        .workspace = text_copy(settings->workspace),
        .start = starting_folder(gate, request),
        .session = text_copy(proposal->session),
    };
    strings_add_all(&proposed->args, &proposal->args);
    strings_add_all(&proposed->hosts, &proposal->hosts);
    strings_add_all(&proposed->withheld, &proposal->withheld);
    describe_limits(&settings->limits, proposal, proposed);
    if (settings->sessions && proposal->session)
        sessions_resume(&gate->sessions, proposal->fixed_cwd, proposed);
    if (!blobs_renew(gate->blobs, &proposed->tmp, error))
        return error_wrap(error, "the session's /tmp was pruned; start a new session");
    const struct buffer *context = &proposal->context;
    if (context->size > 0 &&
        !blobs_put(gate->blobs, context->data, context->size, &proposed->context, error))
        return error_wrap(error, "cannot store the context");
    if (!describe_inputs(gate, request->inputs, proposed, error) ||
        !describe_version(gate, proposed, &proposal->code, &proposed->version, error))
        return false;
    proposed->fingerprint = proposal->id ? fingerprint(proposed, proposal) : NULL;
    return true;
}
