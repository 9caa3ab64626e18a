#include "engine/audit/verify.h"
#include "tui/cli/log_source.h"
#include "tui/export/verdict.h"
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

static int run(const struct invocation *invocation, struct error *error)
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
    .most_operands = 1,
    .run = run,
};
