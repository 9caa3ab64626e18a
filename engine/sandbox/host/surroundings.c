#include "engine/sandbox/host/surroundings.h"

#include "engine/sandbox/host/command.h"
#include "engine/sandbox/interpreters/missing.h"

/* Nobody is there to answer. An editor that changes nothing accepts the text that it is given. */
static const char *const unattended[] = {
    "EDITOR=true",           "VISUAL=true",
    "GIT_EDITOR=true",       "PAGER=cat",
    "GIT_PAGER=cat",         "MANPAGER=cat",
    "GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=never",
    "PIP_NO_INPUT=1",        "COREPACK_ENABLE_DOWNLOAD_PROMPT=0",
};

void surroundings_open(struct surroundings *surroundings, const struct local_runner *runner,
                       const struct session_spec *spec, struct launcher_setup *setup)
{
    *surroundings = (struct surroundings){.runner = runner, .exposed = runner->plan.exposed.count};
    struct interpreters *found = &surroundings->found;
    schema_copy(&session_spec_schema, &surroundings->spec, spec);
    interpreters_copy(found, &runner->interpreters);
    if (!spec->is_one_off) {
        interpreters_add_programs(found, &runner->plan);
        prelude_install(&found->shortcuts);
    }
    local_runner_setup(runner, found, setup);
    for (size_t i = 0; i < COUNT_OF(unattended); i++)
        strings_add(&surroundings->environment, unattended[i]);
    local_runner_environment(runner, found, &surroundings->environment);
}

void surroundings_free(struct surroundings *surroundings)
{
    schema_free(&session_spec_schema, &surroundings->spec);
    interpreters_free(&surroundings->found);
    strings_free(&surroundings->environment);
}

bool surroundings_prepare(const struct surroundings *surroundings,
                          const struct command_spec *command, struct exec_request *request,
                          struct prelude *prelude, struct error *error)
{
    if (!local_command_prepare(&surroundings->found, &surroundings->environment, command, request,
                               error))
        return false;
    prelude_prepare(prelude, &surroundings->found, command, surroundings->spec.tmp, &request->argv,
                    &request->command.environment);
    return true;
}

void surroundings_conclude(const struct surroundings *surroundings, const struct prelude *prelude,
                           struct outcome *outcome)
{
    const struct sandbox_plan *plan = &surroundings->runner->plan;
    enum session_hints hints = surroundings->spec.hints;
    prelude_collect(prelude, outcome);
    if (hints != HINTS_NONE && !plan->rootfs)
        missing_explain(&(struct missing_context){plan, &surroundings->found,
                                                  surroundings->spec.mount_point,
                                                  hints == HINTS_ALL},
                        outcome);
}

bool surroundings_catch_up(struct surroundings *surroundings, int namespace, struct error *error)
{
    const struct local_runner *runner = surroundings->runner;
    bool has_all = true;
    while (surroundings->exposed < runner->plan.exposed.count) {
        struct expose_request request = {runner->plan.exposed.items[surroundings->exposed++],
                                         surroundings->spec.mount_point};
        has_all = pool_expose_in(runner->pool, namespace, &request, error) && has_all;
    }
    return has_all;
}
