#include <errno.h>

#include "engine/base/clock.h"
#include "engine/gate/gate.h"
#include "tui/cli/log_source.h"
#include "tui/cli/operator.h"
#include "tui/export/verdict.h"
#include "tui/render.h"

struct prune_options {
    char *older_than;
    bool json;
};

static const struct schema prune_schema = SCHEMA(prune_options,
    FIELD(prune_options, older_than, FIELD_STRING, .value_name = "AGE",
          .help = "an age such as 90d, or a date"),
    FIELD(prune_options, json, FIELD_BOOL, .help = "print JSON"));

static bool prune(const struct invocation *invocation, int64_t before, int64_t *removed,
                  struct error *error)
{
    OWNED_SOURCE struct log_source source = NO_SOURCE;
    OWNED_CONTROL_REPLY struct control_reply answer = {0};
    struct control_request order = {.operation = OPERATION_PRUNE, .before = before};
    if (!log_source_open(&source, invocation->dir, error))
        return false;
    if (!operator_ask(invocation, &order, &answer, NULL, error))
        return error->number == ECONNREFUSED &&
               gate_prune_stopped(source.path, before, removed, error);
    *removed = answer.count;
    return true;
}

static int run(const struct invocation *invocation, struct error *error)
{
    const struct prune_options *options = invocation->options;
    int64_t before = 0;
    int64_t removed = 0;
    if (!options->older_than) {
        error_format(error, "say how old, as in `signoff log prune --older-than 90d`");
        return -1;
    }
    if (!log_parse_time(options->older_than, &before, error))
        return -1;
    if (before > clock_now()) {
        error_format(error, "%s is in the future", options->older_than);
        return -1;
    }
    if (!prune(invocation, before, &removed, error))
        return -1;
    if (options->json)
        print_json(json_pack("{sI ss}", "removed", (json_int_t)removed, "before",
                             clock_label(before).text));
    else
        print_line(stdout, "Pruned %s from before %s.", count_label(removed, "blob").text,
                   log_time_label(before).text);
    return 0;
}

const struct command command_log_prune = {
    .name = "log prune",
    .summary = "Remove old blobs, and record that they were removed",
    .details = "Removes the scripts, output and inputs of over 4 KiB that only old, finished\n"
               "proposals name; their hashes stay in the log, which still verifies. Changes that\n"
               "were kept before then can no longer be undone.",
    .options = &prune_schema,
    .run = run,
};
