#include "engine/scan/rules/rules.h"

#include <fnmatch.h>

struct pack_text {
    const char *name;
    const char *data;
    size_t size;
    bool built_in; /* its regexes are known to compile, so they may wait until they are needed */
};

enum { PACK_VERSION = 1 };

static const char *const context_names[] = {
    "code",    "comment",  "docstring", "string", "heredoc", "call", "import",
    "command", "pipeline", "path",      "unseen", "blanks",  NULL,
};

static const char *const use_names[] = {
    "", "types", "text", "path", "paths", "path-parts", "command", "code", "module", NULL,
};

const struct schema rule_schema = SCHEMA(rule,
    FIELD(rule, id, FIELD_STRING, .required = true),
    FIELD(rule, category, FIELD_CHOICE, .choices = category_names, .required = true,
          .always = true),
    FIELD(rule, severity, FIELD_CHOICE, .choices = severity_names, .required = true),
    FIELD(rule, message, FIELD_STRING, .required = true),
    FIELD(rule, languages, FIELD_STRINGS),
    FIELD(rule, contexts, FIELD_STRINGS),
    FIELD(rule, pattern, FIELD_STRINGS, .required = true),
    FIELD(rule, match, FIELD_STRINGS),
    FIELD(rule, no_match, FIELD_STRINGS));

/* Calls whose arguments the scanner reads as more than strings. */
struct hint {
    enum argument_use use;
    struct strings pattern;
};

static const struct schema hint_schema = SCHEMA(hint,
    FIELD_NAMED("are", hint, use, FIELD_CHOICE, .choices = use_names, .required = true),
    FIELD(hint, pattern, FIELD_STRINGS, .required = true));

struct pack_header {
    int64_t version;
    char *description;
    struct strings languages;
};

static const struct schema header_schema = SCHEMA(pack_header,
    FIELD(pack_header, version, FIELD_NUMBER),
    FIELD(pack_header, description, FIELD_STRING),
    FIELD(pack_header, languages, FIELD_STRINGS));

struct pack_reader {
    struct rules *rules;
    const struct pack_text *pack;
    struct pack_header header;
};

static bool read_strictly(const struct schema *schema, const json_t *object, void *value,
                          struct error *error)
{
    if (!json_is_object(object))
        return error_set(error, "it must be an object");
    return schema_check_keys(schema, object, error) &&
           schema_from_json(schema, object, value, error);
}

static bool read_languages(const struct strings *names, unsigned *languages, struct error *error)
{
    *languages = names->count ? 0 : ~0U;
    list_each (name, names) {
        enum language language = language_from_name(*name);
        if (!language)
            return error_set(error, "\"%s\" is not python, shell, javascript, perl or ruby", *name);
        *languages |= language_is_shell(language) ? 1U << LANGUAGE_BASH | 1U << LANGUAGE_SH
                                                  : 1U << language;
    }
    return true;
}

static bool read_contexts(const struct strings *names, unsigned *contexts, struct error *error)
{
    list_each (name, names) {
        int context = text_index(context_names, *name);
        if (context < 0)
            return error_set(error,
                             "the context \"%s\" is not code, comment, docstring, string, heredoc, "
                             "call, import, command, pipeline, path, unseen or blanks",
                             *name);
        *contexts |= 1U << context;
    }
    return true;
}

/* Writes out each (?&NAME) that names a term. Any other is left for PCRE2. */
static char *expand_terms(const json_t *terms, const char *pattern)
{
    struct buffer text = {0};
    for (const char *at = NULL; (at = strstr(pattern, "(?&"));) {
        const char *name = at + strlen("(?&");
        size_t size = strcspn(name, ")");
        const char *term = name[size] ? json_string_value(json_object_getn(terms, name, size))
                                      : NULL;
        buffer_add(&text, pattern, (term ? at : name) - pattern);
        if (term)
            buffer_format(&text, "(?:%s)", term);
        pattern = term ? name + size + 1 : name;
    }
    buffer_add_text(&text, pattern);
    return buffer_take(&text);
}

static bool add_terms(struct rules *rules, json_t *terms, struct error *error)
{
    bool valid = !terms || json_is_object(terms);
    const char *name = NULL;
    json_t *term = NULL;
    json_object_foreach (terms, name, term)
        valid &= json_is_string(term);
    json_object_update(rules->terms, terms);
    return valid || error_set(error, "\"terms\" must give a string for each name");
}

static bool add_patterns(struct pack_reader *reader, struct strings *texts, struct pattern model,
                         struct error *error)
{
    if (texts->count == 0)
        return error_set(error, "\"pattern\" is empty");
    list_each (text, texts) {
        struct pattern *pattern = list_add(&reader->rules->patterns);
        *pattern = model;
        pattern->text = expand_terms(reader->rules->terms, *text);
        text_replace(text, pattern->text);
        if (!**text)
            return error_set(error, "\"pattern\" is empty");
        if (!reader->pack->built_in && !pattern_compile(pattern, error))
            return false;
    }
    return true;
}

static bool check_rule(const struct rule_list *list, const struct rule *rule, struct error *error)
{
    for (const char *c = rule->id; *c || c == rule->id; c++)
        if ((!is_word(*c) && !is_one_of(*c, ".-")) || *c & 0x80)
            return error_set(error, "an id is made of letters, digits, \".\", \"-\" and \"_\"");
    if (text_starts(rule->id, "scan."))
        return error_set(error, "ids that start with \"scan.\" are the scanner's own");
    for (const struct rule *other = list->items; other < rule; other++)
        if (text_equal(other->id, rule->id))
            return error_set(error, "%s already has a rule with this id", other->pack);
    if (rule->severity == SEVERITY_NONE)
        return error_set(error, "\"severity\" must be low, medium or high");
    return *rule->message || error_set(error, "\"message\" is empty");
}

static bool read_rule(struct pack_reader *reader, const json_t *object, struct error *error)
{
    struct rule_list *list = &reader->rules->list;
    struct rule *rule = list_add(list);
    rule->pack = text_copy(reader->pack->name);
    if (!read_strictly(&rule_schema, object, rule, error) || !check_rule(list, rule, error))
        return false;
    if (rule->languages.count == 0)
        strings_add_all(&rule->languages, &reader->header.languages);
    if (rule->contexts.count == 0)
        strings_add(&rule->contexts, context_names[CONTEXT_CODE]);
    struct pattern model = {.rule = list->count - 1};
    return read_languages(&rule->languages, &model.languages, error) &&
           read_contexts(&rule->contexts, &model.contexts, error) &&
           add_patterns(reader, &rule->pattern, model, error);
}

static bool read_hint(struct pack_reader *reader, const json_t *object, struct error *error)
{
    struct hint hint = {0};
    bool read = read_strictly(&hint_schema, object, &hint, error);
    struct pattern model = {.contexts = 1U << CONTEXT_CALL, .rule = NOWHERE, .use = hint.use};
    read = read && read_languages(&reader->header.languages, &model.languages, error) &&
           add_patterns(reader, &hint.pattern, model, error);
    schema_free(&hint_schema, &hint);
    return read;
}

typedef bool entry_reader(struct pack_reader *reader, const json_t *object, struct error *error);

/* Items are read one by one, so that an error can name its own. */
static bool read_entries(struct pack_reader *reader, const json_t *entries, const char *noun,
                         entry_reader *read, struct error *error)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (read(reader, entry, error))
            continue;
        const char *id = json_member_text(entry, "id");
        return id ? error_wrap(error, "%s %zu (%s)", noun, i + 1, id)
                  : error_wrap(error, "%s %zu", noun, i + 1);
    }
    return true;
}

static json_t *take_member(json_t *object, const char *key)
{
    json_t *member = json_incref(json_object_get(object, key));
    json_object_del(object, key);
    return member;
}

static bool read_object(struct pack_reader *reader, json_t *object, struct error *error)
{
    OWNED_JSON json_t *rules = take_member(object, "rules");
    OWNED_JSON json_t *hints = take_member(object, "arguments");
    OWNED_JSON json_t *terms = take_member(object, "terms");
    if (json_integer_value(json_object_get(object, "version")) > PACK_VERSION)
        return error_set(error, "it needs a newer signoff: this one reads version %d",
                         PACK_VERSION);
    if (!json_is_array(rules) || (hints && !json_is_array(hints)))
        return error_set(error, "\"%s\" must be a list",
                         json_is_array(rules) ? "arguments" : "rules");
    unsigned languages = 0;
    return read_strictly(&header_schema, object, &reader->header, error) &&
           read_languages(&reader->header.languages, &languages, error) &&
           add_terms(reader->rules, terms, error) &&
           read_entries(reader, rules, "rule", read_rule, error) &&
           read_entries(reader, hints, "arguments", read_hint, error);
}

/* The error names the pack, the rule and the position. */
static bool add_pack(struct rules *rules, const struct pack_text *pack, struct error *error)
{
    hasher_add(&rules->hasher, pack->data, pack->size + 1);
    struct pack_reader reader = {rules, pack};
    OWNED_JSON json_t *object = json_parse_object(pack->data, pack->size, error);
    bool read = object && read_object(&reader, object, error);
    schema_free(&header_schema, &reader.header);
    return read || error_wrap(error, "rule pack %s", pack->name);
}

static const struct pack_text built_in_packs[] = {
#include "rules/packs.inc"
};

bool rule_is_named(const struct rule *rule, const char *name)
{
    return fnmatch(name, rule->id, 0) == 0;
}

static bool check_name(const struct rules *rules, const char *name, struct error *error)
{
    list_each (rule, &rules->list) {
        if (rule_is_named(rule, name))
            return true;
    }
    return error_set(error, "no rule is named %s; `signoff rules` lists them", name);
}

/* SEVERITY_NONE disables. */
static bool change_rules(struct rules *rules, const char *name, enum severity severity,
                         struct error *error)
{
    list_each (rule, &rules->list) {
        if (!rule_is_named(rule, name))
            continue;
        if (severity == SEVERITY_NONE)
            rule->disabled = true;
        else
            rule->severity = severity;
    }
    return check_name(rules, name, error);
}

static bool grade_rules(struct rules *rules, const char *setting, struct error *error)
{
    const char *equals = strchr(setting, '=');
    int severity = equals ? text_index(severity_names, equals + 1) : -1;
    if (severity <= SEVERITY_NONE)
        return error_set(error, "\"%s\" is not ID=low, ID=medium or ID=high", setting);
    OWNED_MEMORY char *name = text_slice(setting, equals - setting);
    return change_rules(rules, name, severity, error);
}

static bool compile(struct rules *rules, const struct rule_sources *sources, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(built_in_packs); i++)
        if (!add_pack(rules, &built_in_packs[i], error))
            return false;
    list_each (pack, &sources->packs) {
        struct pack_text text = {pack->path, buffer_text(&pack->text), pack->text.size};
        if (!add_pack(rules, &text, error))
            return false;
    }
    list_each (name, &sources->disabled)
        if (!change_rules(rules, *name, SEVERITY_NONE, error))
            return error_wrap(error, "disable-rule");
    list_each (setting, &sources->graded)
        if (!grade_rules(rules, *setting, error))
            return error_wrap(error, "grade-rule");
    /* A policy rule with a misspelled id would silently let through what it is there to stop. */
    list_each (name, &sources->policy_names)
        if (!check_name(rules, *name, error))
            return error_wrap(error, "\"policy\"");
    list_each (rule, &rules->list)
        hasher_add(&rules->hasher, (unsigned char[]){rule->severity, rule->disabled}, 2);
    rules->digest = hasher_finish(&rules->hasher);
    return true;
}

struct rules *rules_compile(const struct rule_sources *sources, struct error *error)
{
    struct rules *rules = NEW(struct rules);
    rules->terms = must_exist(json_object());
    hasher_start(&rules->hasher);
    if (!compile(rules, sources, error))
        rules_free(take(rules));
    return rules;
}

struct rules *rules_load(const struct rule_settings *settings, struct error *error)
{
    struct rule_sources sources = {0};
    bool read = rule_sources_read(settings, &sources, error);
    struct rules *rules = read ? rules_compile(&sources, error) : NULL;
    schema_free(&rule_sources_schema, &sources);
    return rules;
}

void rules_free(struct rules *rules)
{
    if (!rules)
        return;
    list_each (rule, &rules->list)
        free(rule->pack);
    schema_free_list(&rule_schema, &rules->list);
    patterns_free(&rules->patterns);
    json_decref(rules->terms);
    free(rules);
}
