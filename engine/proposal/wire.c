#include "engine/proposal/wire.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

const char *const wire_endings[] = {WIRE_REPLY, WIRE_BODY, WIRE_INPUTS, NULL};

static const char *const request_kind_names[] = {"propose", "wait",      "withdraw", "defer",
                                                 "input",   "interrupt", NULL};
static const char *const stdin_state_names[] = {"", "idle", "live", NULL};

const struct schema envelope_schema = SCHEMA(envelope,
    FIELD(envelope, version, FIELD_NUMBER, .required = true),
    FIELD(envelope, kind, FIELD_CHOICE, .choices = request_kind_names),
    FIELD(envelope, detached, FIELD_BOOL),
    FIELD(envelope, wants_files, FIELD_BOOL),
    FIELD(envelope, claims, FIELD_BOOL),
    FIELD(envelope, wants_progress, FIELD_BOOL),
    FIELD(envelope, relays, FIELD_BOOL),
    FIELD(envelope, stdin_state, FIELD_CHOICE, .choices = stdin_state_names),
    FIELD(envelope, has_inputs, FIELD_BOOL),
    FIELD(envelope, sent_at, FIELD_NUMBER),
    FIELD(envelope, proposal, FIELD_INLINE, .schema = &proposal_schema));

const struct schema reply_schema = SCHEMA(reply,
    FIELD(reply, refusal, FIELD_STRING),
    FIELD(reply, last, FIELD_BOOL),
    FIELD(reply, result, FIELD_INLINE, .schema = &result_schema));

bool wire_is_request_file(const char *name)
{
    return strspn(name, TOKEN_DIGITS) == TOKEN_LENGTH &&
           text_index(wire_endings, name + TOKEN_LENGTH) >= 0;
}

static size_t count_values(const char *data, size_t size)
{
    size_t count = 0;
    bool in_string = false;
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '\\')
            i++;
        else if (data[i] == '"')
            in_string = !in_string;
        else if (!in_string && (data[i] == ',' || data[i] == '{' || data[i] == '['))
            count++;
    }
    return count;
}

bool wire_check_values(const char *data, size_t size, struct error *error)
{
    return count_values(data, size) <= JSON_VALUES_LIMIT ||
           error_set(error, "the JSON holds more than the limit of %d values", JSON_VALUES_LIMIT);
}

json_t *wire_parse(const char *data, size_t size, struct error *error)
{
    return wire_check_values(data, size, error) ? json_parse_object(data, size, error) : NULL;
}

enum { SPARE_COUNT = 8 };

static struct label spare_name(unsigned number)
{
    struct label name;
    snprintf(name.text, sizeof(name.text), ".spare-%u", number % SPARE_COUNT);
    return name;
}

void spares_stock(int folder)
{
    for (unsigned i = 0; i < SPARE_COUNT; i++)
        mkfifoat(folder, spare_name(i).text, REPLY_MODE_BIT | 0600);
}

bool spare_return(int folder, const char *name)
{
    for (unsigned i = 0; i < SPARE_COUNT; i++)
        if (renameat2(folder, name, folder, spare_name(i).text, RENAME_NOREPLACE) == 0)
            return true;
    return false;
}

/* A pipe that nobody has open is empty, and under its secret name nobody else can open it. */
static int open_if_idle(const char *path)
{
    OWNED_FD int writer = open(path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    OWNED_FD int reader = writer < 0 && errno == ENXIO ? open(path, PIPE_READ_FLAGS) : -1;
    struct stat status;
    char byte;
    bool is_idle = reader >= 0 && fstat(reader, &status) == 0 && status.st_uid == geteuid() &&
                   status.st_nlink == 1 && read(reader, &byte, 1) == 0;
    return is_idle ? take_fd(&reader) : -1;
}

int spare_claim(const char *folder, const char *path)
{
    /* Proposers start at different places, as the last one returned may still be in use. */
    unsigned first = (unsigned)getpid();
    for (unsigned i = 0; i < SPARE_COUNT; i++) {
        OWNED_MEMORY char *spare = text_format("%s/%s", folder, spare_name(first + i).text);
        if (rename(spare, path) < 0)
            continue;
        int reader = open_if_idle(path);
        if (reader < 0)
            unlink(path);
        return reader;
    }
    return -1;
}
