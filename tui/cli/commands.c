#include "tui/cli/command.h"

#include <string.h>

extern const struct command command_console;
extern const struct command command_serve;
extern const struct command command_submit;
extern const struct command command_wait;
extern const struct command command_withdraw;
extern const struct command command_info;
extern const struct command command_list;
extern const struct command command_show;
extern const struct command command_approve;
extern const struct command command_reject;
extern const struct command command_edit;
extern const struct command command_stop;
extern const struct command command_keep;
extern const struct command command_discard;
extern const struct command command_undo;
extern const struct command command_hidden;
extern const struct command command_standing;
extern const struct command command_revoke;
extern const struct command command_reset;
extern const struct command command_scan;
extern const struct command command_rules;
extern const struct command command_rules_test;
extern const struct command command_log;
extern const struct command command_log_verify;
extern const struct command command_log_checkpoint;
extern const struct command command_log_export;
extern const struct command command_log_prune;
extern const struct command command_mcp;
extern const struct command command_hook;
extern const struct command command_setup;
extern const struct command command_doctor;
extern const struct command command_demo;
extern const struct command command_complete;
extern const struct command command_worker;

const struct command *const commands[] = {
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
    int before = *count > 1 && text_equal(*first, "--dir")
                     ? 2
                     : *count && text_starts(*first, "--dir=");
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
