/* The subcommands that look after the hash chain and its blobs: verify, checkpoint and prune. */
#include <errno.h>

#include "engine/audit/verify.h"
#include "engine/base/clock.h"
#include "engine/gate/gate.h"
#include "tui/cli/log/source.h"
#include "tui/cli/operator.h"
#include "tui/export/verdict.h"
#include "tui/phrase.h"
#include "tui/render.h"

struct verify_options {
    char *expect;
    bool json;
};

static const struct schema verify_schema = SCHEMA(verify_options,
    FIELD(verify_options, expect, FIELD_STRING, .value_name = "CHECKPOINT",
          .help = "a checkpoint that was kept elsewhere; the log must hold it"),
    FIELD(verify_options, json, FIELD_BOOL, .help = "print the verdict as JSON"));

static json_t *number_or_null(int64_t number, bool known)
{
    return known ? json_integer(number) : json_null();
}

static void print_verdict_json(const struct verdict *verdict, const struct checkpoint *expected)
{
    bool good = verdict_is_good(verdict);
    OWNED_MEMORY char *head = checkpoint_text(&verdict->head);
    print_json(json_pack(
        "{sb so so sI sI sI sI sI so ss?}", "ok", good, "bad_record",
        number_or_null(verdict->bad_record, verdict->bad_record > 0), "fault",
        json_text(good ? NULL : verdict->fault.text), "records", (json_int_t)verdict->head.seq,
        "blobs", (json_int_t)verdict->blobs, "pruned", (json_int_t)verdict->pruned, "torn_bytes",
        (json_int_t)verdict->torn_bytes, "recoveries", (json_int_t)verdict->recoveries,
        "anchored_at", number_or_null(expected ? expected->seq : 0, good && expected), "checkpoint",
        good ? head : NULL));
}

static int run_verify(const struct invocation *invocation, struct error *error)
{
    const struct verify_options *options = invocation->options;
    const char *dir = invocation->operands.count ? invocation->operands.items[0] : invocation->dir;
    OWNED_SOURCE struct log_source source = NO_SOURCE;
    struct checkpoint checkpoint;
    const struct checkpoint *expected = options->expect ? &checkpoint : NULL;
    struct verdict verdict;
    if ((expected && !checkpoint_parse(options->expect, &checkpoint, error)) ||
        !log_source_open(&source, dir, error) ||
        !audit_verify(source.folder, expected, &verdict, error))
        return -1;
    if (options->json) {
        print_verdict_json(&verdict, expected);
    } else {
        OWNED_STRINGS struct strings sentences = verdict_explain(&verdict, expected);
        list_each (sentence, &sentences)
            print_line(stdout, "%s", *sentence);
    }
    return verdict_is_good(&verdict) ? 0 : 1;
}

const struct command command_log_verify = {
    .name = "log verify",
    .operands = "[FOLDER]",
    .summary = "Check the record's hash chain and every blob",
    .details = "FOLDER is an export or a state folder. Exits with 1, naming the first bad record,\n"
               "if anything has been changed. Only --expect catches a cut tail or a log that was\n"
               "rewritten whole.",
    .options = &verify_schema,
    .run = run_verify,
};

/* The log is synced, as a checkpoint of a record that a power cut then took would cry wolf. */
static bool read_checkpoint(int log, struct checkpoint *checkpoint, struct error *error)
{
    OWNED_READER struct reader reader = {.log = log};
    if (!reader_find_head(&reader, checkpoint, error))
        return false;
    return fdatasync(log) == 0 || errno == EROFS || errno == EINVAL ||
           error_system(error, "cannot sync " AUDIT_FILE);
}

static int run_checkpoint(const struct invocation *invocation, struct error *error)
{
    const struct format_options *options = invocation->options;
    OWNED_SOURCE struct log_source source = NO_SOURCE;
    struct checkpoint checkpoint = checkpoint_origin;
    if (!log_source_open(&source, invocation->dir, error) ||
        !read_checkpoint(source.log, &checkpoint, error))
        return -1;
    OWNED_MEMORY char *text = checkpoint_text(&checkpoint);
    if (options->json)
        print_json(json_pack("{ss sI ss}", "checkpoint", text, "seq", (json_int_t)checkpoint.seq,
                             "sha256", checkpoint.hash.hex));
    else
        print_line(stdout, "%s", text);
    return 0;
}

const struct command command_log_checkpoint = {
    .name = "log checkpoint",
    .summary = "Print the last record's number and hash, to keep elsewhere",
    .details = "Keep it where whoever could change the log cannot reach, and later give it to\n"
               "`signoff log verify --expect`.",
    .options = &format_options_schema,
    .run = run_checkpoint,
};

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
    OWNED_CONTROL_REPLY struct control_reply reply = {0};
    struct control_request request = {.operation = OPERATION_PRUNE, .before = before};
    if (!log_source_open(&source, invocation->dir, error))
        return false;
    if (!operator_ask(invocation, &request, &reply, error))
        return error->number == ECONNREFUSED &&
               gate_prune_stopped(source.path, before, removed, error);
    *removed = reply.count;
    return true;
}

static int run_prune(const struct invocation *invocation, struct error *error)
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
        print_line(stdout, "Pruned %s from before %s.", phrase_count(removed, "blob").text,
                   phrase_date(before).text);
    return 0;
}

const struct command command_log_prune = {
    .name = "log prune",
    .summary = "Remove old blobs, and record that they were removed",
    .details = "Removes the scripts, output and inputs of over 4 KiB that only old, finished\n"
               "proposals name; their hashes stay in the log, which still verifies. Changes that\n"
               "were kept before then can no longer be undone.",
    .options = &prune_schema,
    .run = run_prune,
};
