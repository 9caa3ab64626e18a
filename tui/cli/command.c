#include "tui/cli/command.h"

#include <getopt.h>
#include <string.h>

extern const struct command command_console, command_serve, command_submit, command_wait,
    command_withdraw, command_info, command_list, command_show, command_approve, command_reject,
    command_edit, command_stop, command_keep, command_discard, command_undo, command_hidden,
    command_standing, command_revoke, command_reset, command_expose, command_sessions, command_end,
    command_kill_process, command_forward, command_scan, command_rules, command_rules_test,
    command_log, command_log_verify, command_log_checkpoint, command_log_export, command_log_prune,
    command_mcp, command_hook, command_setup, command_doctor, command_demo, command_complete,
    command_worker;

const struct command *const commands[] = {
    &command_console,      &command_serve,
    &command_submit,       &command_wait,
    &command_withdraw,     &command_info,
    &command_list,         &command_show,
    &command_approve,      &command_reject,
    &command_edit,         &command_stop,
    &command_keep,         &command_discard,
    &command_undo,         &command_hidden,
    &command_standing,     &command_revoke,
    &command_sessions,     &command_forward,
    &command_kill_process, &command_end,
    &command_reset,        &command_expose,
    &command_scan,         &command_rules,
    &command_rules_test,   &command_log,
    &command_log_verify,   &command_log_checkpoint,
    &command_log_export,   &command_log_prune,
    &command_mcp,          &command_hook,
    &command_setup,        &command_doctor,
    &command_demo,         &command_worker,
    &command_complete,     NULL,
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

enum { FIRST_LONG_OPTION = 256, OPERAND = 1, HELP_COLUMN = 30 };

static const struct field shared_options[] = {
    {.name = "dir",
     .type = FIELD_STRING,
     .value_name = "DIR",
     .help = "the gate's state folder (or $SIGNOFF_DIR)"},
    {.name = "help", .type = FIELD_BOOL, .letter = 'h', .help = "show this text"},
};

static void add_options(struct options *options, const struct schema *schema, size_t offset)
{
    for (const struct field *field = schema->fields; field->name; field++) {
        if (field->type == FIELD_INLINE) {
            add_options(options, field->schema, offset + field->offset);
        } else if (field->help) {
            struct field *option = list_add(options);
            *option = *field;
            option->offset += offset;
        }
    }
}

struct options options_of(const struct command *command)
{
    struct options options = {0};
    if (command->options)
        add_options(&options, command->options, 0);
    for (size_t i = 0; i < COUNT_OF(shared_options); i++)
        *list_add(&options) = shared_options[i];
    return options;
}

struct label option_name(const struct field *option)
{
    struct label name;
    snprintf(name.text, sizeof(name.text), "%s", option->name);
    for (char *bar = name.text; (bar = strchr(bar, '_'));)
        *bar = '-';
    return name;
}

/* The options, and the same in getopt's terms. */
struct parser {
    struct options options;
    struct label *names;
    struct option *longs;
    struct buffer letters;
};

static struct parser parser_new(const struct command *command)
{
    struct parser parser = {.options = options_of(command)};
    parser.names = must_allocate(parser.options.count, sizeof(*parser.names));
    parser.longs = must_allocate(parser.options.count + 1, sizeof(*parser.longs));
    buffer_add_text(&parser.letters, "-:");
    for (size_t i = 0; i < parser.options.count; i++) {
        const struct field *option = &parser.options.items[i];
        bool is_switch = option->type == FIELD_BOOL;
        parser.names[i] = option_name(option);
        parser.longs[i] = (struct option){parser.names[i].text,
                                          is_switch ? optional_argument : required_argument, NULL,
                                          FIRST_LONG_OPTION + (int)i};
        if (option->letter)
            buffer_format(&parser.letters, "%c%s", option->letter, is_switch ? "" : ":");
    }
    return parser;
}

static void parser_free(struct parser *parser)
{
    free(parser->options.items);
    free(parser->names);
    free(parser->longs);
    buffer_free(&parser->letters);
}

static void note_given(json_t *given, const struct field *option, const char *text)
{
    if (option->type != FIELD_STRINGS) {
        json_object_set_new(given, option->name, json_text(text));
        return;
    }
    if (!json_object_get(given, option->name))
        json_object_set_new(given, option->name, json_array());
    json_array_append_new(json_object_get(given, option->name), json_text(text));
}

static bool take_option(const struct parser *parser, int code, struct invocation *invocation,
                        struct error *error)
{
    const char *text = optarg ? optarg : "true";
    list_each (option, &parser->options) {
        if (option->letter != code && option - parser->options.items != code - FIRST_LONG_OPTION)
            continue;
        if (text_equal(option->name, "dir"))
            invocation->dir = text;
        else if (text_equal(option->name, "help"))
            invocation->wants_help = true;
        else if (field_from_text(option, text, invocation->options, error))
            note_given((json_t *)invocation->given, option, text);
        else
            return error_wrap(error, "--%s", option_name(option).text);
    }
    return true;
}

static bool check_operands(const struct command *command, const struct strings *operands,
                           struct error *error)
{
    OWNED_MEMORY char *usage = text_copy(command->operands ?: "");
    size_t least = 0;
    size_t most = 0;
    for (char *rest = usage, *word; (word = strsep(&rest, " ")) && !text_equal(word, "[--");) {
        if (!*word || text_equal(word, "--"))
            continue;
        least += *word != '[';
        most = strstr(word, "...") ? SIZE_MAX : most + 1;
    }
    if (operands->count < least)
        return error_set(error, "expected %s", command->operands);
    if (operands->count > most)
        return error_set(error, *command->name ? "did not expect \"%s\"" : "no command \"%s\"",
                         operands->items[most]);
    return true;
}

bool invocation_parse(const struct command *command, int count, char **words,
                      struct invocation *invocation, struct error *error)
{
    OWNED(parser_free) struct parser parser = parser_new(command);
    invocation->options = must_allocate(1, command->options ? command->options->size : 1);
    invocation->command = command;
    invocation->given = json_object();
    char **argv = words - 1;
    for (int at = optind, code;
         (code = getopt_long(count + 1, argv, parser.letters.data, parser.longs, NULL)) != -1;
         at = optind) {
        if (code == '?')
            return error_set(error, "no option %s", argv[at]);
        if (code == ':')
            return error_set(error, "%s needs a value", argv[at]);
        if (code == OPERAND)
            strings_add(&invocation->operands, optarg);
        else if (!take_option(&parser, code, invocation, error))
            return false;
    }
    bool takes_rest = strstr(command->operands ?: "", "[-- ");
    for (; optind <= count; optind++)
        strings_add(takes_rest ? &invocation->rest : &invocation->operands, argv[optind]);
    return invocation->wants_help || check_operands(command, &invocation->operands, error);
}

void invocation_free(const struct command *command, struct invocation *invocation)
{
    if (command->options)
        schema_free(command->options, invocation->options);
    free(invocation->options);
    json_decref((json_t *)invocation->given);
    strings_free(&invocation->operands);
    strings_free(&invocation->rest);
}

static void print_entry(const char *term, const char *meaning)
{
    if (strlen(term) + 3 >= HELP_COLUMN)
        printf("  %s\n%*s%s\n", term, HELP_COLUMN, "", meaning);
    else
        printf("  %-*s%s\n", HELP_COLUMN - 2, term, meaning);
}

static void print_option(const struct field *option)
{
    OWNED_BUFFER struct buffer term = {0};
    if (option->letter)
        buffer_format(&term, "-%c, ", option->letter);
    buffer_format(&term, "--%s", option_name(option).text);
    if (option->value_name)
        buffer_format(&term, " %s", option->value_name);
    for (size_t i = 0; !option->value_name && option->choices && option->choices[i]; i++) {
        if (*option->choices[i])
            buffer_format(&term, "%c%s", i && *option->choices[i - 1] ? '|' : ' ',
                          option->choices[i]);
    }
    print_entry(term.data, option->help);
}

static void print_subcommands(const struct command *command)
{
    const char *heading = "\nCommands:\n";
    for (const struct command *const *other = commands; *other; other++) {
        if (command_below(command, *other)) {
            fputs(heading, stdout);
            heading = "";
            print_entry((*other)->name, (*other)->summary);
        }
    }
}

void print_help(const struct command *command)
{
    printf("Usage: signoff %s%s[OPTIONS]%s%s\n\n%s\n", command->name, *command->name ? " " : "",
           command->operands ? " " : "", command->operands ?: "", command->summary);
    if (command->details)
        printf("\n%s%s", command->details, text_ends(command->details, "\n") ? "" : "\n");
    print_subcommands(command);
    puts("\nOptions:");
    struct options options = options_of(command);
    list_each (option, &options)
        print_option(option);
    free(options.items);
}
