#include "tui/cli/operator.h"

#include <errno.h>
#include <fcntl.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/gate/gate.h"
#include "engine/proposal/address.h"
#include "tui/cli/log/source.h"
#include "tui/phrase.h"
#include "tui/render.h"

const struct schema format_options_schema = SCHEMA(format_options,
    FIELD(format_options, json, FIELD_BOOL, .help = "print one line of JSON for each"));

bool operator_connect(struct operator_client *gate, const struct invocation *invocation,
                      struct error *error)
{
    OWNED_MEMORY char *state_folder = address_find(invocation->dir, NULL, error);
    if (!state_folder) {
        error->number = ECONNREFUSED;
        return false;
    }
    OWNED_FD int socket = state_folder_connect(state_folder, error);
    if (socket < 0 || !(gate->loop = loop_new(error)))
        return false;
    gate->client = control_client_new(gate->loop, take_fd(&socket), NULL);
    return true;
}

void operator_disconnect(struct operator_client *gate)
{
    control_client_free(gate->client);
    loop_free(gate->loop);
}

bool operator_ask(const struct invocation *invocation, const struct control_request *request,
                  struct control_reply *reply, struct error *error)
{
    OWNED_OPERATOR struct operator_client gate = {0};
    OWNED_CONTROL_REPLY struct control_reply unwanted = {0};
    return operator_connect(&gate, invocation, error) &&
           control_client_ask(gate.client, request, reply ?: &unwanted, NULL, error);
}

void operator_annotate(json_t *result, enum entry_kind kind, bool is_queued)
{
    json_object_set_new(result, "kind", json_string(entry_kind_names[kind]));
    if (is_queued)
        json_object_set_new(result, "queued", json_true());
}

/* Sends the command's operation, with its options, about the id in the first operand. */
static int decide(const struct invocation *invocation, struct error *error)
{
    static const char *const done[OPERATION_COUNT] = {
        [OPERATION_APPROVE] = "approved", [OPERATION_REJECT] = "rejected",
        [OPERATION_EDIT] = "edited",      [OPERATION_STOP] = "stopping",
        [OPERATION_KEEP] = "kept",        [OPERATION_DISCARD] = "discarded",
        [OPERATION_UNDO] = "undid",       [OPERATION_REVOKE] = "revoked",
    };
    struct control_request request = *(const struct control_request *)invocation->options;
    request.operation = invocation->command->argument;
    request.id = invocation->operands.items[0];
    if (request.operation == OPERATION_KEEP)
        request.paths = (struct strings){invocation->operands.items + 1,
                                         invocation->operands.count - 1};
    if (!operator_ask(invocation, &request, NULL, error))
        return -1;
    print_line(stdout, "%s %s", done[request.operation], request.id);
    return 0;
}

/* A field without help is no option, so these commands have none. `edit` fills it from a file. */
static const struct schema no_options = SCHEMA(control_request,
    FIELD(control_request, code, FIELD_BYTES));

#define DIGEST_OPTION                                                                              \
    FIELD(control_request, digest, FIELD_STRING, .value_name = "D",                                \
          .help = "only if it still has the digest that `show` gave")
#define MESSAGE_OPTION(words)                                                                      \
    FIELD_NAMED("message", control_request, text, FIELD_STRING, .letter = 'm',                     \
                .value_name = "TEXT", .help = words)
#define NOTE_OPTION MESSAGE_OPTION("a note or a ticket, for the log")
#define REASON_OPTION MESSAGE_OPTION("the reason, for the proposer and the log")

static const struct schema approve_options = SCHEMA(control_request,
    DIGEST_OPTION,
    NOTE_OPTION,
    FIELD_NAMED("grant", control_request, hosts, FIELD_STRINGS, .value_name = "HOST",
                .help = "grant a host that it asked for"),
    FIELD(control_request, keep, FIELD_BOOL, .help = "keep its changes without a second look"),
    FIELD(control_request, always, FIELD_BOOL, .help = "approve exactly this from now on"),
    FIELD_NAMED("prefix", control_request, prefixes, FIELD_STRINGS, .value_name = "WORDS",
                .help = "approve commands that start so, until the gate stops"),
    FIELD(control_request, save, FIELD_BOOL, .help = "let those prefixes outlast the gate"));

const struct command command_approve = {
    .name = "approve",
    .operands = "ID",
    .summary = "Let a waiting script run",
    .options = &approve_options,
    .run = decide,
    .argument = OPERATION_APPROVE,
};

static const struct schema reason_options = SCHEMA(control_request, REASON_OPTION);

const struct command command_reject = {
    .name = "reject",
    .operands = "ID",
    .summary = "Refuse a waiting script",
    .options = &reason_options,
    .run = decide,
    .argument = OPERATION_REJECT,
};

static int edit(const struct invocation *invocation, struct error *error)
{
    const char *path = invocation->operands.items[1];
    struct buffer *code = &((struct control_request *)invocation->options)->code;
    bool is_read = text_equal(path, "-") ? fd_read_all(STDIN_FILENO, SCRIPT_LIMIT, code, error)
                                         : file_read(AT_FDCWD, path, SCRIPT_LIMIT, code, error);
    return is_read ? decide(invocation, error) : -1;
}

const struct command command_edit = {
    .name = "edit",
    .operands = "ID FILE|-",
    .summary = "Replace a waiting script, which still needs approval",
    .options = &no_options,
    .run = edit,
    .argument = OPERATION_EDIT,
};

const struct command command_stop = {
    .name = "stop",
    .operands = "ID",
    .summary = "Stop a running script",
    .options = &reason_options,
    .run = decide,
    .argument = OPERATION_STOP,
};

static const struct schema keep_options = SCHEMA(control_request, DIGEST_OPTION, NOTE_OPTION);

const struct command command_keep = {
    .name = "keep",
    .operands = "ID [PATH...]",
    .summary = "Keep what a run changed, or only those paths",
    .details = "A PATH in scratch is fetched from there into the workspace.",
    .options = &keep_options,
    .run = decide,
    .argument = OPERATION_KEEP,
};

static const struct schema discard_options = SCHEMA(control_request,
    DIGEST_OPTION,
    REASON_OPTION);

const struct command command_discard = {
    .name = "discard",
    .operands = "ID",
    .summary = "Throw away what a run changed",
    .options = &discard_options,
    .run = decide,
    .argument = OPERATION_DISCARD,
};

const struct command command_undo = {
    .name = "undo",
    .operands = "ID",
    .summary = "Put back what a kept change replaced",
    .options = &no_options,
    .run = decide,
    .argument = OPERATION_UNDO,
};

const struct command command_revoke = {
    .name = "revoke",
    .operands = "ID",
    .summary = "End a standing approval",
    .options = &no_options,
    .run = decide,
    .argument = OPERATION_REVOKE,
};

enum { RECENT_SHOWN = 20 };

static bool wants_json(const struct invocation *invocation)
{
    return ((const struct format_options *)invocation->options)->json;
}

static struct label age_label(int64_t time)
{
    int64_t age = clock_now() - time;
    int64_t unit = age < 60000 ? 1000 : age < 3600000 ? 60000 : age < 86400000 ? 3600000 : 86400000;
    return duration_label(age < unit ? unit : age - age % unit);
}

static void print_rows(const struct rows *rows)
{
    size_t past = 0;
    list_each (row, rows)
        past += status_is_final(row->status);
    if (rows->count == 0)
        puts("Nothing has been proposed yet.");
    else
        printf("%-10s %-9s %-11s %-6s %4s  %s\n", "ID", "STATUS", "", "RISK", "AGE", "NAME");
    list_each (row, rows) {
        if (status_is_final(row->status) && past-- > RECENT_SHOWN)
            continue;
        bool has_run = row->status == STATUS_HELD || row->status == STATUS_DONE;
        print_line(stdout, "%-10s %-9s %-11s %-6s %4s  %s%s%s", row->id,
                   row->queued ? "queued" : status_names[row->status],
                   has_run || row->copied_files > 0 ? phrase_outcome(row).text : "",
                   row->severity ? severity_names[row->severity] : "-",
                   age_label(row->proposed_at).text, row->name, row->agent ? "  from " : "",
                   row->agent ?: "");
    }
}

static bool print_results(struct control_client *client, const struct rows *rows,
                          struct error *error)
{
    list_each (row, rows) {
        OWNED_CONTROL_REPLY struct control_reply reply = {0};
        if (!control_client_ask(client, &(struct control_request){OPERATION_RESULT, row->id},
                                &reply, NULL, error))
            return false;
        json_t *object = schema_to_json(&result_schema, &reply.result);
        operator_annotate(object, row->kind, row->queued);
        print_json(object);
    }
    return true;
}

static int list(const struct invocation *invocation, struct error *error)
{
    OWNED_OPERATOR struct operator_client gate = {0};
    OWNED_CONTROL_REPLY struct control_reply reply = {0};
    if (!operator_connect(&gate, invocation, error) ||
        !control_client_ask(gate.client, &(struct control_request){OPERATION_LIST}, &reply, NULL,
                            error))
        return -1;
    if (wants_json(invocation))
        return print_results(gate.client, &reply.rows, error) ? 0 : -1;
    print_rows(&reply.rows);
    return 0;
}

const struct command command_list = {
    .name = "list",
    .summary = "List what waits, what runs and the recent past",
    .options = &format_options_schema,
    .run = list,
};

static int hidden(const struct invocation *invocation, struct error *error)
{
    OWNED_CONTROL_REPLY struct control_reply reply = {0};
    if (!operator_ask(invocation, &(struct control_request){OPERATION_HIDDEN}, &reply, error))
        return -1;
    list_each (path, &reply.paths) {
        if (wants_json(invocation))
            print_json(json_pack("{s:o}", "path", json_text(*path)));
        else
            print_line(stdout, "%s", *path);
    }
    return 0;
}

const struct command command_hidden = {
    .name = "hidden",
    .summary = "List what scripts do not see of the workspace",
    .options = &format_options_schema,
    .run = hidden,
};

static int standing(const struct invocation *invocation, struct error *error)
{
    OWNED_CONTROL_REPLY struct control_reply reply = {0};
    if (!operator_ask(invocation, &(struct control_request){OPERATION_STANDING}, &reply, error))
        return -1;
    list_each (approval, &reply.standing) {
        if (wants_json(invocation))
            print_json(schema_to_json(&standing_schema, approval));
        else
            print_line(stdout, "%s  %s  for %s  %s  %s %s", approval->id,
                       actor_label(&approval->actor).text,
                       user_label((uid_t)approval->proposer).text,
                       approval->saved ? "saved" : "until the gate stops",
                       approval->prefix ? "commands that start with" : "exactly",
                       approval->prefix ?: approval->name);
        if (approval->suspended && !wants_json(invocation))
            print_line(stdout, "    not in force, as this gate has %s", approval->suspended);
    }
    return 0;
}

const struct command command_standing = {
    .name = "standing",
    .summary = "List the standing approvals",
    .options = &format_options_schema,
    .run = standing,
};

static bool reset(const struct invocation *invocation, struct error *error)
{
    OWNED_SOURCE struct log_source source = NO_SOURCE;
    if (!log_source_open(&source, invocation->dir, error))
        return false;
    return operator_ask(invocation, &(struct control_request){OPERATION_RESET}, NULL, error) ||
           (error->number == ECONNREFUSED && gate_reset_stopped(source.path, error));
}

static int run_reset(const struct invocation *invocation, struct error *error)
{
    if (!reset(invocation, error))
        return -1;
    print_line(stdout, "Scratch is empty.");
    return 0;
}

const struct command command_reset = {
    .name = "reset",
    .summary = "Throw away all that scripts have written to --scratch folders",
    .run = run_reset,
};

static int run_expose(const struct invocation *invocation, struct error *error)
{
    OWNED_STRINGS struct strings paths = {0};
    OWNED_CONTROL_REPLY struct control_reply reply = {0};
    OWNED_MEMORY char *here = get_current_dir_name();
    list_each (given, &invocation->operands) {
        OWNED_MEMORY char *path = text_copy(*given);
        if (!settings_anchor(&path, "expose", here ?: "", error))
            return -1;
        strings_add_owned(&paths, take(path));
    }
    if (!operator_ask(invocation, &(struct control_request){OPERATION_EXPOSE, .paths = paths},
                      &reply, error))
        return -1;
    list_each (path, &reply.paths)
        print_line(stdout, "exposed %s", *path);
    return 0;
}

const struct command command_expose = {
    .name = "expose",
    .operands = "PATH...",
    .summary = "Let scripts and running sessions read a host path, until the gate stops",
    .run = run_expose,
};
