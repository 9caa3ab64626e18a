#include "engine/sandbox/doctor/doctor.h"

#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>

#include "engine/base/file.h"
#include "engine/sandbox/host/spool.h"

#define TRIAL "trial run"
#define CANARY "SIGNOFF_CANARY"

enum { KERNEL_FILE_LIMIT = 1 << 20 };

const char *const strength_names[] = {"ok", "reduced", "missing", NULL};

static const struct schema check_schema = SCHEMA(check,
    FIELD(check, name, FIELD_STRING),
    FIELD(check, status, FIELD_CHOICE, .choices = strength_names, .always = true),
    FIELD(check, detail, FIELD_STRING),
    FIELD(check, cure, FIELD_STRING));

static const struct schema mount_schema = SCHEMA(mount_entry,
    FIELD(mount_entry, path, FIELD_STRING),
    FIELD(mount_entry, kind, FIELD_CHOICE, .choices = mount_kind_names, .always = true));

const struct schema doctor_report_schema = SCHEMA(doctor_report,
    FIELD(doctor_report, ok, FIELD_BOOL, .always = true),
    FIELD(doctor_report, protections, FIELD_LIST, .schema = &check_schema, .always = true),
    FIELD(doctor_report, interpreters, FIELD_LIST, .schema = &check_schema, .always = true),
    FIELD(doctor_report, mounts, FIELD_LIST, .schema = &mount_schema, .always = true));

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

static void add_check(struct checks *checks, const struct protection *found)
{
    *list_add(checks) = (struct check){text_copy(found->name), found->strength,
                                       text_copy(found->detail), text_copy(found->cure)};
}

static bool file_has(const char *path, const char *words)
{
    OWNED_BUFFER struct buffer text = {0};
    struct error ignored;
    buffer_add_byte(&text, '\n');
    return file_read(AT_FDCWD, path, KERNEL_FILE_LIMIT, &text, &ignored) &&
           strstr(text.data, words);
}

static bool kernel_is_old(void)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "5.14") < 0;
}

static bool apparmor_restricts(void)
{
    return file_has("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "\n1\n") &&
           !file_has("/proc/self/attr/current", "\nsignoff ");
}

static bool userns_only_for_root(void)
{
    return file_has("/proc/sys/kernel/unprivileged_userns_clone", "\n0\n");
}

static bool userns_limit_is_zero(void)
{
    return file_has("/proc/sys/user/max_user_namespaces", "\n0\n");
}

static bool userns_unsupported(void)
{
    return access("/proc/self/ns/user", F_OK) < 0;
}

static bool calls_are_filtered(void)
{
    return file_has("/proc/self/status", "\nSeccomp:\t2\n");
}

/* The kernel gives no new /proc to one who cannot see all of the old. */
static bool proc_is_masked(void)
{
    return file_has("/proc/self/mountinfo", " /proc/sys ") ||
           file_has("/proc/self/mountinfo", " /proc/kcore ");
}

static const struct {
    bool (*applies)(void);
    struct protection check;
} obstacles[] = {
    {kernel_is_old,
     {"kernel", STRENGTH_MISSING, "this kernel is too old", "use Linux 5.14 or later"}},
    {apparmor_restricts,
     {"user namespaces", STRENGTH_MISSING, "AppArmor allows them only to programs with a profile",
      "signoff doctor --apparmor | sudo tee /etc/apparmor.d/signoff && "
      "sudo apparmor_parser -r /etc/apparmor.d/signoff"}},
    {userns_only_for_root,
     {"user namespaces", STRENGTH_MISSING, "they are switched off for ordinary users",
      "sudo sysctl kernel.unprivileged_userns_clone=1"}},
    {userns_limit_is_zero,
     {"user namespaces", STRENGTH_MISSING, "their number is limited to 0",
      "sudo sysctl user.max_user_namespaces=16384"}},
    {userns_unsupported,
     {"user namespaces", STRENGTH_MISSING, "the kernel has none, or /proc is not mounted",
      "use a kernel built with CONFIG_USER_NS"}},
    {calls_are_filtered,
     {"container", STRENGTH_MISSING,
      "signoff runs under a seccomp filter, which may deny namespaces",
      "run it outside the container or agent's sandbox, or give Docker or Podman "
      "--security-opt seccomp=unconfined --security-opt apparmor=unconfined"}},
    {proc_is_masked,
     {"container", STRENGTH_MISSING, "parts of /proc are covered, so no fresh one can be mounted",
      "give Docker --security-opt systempaths=unconfined, or Podman --security-opt unmask=ALL"}},
};

/* Adds whatever on this host is known to keep sandboxes from starting. */
static void add_obstacles(struct checks *checks)
{
    for (size_t i = 0; i < COUNT_OF(obstacles); i++)
        if (obstacles[i].applies())
            add_check(checks, &obstacles[i].check);
}

static void add_failure(const struct trial *trial, const char *detail)
{
    add_check(trial->checks, &(struct protection){TRIAL, STRENGTH_MISSING, detail});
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
        add_check(trial->checks,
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
        .sandbox = {.folder.path = trial->folder, .limits = *limits, .inputs = -1},
        .command = {.name = "doctor.sh",
                    .language = LANGUAGE_SH,
                    .script = {(char *)probe, strlen(probe)},
                    .arguments = {(char *[]){canary, NULL}, 1}},
    };
    struct run_events events = {.on_end = on_end, .context = trial};
    if (!trial->folder || !run_start(trial->runner, &job, &events, error))
        return false;
    loop_run(trial->loop);
    return true;
}

static void describe_sandbox(struct runner *runner, struct doctor_report *report)
{
    const struct sandbox_features *features = local_runner_features(runner);
    struct protections protections = protections_of(features);
    list_each (protection, &protections)
        add_check(&report->protections, protection);
    free(protections.items);
    for (int language = LANGUAGE_UNKNOWN + 1; language < LANGUAGE_COUNT; language++) {
        struct error why;
        const char *program = runner->type->interpreter(runner, language, &why);
        add_check(&report->interpreters,
                  &(struct protection){language_names[language],
                                       program ? STRENGTH_FULL : STRENGTH_MISSING,
                                       program ?: why.text});
    }
    list_each (place, &features->mounts)
        *list_add(&report->mounts) = (struct mount_entry){place->kind, text_copy(place->path)};
}

static void trial_end(struct trial *trial)
{
    if (trial->runner)
        runner_close(trial->runner);
    spool_close(&trial->spool);
    free(trial->folder);
    if (trial->loop)
        loop_free(trial->loop);
}

bool doctor_run(const struct sandbox_plan *plan, const char *runner, struct doctor_report *report,
                struct error *error)
{
    OWNED(trial_end) struct trial trial = {loop_new(error), .checks = &report->protections};
    if (!trial.loop || !spool_open(&trial.spool, error))
        return false;
    OWNED_MEMORY char *spool = spool_add(&trial.spool, "sandbox", error);
    if (!spool)
        return false;
    struct sandbox_plan whole = *plan;
    whole.spool = spool;
    setenv(CANARY, "1", 1);
    trial.runner = runner ? remote_open(trial.loop, &whole, runner, error)
                          : local_runner_open(trial.loop, &whole, error);
    if (!trial.runner || !run_probe(&trial, &plan->limits, error))
        add_failure(&trial, error->text);
    if (!runner && trial.runner && trial.ran)
        describe_sandbox(trial.runner, report);
    else if (!runner)
        add_obstacles(&report->protections);
    report->ok = true;
    list_each (check, &report->protections)
        report->ok = report->ok && check->status != STRENGTH_MISSING;
    return true;
}
