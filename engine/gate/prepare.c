#include "engine/gate/prepare.h"

#include <string.h>

#include "engine/audit/stories.h"
#include "engine/base/diff/diff.h"
#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/base/tree.h"
#include "engine/gate/sessions.h"
#include "engine/model/statement.h"
#include "engine/workspace/inputs.h"
#include "engine/workspace/node.h"

enum { SEEN_FILE_LIMIT = 1 << 20 };

struct scan_context {
    const struct parts *parts;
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

/* As the script would: in the workspace, or in the draft that it is likely to get. */
static bool find_file(const struct scan_context *scanned, const char *path, struct tree_node *node)
{
    const struct draft_slot *slot = sessions_likely_draft(scanned->parts->sessions,
                                                          scanned->proposed);
    OWNED_MEMORY char *files = slot ? draft_slot_files(slot) : NULL;
    const char *tops[] = {files, scanned->proposed->workspace};
    struct error error;
    for (size_t i = !files; i < COUNT_OF(tops); i++) {
        OWNED_FD int top = tops[i] ? node_open_top(tops[i], &error) : -1;
        if (node_find(top, path, node, &error) && tree_node_type(node) != FILE_NONE)
            return true;
        node_close(node);
    }
    return false;
}

static bool passes_link(const struct scan_context *scanned, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        OWNED_MEMORY char *folder = text_slice(path, slash - path);
        OWNED_NODE(place);
        if (!find_file(scanned, folder, &place))
            return false;
        if (tree_node_type(&place) == FILE_SYMLINK)
            return true;
    }
    return false;
}

/* A file counts as seen if an operator kept these very bytes after a second look. */
static bool is_unseen(void *context, const char *path)
{
    const struct scan_context *scanned = context;
    if (!scanned->proposed->workspace && is_input(scanned->proposed, path))
        return true;
    struct error error;
    OWNED_NODE(place);
    if (!tree_path_is_plain(path))
        return false;
    if (!find_file(scanned, path, &place))
        return passes_link(scanned, path);
    if (tree_node_type(&place) != FILE_REGULAR)
        return tree_node_type(&place) == FILE_SYMLINK;
    if (scanned->parts->seen_files.count == 0)
        return true;
    OWNED_BUFFER struct buffer bytes = {0};
    OWNED_FD int file = node_open(&place);
    return file < 0 || !fd_read_all(file, SEEN_FILE_LIMIT, &bytes, &error) ||
           !strings_contain(&scanned->parts->seen_files, hash_bytes(bytes.data, bytes.size).hex);
}

static bool scan_script(const struct parts *parts, const struct proposed *proposed,
                        const struct buffer *code, enum language language,
                        struct scan_report *report, struct error *error)
{
    const char *folder = proposed->workspace ?: SANDBOX_FOLDER;
    const char *start = proposed->start ? path_below(folder, proposed->start) : NULL;
    struct scan_input input = {
        .code = buffer_text(code),
        .size = code->size,
        .language = language,
        .workspace = folder,
        .start = start && *start ? start : NULL,
        .is_unseen = is_unseen,
        .context = &(struct scan_context){parts, proposed},
    };
    return scanner_scan(parts->scanner, &input, report, error);
}

/* Settles `language` if it is still unknown. */
static bool prepare_version(const struct parts *parts, const struct proposed *proposed,
                            const struct buffer *code, enum language *language,
                            struct version *version, struct error *error)
{
    struct scan_report report = {0};
    if (!scan_script(parts, proposed, code, *language, &report, error))
        return false;
    *language = report.language;
    version->flags = report.flags;
    version->prefixes = report.prefixes;
    version->rules = text_copy(scanner_digest(parts->scanner));
    struct profile sandbox = parts_profile(parts, proposed);
    schema_copy(&profile_schema, &version->sandbox, &sandbox);
    return blobs_put(parts->blobs, buffer_text(code), code->size, &version->script, error) ||
           error_wrap(error, "cannot store the script");
}

static bool store_inputs(const struct parts *parts, int bundle, struct proposed *proposed,
                         struct error *error)
{
    if (bundle < 0)
        return true;
    OWNED_FD int admitted = inputs_admit(parts->workspace, bundle, INPUTS_LIMIT, &proposed->inputs,
                                         &proposed->withheld, error);
    return (admitted >= 0 &&
            (proposed->inputs.count == 0 ||
             blobs_put_file(parts->blobs, admitted, INT64_MAX, &proposed->inputs_bundle, error))) ||
           error_wrap(error, "the inputs");
}

/* Whether a path resolves would tell another user what the operator's private folders hold. */
static bool may_resolve(const struct parts *parts, const struct request *request)
{
    const char *workspace = parts->settings->workspace;
    if (!workspace || !request->proposal.cwd)
        return false;
    const char *below = path_below(workspace, request->proposal.cwd);
    return request->uid == parts->policy.author.uid ||
           (below && !strstr(below, "/../") && !text_starts(below, "../"));
}

/* The proposer's folder, if it lies in the workspace. */
static char *starting_folder(const struct parts *parts, const struct request *request)
{
    const char *workspace = parts->settings->workspace;
    OWNED_MEMORY char *real = may_resolve(parts, request) ? realpath(request->proposal.cwd, NULL)
                                                          : NULL;
    return real && path_below(workspace, real) ? take(real) : text_copy(workspace);
}

/* A session's memory is that of all its processes, so one command cannot ask for less. */
static void set_limits(const struct parts *parts, const struct proposal *proposal,
                       struct proposed *proposed)
{
    struct limits usual = parts_profile(parts, proposed).limits;
    proposed->limits = usual;
    proposed->limits.timeout = proposal->timeout ?: usual.timeout;
    if (proposal->memory > (proposed->origin ? usual.memory : 0))
        proposed->limits.memory = proposal->memory;
    proposed->raises_limits = proposal->timeout > usual.timeout || proposal->memory > usual.memory;
}

bool prepare_proposal(const struct parts *parts, const struct request *request,
                      enum language language, struct proposed *proposed, struct error *error)
{
    const struct proposal *proposal = &request->proposal;
    const struct settings *settings = parts->settings;
    struct error missing;
    *proposed = (struct proposed){
        .named = proposal->name,
        .agent = text_copy(proposal->agent),
        .uid = request->uid,
        .route = request->route,
        .sent_at = settings->workspace ? 0 : request->sent_at,
        .reason = text_copy(proposal->reason),
        .guessed = !language,
        .workspace = text_copy(settings->workspace),
        .start = starting_folder(parts, request),
        .session = text_copy(proposal->session),
        .shell = text_copy(proposal->shell),
    };
    strings_add_all(&proposed->args, &proposal->args);
    strings_add_all(&proposed->hosts, &proposal->hosts);
    strings_add_all(&proposed->withheld, &proposal->withheld);
    const struct session *session = sessions_find_for(parts->sessions, proposed);
    if (settings->sessions && proposal->session)
        shell_state_resume(session ? &session->shells : &(struct shell_states){0},
                           proposal->fixed_cwd, proposed);
    /* A one-off cannot answer before its end, so a hook's has no use for input. */
    proposed->takes_input = proposal->takes_input &&
                            (!request->claims || sessions_take(parts->sessions, proposed));
    proposed->input_is_optional = proposed->takes_input && request->claims &&
                                  request->stdin_state == STDIN_IDLE;
    if (proposed->takes_input && !parts->runner->type->input &&
        !sessions_take(parts->sessions, proposed))
        return error_set(error, "under --runner, only a session's commands take standard input; "
                                "or send a file with --input");
    set_limits(parts, proposal, proposed);
    const struct buffer *context = &proposal->context;
    if (context->size > 0 &&
        !blobs_put(parts->blobs, context->data, context->size, &proposed->context, error))
        return error_wrap(error, "cannot store the context");
    if (!store_inputs(parts, request->inputs, proposed, error) ||
        !prepare_version(parts, proposed, &proposal->code, &language, &proposed->version, error))
        return false;
    proposed->language = language;
    proposed->name = text_copy(proposal->name)
                         ?: text_format("script%s", language_extension(language));
    proposed->interpreter = text_copy(parts_interpreter(parts, language, &missing));
    proposed->version.work_digest = work_digest(proposed, &proposed->version.script);
    proposed->fingerprint = proposal->id ? sent_digest(proposed, proposal) : NULL;
    story_part_unload(parts->blobs, &proposed_schema, proposed, "inputs");
    proposed->version.digest = statement_digest(&(struct story){.proposed = *proposed},
                                                QUESTION_RUN);
    return true;
}

bool prepare_edit(const struct parts *parts, const struct proposed *proposed,
                  const struct buffer *code, struct edited *edited, struct error *error)
{
    OWNED_BUFFER struct buffer original = {0};
    enum language language = proposed->language;
    if (!blobs_read(parts->blobs, &proposed->version.script, &original, error) ||
        !prepare_version(parts, proposed, code, &language, &edited->version, error))
        return false;
    edited->version.work_digest = work_digest(proposed, &edited->version.script);
    struct story story = {.proposed = *proposed, .edited = *edited};
    edited->version.digest = statement_digest(&story, QUESTION_RUN);
    OWNED_DIFF struct diff diff = diff_lines(buffer_text(&original), original.size,
                                             buffer_text(code), code->size);
    OWNED_MEMORY char *before = text_format("proposed/%s", proposed->name);
    OWNED_MEMORY char *after = text_format("edited/%s", proposed->name);
    OWNED_BUFFER struct buffer text = {0};
    diff_unified(&text, &diff, before, after);
    return blobs_put(parts->blobs, buffer_text(&text), text.size, &edited->diff, error);
}

bool prepare_prefixes(const struct parts *parts, const struct story *story,
                      struct strings *prefixes, struct error *error)
{
    const struct proposed *proposed = &story->proposed;
    OWNED_BUFFER struct buffer code = {0};
    struct scan_report report = {0};
    if (!language_is_shell(proposed->language))
        return true;
    if (!blobs_read(parts->blobs, &story_version(story)->script, &code, error) ||
        !scan_script(parts, proposed, &code, proposed->language, &report, error))
        return false;
    *prefixes = report.prefixes;
    flags_free(&report.flags);
    return true;
}
