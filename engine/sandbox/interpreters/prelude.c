#include "engine/sandbox/interpreters/prelude.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/proxy/egress.h"

#define PRELUDE "/run/signoff/prelude.sh"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

enum { VARIABLES_LIMIT = 64 << 10, NAME_DIGITS = 16 };

__asm__(".pushsection .rodata\n"
        "prelude_text: .incbin \"engine/sandbox/interpreters/prelude.sh\"\n"
        ".byte 0\n"
        ".popsection\n");
extern const char prelude_text[] __attribute__((visibility("hidden")));

/* How a kind of shell is made to read the prelude first. */
struct shell_start {
    const char *name;     /* for the prelude */
    const char *variable; /* that names a start-up file */
    const char *options[3];
};

static const struct shell_start as_bash = {"bash", "BASH_ENV="};
/* Under the name sh, bash would read no file. */
static const struct shell_start as_bash_for_sh = {"bash-as-sh", "BASH_ENV="};
/* Only an interactive dash reads one, and the prelude makes it an ordinary one again. */
static const struct shell_start as_dash = {"dash", "ENV=", {"-i", "+m"}};
/* Any other sh, such as BusyBox's, has to source the script. */
static const struct shell_start as_other = {"other", NULL, {"-c", ". " PRELUDE "; . \"./$0\""}};

void prelude_install(struct shortcuts *shortcuts)
{
    *list_add(shortcuts) = (struct shortcut){text_copy(PRELUDE), NULL, text_copy(prelude_text)};
}

static const struct shell_start *choose_start(const struct interpreter *shell,
                                              enum language language)
{
    const char *name = path_name(shell->real ?: "");
    if (language == LANGUAGE_BASH)
        return &as_bash;
    if (text_equal(name, "bash"))
        return &as_bash_for_sh;
    return text_equal(name, "dash") ? &as_dash : &as_other;
}

static size_t name_size(const char *variable)
{
    return strcspn(variable, "=");
}

/* The index of the NAME=VALUE that has the same name as `variable`, or the count. */
static size_t find_variable(const struct strings *variables, const char *variable)
{
    size_t at = 0;
    while (at < variables->count &&
           strncmp(variables->items[at], variable, name_size(variable) + 1) != 0)
        at++;
    return at;
}

static void name_prelude(const char *variable, struct strings *environment)
{
    size_t at = find_variable(environment, variable);
    if (at < environment->count) {
        OWNED_MEMORY char *own = environment->items[at];
        environment->items[at] = text_format("_signoff_displaced=%s", own);
    }
    strings_add_owned(environment, text_format("%s" PRELUDE, variable));
}

void prelude_prepare(struct prelude *state, const struct interpreters *found,
                     const struct command_spec *command, const char *tmp, struct strings *argv,
                     struct strings *environment)
{
    if (!command->save_state)
        return;
    strings_add_all(&state->carried, &command->environment);
    if (!language_is_shell(command->language))
        return;
    const struct interpreter *shell = &found->of[command->language];
    const struct shell_start *start = choose_start(shell, command->language);
    state->file = text_format("%s/.signoff-state-%s", tmp, hash_random(NAME_DIGITS).hex);
    strings_add_all(&state->given, environment);
    egress_add_environment(&command->hosts, EGRESS_PORT, &state->proxy);

    OWNED_STRINGS struct strings plain = take(*argv);
    strings_add(argv, start == &as_bash_for_sh ? shell->real : plain.items[0]);
    for (const char *const *option = start->options; *option; option++)
        strings_add(argv, *option);
    strings_add_all(argv, &(struct strings){plain.items + 1, plain.count - 1});

    if (start->variable)
        name_prelude(start->variable, environment);
    strings_add_owned(environment, text_format("_signoff_shell=%s", start->name));
    strings_add_owned(environment, text_format("_signoff_state=/tmp/%s", path_name(state->file)));
}

static size_t size_of_all(const struct strings *variables)
{
    size_t size = 0;
    list_each (variable, variables)
        size += strlen(*variable) + 1;
    return size;
}

/* Neither the shell's bookkeeping nor a grant passes on, and a shell lists only what it can name.
 */
static bool is_scripts_own(const struct prelude *state, const char *variable)
{
    OWNED_MEMORY char *name = text_slice(variable, name_size(variable));
    return *name && variable[strspn(variable, NAME_LETTERS)] == '=' &&
           !text_starts(name, "_signoff") &&
           find_variable(&state->proxy, variable) == state->proxy.count &&
           text_index(WORDS("_", "PWD", "OLDPWD", "SHLVL"), name) < 0;
}

/* A variable that the sandbox gave, and that the script left alone, is not the session's. */
static void follow_changes(const struct prelude *state, const struct strings *left,
                           struct strings *variables)
{
    list_each (variable, &state->carried) {
        if (!is_scripts_own(state, *variable))
            strings_add(variables, *variable);
    }
    list_each (variable, left) {
        if (!is_scripts_own(state, *variable))
            continue;
        size_t own = find_variable(&state->carried, *variable);
        if (!strings_contain(&state->given, *variable) || own < state->carried.count)
            strings_add(variables, *variable);
    }
}

/* The script may have put anything under this name. */
static bool read_state(const struct prelude *state, struct buffer *text, struct error *error)
{
    struct stat status;
    OWNED_FD int file = open(state->file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode))
        return error_set(error, "the shell left no state");
    return fd_read_all(file, size_of_all(&state->given) + VARIABLES_LIMIT + 2 * (size_t)PATH_MAX,
                       text, error);
}

/* False if they are too large. */
static bool take_state(const struct prelude *state, struct outcome *outcome)
{
    OWNED_BUFFER struct buffer text = {0};
    struct error error = {0};
    if (!state->file || !read_state(state, &text, &error))
        return error.number != EFBIG;
    const char *folder = buffer_text(&text);
    bool is_whole = text.size > 2 && !text.data[text.size - 1] && !text.data[text.size - 2];
    /* A shell starts beside its script, and stays there if the first line does not parse. */
    if (!is_whole || *folder != '/' || strlen(folder) >= PATH_MAX ||
        path_below(SANDBOX_SCRIPTS, folder))
        return true;
    OWNED_STRINGS struct strings left = {0};
    OWNED_STRINGS struct strings variables = {0};
    for (const char *at = folder + strlen(folder) + 1; *at; at += strlen(at) + 1)
        strings_add(&left, at);
    follow_changes(state, &left, &variables);
    if (size_of_all(&variables) > VARIABLES_LIMIT)
        return false;
    outcome->start = text_copy(folder);
    outcome->variables = take(variables);
    return true;
}

void prelude_collect(const struct prelude *state, struct outcome *outcome)
{
    if (!take_state(state, outcome))
        strings_add_owned(&outcome->notes,
                          text_format("The session's folder and variables stay as they were: the "
                                      "variables are larger than %s.",
                                      size_label(VARIABLES_LIMIT).text));
    if (!outcome->start)
        strings_add_all(&outcome->variables, &state->carried);
}

void prelude_free(struct prelude *state)
{
    if (state->file)
        unlink(state->file);
    free(take(state->file));
    strings_free(&state->given);
    strings_free(&state->proxy);
    strings_free(&state->carried);
}
