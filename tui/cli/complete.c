/* Completion for every shell, from the commands' own descriptors. */
#include <inttypes.h>
#include <string.h>

#include "tui/cli/command.h"
#include "tui/cli/operator.h"
#include "tui/phrase.h"
#include "tui/render.h"

struct completion {
    const char *start; /* of the word being typed */
    size_t offers;
};

static void offer(struct completion *completion, const char *word, const char *meaning)
{
    if (!*word || !text_starts(word, completion->start))
        return;
    printf("%s\t", word);
    print_line(stdout, "%s", meaning ?: "");
    completion->offers++;
}

static void offer_subcommands(struct completion *completion, const struct command *command)
{
    for (const struct command *const *other = commands; *other; other++) {
        const char *rest = command_below(command, *other);
        if (rest && !strchr(rest, ' '))
            offer(completion, rest, (*other)->summary);
    }
}

static void offer_ids(struct completion *completion, const char *dir)
{
    OWNED_CONTROL_REPLY struct control_reply reply = {0};
    struct error ignored;
    operator_ask(&(struct invocation){.dir = dir}, &(struct control_request){OPERATION_LIST},
                 &reply, &ignored);
    list_each (row, &reply.rows) {
        if (*completion->start || !status_is_final(row->status))
            offer(completion, row->id, row->name);
    }
}

/* A proposer chose the name, and shells put what is offered on the command line unquoted. */
static bool is_plain_word(const char *word)
{
    OWNED_BUFFER struct buffer quoted = {0};
    text_add_quoted(&quoted, word);
    return text_equal(quoted.data, word) && *word != '-';
}

static void offer_parts(struct completion *completion, const struct session_status *status,
                        const char *operand)
{
    list_each (process, &status->processes)
        if (text_starts(operand, "PID"))
            offer(completion, phrase("%" PRId64, process->pid).text, process->command_line);
    list_each (port, &status->ports)
        if (text_starts(operand, "PORT"))
            offer(completion, phrase("%" PRId64, port->port).text, NULL);
}

/* The sessions, or once `previous` names one, its processes or ports. */
static void offer_sessions(struct completion *completion, const char *dir, const char *previous,
                           const char *next_operand)
{
    OWNED_CONTROL_REPLY struct control_reply reply = {0};
    struct error ignored;
    operator_ask(&(struct invocation){.dir = dir}, &(struct control_request){OPERATION_SESSIONS},
                 &reply, &ignored);
    list_each (session, &reply.sessions) {
        if (text_equal(session->id, previous)) {
            offer_parts(completion, &session->status, next_operand);
            return;
        }
    }
    list_each (session, &reply.sessions)
        if (is_plain_word(session->id))
            offer(completion, session->id, session->agent);
}

/* Operands spelled as in "claude|codex|gemini" are a choice. */
static void offer_operands(struct completion *completion, const struct command *command,
                           const char *dir, const char *previous)
{
    OWNED_MEMORY char *operands = text_copy(command->operands ?: "");
    if (text_starts(operands, "ID"))
        offer_ids(completion, dir);
    if (text_starts(operands, "SESSION"))
        offer_sessions(completion, dir, previous, (strchr(operands, ' ') ?: " ") + 1);
    for (char *rest = operands, *word; (word = strsep(&rest, "[|]"));) {
        if (!word[strspn(word, "abcdefghijklmnopqrstuvwxyz")])
            offer(completion, word, NULL);
    }
}

/* Was the word before this one an option that takes a value? */
static bool offer_values(struct completion *completion, const struct options *options,
                         const char *previous)
{
    list_each (option, options) {
        if (option->type == FIELD_BOOL || !text_starts(previous, "--") ||
            !text_equal(previous + 2, option_name(option).text))
            continue;
        for (const char *const *choice = option->choices; choice && *choice; choice++)
            offer(completion, *choice, NULL);
        return true;
    }
    return false;
}

static void offer_options(struct completion *completion, const struct options *options)
{
    list_each (option, options) {
        OWNED_MEMORY char *word = text_format("--%s", option_name(option).text);
        offer(completion, word, option->help);
    }
}

static int run(const struct invocation *invocation, UNUSED struct error *error)
{
    OWNED_STRINGS struct strings before = {0};
    const char *dir = NULL;
    list_each (word, &invocation->operands) {
        if (word[1])
            strings_add(&before, *word);
        if (word[1] && text_equal(*word, "--dir"))
            dir = word[1];
    }
    struct completion completion = {invocation->operands.items[before.count]};
    char **words = before.items ?: (char *[]){NULL};
    int count = (int)before.count;
    const struct command *command = command_take(&words, &count);
    struct options options = options_of(command);
    bool is_value = count > 0 && offer_values(&completion, &options, words[count - 1]);
    if (!is_value && *completion.start == '-') {
        offer_options(&completion, &options);
    } else if (!is_value) {
        offer_subcommands(&completion, command);
        offer_operands(&completion, command, dir, count > 0 ? words[count - 1] : NULL);
    }
    free(options.items);
    return completion.offers == 0;
}

const struct command command_complete = {
    .name = "complete",
    .operands = "-- WORD...",
    .summary = "Print what could complete the last word (for shells)",
    .run = run,
};
