/* Runs in the scanner's process: confines it, compiles the rules, and scans what it is sent. */
#include "engine/scan/scanner.h"

#include <fcntl.h>

#include "engine/base/confine.h"
#include "engine/base/file.h"
#include "engine/base/map.h"
#include "engine/base/message.h"
#include "engine/scan/rules/rules.h"

const struct schema scanner_text_schema = SCHEMA(scanner_text,
    FIELD(scanner_text, text, FIELD_STRING, .required = true));

const struct schema scan_request_schema = SCHEMA(scan_request,
    FIELD(scan_request, language, FIELD_CHOICE, .choices = language_names),
    FIELD(scan_request, workspace, FIELD_STRING),
    FIELD(scan_request, start, FIELD_STRING));

const struct schema scan_report_schema = SCHEMA(scan_report,
    FIELD(scan_report, language, FIELD_CHOICE, .choices = language_names),
    FIELD(scan_report, flags, FIELD_LIST, .schema = &flag_schema),
    FIELD(scan_report, prefixes, FIELD_STRINGS));

static const struct confine_rule system_calls[] = {
    {SYS_mmap}, /* also executable, for PCRE2's JIT, on which the limit of processor time counts */
    /* A long message travels in a file in memory. */
    {SYS_memfd_create},
    {SYS_lseek},
    {SYS_fcntl, {CONFINE_EQUALS(1, F_GET_SEALS)}},
};

static const struct confinement confinement = {
    .name = SCANNER_PROCESS,
    .rules = system_calls,
    .rule_count = COUNT_OF(system_calls),
    .memory_limit = 2ULL << 30,
    .descriptor_limit = 8,
    .file_size_limit = SCANNER_MESSAGE_LIMIT,
};

struct questions {
    struct map answers; /* by path */
    size_t count;
};

/* Each path is asked about once. Without an answer, as past the limit, it counts as unseen. */
static bool ask_engine(void *context, const char *path)
{
    static bool answers[] = {false, true};
    struct questions *questions = context;
    const bool *known = map_get(&questions->answers, path);
    if (known || questions->count++ >= SCANNER_QUESTION_LIMIT)
        return !known || *known;
    struct error error;
    OWNED_MESSAGE struct message answer = {.fds = {-1, -1, -1}};
    bool unseen = !message_send(CONFINE_PARENT_FD, SCANNER_QUESTION, &scanner_text_schema,
                                &(struct scanner_text){(char *)path}, NULL, &error) ||
                  !message_receive(CONFINE_PARENT_FD, 0, &answer, &error) ||
                  answer.kind != SCANNER_SEEN;
    map_set(&questions->answers, path, &answers[unseen]);
    return unseen;
}

/* After a failure the process exits, so only success frees everything. */
static bool serve_scan(struct rules *rules, struct error *error)
{
    OWNED_MESSAGE struct message message = {.fds = {-1, -1, -1}};
    OWNED_BUFFER struct buffer code = {0};
    struct scan_request request = {0};
    if (!message_receive(CONFINE_PARENT_FD, SIZE_MAX, &message, error) ||
        !message_read(&message, &scan_request_schema, &request, error) ||
        !fd_read_all(message.fds[0], SIZE_MAX, &code, error))
        return false;
    struct questions questions = {0};
    struct scan_report report = {request.language ?: language_guess(code.data, code.size)};
    struct scan_input input = {code.data,
                               code.size,
                               report.language,
                               request.workspace,
                               request.start,
                               .is_unseen = ask_engine,
                               .context = &questions};
    scan(rules, &input, &report.flags);
    scan_prefixes(&input, &report.prefixes);
    bool sent = message_send(CONFINE_PARENT_FD, SCANNER_REPORT, &scan_report_schema, &report, NULL,
                             error);
    map_free(&questions.answers);
    schema_free(&scan_request_schema, &request);
    schema_free(&scan_report_schema, &report);
    return sent;
}

static struct rules *start(struct error *error)
{
    json_object_seed(0); /* reads /dev/urandom, so it comes before the confinement */
    bool confined = confine_self(&confinement, error);
    /* Taken even after a failure: a message left unread would keep the cause from the engine. */
    OWNED_MESSAGE struct message message = {.fds = {-1, -1, -1}};
    struct rule_sources sources = {0};
    if (!message_receive(CONFINE_PARENT_FD, SIZE_MAX, &message, error) || !confined ||
        !message_read(&message, &rule_sources_schema, &sources, error))
        return NULL;
    struct rules *rules = rules_compile(&sources, error);
    schema_free(&rule_sources_schema, &sources);
    return rules;
}

int scanner_main(void)
{
    struct error error = {0};
    struct rules *rules = start(&error);
    bool well = rules && message_send(CONFINE_PARENT_FD, SCANNER_READY, &scanner_text_schema,
                                      &(struct scanner_text){rules->digest.hex}, NULL, &error);
    while (well)
        well = serve_scan(rules, &error);
    message_send_failure(CONFINE_PARENT_FD, &error);
    _exit(EXIT_BROKEN);
}
