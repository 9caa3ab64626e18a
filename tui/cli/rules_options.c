#include "tui/cli/rules_options.h"

const struct schema rules_options_schema = SCHEMA(rules_options,
    FIELD(rules_options, rules, FIELD_STRINGS, .value_name = "PATH",
          .help = "add a rule pack, or a folder of them"),
    FIELD(rules_options, config, FIELD_STRING, .value_name = "FILE",
          .help = "read the settings from this file"),
    FIELD(rules_options, workspace, FIELD_STRING, .value_name = "DIR",
          .help = "judge paths against this folder, and use its settings"),
    FIELD(rules_options, json, FIELD_BOOL, .help = "print JSON, one object a line"));

bool rules_setup_load(const struct rules_options *options, struct rules_setup *setup,
                      struct error *error)
{
    OWNED_JSON json_t *given = schema_to_json(&rules_options_schema, options);
    json_object_del(given, "json");
    if (!settings_load(given, &setup->settings, error))
        return false;
    setup->rules = rules_load(&setup->settings.rules, error);
    return setup->rules;
}

void rules_setup_free(struct rules_setup *setup)
{
    rules_free(setup->rules);
    settings_free(&setup->settings);
}
