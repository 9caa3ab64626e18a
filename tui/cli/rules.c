#include <string.h>

#include "engine/scan/rules/rules.h"
#include "tui/cli/rules_options.h"
#include "tui/render.h"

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
        if (!check_name(rules_list(setup->rules), *name, error))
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
    list_each (rule, rules_list(setup.rules)) {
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
    list_each (rule, rules_list(setup.rules)) {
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
    .most_operands = -1,
    .failure = 2,
    .run = run_list,
};

const struct command command_rules_test = {
    .name = "rules test",
    .operands = "[ID|GLOB|CATEGORY]...",
    .summary = "Check each rule against its examples",
    .details = "Exits 1 if an example fails, and 2 if a pack or setting is refused.",
    .options = &rules_options_schema,
    .most_operands = -1,
    .failure = 2,
    .run = run_test,
};
