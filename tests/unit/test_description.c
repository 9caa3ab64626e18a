/* Nothing that a statement covers can be left out of a proposal's description. */
#include "tests/unit/support.h"

#include <string.h>

#include "engine/model/statement.h"
#include "tui/description.h"

struct trial {
    struct story story;
    enum question question;
    size_t covered; /* how many of the story's fields the statement was found to cover */
};

static char *statement_of(const struct trial *trial)
{
    struct buffer text = {0};
    statement_write(&text, &trial->story, trial->question);
    return buffer_take(&text);
}

static char *description_of(const struct trial *trial)
{
    OWNED_DESCRIPTION struct description description = {0};
    describe_proposal(&description, &trial->story);
    if (trial->question == QUESTION_KEEP)
        describe_outcome(&description, &trial->story);
    struct buffer text = {0};
    list_each (fact, &description)
        buffer_format(&text, "%s %s %s\n", fact->label, buffer_text(&fact->text),
                      buffer_text(&fact->body));
    return buffer_take(&text);
}

/* Gives a field one of two values. The first leaves nothing empty. */
static void set_field(const struct field *field, void *place, bool is_second)
{
    struct error error;
    const char *text = is_second ? "second" : "first";
    switch (field->type) {
    case FIELD_BOOL:
        *(bool *)place = !is_second;
        break;
    case FIELD_CHOICE:
        *(int *)place = is_second ? 2 : 1;
        break;
    case FIELD_STRING:
        text_replace(place, text);
        break;
    case FIELD_STRINGS:
        strings_free(place);
        strings_add(place, text);
        break;
    case FIELD_BYTES:
        buffer_free(place);
        buffer_add_text(place, text);
        break;
    case FIELD_SPELLED:
        assert_works(field->spelling->read(is_second ? "operator:b" : "operator:a", place, &error));
        break;
    default:
        *(int64_t *)place = is_second ? 70000 : 30000;
    }
}

typedef void field_visitor(struct trial *trial, const struct field *field, void *place,
                           const char *path);

/* Each list gets one item, and none overflows. */
static void visit_fields(struct trial *trial, const struct schema *schema, void *value,
                         const char *path, field_visitor *visit)
{
    for (const struct field *field = schema->fields; field->name; field++) {
        OWNED_MEMORY char *inner = text_format("%s.%s", path, field->name);
        void *place = (char *)value + field->offset;
        if (field->type == FIELD_LIST)
            place = *(void **)place ?: schema_add_item(field->schema, place);
        if (!field->schema)
            visit(trial, field, place, inner);
        else if (field->schema != &overflow_schema)
            visit_fields(trial, field->schema, place, inner, visit);
    }
}

static void fill(UNUSED struct trial *trial, const struct field *field, void *place,
                 UNUSED const char *path)
{
    set_field(field, place, false);
}

static void vary(struct trial *trial, const struct field *field, void *place, const char *path)
{
    if (place == &trial->story.is_gathered)
        return; /* each kind of entry has its own trial */
    OWNED_MEMORY char *statement = statement_of(trial);
    OWNED_MEMORY char *description = description_of(trial);
    set_field(field, place, true);
    OWNED_MEMORY char *other_statement = statement_of(trial);
    OWNED_MEMORY char *other_description = description_of(trial);
    set_field(field, place, false);
    if (text_equal(statement, other_statement))
        return;
    trial->covered++;
    if (text_equal(description, other_description))
        stop_test(path, "the statement covers it, but the description does not show it");
}

/* A field that no member of the story fills would escape the trial. */
static void check_filled(const struct schema *schema, const json_t *object)
{
    for (const struct field *field = schema->fields; field->name; field++) {
        const json_t *value = json_object_get(object, field->name);
        if (field->type == FIELD_INLINE)
            check_filled(field->schema, object);
        else if (!value)
            stop_test(field->name, "a story with every field set leaves it out of the statement");
        else if (field->schema)
            check_filled(field->schema, json_is_array(value) ? json_array_get(value, 0) : value);
    }
}

static void try_question(enum question question, const struct schema *schema)
{
    struct error error;
    struct trial trial = {.question = question};
    visit_fields(&trial, &story_schema, &trial.story, "story", fill);
    trial.story.is_gathered = false;
    OWNED_MEMORY char *text = statement_of(&trial);
    OWNED_JSON json_t *statement = json_parse_object(text, strlen(text), &error);
    check_filled(schema, statement);
    visit_fields(&trial, &story_schema, &trial.story, "story", vary);
    assert_true(trial.covered > json_object_size(statement));

    schema_free(&edited_schema, &trial.story.edited);
    trial.story.edited = (struct edited){0};
    visit_fields(&trial, &proposed_schema, &trial.story.proposed, "unedited", vary);
    story_free(&trial.story);
}

static void all_that_an_approval_covers_is_described(UNUSED void **state)
{
    try_question(QUESTION_RUN, &run_statement_schema);
}

static void all_that_a_keep_covers_is_described(UNUSED void **state)
{
    try_question(QUESTION_KEEP, &keep_statement_schema);
}

static void all_that_a_keep_of_a_drafts_changes_covers_is_described(UNUSED void **state)
{
    struct trial trial = {.story.is_gathered = true, .question = QUESTION_KEEP};
    struct proposed *proposed = &trial.story.proposed;
    field_visitor *const passes[] = {fill, vary};
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        passes[i](&trial, &(struct field){.type = FIELD_STRING}, &proposed->workspace, "workspace");
        visit_fields(&trial, &profile_schema, &proposed->version.sandbox, "sandbox", passes[i]);
        visit_fields(&trial, &finished_schema, &trial.story.finished, "finished", passes[i]);
    }
    assert_true(trial.covered > 20);
    story_free(&trial.story);
}

static void the_heading_of_a_plain_script_is_empty(UNUSED void **state)
{
    struct story story = {.proposed = {.name = "a.sh",
                                       .workspace = "/work",
                                       .start = "/work",
                                       .limits = default_limits,
                                       .version.sandbox = {"/work", .limits = default_limits}}};
    OWNED_DESCRIPTION struct description description = {0};
    describe_proposal(&description, &story);
    assert_true(description.count > 0);
    list_each (fact, &description)
        assert_false(fact->is_brief);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_that_an_approval_covers_is_described),
        cmocka_unit_test(all_that_a_keep_covers_is_described),
        cmocka_unit_test(all_that_a_keep_of_a_drafts_changes_covers_is_described),
        cmocka_unit_test(the_heading_of_a_plain_script_is_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
