#include <errno.h>

#include "tui/cli/log_source.h"
#include "tui/cli/operator.h"
#include "tui/render.h"

static bool note_record(void *checkpoint, const struct record *record, struct error *error UNUSED)
{
    *(struct checkpoint *)checkpoint = record_checkpoint(record);
    return true;
}

/* The log is synced, as a checkpoint of a record that a power cut then took would cry wolf. */
static bool read_checkpoint(int log, struct checkpoint *checkpoint, struct error *error)
{
    OWNED_READER struct reader reader = {.log = log};
    if (!reader_seek_last(&reader, 1, error) ||
        !reader_each(&reader, note_record, checkpoint, error))
        return false;
    return fdatasync(log) == 0 || errno == EROFS || errno == EINVAL ||
           error_system(error, "cannot sync " AUDIT_FILE);
}

static int run(const struct invocation *invocation, struct error *error)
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
    .run = run,
};
