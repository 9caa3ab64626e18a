/*
 * The bytes as what a worker or an engine sends: framed by a channel, then read by each message's
 * reader. An outcome that is accepted is within its limits, and is accepted again when sent on. A
 * piece of a session's files is applied to a draft, and must change nothing beside it.
 */
#include <assert.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "engine/base/file.h"
#include "engine/sandbox/remote/replica.h"
#include "engine/sandbox/remote/tunnel.h"
#include "tests/fuzz/fuzz.h"

static const struct limits limits = {.output = 16};

struct fuzzed_end {
    struct loop *loop;
    struct tunnels *tunnels;
};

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

static void check_status(const json_t *message)
{
    struct session_status status = {0};
    struct error error;
    if (wire_read_status(message, &status, &error)) {
        list_each (process, &status.processes)
            assert(process->pid > 0 && process->command_line);
        list_each (port, &status.ports)
            assert(port->port > 0 && port->port < 65536 && port->forwarded_to == 0);
    }
    schema_free(&session_status_schema, &status);
}

/* The draft has a link to the folder that it lies in. */
static void check_piece(int bundle)
{
    char top[] = "/tmp/signoff-fuzz-XXXXXX";
    struct error error;
    assert(mkdtemp(top));
    OWNED_MEMORY char *root = path_join(top, "draft");
    OWNED_FD int draft = folder_ensure(AT_FDCWD, root, 0700, &error);
    assert(symlinkat("..", draft, "a") == 0);
    OWNED_FD int after = fd_from_bytes(NULL, 0, &error);
    struct replica_step step = {root, .before = -1, after, bundle, .outgoing = -1};
    struct replica_report report = {0};
    replica_advance(&step, &report, &error);
    schema_free(&replica_report_schema, &report);
    assert(folder_remove(AT_FDCWD, root, &error) && rmdir(top) == 0);
}

static void check_item(struct tunnels *tunnels, const json_t *message)
{
    enum wire_type type = wire_type_of(message);
    struct wire_item item = {0};
    struct error error;
    if (schema_from_json(&wire_item_schema, message, &item, &error) &&
        (type == WIRE_DATA || type == WIRE_PASSED || type == WIRE_RESET))
        tunnels_receive(tunnels, type, &item, &error);
    schema_free(&wire_item_schema, &item);
}

static void read_as(const struct schema *schema, const json_t *message)
{
    OWNED_MEMORY void *value = must_allocate(1, schema->size);
    struct error error;
    schema_from_json(schema, message, value, &error);
    schema_free(schema, value);
}

static void on_message(void *context, const json_t *message, int attachment)
{
    const struct fuzzed_end *end = context;
    struct error error;
    OWNED_FD int bundle = -1;
    assert(!wire_check_hello(message, "peer", &error) || wire_type_of(message) == WIRE_HELLO);
    if (wire_keep_bundle(attachment, &bundle, &error))
        wire_check_written(bundle, &(struct strings){(char *[]){"a", NULL}, 1}, &error);
    check_outcome(message);
    check_status(message);
    check_item(end->tunnels, message);
    if (attachment >= 0 && wire_type_of(message) == WIRE_CHANGES)
        check_piece(attachment);
    read_as(&wire_changes_schema, message);
    read_as(&wire_session_schema, message);
    read_as(&wire_command_schema, message);
    read_as(&wire_job_schema, message);
}

static void on_close(void *end, UNUSED const struct error *error)
{
    loop_stop(((struct fuzzed_end *)end)->loop);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    struct loop *loop = loop_new(&error);
    struct fuzzed_end end = {loop};
    struct channel_setup setup = {
        .input = fd_from_bytes(data, size, &error),
        .output = -1,
        .line_limit = 3000,
        .attachment_limit = 1000,
        .on_message = on_message,
        .on_close = on_close,
        .context = &end,
    };
    struct channel *channel = channel_new(loop, &setup);
    struct channel *replies = channel_new(
        loop, &(struct channel_setup){-1, open("/dev/null", O_WRONLY | O_CLOEXEC),
                                      .on_close = on_close, .context = &end});
    int pair[2];
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    end.tunnels = tunnels_new(loop, replies);
    tunnels_add(end.tunnels, 1, pair[0]);
    loop_run(loop);
    tunnels_free(end.tunnels);
    close(pair[1]);
    channel_free(replies);
    channel_free(channel);
    loop_free(loop);
    return 0;
}
