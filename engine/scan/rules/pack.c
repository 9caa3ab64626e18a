#include "engine/scan/rules/pack.h"

#include "engine/scan/source/marks.h"

enum { PACK_VERSION = 1 };

const char *const context_names[] = {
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
    enum use use;
    struct strings pattern;
};

static const struct schema hint_schema = SCHEMA(hint,
    FIELD_NAMED("are", hint, use, FIELD_CHOICE, .choices = use_names, .required = true),
    FIELD(hint, pattern, FIELD_STRINGS, .required = true));

struct header {
    int64_t version;
    char *description;
    struct strings languages;
};

static const struct schema header_schema = SCHEMA(header,
    FIELD(header, version, FIELD_NUMBER),
    FIELD(header, description, FIELD_STRING),
    FIELD(header, languages, FIELD_STRINGS));

struct reading {
    struct rules *rules;
    const struct pack_text *pack;
    struct header header;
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
    if (!rules->terms)
        rules->terms = must_exist(json_object());
    json_object_update(rules->terms, terms);
    return valid || error_set(error, "\"terms\" must give a string for each name");
}

static bool add_patterns(struct reading *reading, struct strings *texts, struct pattern model,
                         struct error *error)
{
    if (texts->count == 0)
        return error_set(error, "\"pattern\" is empty");
    list_each (text, texts) {
        struct pattern *pattern = list_add(&reading->rules->patterns);
        *pattern = model;
        pattern->text = expand_terms(reading->rules->terms, *text);
        text_replace(text, pattern->text);
        if (!**text)
            return error_set(error, "\"pattern\" is empty");
        if (!reading->pack->built_in && !pattern_compile(pattern, error))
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

static bool read_rule(struct reading *reading, const json_t *object, struct error *error)
{
    struct rule_list *list = &reading->rules->list;
    struct rule *rule = list_add(list);
    rule->pack = text_copy(reading->pack->name);
    if (!read_strictly(&rule_schema, object, rule, error) || !check_rule(list, rule, error))
        return false;
    if (rule->languages.count == 0)
        strings_add_all(&rule->languages, &reading->header.languages);
    if (rule->contexts.count == 0)
        strings_add(&rule->contexts, context_names[CONTEXT_CODE]);
    struct pattern model = {.rule = list->count - 1};
    return read_languages(&rule->languages, &model.languages, error) &&
           read_contexts(&rule->contexts, &model.contexts, error) &&
           add_patterns(reading, &rule->pattern, model, error);
}

static bool read_hint(struct reading *reading, const json_t *object, struct error *error)
{
    struct hint hint = {0};
    bool read = read_strictly(&hint_schema, object, &hint, error);
    struct pattern model = {.contexts = 1U << CONTEXT_CALL, .rule = NOWHERE, .use = hint.use};
    read = read && read_languages(&reading->header.languages, &model.languages, error) &&
           add_patterns(reading, &hint.pattern, model, error);
    schema_free(&hint_schema, &hint);
    return read;
}

typedef bool entry_reader(struct reading *reading, const json_t *object, struct error *error);

/* Items are read one by one, so that an error can name its own. */
static bool read_entries(struct reading *reading, const json_t *entries, const char *noun,
                         entry_reader *read, struct error *error)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (read(reading, entry, error))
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

static bool read_object(struct reading *reading, json_t *object, struct error *error)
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
    return read_strictly(&header_schema, object, &reading->header, error) &&
           read_languages(&reading->header.languages, &languages, error) &&
           add_terms(reading->rules, terms, error) &&
           read_entries(reading, rules, "rule", read_rule, error) &&
           read_entries(reading, hints, "arguments", read_hint, error);
}

bool pack_read(struct rules *rules, const struct pack_text *pack, struct error *error)
{
    struct reading reading = {rules, pack};
    OWNED_JSON json_t *object = json_parse_object(pack->data, pack->size, error);
    bool read = object && read_object(&reading, object, error);
    schema_free(&header_schema, &reading.header);
    return read || error_wrap(error, "rule pack %s", pack->name);
}
