/* Checks a rule against its own examples. */
#include "engine/base/file.h"
#include "engine/scan/rules/pack.h"

static bool is_unseen_example(UNUSED void *context, const char *path)
{
    return text_starts(path_name(path), "unseen");
}

static enum language example_language(const struct rule *rule, const char *example)
{
    enum language named = language_from_shebang(example, strlen(example));
    if (named)
        return named;
    return rule->languages.count ? language_from_name(rule->languages.items[0])
                                 : language_guess(example, strlen(example));
}

static bool flags_example(struct rules *rules, const struct rule *rule, const char *example)
{
    struct scan_input input = {example, strlen(example), example_language(rule, example),
                               .workspace = "/home/user/project", .is_unseen = is_unseen_example};
    OWNED_FLAGS struct flags flags = {0};
    scan(rules, &input, &flags);
    list_each (flag, &flags)
        if (text_equal(flag->rule, rule->id))
            return true;
    return false;
}

void rule_test(struct rules *rules, const struct rule *rule, struct strings *failures)
{
    bool *disabled = &rules->list.items[rule - rules->list.items].disabled;
    bool was_disabled = take(*disabled);
    if (rule->match.count == 0)
        strings_add(failures, "has no example under \"match\"");
    list_each (example, &rule->match)
        if (!flags_example(rules, rule, *example))
            strings_add_owned(failures, text_format("must match, but does not: %s", *example));
    list_each (example, &rule->no_match)
        if (flags_example(rules, rule, *example))
            strings_add_owned(failures, text_format("must not match, but does: %s", *example));
    *disabled = was_disabled;
}
