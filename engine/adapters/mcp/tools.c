#include "engine/adapters/mcp/tools.h"

#include "engine/proposal/client/client.h"

const char *const mcp_tool_names[] = {
    [REQUEST_PROPOSE] = "run_script",
    [REQUEST_WAIT] = "wait_for_result",
    [REQUEST_WITHDRAW] = "withdraw",
    NULL,
};

/* Each list of parameters ends with one that has no name. Only the first is required. */
struct parameter {
    const char *name;
    const char *type;
    const char *description;
    const struct parameter *members; /* of an array's objects; without them it holds strings */
};

static const struct parameter input_members[] = {
    {"path", "string", "Relative, such as data/march.csv."},
    {"content", "string", "The file's text."},
    {"content_base64", "string", "Its bytes, in place of content."},
    {"executable", "boolean", "Whether it may be run."},
    {0},
};

static const struct parameter run_parameters[] = {
    {"code", "string", "The whole script."},
    {"language", "string", "python, bash, sh, javascript, perl or ruby."},
    {"name", "string",
     "A file name such as report.py. Keep it when you revise, so that the person sees a diff."},
    {"reason", "string", "One sentence for the person: what this does and why."},
    {"args", "array", "The script's arguments."},
    {"inputs", "array", "Files to put in the script's folder, given as content.", input_members},
    {"hosts", "array", "HOST or HOST:PORT to reach through a proxy, if the person grants it."},
    {"timeout", "number", "Seconds it may run. Going over the usual limit needs approval."},
    {"memory", "string", "A size such as 4G. Going over the usual limit needs approval."},
    {"session", "string",
     "Scripts with the same session share their current folder, exported variables and /tmp, if "
     "the person has turned sessions on."},
    {"context", "string", "The request behind this script, for the record."},
    {"id", "string", "An id of your own. Sending the same id again never runs the script twice."},
    {0},
};

static const struct parameter wait_parameters[] = {
    {"id", "string", "The id that run_script gave."},
    {"file", "string", "Read this returned file instead of the whole result."},
    {"stream", "string", "Read stdout, stderr or edit instead of the whole result."},
    {"offset", "integer", "The byte of that file or stream to start at."},
    {0},
};

static const struct parameter withdraw_parameters[] = {
    {"id", "string", "The id that run_script gave."},
    {0},
};

static json_t *object_schema(const struct parameter *parameters)
{
    json_t *properties = json_object();
    for (const struct parameter *parameter = parameters; parameter->name; parameter++) {
        json_t *items = parameter->members                     ? object_schema(parameter->members)
                        : text_equal(parameter->type, "array") ? json_pack("{ss}", "type", "string")
                                                               : NULL;
        json_object_set_new(properties, parameter->name,
                            json_pack("{ss ss so*}", "type", parameter->type, "description",
                                      parameter->description, "items", items));
    }
    return json_pack("{ss so s[s]}", "type", "object", "properties", properties, "required",
                     parameters->name);
}

static void add_particulars(struct buffer *text, const struct gate_card *card)
{
    if (card->workspace)
        buffer_format(text,
                      "The script sees the workspace %s, less its secret files. Its changes there "
                      "take effect only if they are kept.",
                      card->workspace);
    else
        buffer_add_text(text, "The script starts in an empty folder that holds only `inputs`. The "
                              "files it writes there come back as content, if they are kept.");
    OWNED_MEMORY char *languages = strings_join(&card->languages, ", ");
    buffer_format(text, " Installed: %s. Usual limits: %s, %s of memory, %s of disk.", languages,
                  duration_label(card->limits.timeout).text, size_label(card->limits.memory).text,
                  size_label(card->limits.disk).text);
}

static void add_gate(struct buffer *text, const char *dir)
{
    struct error ignored;
    OWNED_CARD struct gate_card card = {0};
    struct client *client = client_open(dir, NULL, &ignored);
    if (client && client_read_card(client, &card, &ignored))
        add_particulars(text, &card);
    else
        buffer_add_text(text, "If the person has shared a workspace, the script sees it and kept "
                              "changes land there. Otherwise it starts in an empty folder that "
                              "holds only `inputs`, and kept files come back as content.");
    client_close(client);
}

static json_t *tool(enum request_kind kind, const char *description,
                    const struct parameter *parameters)
{
    return json_pack("{ss so so s{sb}}", "name", mcp_tool_names[kind], "description",
                     json_text(description), "inputSchema", object_schema(parameters),
                     "annotations", "readOnlyHint", kind == REQUEST_WAIT);
}

json_t *mcp_describe_tools(const char *dir)
{
    OWNED_BUFFER struct buffer run = {0};
    buffer_add_text(&run,
                    "Propose a script. A person approves, edits or rejects it; if approved it runs "
                    "in a fresh Linux sandbox, and the person may then keep or discard its file "
                    "changes. The sandbox has the machine's system programs and libraries, "
                    "read-only. It has no network (so no installing packages, unless you ask for "
                    "`hosts`), no home folder, no credentials, no root and no standard input, and "
                    "no process outlives the script. ");
    add_gate(&run, dir);
    buffer_add_text(&run, " Read `summary` first. If the status is pending, running or held, call "
                          "wait_for_result with the id; do not propose it again.");
    return json_pack(
        "[ooo]", tool(REQUEST_PROPOSE, run.data, run_parameters),
        tool(REQUEST_WAIT,
             "Wait for a script that run_script left pending, running or held, or fetch a result "
             "again. A person may be away: while it is not over, call again. Also reads long "
             "output and returned files in parts.",
             wait_parameters),
        tool(REQUEST_WITHDRAW,
             "Take back a script that you proposed: a pending one never runs, and a running one "
             "is stopped.",
             withdraw_parameters));
}
