#include "engine/sandbox/interpreters/interpreter.h"

#include <string.h>

#include "engine/base/path.h"
#include "engine/sandbox/interpreters/install.h"
#include "engine/sandbox/interpreters/programs.h"
#include "engine/sandbox/interpreters/toolchain.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
/* First on PATH where that would not lead to a chosen interpreter by itself. */
#define WRAPPERS "/run/signoff/bin"

static const struct language_commands {
    const char *commands[3]; /* the usual one first */
    struct version_manager manager;
} kinds[LANGUAGE_COUNT] = {
    [LANGUAGE_PYTHON] = {{"python3", "python"}, {"PYENV_VERSION", ".python-version"}},
    [LANGUAGE_BASH] = {{"bash"}},
    [LANGUAGE_SH] = {{"sh"}},
    [LANGUAGE_JAVASCRIPT] = {{"node", "nodejs"}, {"NODENV_VERSION", ".node-version"}},
    [LANGUAGE_PERL] = {{"perl"}, {"PLENV_VERSION", ".perl-version"}},
    [LANGUAGE_RUBY] = {{"ruby"}, {"RBENV_VERSION", ".ruby-version"}},
};

const struct schema shortcut_schema = SCHEMA(shortcut,
    FIELD(shortcut, path, FIELD_STRING),
    FIELD(shortcut, target, FIELD_STRING),
    FIELD(shortcut, script, FIELD_STRING));

struct interpreter_search {
    const char *root;      /* the image, or "" */
    const char *workspace; /* or NULL */
    char *folder;          /* where the operator's shell is taken to be */
    struct strings path;
    struct interpreters *found;
};

static void search_free(struct interpreter_search *search)
{
    free(search->folder);
    strings_free(&search->path);
}

static void add_once(struct strings *folders, const char *folder)
{
    if (!strings_contain(folders, folder))
        strings_add(folders, folder);
}

/* Relative entries are left out: they would name whatever folder a script starts in. */
static void add_path(struct strings *folders, const char *path)
{
    OWNED_MEMORY char *copy = text_copy(path);
    for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));) {
        for (size_t size = strlen(folder); size > 1 && folder[size - 1] == '/'; size--)
            folder[size - 1] = '\0';
        if (folder[0] == '/')
            add_once(folders, folder);
    }
}

/* An unpacked image has lost its own PATH, so the operator's settings may give one. */
static const char *path_to_search(const struct sandbox_plan *plan)
{
    const char *path = plan->rootfs ? SYSTEM_PATH : getenv("PATH") ?: SYSTEM_PATH;
    list_each (variable, &plan->environment)
        if (plan->rootfs && text_starts(*variable, "PATH="))
            path = *variable + strlen("PATH=");
    return path;
}

/* Anyone who can get a change kept can put a "python3" in the workspace; a venv is meant. */
static bool is_planted(const struct interpreter_search *search, const char *program)
{
    return !*search->root && search->workspace && install_is_loose_in(search->workspace, program);
}

/* Sets *program to what a shell would run for the command, or to NULL. */
static bool look_up(const struct interpreter_search *search, const struct language_commands *kind,
                    const char *command, char **program, struct error *error)
{
    list_each (folder, &search->path) {
        OWNED_MEMORY char *path = text_format("%s/%s", *folder, command);
        if (!install_is_program(search->root, path) || is_planted(search, path))
            continue;
        if (*search->root || !install_is_shim(path))
            *program = take(path);
        else if (kind->manager.file &&
                 !install_resolve_shim(&kind->manager, path, search->folder, program, error))
            return false;
        if (*program)
            break;
    }
    return true;
}

static bool adopt(const struct interpreter_search *search, enum language language,
                  const char *program, bool named, struct error *error)
{
    struct exposure exposure = {search->found, search->workspace};
    if (!*search->root && !install_expose(&exposure, program, named, error))
        return false;
    OWNED_CHAIN struct symlink_chain chain = {0};
    chain_follow(search->root, program, &chain);
    text_replace(&search->found->of[language].program, program);
    text_replace(&search->found->of[language].real, chain.end);
    return true;
}

static bool find_usual(const struct interpreter_search *search, enum language language,
                       struct error *error)
{
    const struct language_commands *kind = &kinds[language];
    OWNED_MEMORY char *program = NULL;
    for (const char *const *command = kind->commands; *command && !program; command++)
        if (!look_up(search, kind, *command, &program, error))
            return false;
    if (program)
        return adopt(search, language, program, false, error);
    if (*search->root)
        return error_set(error, "the image %s has no %s", search->root, kind->commands[0]);
    return error_set(error, "%s is not installed, or not on the gate's PATH", kind->commands[0]);
}

/* LANGUAGE=PATH, or LANGUAGE=COMMAND. */
static bool find_named(const struct interpreter_search *search, const char *setting,
                       struct error *error)
{
    OWNED_MEMORY char *name = text_slice(setting, strcspn(setting, "="));
    enum language language = language_from_name(name);
    if (language == LANGUAGE_UNKNOWN || !setting[strlen(name)])
        return error_set(error, "expected a language and a program, as in python=/usr/bin/python3");
    const char *wanted = setting + strlen(name) + 1;
    OWNED_MEMORY char *here = get_current_dir_name();
    OWNED_MEMORY char *program = NULL;
    if (wanted[0] == '/')
        program = text_copy(wanted);
    else if (strchr(wanted, '/'))
        program = text_format("%s/%s", here ?: "", wanted);
    else if (!look_up(search, &kinds[language], wanted, &program, error))
        return false;
    if (program && !*search->root && kinds[language].manager.file && install_is_shim(program)) {
        OWNED_MEMORY char *shim = take(program);
        if (!install_resolve_shim(&kinds[language].manager, shim, search->folder, &program, error))
            return false;
    }
    if (!program || !install_is_program(search->root, program))
        return error_set(error, "there is no such program%s", *search->root ? " in the image" : "");
    return adopt(search, language, program, true, error);
}

/* The interpreters' folders, the toolchains', then what a sandbox sees of the operator's PATH. */
static void choose_path(const struct interpreter_search *search, struct strings *folders)
{
    OWNED_STRINGS struct strings system = {0};
    add_path(&system, SYSTEM_PATH);
    for (int language = LANGUAGE_UNKNOWN + 1; language < LANGUAGE_COUNT; language++) {
        OWNED_MEMORY char *folder = path_parent(search->found->of[language].program ?: "");
        if (*folder && !strings_contain(&system, folder) && !strchr(folder, ':'))
            add_once(folders, folder);
    }
    list_each (folder, &search->found->tool_folders)
        add_once(folders, *folder);
    list_each (folder, &search->found->program_folders)
        add_once(folders, *folder);
    list_each (folder, &search->path) {
        OWNED_MEMORY char *real = *search->root ? NULL : realpath(*folder, NULL);
        if (*search->root || (real && install_is_visible(search->found, real)))
            add_once(folders, real && !strings_contain(&system, *folder) ? real : *folder);
    }
    add_path(folders, SYSTEM_PATH);
    if (search->found->program_folders.count > 0)
        add_once(folders, AGENT_PROGRAMS);
}

static bool path_leads_to(const char *root, const struct strings *folders, const char *command,
                          const char *program)
{
    list_each (folder, folders) {
        OWNED_MEMORY char *path = text_format("%s/%s", *folder, command);
        if (install_is_program(root, path))
            return text_equal(path, program);
    }
    return false;
}

/* So that `python3` in a shell script is the Python that a Python script gets. */
static void set_path(const struct interpreter_search *search)
{
    struct interpreters *found = search->found;
    OWNED_STRINGS struct strings folders = {0};
    choose_path(search, &folders);
    const char *front = "";
    for (int language = LANGUAGE_UNKNOWN + 1; language < LANGUAGE_COUNT; language++) {
        const char *command = kinds[language].commands[0];
        const char *program = found->of[language].program;
        if (program && !path_leads_to(search->root, &folders, command, program)) {
            /* Not a link, as Python finds its venv by the path that it was started with. */
            install_add_wrapper(found, WRAPPERS, command, "", program);
            front = WRAPPERS ":";
        }
    }
    OWNED_MEMORY char *path = strings_join(&folders, ":");
    strings_add_owned(&found->environment, text_format("PATH=%s%s", front, path));
}

static struct interpreter_search search_begin(const struct sandbox_plan *plan,
                                              struct interpreters *found)
{
    struct interpreter_search search = {
        .root = plan->rootfs ?: "", .workspace = plan->workspace, .found = found};
    search.folder = text_copy(plan->workspace) ?: get_current_dir_name() ?: text_copy("");
    add_path(&search.path, path_to_search(plan));
    return search;
}

bool interpreters_find(const struct sandbox_plan *plan, struct interpreters *found,
                       struct error *error)
{
    OWNED(search_free) struct interpreter_search search = search_begin(plan, found);
    list_each (setting, &plan->interpreters)
        if (!find_named(&search, *setting, error))
            return error_wrap(error, "--interpreter %s", *setting);
    for (int language = LANGUAGE_UNKNOWN + 1; language < LANGUAGE_COUNT; language++) {
        struct error why;
        if (!found->of[language].program && !find_usual(&search, language, &why))
            found->of[language].problem = text_format(
                "%s; the operator can name one with --interpreter %s=PATH", why.text,
                language_names[language]);
    }
    list_each (name, &plan->toolchains)
        if (!toolchain_expose(*name, plan->workspace, found, &found->tool_folders, error))
            return error_wrap(error, "--toolchain %s", *name);
    set_path(&search);
    /* Bytecode would be written for every run and kept by none. */
    strings_add(&found->environment, "PYTHONDONTWRITEBYTECODE=1");
    /* With a new home each time, every npm command would look for updates and raise an alert. */
    strings_add(&found->environment, "npm_config_update_notifier=false");
    return true;
}

void interpreters_copy(struct interpreters *copy, const struct interpreters *found)
{
    for (int language = 0; language < LANGUAGE_COUNT; language++) {
        const struct interpreter *one = &found->of[language];
        copy->of[language] = (struct interpreter){text_copy(one->program), text_copy(one->real),
                                                  text_copy(one->problem)};
    }
    strings_add_all(&copy->exposed, &found->exposed);
    schema_copy_list(&shortcut_schema, &copy->shortcuts, &found->shortcuts);
    strings_add_all(&copy->tool_folders, &found->tool_folders);
    strings_add_all(&copy->program_folders, &found->program_folders);
    strings_add_all(&copy->environment, &found->environment);
}

void interpreters_add_programs(struct interpreters *found, const struct sandbox_plan *plan)
{
    if (plan->rootfs)
        return;
    OWNED(search_free) struct interpreter_search search = search_begin(plan, found);
    programs_expose(&(struct exposure){found, plan->workspace}, &search.path, search.folder,
                    &found->program_folders);
    set_path(&search);
}

void interpreters_free(struct interpreters *found)
{
    for (int language = 0; language < LANGUAGE_COUNT; language++) {
        free(take(found->of[language].program));
        free(take(found->of[language].real));
        free(take(found->of[language].problem));
    }
    strings_free(&found->exposed);
    schema_free_list(&shortcut_schema, &found->shortcuts);
    strings_free(&found->tool_folders);
    strings_free(&found->program_folders);
    strings_free(&found->environment);
}

const char *interpreter_usual_name(enum language language)
{
    return kinds[language].commands[0];
}

const char *interpreters_program(const struct interpreters *found, enum language language,
                                 struct error *error)
{
    const struct interpreter *interpreter = &found->of[language];
    if (!interpreter->program)
        error_format(error, "%s", interpreter->problem ?: "the script's language is not known");
    return interpreter->program;
}

bool interpreters_command(const struct interpreters *found, const struct command_spec *command,
                          struct strings *argv, struct error *error)
{
    const char *program = interpreters_program(found, command->language, error);
    if (!program)
        return false;
    strings_add(argv, program);
    /* A name must not be looked for on PATH, or taken for an option or Node's one subcommand. */
    bool ambiguous = strchr("-+", command->name[0]) || text_equal(command->name, "inspect");
    strings_add_owned(argv, text_format("%s%s", ambiguous ? "./" : "", command->name));
    strings_add_all(argv, &command->arguments);
    return true;
}
