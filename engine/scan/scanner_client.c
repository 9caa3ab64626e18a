/* Runs in the engine: starts the scanner's process, sends it scripts, and checks its answers. */
#include "engine/scan/scanner.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "engine/base/clock.h"
#include "engine/base/confine.h"
#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/base/message.h"
#include "engine/scan/rules/sources.h"

/* In milliseconds. A scan limits its own processor time to far less, so these only catch a hang. */
enum { START_DEADLINE = 30000, SCAN_DEADLINE = 5000, BYTES_PER_MILLISECOND = 100 };

struct scanner {
    struct rule_sources sources; /* as first read, so that every process has the same rules */
    struct scanner_text digest;
    pid_t owner; /* the process that `child` serves */
    pid_t child; /* or 0 */
    int socket;
};

/* Returns the wait status. */
static int stop(struct scanner *scanner)
{
    int status = 0;
    if (scanner->child) {
        kill(scanner->child, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(scanner->child, &status, 0));
        scanner->child = 0;
        fd_close(&scanner->socket);
    }
    return status;
}

/* Stops the process after any failure, as it may be in the middle of an exchange. */
static bool fail(struct scanner *scanner, struct error *error)
{
    int status = stop(scanner);
    if (error->number == EPIPE || error->number == ECONNRESET)
        error_format(error, "the scanner died (%s %d)", WIFSIGNALED(status) ? "signal" : "status",
                     WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    return false;
}

static bool is_readable(int socket, int64_t deadline)
{
    struct pollfd wanted = {socket, POLLIN};
    int64_t left = deadline - clock_steady();
    return TEMP_FAILURE_RETRY(poll(&wanted, 1, left > 0 ? (int)left : 0)) > 0;
}

/* Reads a report, or else the text of any other message. Returns its kind, or -1. */
static int receive(const struct scanner *scanner, int64_t deadline, struct scanner_text *text,
                   struct scan_report *report, struct error *error)
{
    if (!is_readable(scanner->socket, deadline)) {
        error_format(error, "the scanner did not answer in time");
        return -1;
    }
    OWNED_MESSAGE struct message message;
    if (!message_receive(scanner->socket, SCANNER_MESSAGE_LIMIT, &message, error))
        return -1;
    bool read = report && message.kind == SCANNER_REPORT
                    ? message_read(&message, &scan_report_schema, report, error)
                    : message_read(&message, &scanner_text_schema, text, error);
    return read || error_wrap(error, "the scanner's answer") ? message.kind : -1;
}

static bool start(struct scanner *scanner, struct error *error)
{
    pid_t child = confine_start(SCANNER_PROCESS, &scanner->socket, error);
    if (child < 0)
        return false;
    scanner->child = child;
    fd_set_nonblocking(scanner->socket); /* or one that reads nothing could stall a send */
    if (!message_send(scanner->socket, SCANNER_RULES, &rule_sources_schema, &scanner->sources, NULL,
                      error))
        return false;
    int kind = receive(scanner, clock_steady() + START_DEADLINE, &scanner->digest, NULL, error);
    return kind >= 0 && ((kind == SCANNER_READY && hash_is_valid(scanner->digest.text)) ||
                         error_set(error, "the scanner gave no digest of its rules"));
}

/* The log and the console use a flag's place as an index into the script. */
static bool fits_script(const struct scan_report *report, const struct scan_input *input)
{
    int64_t size = (int64_t)input->size;
    int64_t lines = 1;
    for (size_t at = 0; report->flags.count && at < input->size; at++)
        lines += input->code[at] == '\n';
    list_each (flag, &report->flags) {
        if (flag->offset < 0 || flag->length < 1 || flag->length > size - flag->offset ||
            flag->line < 1 || flag->line > lines || flag->column < 1 ||
            flag->column > flag->offset + 1 || flag->severity == SEVERITY_NONE)
            return false;
    }
    return report->language && (!input->language || report->language == input->language) &&
           report->prefixes.count <= (language_is_shell(report->language) ? input->size : 0);
}

static bool exchange(const struct scanner *scanner, const struct scan_input *input,
                     struct scan_report *report, struct error *error)
{
    struct scan_request request = {input->language, (char *)input->workspace, (char *)input->start};
    OWNED_FD int code = fd_from_bytes(input->code, input->size, error);
    if (code < 0 || !message_send(scanner->socket, SCANNER_SCAN, &scan_request_schema, &request,
                                  FDS(code, -1, -1), error))
        return false;
    int64_t deadline = clock_steady() + SCAN_DEADLINE +
                       (int64_t)input->size / BYTES_PER_MILLISECOND;
    for (int questions = 0;; questions++) {
        struct scanner_text question = {0};
        int kind = receive(scanner, deadline, &question, report, error);
        OWNED_MEMORY char *path = question.text;
        if (kind < 0)
            return false;
        if (kind == SCANNER_REPORT)
            return fits_script(report, input) ||
                   error_set(error, "the scanner's report does not fit the script");
        if (kind != SCANNER_QUESTION || questions == SCANNER_QUESTION_LIMIT)
            return error_set(error, "the scanner spoke out of turn");
        bool unseen = input->is_unseen && input->is_unseen(input->context, path);
        if (!message_send(scanner->socket, unseen ? SCANNER_UNSEEN : SCANNER_SEEN, NULL, NULL, NULL,
                          error))
            return false;
    }
}

bool scanner_scan(struct scanner *scanner, const struct scan_input *input,
                  struct scan_report *report, struct error *error)
{
    bool forked = scanner->owner != getpid();
    if (forked) /* the parent goes on using its own */
        scanner->child = 0;
    else if (scanner->child && is_readable(scanner->socket, 0)) /* it died while idle */
        stop(scanner);
    bool scanned = ((scanner->child || start(scanner, error)) &&
                    exchange(scanner, input, report, error)) ||
                   fail(scanner, error);
    if (forked)
        stop(scanner);
    if (!scanned)
        schema_free(&scan_report_schema, report);
    return scanned || error_wrap(error, "cannot scan the script");
}

struct scanner *scanner_open(const struct rule_settings *settings,
                             const struct strings *policy_names, struct error *error)
{
    struct scanner *scanner = NEW(struct scanner);
    scanner->owner = getpid();
    strings_add_all(&scanner->sources.policy_names, policy_names);
    if (!rule_sources_read(settings, &scanner->sources, error) ||
        !(start(scanner, error) || fail(scanner, error)))
        scanner_close(take(scanner));
    return scanner;
}

void scanner_close(struct scanner *scanner)
{
    if (!scanner)
        return;
    stop(scanner);
    schema_free(&rule_sources_schema, &scanner->sources);
    free(scanner->digest.text);
    free(scanner);
}

const char *scanner_digest(const struct scanner *scanner)
{
    return scanner->digest.text;
}
