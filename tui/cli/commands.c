#include "tui/cli/command.h"

#include <string.h>

extern const struct command command_console __attribute__((weak));
extern const struct command command_serve __attribute__((weak));
extern const struct command command_submit __attribute__((weak));
extern const struct command command_wait __attribute__((weak));
extern const struct command command_withdraw __attribute__((weak));
extern const struct command command_info __attribute__((weak));
extern const struct command command_list __attribute__((weak));
extern const struct command command_show __attribute__((weak));
extern const struct command command_approve __attribute__((weak));
extern const struct command command_reject __attribute__((weak));
extern const struct command command_edit __attribute__((weak));
extern const struct command command_stop __attribute__((weak));
extern const struct command command_keep __attribute__((weak));
extern const struct command command_discard __attribute__((weak));
extern const struct command command_undo __attribute__((weak));
extern const struct command command_hidden __attribute__((weak));
extern const struct command command_standing __attribute__((weak));
extern const struct command command_revoke __attribute__((weak));
extern const struct command command_reset __attribute__((weak));
extern const struct command command_scan __attribute__((weak));
extern const struct command command_rules __attribute__((weak));
extern const struct command command_rules_test __attribute__((weak));
extern const struct command command_log __attribute__((weak));
extern const struct command command_log_verify __attribute__((weak));
extern const struct command command_log_checkpoint __attribute__((weak));
extern const struct command command_log_export __attribute__((weak));
extern const struct command command_log_prune __attribute__((weak));
extern const struct command command_mcp __attribute__((weak));
extern const struct command command_hook __attribute__((weak));
extern const struct command command_setup __attribute__((weak));
extern const struct command command_doctor __attribute__((weak));
extern const struct command command_demo __attribute__((weak));
extern const struct command command_complete;
extern const struct command command_worker __attribute__((weak));

const struct command *commands[] = {
    &command_console,
    &command_serve,
    &command_submit,
    &command_wait,
    &command_withdraw,
    &command_info,
    &command_list,
    &command_show,
    &command_approve,
    &command_reject,
    &command_edit,
    &command_stop,
    &command_keep,
    &command_discard,
    &command_undo,
    &command_hidden,
    &command_standing,
    &command_revoke,
    &command_reset,
    &command_scan,
    &command_rules,
    &command_rules_test,
    &command_log,
    &command_log_verify,
    &command_log_checkpoint,
    &command_log_export,
    &command_log_prune,
    &command_mcp,
    &command_hook,
    &command_setup,
    &command_doctor,
    &command_demo,
    &command_worker,
    &command_complete,
    NULL,
};

/* Leaves out the commands that this build lacks. */
__attribute__((constructor)) static void close_gaps(void)
{
    const struct command *volatile *table = commands;
    size_t kept = 0;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (table[i])
            table[kept++] = table[i];
    }
    table[kept] = NULL;
}

/* How many of the words spell the command's name, or -1 if they do not. */
static int name_length(const struct command *command, char **words)
{
    int count = 0;
    for (const char *name = command->name; *name; name += *name == ' ', count++) {
        size_t size = strcspn(name, " ");
        if (!words[count] || strlen(words[count]) != size || strncmp(words[count], name, size) != 0)
            return -1;
        name += size;
    }
    return count;
}

const struct command *command_take(char ***words, int *count)
{
    char **first = *words;
    int before =
        *count > 1 && text_equal(*first, "--dir") ? 2 : *count && text_starts(*first, "--dir=");
    const struct command *found = commands[0];
    int longest = 0;
    for (const struct command *const *command = commands; *command; command++) {
        int length = name_length(*command, first + before);
        if (length > longest) {
            found = *command;
            longest = length;
        }
    }
    for (int i = before; i-- > 0;) {
        char *word = first[i];
        first[i] = first[i + longest];
        first[i + longest] = word;
    }
    *words += longest;
    *count -= longest;
    return found;
}

const char *command_below(const struct command *command, const struct command *other)
{
    size_t size = strlen(command->name);
    if (other == command || !text_starts(other->name, command->name))
        return NULL;
    return size == 0 ? other->name : other->name[size] == ' ' ? other->name + size + 1 : NULL;
}
