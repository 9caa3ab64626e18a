/* What a gate can list: proposals, hidden paths and standing approvals. */
#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "tui/cli/operator.h"
#include "tui/render.h"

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

static char *standing_of(const struct row *row)
{
    if (row->status == STATUS_HELD)
        return text_format("%lld change%s", (long long)row->change_count,
                           row->change_count == 1 ? "" : "s");
    if (row->status != STATUS_DONE)
        return text_copy("");
    if (row->changes_status != CHANGES_NONE)
        return text_copy(changes_status_names[row->changes_status]);
    return row->stop_reason == STOP_EXIT ? text_format("exit %lld", (long long)row->exit_code)
                                         : text_copy(stop_reason_names[row->stop_reason]);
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
        OWNED_MEMORY char *standing = standing_of(row);
        print_line(stdout, "%-10s %-9s %-11s %-6s %4s  %s%s%s", row->id, status_names[row->status],
                   standing, row->severity ? severity_names[row->severity] : "-",
                   age_label(row->proposed_at).text, row->name, row->agent ? "  from " : "",
                   row->agent ?: "");
    }
}

static bool print_results(struct control_client *link, const struct rows *rows, struct error *error)
{
    list_each (row, rows) {
        OWNED_CONTROL_REPLY struct control_reply answer = {0};
        if (!control_client_ask(link, &(struct control_request){OPERATION_RESULT, row->id}, &answer,
                                NULL, error))
            return false;
        print_json(schema_to_json(&result_schema, &answer.result));
    }
    return true;
}

static int list(const struct invocation *invocation, struct error *error)
{
    OWNED_OPERATOR struct operator_link gate = {0};
    OWNED_CONTROL_REPLY struct control_reply answer = {0};
    if (!operator_connect(&gate, invocation, error) ||
        !control_client_ask(gate.link, &(struct control_request){OPERATION_LIST}, &answer, NULL,
                            error))
        return -1;
    if (wants_json(invocation))
        return print_results(gate.link, &answer.rows, error) ? 0 : -1;
    print_rows(&answer.rows);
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
    OWNED_CONTROL_REPLY struct control_reply answer = {0};
    if (!operator_ask(invocation, &(struct control_request){OPERATION_HIDDEN}, &answer, NULL,
                      error))
        return -1;
    list_each (path, &answer.paths) {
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
    OWNED_CONTROL_REPLY struct control_reply answer = {0};
    if (!operator_ask(invocation, &(struct control_request){OPERATION_STANDING}, &answer, NULL,
                      error))
        return -1;
    list_each (approval, &answer.standing) {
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
