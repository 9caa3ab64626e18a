/* The one table of settings. Stored settings files depend on its keys. */
#include "engine/settings/settings.h"

static const char *const approve_names[] = {"ask", "unflagged", "all", NULL};
static const char *const changes_names[] = {"review", "keep", "discard", "later", NULL};
static const char *const action_names[] = {"approve", "ask", "reject", NULL};

static const struct schema policy_rule_schema = SCHEMA(policy_rule,
    FIELD(policy_rule, category, FIELD_STRING),
    FIELD(policy_rule, severity, FIELD_CHOICE, .choices = severity_names),
    FIELD(policy_rule, rule, FIELD_STRING),
    FIELD(policy_rule, action, FIELD_CHOICE, .choices = action_names, .required = true),
    FIELD(policy_rule, message, FIELD_STRING));

static const struct schema rule_settings_schema = SCHEMA(rule_settings,
    FIELD_NAMED("rules", rule_settings, packs, FIELD_STRINGS, .value_name = "PATH",
                .help = "add a rule pack, or a folder of them"),
    FIELD_NAMED("disable_rule", rule_settings, disabled, FIELD_STRINGS, .value_name = "GLOB",
                .help = "turn rules off, by id"),
    FIELD_NAMED("grade_rule", rule_settings, graded, FIELD_STRINGS, .value_name = "ID=SEVERITY",
                .help = "change a rule's severity"));

const struct schema settings_schema = SCHEMA(settings,
    FIELD(settings, config, FIELD_STRING, .value_name = "FILE",
          .help = "the settings file (~/.config/signoff/config.json)"),
    FIELD(settings, workspace, FIELD_STRING, .value_name = "DIR",
          .help = "the folder that scripts see, copy-on-write"),
    FIELD_NAMED("approve", settings, policy.approve, FIELD_CHOICE, .choices = approve_names,
                .help = "which scripts run without asking (ask)"),
    FIELD_NAMED("changes", settings, policy.changes, FIELD_CHOICE, .choices = changes_names,
                .help = "what becomes of changed files (review)"),
    FIELD_NAMED("dry_run", settings, policy.dry_run, FIELD_BOOL,
                .help = "flag, show and log, but reject everything"),
    FIELD_NAMED("expire", settings, policy.expire, FIELD_DURATION, .value_name = "TIME",
                .help = "let undecided proposals expire (never)"),
    FIELD_NAMED("policy", settings, policy.rules, FIELD_LIST, .schema = &policy_rule_schema),
    FIELD(settings, limits, FIELD_INLINE, .schema = &limits_schema),
    FIELD(settings, jobs, FIELD_NUMBER, .value_name = "N",
          .help = "runs side by side (the core count)"),
    FIELD(settings, expose, FIELD_STRINGS, .value_name = "PATH",
          .help = "let scripts read a host path"),
    FIELD(settings, hide, FIELD_STRINGS, .value_name = "GLOB",
          .help = "hide more of the workspace"),
    FIELD(settings, show, FIELD_STRINGS, .value_name = "GLOB",
          .help = "show what would be hidden as a secret"),
    FIELD_NAMED("keep_new", settings, policy.keep_new, FIELD_STRINGS, .value_name = "GLOB",
                .help = "keep files added there without asking"),
    FIELD(settings, env, FIELD_STRINGS, .value_name = "NAME=VALUE",
          .help = "give scripts a variable"),
    FIELD(settings, interpreter, FIELD_STRINGS, .value_name = "LANG=PATH",
          .help = "choose a language's interpreter"),
    FIELD(settings, rules, FIELD_INLINE, .schema = &rule_settings_schema),
    FIELD(settings, git, FIELD_BOOL, .help = "let scripts use the workspace's git repository"),
    FIELD(settings, scratch, FIELD_STRINGS, .value_name = "GLOB",
          .help = "writes there persist, outside the workspace"),
    FIELD(settings, scratch_ignored, FIELD_BOOL, .help = "what git ignores is scratch"),
    FIELD(settings, scratch_size, FIELD_SIZE, .value_name = "SIZE",
          .help = "the limit on all such writes (4G)"),
    FIELD(settings, copy_limit, FIELD_SIZE, .value_name = "SIZE",
          .help = "past this, a draft mounts large folders (1G)"),
    FIELD(settings, sessions, FIELD_BOOL,
          .help = "give each session a sandbox that stays up"),
    FIELD(settings, forward, FIELD_STRINGS, .value_name = "PORT",
          .help = "open a session's port on the host's loopback"),
    FIELD(settings, toolchain, FIELD_STRINGS, .value_name = "NAME",
          .help = "let scripts use a toolchain under your home"),
    FIELD_NAMED("allow_host", settings, policy.allow_host, FIELD_STRINGS, .value_name = "HOST",
                .help = "a host that may be granted without asking"),
    FIELD(settings, rootfs, FIELD_STRING, .value_name = "DIR",
          .help = "an unpacked image in place of the host's system"),
    FIELD(settings, runner, FIELD_STRING, .value_name = "COMMAND",
          .help = "run jobs through a `signoff worker` elsewhere"),
    FIELD(settings, notify, FIELD_STRING, .value_name = "COMMAND",
          .help = "run with a title and a text when something waits"),
    FIELD(settings, checkpoint_command, FIELD_STRING, .value_name = "COMMAND",
          .help = "run with each of the log's checkpoints"),
    FIELD(settings, gate, FIELD_STRING, .value_name = "PATH",
          .help = "put the proposers' folder there"),
    FIELD(settings, group, FIELD_STRING, .value_name = "NAME",
          .help = "let this group propose, through --gate"),
    FIELD(settings, operator_group, FIELD_STRING, .value_name = "NAME",
          .help = "let this group decide, through `serve`"));

void settings_free(struct settings *settings)
{
    schema_free(&settings_schema, settings);
}
