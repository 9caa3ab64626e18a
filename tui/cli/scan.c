/* `scan` and `rules`, which apply and list the rules that the settings and options give. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/tree.h"
#include "engine/scan/rules/rules.h"
#include "engine/settings/settings.h"
#include "tui/cli/command.h"
#include "tui/render.h"

struct rules_options {
    struct strings rules;
    char *config;
    char *workspace;
    bool json;
};

struct rules_setup {
    struct settings settings;
    struct rules *rules;
};

#define OWNED_SETUP OWNED(rules_setup_free)

static const struct schema rules_options_schema = SCHEMA(rules_options,
    FIELD(rules_options, rules, FIELD_STRINGS, .value_name = "PATH",
          .help = "add a rule pack, or a folder of them"),
    FIELD(rules_options, config, FIELD_STRING, .value_name = "FILE",
          .help = "read the settings from this file"),
    FIELD(rules_options, workspace, FIELD_STRING, .value_name = "DIR",
          .help = "judge paths against this folder, and use its settings"),
    FIELD(rules_options, json, FIELD_BOOL, .help = "print JSON, one object a line"));

static bool rules_setup_load(const struct rules_options *options, struct rules_setup *setup,
                             struct error *error)
{
    OWNED_JSON json_t *given = schema_to_json(&rules_options_schema, options);
    json_object_del(given, "json");
    if (!settings_load(given, &setup->settings, error))
        return false;
    setup->rules = rules_load(&setup->settings.rules, error);
    return setup->rules;
}

static void rules_setup_free(struct rules_setup *setup)
{
    rules_free(setup->rules);
    settings_free(&setup->settings);
}

enum { FILE_LIMIT = 64 << 20, SHEBANG_LIMIT = 256 };
enum { EXIT_FLAGGED = 1, EXIT_TROUBLE = 2 };
enum format { FORMAT_TEXT, FORMAT_JSON };

struct scan_options {
    char *lang;
    enum format format;
    struct rules_options shared;
};

static const struct schema scan_options_schema = SCHEMA(scan_options,
    FIELD(scan_options, lang, FIELD_STRING, .value_name = "LANGUAGE",
          .help = "read files as this language; in a folder, only scan its files"),
    FIELD(scan_options, format, FIELD_CHOICE,
          .choices = (const char *const[]){"text", "json", NULL}, .value_name = "text|json",
          .help = "a line for each flag, or a JSON line for each file"),
    FIELD(scan_options, shared, FIELD_INLINE, .schema = &rules_options_schema));

struct scan_command {
    struct rules *rules;
    enum language language; /* if one was asked for */
    bool json;
    const char *workspace;
    const char *start;
    const char *folder; /* the operand that is being walked */
    int status;
};

static bool is_workspace_file(void *context, const char *path)
{
    const struct scan_command *job = context;
    OWNED_MEMORY char *whole = text_format("%s/%s", job->workspace, path);
    struct stat status;
    return stat(whole, &status) == 0 && S_ISREG(status.st_mode);
}

static void print_flags(const struct scan_command *job, const char *path, const struct flags *flags)
{
    OWNED_JSON json_t *list = json_array();
    list_each (flag, flags) {
        if (job->json)
            json_array_append_new(list, schema_to_json(&flag_schema, flag));
        else
            print_line(stdout, "%s:%lld:%lld: %s: %s: %s [%s]", path, (long long)flag->line,
                       (long long)flag->column, severity_names[flag->severity],
                       category_names[flag->category], flag->message, flag->rule);
    }
    if (job->json)
        print_json(json_pack("{s:o, s:O}", "path", json_text(path), "flags", list));
}

static void complain(struct scan_command *job, const char *path, const struct error *error)
{
    fflush(stdout);
    print_line(stderr, "signoff: %s: %s", path, error->text);
    job->status = EXIT_TROUBLE;
}

static void complain_of_errno(struct scan_command *job, const char *path)
{
    struct error error;
    error_format_errno(&error, "cannot open it");
    complain(job, path, &error);
}

static enum language stated_language(const char *path, const char *code, size_t size)
{
    enum language language = language_from_shebang(code, size);
    return language ? language : language_from_path(path);
}

/* The file's folder below the workspace or, without one, below the folder being scanned. */
static char *find_location(const struct scan_command *job, const char *path)
{
    OWNED_MEMORY char *real = job->workspace ? realpath(path, NULL) : NULL;
    const char *below = real ? path_below(job->workspace, real) : path_below(job->folder, path);
    return below && *below ? text_slice(below, path_name(below) - below) : NULL;
}

static void scan_file(struct scan_command *job, int fd, const char *path)
{
    OWNED_BUFFER struct buffer code = {0};
    struct error error;
    if (!fd_read_all(fd, FILE_LIMIT, &code, &error)) {
        complain(job, path, &error);
        return;
    }
    OWNED_MEMORY char *location = find_location(job, path);
    struct scan_input input = {
        .code = buffer_text(&code),
        .size = code.size,
        .language = job->language,
        .workspace = job->workspace,
        .start = job->start,
        .is_unseen = job->workspace ? is_workspace_file : NULL,
        .context = job,
        .location = location,
    };
    if (!input.language)
        input.language = stated_language(path, input.code, input.size);
    OWNED_FLAGS struct flags flags = {0};
    scan(job->rules, &input, &flags);
    print_flags(job, path, &flags);
    if (flags.count && job->status == 0)
        job->status = EXIT_FLAGGED;
}

static bool is_wanted_script(const struct scan_command *job, int fd, const char *name)
{
    char start[SHEBANG_LIMIT];
    ssize_t size = pread(fd, start, sizeof start, 0);
    enum language language = stated_language(name, start, size > 0 ? size : 0);
    return language && (!job->language || language == job->language ||
                        (language_is_shell(language) && language_is_shell(job->language)));
}

static enum tree_step visit(void *context, const struct tree_node *node, UNUSED struct error *error)
{
    struct scan_command *job = context;
    if (text_equal(node->name, ".git"))
        return TREE_SKIP;
    bool folder = S_ISDIR(node->status.st_mode);
    if (!folder && !S_ISREG(node->status.st_mode))
        return TREE_CONTINUE;
    OWNED_MEMORY char *path = text_format("%s%s%s", job->folder,
                                          text_ends(job->folder, "/") ? "" : "/", node->path);
    OWNED_FD int fd = openat(node->folder, node->name,
                             O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        complain_of_errno(job, path);
    else if (!folder && is_wanted_script(job, fd, node->name))
        scan_file(job, fd, path);
    return fd < 0 ? TREE_SKIP : TREE_CONTINUE;
}

static void scan_operand(struct scan_command *job, const char *path)
{
    OWNED_FD int fd = text_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    struct error error;
    job->folder = path;
    if (fd < 0 || fstat(fd, &status) < 0)
        complain_of_errno(job, path);
    else if (!S_ISDIR(status.st_mode))
        scan_file(job, fd, path);
    else if (!tree_walk(fd, visit, NULL, job, &error))
        complain(job, path, &error);
}

static int run_scan(const struct invocation *invocation, struct error *error)
{
    const struct scan_options *options = invocation->options;
    struct scan_command job = {.language = language_from_name(options->lang),
                               .json = options->shared.json || options->format == FORMAT_JSON};
    if (options->lang && !job.language) {
        error_format(error, "--lang %s is not python, bash, sh, javascript, perl or ruby",
                     options->lang);
        return -1;
    }
    OWNED_SETUP struct rules_setup setup = {0};
    if (!rules_setup_load(&options->shared, &setup, error))
        return -1;
    OWNED_MEMORY char *here = getcwd(NULL, 0);
    job.rules = setup.rules;
    job.workspace = setup.settings.workspace;
    job.start = job.workspace && here ? path_below(job.workspace, here) : NULL;
    if (invocation->operands.count == 0)
        scan_operand(&job, "-");
    list_each (path, &invocation->operands)
        scan_operand(&job, *path);
    return job.status;
}

const struct command command_scan = {
    .name = "scan",
    .operands = "[PATH|-]...",
    .summary = "Apply the risk rules to files, folders or standard input",
    .details = "Runs nothing. Exits 1 if anything is flagged, and 2 if something cannot be read.",
    .options = &scan_options_schema,
    .failure = EXIT_TROUBLE,
    .run = run_scan,
};

static bool is_called(const struct rule *rule, const char *name)
{
    return rule_is_named(rule, name) || text_equal(category_names[rule->category], name);
}

static bool is_chosen(const struct rule *rule, const struct strings *names)
{
    list_each (name, names)
        if (is_called(rule, *name))
            return true;
    return names->count == 0;
}

static bool check_name(const struct rule_list *list, const char *name, struct error *error)
{
    list_each (rule, list)
        if (is_called(rule, name))
            return true;
    return error_set(error, "no rule or category is named %s; `signoff rules` lists them", name);
}

static bool prepare(const struct invocation *invocation, struct rules_setup *setup,
                    struct error *error)
{
    if (!rules_setup_load(invocation->options, setup, error))
        return false;
    list_each (name, &invocation->operands)
        if (!check_name(&setup->rules->list, *name, error))
            return false;
    return true;
}

static void print_rule_json(const struct rule *rule)
{
    json_t *object = schema_to_json(&rule_schema, rule);
    json_object_set_new(object, "pack", json_text(rule->pack));
    json_object_set_new(object, "disabled", json_boolean(rule->disabled));
    print_json(object);
}

static void print_items(const char *title, const struct strings *items)
{
    list_each (item, items) {
        for (const char *line = *item; *line; line += *line == '\n') {
            int size = (int)strcspn(line, "\n");
            print_line(stdout, "  %-10s %.*s", line == *item ? title : "", size, line);
            line += size;
        }
    }
}

static void explain(const struct rule *rule)
{
    OWNED_MEMORY char *languages = strings_join(&rule->languages, ", ");
    OWNED_MEMORY char *contexts = strings_join(&rule->contexts, ", ");
    print_line(stdout, "%s: %s", rule->id, rule->message);
    print_line(stdout, "  category   %s", category_names[rule->category]);
    print_line(stdout, "  severity   %s%s", severity_names[rule->severity],
               rule->disabled ? " (disabled in your settings)" : "");
    print_line(stdout, "  pack       %s", rule->pack);
    print_line(stdout, "  languages  %s", *languages ? languages : "all");
    print_line(stdout, "  contexts   %s", contexts);
    print_items("pattern", &rule->pattern);
    print_items("flags", &rule->match);
    print_items("passes", &rule->no_match);
}

static int run_list(const struct invocation *invocation, struct error *error)
{
    const struct rules_options *options = invocation->options;
    OWNED_SETUP struct rules_setup setup = {0};
    if (!prepare(invocation, &setup, error))
        return -1;
    list_each (rule, &setup.rules->list) {
        if (!is_chosen(rule, &invocation->operands))
            continue;
        if (options->json)
            print_rule_json(rule);
        else if (strings_contain(&invocation->operands, rule->id))
            explain(rule);
        else
            print_line(stdout, "%-40s %-6s %s", rule->id,
                       rule->disabled ? "off" : severity_names[rule->severity], rule->message);
    }
    return 0;
}

static bool test_one(struct rules *rules, const struct rule *rule, bool json)
{
    OWNED_STRINGS struct strings failures = {0};
    rule_test(rules, rule, &failures);
    OWNED_JSON json_t *texts = json_array();
    list_each (failure, &failures) {
        json_array_append_new(texts, json_text(*failure));
        if (!json)
            print_line(stdout, "%s: %s %s", rule->pack, rule->id, *failure);
    }
    if (json)
        print_json(json_pack("{s:s, s:O}", "rule", rule->id, "failures", texts));
    return failures.count == 0;
}

static int run_test(const struct invocation *invocation, struct error *error)
{
    const struct rules_options *options = invocation->options;
    OWNED_SETUP struct rules_setup setup = {0};
    if (!prepare(invocation, &setup, error))
        return -1;
    size_t tested = 0;
    size_t examples = 0;
    size_t failed = 0;
    list_each (rule, &setup.rules->list) {
        if (!is_chosen(rule, &invocation->operands))
            continue;
        tested++;
        examples += rule->match.count + rule->no_match.count;
        failed += !test_one(setup.rules, rule, options->json);
    }
    if (!options->json)
        print_line(stdout, "%zu of %zu rules pass, on %zu examples", tested - failed, tested,
                   examples);
    return failed > 0;
}

const struct command command_rules = {
    .name = "rules",
    .operands = "[ID|GLOB|CATEGORY]...",
    .summary = "List the risk rules, or explain one",
    .details = "A rule that is named by its whole id is shown with its patterns and examples.",
    .options = &rules_options_schema,
    .failure = 2,
    .run = run_list,
};

const struct command command_rules_test = {
    .name = "rules test",
    .operands = "[ID|GLOB|CATEGORY]...",
    .summary = "Check each rule against its examples",
    .details = "Exits 1 if an example fails, and 2 if a pack or setting is refused.",
    .options = &rules_options_schema,
    .failure = 2,
    .run = run_test,
};
