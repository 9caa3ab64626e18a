#include <string.h>

#include "engine/sandbox/doctor/doctor.h"
#include "engine/settings/settings.h"
#include "tui/cli/command.h"
#include "tui/render.h"

/* What the shipped profile attaches to. */
#define INSTALLED "/usr/{,local/}bin/signoff"

__asm__(".pushsection .rodata\n"
        "apparmor_profile: .incbin \"engine/sandbox/signoff.apparmor\"\n"
        ".byte 0\n"
        ".popsection");
extern const char apparmor_profile[] __attribute__((visibility("hidden")));

struct doctor_options {
    bool json;
    bool mounts;
    bool apparmor;
    struct settings settings;
};

static const struct schema options = SCHEMA(doctor_options,
    FIELD(doctor_options, json, FIELD_BOOL, .help = "print it all as JSON"),
    FIELD(doctor_options, mounts, FIELD_BOOL, .help = "also list every path that scripts see"),
    FIELD(doctor_options, apparmor, FIELD_BOOL,
          .help = "only print an AppArmor profile for this copy of signoff"),
    FIELD(doctor_options, settings, FIELD_INLINE, .schema = &settings_schema));

static bool print_profile(struct error *error)
{
    OWNED_MEMORY char *program = realpath("/proc/self/exe", NULL);
    if (!program)
        return error_system(error, "cannot find this program");
    if (strpbrk(program, "\"\\*?[]{}^@\n"))
        return error_set(error, "a profile cannot name %s; install signoff elsewhere", program);
    const char *place = strstr(apparmor_profile, INSTALLED);
    printf("%.*s\"%s\"%s", (int)(place - apparmor_profile), apparmor_profile, program,
           place + strlen(INSTALLED));
    return true;
}

static void print_checks(const char *title, const struct checks *checks)
{
    if (checks->count)
        printf("%s\n", title);
    list_each (check, checks) {
        print_line(stdout, "  %-7s  %-15s %s", strength_names[check->status], check->name,
                   check->detail);
        if (check->cure)
            print_line(stdout, "  %-7s  %-15s cure: %s", "", "", check->cure);
    }
}

static void print_report(const struct doctor_report *report, bool with_mounts)
{
    print_checks("Protections", &report->protections);
    print_checks("\nInterpreters", &report->interpreters);
    if (with_mounts && report->mounts.count) {
        puts("\nWhat scripts see");
        list_each (place, &report->mounts)
            print_line(stdout, "  %-10s %s", mount_kind_names[place->kind], place->path);
    }
    puts(report->ok ? "\nsignoff can run scripts." : "\nsignoff cannot run scripts safely.");
}

static bool load_settings(const struct invocation *invocation, struct settings *settings,
                          struct error *error)
{
    OWNED_JSON json_t *given = json_deep_copy(invocation->given);
    for (const struct field *field = options.fields; field->type != FIELD_INLINE; field++)
        json_object_del(given, field->name);
    return settings_load(given, settings, error);
}

static int run(const struct invocation *invocation, struct error *error)
{
    const struct doctor_options *given = invocation->options;
    if (given->apparmor)
        return print_profile(error) ? 0 : -1;
    OWNED_SETTINGS struct settings settings = {0};
    if (!load_settings(invocation, &settings, error))
        return -1;
    struct sandbox_plan plan = settings_plan(&settings);
    struct doctor_report report = {0};
    if (!doctor_run(&plan, settings.runner, &report, error))
        return -1;
    if (given->json)
        print_json(schema_to_json(&doctor_report_schema, &report));
    else
        print_report(&report, given->mounts);
    bool ok = report.ok;
    schema_free(&doctor_report_schema, &report);
    return ok ? 0 : 1;
}

const struct command command_doctor = {
    .name = "doctor",
    .summary = "Check this machine with a real run",
    .details =
        "Says which protections are in force and, for any that is not, the cause and the\n"
        "cure. It takes the gate's options and settings. Exits 1 if no script can run safely.",
    .options = &options,
    .run = run,
};
