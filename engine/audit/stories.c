#include "engine/audit/stories.h"

#include <errno.h>

/* The loop takes a few milliseconds over this much JSON. */
enum { LARGE_SIZE = 256 << 10 };

bool story_read(struct audit *audit, const char *id, struct story *story, struct error *error)
{
    OWNED_JSON json_t *records = proposal_id_is_valid(id) ? audit_story(audit, id, error)
                                                          : json_array();
    if (!records)
        return false;
    if (json_array_size(records) == 0) {
        error_format(error, "there is no proposal \"%s\"", id);
        error->number = ENOENT;
        return false;
    }
    for (size_t i = 0; i < json_array_size(records); i++) {
        if (!story_apply(story, json_array_get(records, i), error))
            return error_wrap(error, "cannot read \"%s\" from the log", id);
    }
    return true;
}

static void *member_of(const struct schema *schema, const void *part, const char *key)
{
    return (char *)part + schema_find(schema, key)->offset;
}

void story_part_unload(struct blobs *blobs, const struct schema *schema, void *part,
                       const char *key)
{
    const struct field list[] = {*schema_find(schema, key), {0}};
    struct overflow *overflow = member_of(schema, part, "overflow");
    OWNED_BUFFER struct buffer text = {0};
    struct error error;
    overflow_write(&text, schema, part, key);
    if (text.size <= LARGE_SIZE || !blobs_put(blobs, text.data, text.size, &overflow->list, &error))
        return;
    overflow->count = (int64_t)schema_list_count(member_of(schema, part, key));
    schema_free(&(struct schema){schema->size, list}, part);
}

/* A part of a story whose list is not loaded. */
struct unloaded_part {
    const struct schema *schema;
    void *part;
};

struct unloaded_parts {
    struct unloaded_part *items;
    size_t count;
};

static void note_part(struct unloaded_parts *parts, const struct schema *schema, const void *part,
                      const char *key)
{
    const struct overflow *overflow = member_of(schema, part, "overflow");
    if (overflow->count > 0 && schema_list_count(member_of(schema, part, key)) == 0)
        *list_add(parts) = (struct unloaded_part){schema, (void *)part};
}

static struct unloaded_parts find_unloaded(const struct story *story)
{
    const struct remark *remarks[] = {&story->kept_new, &story->kept, &story->conflict,
                                      &story->undone, &story->not_applied};
    struct unloaded_parts parts = {0};
    note_part(&parts, &proposed_schema, &story->proposed, "inputs");
    note_part(&parts, &finished_schema, &story->finished, "changes");
    list_each (vote, &story->votes)
        note_part(&parts, &vote_schema, vote, "paths");
    for (size_t i = 0; i < COUNT_OF(remarks); i++)
        note_part(&parts, &remark_schema, remarks[i], "paths");
    return parts;
}

bool story_overflows(const struct story *story)
{
    struct unloaded_parts parts = find_unloaded(story);
    free(parts.items);
    return parts.count > 0;
}

static bool load_part(struct blobs *blobs, const struct unloaded_part *unloaded,
                      struct error *error)
{
    const struct overflow *overflow = member_of(unloaded->schema, unloaded->part, "overflow");
    OWNED_BUFFER struct buffer text = {0};
    if (!blobs_read(blobs, &overflow->list, &text, error))
        return false;
    OWNED_JSON json_t *object = json_parse_object(text.data, text.size, error);
    return object && schema_from_json(unloaded->schema, object, unloaded->part, error);
}

bool story_load(struct blobs *blobs, struct story *story, struct error *error)
{
    struct unloaded_parts parts = find_unloaded(story);
    bool is_whole = true;
    list_each (part, &parts)
        is_whole &= load_part(blobs, part, is_whole ? error : &(struct error){0});
    free(parts.items);
    return is_whole;
}

static void note_missing(struct result *result, const struct error *why)
{
    strings_add_owned(&result->notes,
                      text_format("Part of this result is missing: %s.", why->text));
}

static void read_content(struct blobs *blobs, const struct content *content, struct buffer *out,
                         struct result *result)
{
    struct error error;
    if (content->sha256 && !blobs_read(blobs, content, out, &error))
        note_missing(result, &error);
}

void story_whole_result(struct blobs *blobs, struct story *story, struct result *result)
{
    struct error error;
    bool is_whole = story_load(blobs, story, &error);
    story_result(story, result);
    if (!is_whole)
        note_missing(result, &error);
    read_content(blobs, &story->edited.diff, &result->edit, result);
    read_content(blobs, &story->finished.out, &result->out, result);
    read_content(blobs, &story->finished.err, &result->err, result);
}

bool story_result_is_large(const struct story *story)
{
    return story->edited.diff.size + story->finished.out.size + story->finished.err.size >
               LARGE_SIZE ||
           story_overflows(story);
}
