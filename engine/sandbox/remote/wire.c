#include "engine/sandbox/remote/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "engine/base/path.h"
#include "engine/sandbox/overlay.h"

enum {
    EXIT_CODE_LIMIT = 255,
    OBSERVED_LIMIT = 1000,
    NOTE_LIMIT = 100,
    STATUS_LIMIT = 4096, /* processes, and ports */
    VARIABLES_LIMIT = 2 << 20,
    CUT_MARK_ROOM = 1024, /* for the line that stands where output was dropped */
};

static const char *const type_names[] = {
    "hello",      "inputs",  "folder",    "job",  "cancel",  "alive",     "output", "ended",
    "written",    "outcome", "failure",   "open", "changes", "sending",   "run",    "refused",
    "input",      "taken",   "interrupt", "stop", "inspect", "inspected", "finish", "status",
    "background", "note",    "dial",      "data", "passed",  "reset",     NULL,
};

const struct schema wire_job_schema = SCHEMA(wire_job,
    FIELD(wire_job, plan, FIELD_OBJECT, .schema = &sandbox_plan_schema),
    FIELD(wire_job, job, FIELD_OBJECT, .schema = &job_schema, .required = true));

const struct schema wire_session_schema = SCHEMA(wire_session,
    FIELD(wire_session, plan, FIELD_OBJECT, .schema = &sandbox_plan_schema),
    FIELD(wire_session, spec, FIELD_OBJECT, .schema = &session_spec_schema, .required = true));

const struct schema wire_command_schema = SCHEMA(wire_command,
    FIELD(wire_command, id, FIELD_NUMBER),
    FIELD(wire_command, command, FIELD_OBJECT, .schema = &command_spec_schema, .required = true),
    FIELD(wire_command, limits, FIELD_OBJECT, .schema = &limits_schema));

const struct schema wire_changes_schema = SCHEMA(wire_changes,
    FIELD(wire_changes, more, FIELD_BOOL),
    FIELD(wire_changes, wants_back, FIELD_BOOL),
    FIELD(wire_changes, clock, FIELD_NUMBER),
    FIELD(wire_changes, contested, FIELD_STRINGS));

const struct schema wire_item_schema = SCHEMA(wire_item,
    FIELD(wire_item, id, FIELD_NUMBER),
    FIELD(wire_item, number, FIELD_NUMBER),
    FIELD(wire_item, err, FIELD_BOOL),
    FIELD(wire_item, data, FIELD_BYTES));

enum wire_type wire_type_of(const json_t *message)
{
    return (enum wire_type)text_index(type_names, json_member_text(message, "type") ?: "");
}

void wire_send_with(struct channel *channel, enum wire_type type, json_t *body, int attachment)
{
    json_t *message = body ?: json_object();
    json_object_set_new(message, "type", json_string(type_names[type]));
    channel_send(channel, message, attachment);
}

void wire_send(struct channel *channel, enum wire_type type, json_t *body)
{
    wire_send_with(channel, type, body, -1);
}

void wire_send_hello(struct channel *channel)
{
    wire_send(channel, WIRE_HELLO,
              json_pack("{s:i,s:s}", "protocol", WIRE_PROTOCOL, "version", SIGNOFF_VERSION));
}

bool wire_keep_bundle(int attachment, int *place, struct error *error)
{
    if (attachment < 0 || *place >= 0)
        return error_set(error, "files are missing from a message, or came twice");
    *place = fcntl(attachment, F_DUPFD_CLOEXEC, 0);
    return *place >= 0 || error_system(error, "cannot hold the files");
}

bool wire_send_bundle(struct channel *channel, enum wire_type type, int bundle, struct error *error)
{
    int copy = -1;
    if (bundle < 0)
        return true;
    if (!wire_keep_bundle(bundle, &copy, error))
        return false;
    wire_send_with(channel, type, NULL, copy);
    return true;
}

bool wire_check_hello(const json_t *message, const char *peer, struct error *error)
{
    if (wire_type_of(message) != WIRE_HELLO)
        return error_set(error, "the %s did not begin with a greeting", peer);
    json_int_t protocol = json_integer_value(json_object_get(message, "protocol"));
    const char *version = json_member_text(message, "version") ?: "unknown";
    /* The same version, too: a worker would pass over a limit or mask that it does not know. */
    if (protocol != WIRE_PROTOCOL || !text_equal(version, SIGNOFF_VERSION))
        return error_set(error,
                         "version mismatch: the %s is signoff %.40s (protocol %lld) and this is "
                         "%s (protocol %d); install the same version on both machines",
                         peer, version, protocol, SIGNOFF_VERSION, WIRE_PROTOCOL);
    return true;
}

static bool report_is_possible(const struct run_report *report)
{
    bool possible = report->stop_reason != STOP_NONE && report->exit_code >= 0 &&
                    report->exit_code <= EXIT_CODE_LIMIT && report->dropped_bytes >= 0 &&
                    report->wall_ms >= 0 && report->cpu_ms >= 0 && report->peak_memory >= 0 &&
                    report->observed_dropped >= 0 && report->observed.count <= OBSERVED_LIMIT;
    list_each (seen, &report->observed)
        possible = possible && strlen(seen->target) <= WIRE_TEXT_LIMIT && seen->count > 0 &&
                   seen->bytes_sent >= 0 && seen->bytes_received >= 0;
    return possible;
}

static bool shell_state_is_possible(const struct outcome *outcome)
{
    size_t size = 0;
    list_each (variable, &outcome->variables) {
        if (**variable == '=' || !strchr(*variable, '='))
            return false;
        size += strlen(*variable) + 1;
    }
    return size <= VARIABLES_LIMIT &&
           (!outcome->start ||
            (*outcome->start == '/' && strlen(outcome->start) <= WIRE_TEXT_LIMIT));
}

bool wire_read_outcome(const json_t *message, const struct limits *limits, struct outcome *outcome,
                       struct error *error)
{
    if (!schema_from_json(&outcome_schema, message, outcome, error))
        return false;
    size_t output_limit = (size_t)limits->output + CUT_MARK_ROOM;
    if (outcome->out.size > output_limit || outcome->err.size > output_limit)
        return error_set(error, "its output is over the limit");
    bool possible = report_is_possible(&outcome->report) && outcome->notes.count <= NOTE_LIMIT &&
                    shell_state_is_possible(outcome);
    list_each (note, &outcome->notes)
        possible = possible && strlen(*note) <= WIRE_TEXT_LIMIT;
    return possible || error_set(error, "its report is out of range");
}

bool wire_read_status(const json_t *message, struct session_status *status, struct error *error)
{
    if (!schema_from_json(&session_status_schema, message, status, error))
        return false;
    bool possible = status->processes.count <= STATUS_LIMIT && status->ports.count <= STATUS_LIMIT;
    list_each (process, &status->processes)
        possible = possible && process->pid > 0 && process->parent >= 0 && process->memory >= 0 &&
                   process->cpu_ms >= 0 && process->command_line &&
                   strlen(process->command_line) <= WIRE_TEXT_LIMIT;
    list_each (port, &status->ports) {
        possible = possible && port->port > 0 && port->port <= UINT16_MAX && port->pid >= 0;
        port->forwarded_to = 0;
    }
    return possible || error_set(error, "it is out of range");
}

bool wire_pack_folder(const struct job_folder *folder, const struct strings *concealed, int bundle,
                      struct error *error)
{
    OWNED_STRINGS struct strings hidden = {0};
    OWNED_FD int base = job_folder_open(folder, concealed, &hidden, error);
    if (base < 0)
        return false;
    if (bundle_add_visible(&(struct bundle_writer){bundle, WIRE_FOLDER_LIMIT}, base, &hidden,
                           error))
        return true;
    if (error->number != EFBIG)
        return error_wrap(error, "cannot send the workspace");
    return error_set(error,
                     "the workspace's visible files are over %s, the most that travels to a "
                     "worker; leave some out with --hide",
                     size_label(WIRE_FOLDER_LIMIT).text);
}

bool wire_check_written(int bundle, const struct strings *read_only, struct error *error)
{
    OWNED_ENTRIES struct bundle_entries entries = {0};
    if (!bundle_list(bundle, &entries, error))
        return false;
    list_each (entry, &entries)
        list_each (path, read_only) {
            const char *below = path_below(*path, entry->path);
            if (below && (*below || entry->type != FILE_FOLDER))
                return error_set(error, "%.200s is read-only", entry->path);
        }
    return true;
}
