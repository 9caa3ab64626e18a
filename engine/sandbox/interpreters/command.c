#include <string.h>

#include "engine/sandbox/interpreters/interpreter.h"

/*
 * Runs the script in a shell that notes its state before and after. It uses built-ins alone, so
 * that nothing shows as a program that the script started, and is one line, so that the script's
 * line numbers stand. `export -p` is the one list of variables that every sh has.
 */
static const char state_saver[] =
    "_signoff_item() { case $1 in *=*) printf '%s\\0' \"$1\";; esac; }; "
    "_signoff_variables() ( set +eu; unset IFS; if [ \"$BASH_VERSION\" ]; "
    "then for _signoff in $(compgen -e); do printf '%s=%s\\0' $_signoff \"${!_signoff}\"; done; "
    "else alias export=_signoff_item; eval \"$(\\export -p)\"; fi ); "
    "_signoff_save() { [ -s /tmp/" SESSION_AFTER " ] || "
    "{ printf '%s\\0' \"${PWD-}\"; _signoff_variables; } >| /tmp/" SESSION_AFTER " || :; "
    "return $1; }; "
    ": >| /tmp/" SESSION_AFTER "; _signoff_variables >| /tmp/" SESSION_BEFORE "; "
    "trap '{ _signoff_save 0; } 2> /dev/null' EXIT; "
    ". \"$0\"; { _signoff_save $?; } 2> /dev/null";

bool interpreters_command(const struct interpreters *found, const struct job *job,
                          struct strings *argv, struct error *error)
{
    const char *program = interpreters_program(found, job->language, error);
    if (!program)
        return false;
    strings_add(argv, program);
    bool saves = job->save_state &&
                 (job->language == LANGUAGE_SH || job->language == LANGUAGE_BASH);
    if (saves) {
        strings_add(argv, "-c");
        strings_add(argv, state_saver);
    }
    /* A name must not be looked for on PATH, or taken for an option or Node's one subcommand. */
    bool ambiguous = saves || strchr("-+", job->name[0]) || text_equal(job->name, "inspect");
    strings_add_owned(argv, text_format("%s%s", ambiguous ? "./" : "", job->name));
    strings_add_all(argv, &job->arguments);
    return true;
}
