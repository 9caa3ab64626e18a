#include "engine/sandbox/doctor/doctor.h"

#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/sandbox/host/spool.h"

#define TRIAL "trial run"
#define CANARY "SIGNOFF_CANARY"

const char *const strength_names[] = {"ok", "reduced", "missing", NULL};

static const struct schema check_schema = SCHEMA(check,
    FIELD(check, name, FIELD_STRING),
    FIELD(check, status, FIELD_CHOICE, .choices = strength_names, .always = true),
    FIELD(check, detail, FIELD_STRING),
    FIELD(check, cure, FIELD_STRING));

static const struct schema mount_schema = SCHEMA(place,
    FIELD(place, path, FIELD_STRING),
    FIELD(place, kind, FIELD_CHOICE, .choices = place_kind_names, .always = true));

const struct schema checkup_schema = SCHEMA(checkup,
    FIELD(checkup, ok, FIELD_BOOL, .always = true),
    FIELD(checkup, protections, FIELD_LIST, .schema = &check_schema, .always = true),
    FIELD(checkup, interpreters, FIELD_LIST, .schema = &check_schema, .always = true),
    FIELD(checkup, mounts, FIELD_LIST, .schema = &mount_schema, .always = true));

/* Prints a line for each thing that is amiss. It needs only built-ins, as an image may be bare. */
static const char probe[] =
    "has() { while read -r line; do case $line in $2) return;; esac; done < $1; return 1; }\n"
    "[ -e \"$1\" ] && echo 'a script saw a file outside its folder'\n"
    "[ \"$" CANARY "\" ] && echo 'a script saw the environment of signoff'\n"
    "has /proc/net/route '[!Il]*' && echo 'a script has a route to a network'\n"
    "has /proc/self/status 'CapEff:?0000000000000000' || echo 'a script has capabilities'\n"
    "has /proc/self/status 'NoNewPrivs:?1' || echo 'a script can gain privileges'\n"
    "has /proc/self/status 'Seccomp:?2' || echo 'a script has no system call filter'\n"
    "has /proc/self/mountinfo '* / ro[, ]*' || echo 'the root folder is writable'\n"
    "echo changed > written\n";

struct trial {
    struct loop *loop;
    struct runner *runner;
    struct spool spool;
    char *folder;
    struct checks *checks;
    bool ran;
};

void checkup_add(struct checks *checks, const struct protection *found)
{
    *list_add(checks) = (struct check){text_copy(found->name), found->strength,
                                       text_copy(found->detail), text_copy(found->cure)};
}

static void add_failure(const struct trial *trial, const char *detail)
{
    checkup_add(trial->checks, &(struct protection){TRIAL, STRENGTH_MISSING, detail});
}

static void judge(const struct trial *trial, struct outcome *outcome)
{
    OWNED_MEMORY char *written = text_format("%s/written", trial->folder);
    for (char *rest = outcome->out.data, *line; (line = strsep(&rest, "\n")) && *line;)
        add_failure(trial, line);
    if (outcome->report.exit_code != 0) {
        OWNED_MEMORY char *detail = text_format("the script failed (%s): %.300s",
                                                stop_reason_names[outcome->report.stop_reason],
                                                buffer_text(&outcome->err));
        add_failure(trial, detail);
    } else if (outcome->written < 0 || access(written, F_OK) == 0) {
        add_failure(trial, "a script's changes were not held for review");
    }
    if (!trial->checks->count)
        checkup_add(trial->checks,
                    &(struct protection){TRIAL, STRENGTH_FULL,
                                         "a script ran confined, and its changes were held"});
}

static void on_end(void *context, struct outcome *outcome, const struct error *failure)
{
    struct trial *trial = context;
    trial->ran = !failure;
    if (failure)
        add_failure(trial, failure->text);
    else
        judge(trial, outcome);
    loop_stop(trial->loop);
}

static bool run_probe(struct trial *trial, const struct limits *limits, struct error *error)
{
    OWNED_MEMORY char *canary = spool_add(&trial->spool, "canary", error);
    trial->folder = canary ? spool_add(&trial->spool, "folder", error) : NULL;
    struct job job = {
        .name = "doctor.sh",
        .language = LANGUAGE_SH,
        .script = {(char *)probe, strlen(probe)},
        .arguments = {(char *[]){canary, NULL}, 1},
        .limits = *limits,
        .folder.path = trial->folder,
        .inputs = -1,
        .tmp = -1,
    };
    struct run_events events = {.on_end = on_end, .context = trial};
    if (!trial->folder || !trial->runner->type->start(trial->runner, &job, &events, error))
        return false;
    loop_run(trial->loop);
    return true;
}

static void describe_sandbox(struct runner *runner, struct checkup *checkup)
{
    struct protections protections = sandbox_protections(runner);
    list_each (protection, &protections)
        checkup_add(&checkup->protections, protection);
    free(protections.items);
    for (int language = LANGUAGE_UNKNOWN + 1; language < LANGUAGE_COUNT; language++) {
        struct error why;
        const char *program = runner->type->interpreter(runner, language, &why);
        checkup_add(&checkup->interpreters,
                    &(struct protection){language_names[language],
                                         program ? STRENGTH_FULL : STRENGTH_MISSING,
                                         program ?: why.text});
    }
    list_each (place, sandbox_places(runner))
        *list_add(&checkup->mounts) = (struct place){place->kind, text_copy(place->path)};
}

static void trial_end(struct trial *trial)
{
    if (trial->runner)
        trial->runner->type->close(trial->runner);
    spool_close(&trial->spool);
    free(trial->folder);
    if (trial->loop)
        loop_free(trial->loop);
}

bool checkup_run(const struct sandbox_plan *plan, const char *runner, struct checkup *checkup,
                 struct error *error)
{
    OWNED(trial_end) struct trial trial = {loop_new(error), .checks = &checkup->protections};
    if (!trial.loop || !spool_open(&trial.spool, error))
        return false;
    OWNED_MEMORY char *spool = spool_add(&trial.spool, "sandbox", error);
    if (!spool)
        return false;
    struct sandbox_plan whole = *plan;
    whole.spool = spool;
    setenv(CANARY, "1", 1);
    trial.runner = runner ? remote_open(trial.loop, &whole, runner, error)
                          : sandbox_open(trial.loop, &whole, error);
    if (!trial.runner || !run_probe(&trial, &plan->limits, error))
        add_failure(&trial, error->text);
    if (!runner && trial.runner && trial.ran)
        describe_sandbox(trial.runner, checkup);
    else if (!runner)
        checkup_host(&checkup->protections);
    checkup->ok = true;
    list_each (check, &checkup->protections)
        checkup->ok = checkup->ok && check->status != STRENGTH_MISSING;
    return true;
}
