/*
 * The bytes as what a worker or an engine sends: framed by a channel, then read by each message's
 * reader. An outcome that is accepted is within its limits, and is accepted again when sent on.
 */
#include <assert.h>

#include "engine/base/file.h"
#include "engine/sandbox/remote/wire.h"
#include "tests/fuzz/fuzz.h"

static const struct limits limits = {.output = 16};

static void check_outcome(const json_t *message)
{
    struct outcome outcome = {0};
    struct outcome again = {0};
    struct error error;
    if (wire_read_outcome(message, &limits, &outcome, &error)) {
        assert(outcome.report.exit_code >= 0 && outcome.report.exit_code <= 255);
        assert(outcome.out.size < 2048 && outcome.err.size < 2048);
        list_each (seen, &outcome.report.observed)
            assert(seen->target && seen->count > 0);
        OWNED_JSON json_t *resent = schema_to_json(&outcome_schema, &outcome);
        assert(wire_read_outcome(resent, &limits, &again, &error));
        assert(again.out.size == outcome.out.size && again.notes.count == outcome.notes.count);
    }
    schema_free(&outcome_schema, &outcome);
    schema_free(&outcome_schema, &again);
}

static void read_as(const struct schema *schema, const json_t *message)
{
    OWNED_MEMORY void *value = must_allocate(1, schema->size);
    struct error error;
    schema_from_json(schema, message, value, &error);
    schema_free(schema, value);
}

static void on_message(UNUSED void *loop, const json_t *message, int attachment)
{
    struct error error;
    OWNED_FD int bundle = -1;
    assert(!wire_check_hello(message, "peer", &error) || wire_type_of(message) == WIRE_HELLO);
    if (wire_keep_bundle(attachment, &bundle, &error))
        wire_check_written(bundle, &(struct strings){(char *[]){"a", NULL}, 1}, &error);
    check_outcome(message);
    read_as(&wire_item_schema, message);
    read_as(&wire_job_schema, message);
}

static void on_close(void *loop, UNUSED const struct error *error)
{
    loop_stop(loop);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    struct loop *loop = loop_new(&error);
    struct channel_setup setup = {
        .input = fd_from_bytes(data, size, &error),
        .output = -1,
        .line_limit = 3000,
        .attachment_limit = 1000,
        .on_message = on_message,
        .on_close = on_close,
        .context = loop,
    };
    struct channel *channel = channel_new(loop, &setup);
    loop_run(loop);
    channel_free(channel);
    loop_free(loop);
    return 0;
}
