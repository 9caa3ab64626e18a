/* One proposal with its content, and the earlier script that it revises. */
#include "engine/gate/core.h"

#include <string.h>

#include "engine/base/diff/diff.h"

enum { MOSTLY_THE_SAME = 50, COMPARE_LIMIT = 256 << 10 };

static bool read_previous(const struct entry *previous, int64_t limit, struct detail *detail)
{
    struct gate *gate = previous->gate;
    OWNED_STORY struct story story = {0};
    struct error error;
    if (!queue_read_story(gate, previous->row.id, &story, &error) ||
        story_version(&story)->script.size > limit ||
        !blobs_read(gate->blobs, &story_version(&story)->script, &detail->previous, &error))
        return false;
    detail->previous_id = text_copy(story.id);
    detail->previous_seen = previous->seen;
    schema_copy_list(&flag_schema, &detail->previous_flags, &story_version(&story)->flags);
    return true;
}

static bool is_mostly_the_same(const struct buffer *before, const struct buffer *after)
{
    OWNED_DIFF struct diff diff = diff_lines(buffer_text(before), before->size, buffer_text(after),
                                             after->size);
    return diff_similarity(&diff) >= MOSTLY_THE_SAME;
}

typedef bool kinship(const struct entry *entry, const struct entry *earlier);

static bool has_same_name(const struct entry *entry, const struct entry *earlier)
{
    return entry->named && earlier->named && text_equal(entry->row.name, earlier->row.name);
}

static bool has_same_agent(const struct entry *entry, const struct entry *earlier)
{
    return text_equal(entry->row.agent, earlier->row.agent) &&
           entry->row.language == earlier->row.language;
}

/* The last of its kin that an operator saw, or else simply the last. */
static const struct entry *find_earlier(struct entry *entry, kinship *is_kin, int64_t *count)
{
    const struct entry *found = NULL;
    *count = 0;
    for (struct entry *earlier = TAILQ_PREV(entry, entries, link); earlier;
         earlier = TAILQ_PREV(earlier, entries, link)) {
        if (!is_kin(entry, earlier))
            continue;
        ++*count;
        if (!found || (earlier->seen && !found->seen))
            found = earlier;
    }
    return found;
}

static void find_revised(struct entry *entry, struct detail *detail)
{
    int64_t count;
    const struct entry *previous = find_earlier(entry, has_same_name, &count);
    detail->revision = count + 1;
    if (previous) {
        read_previous(previous, INT64_MAX, detail);
        return;
    }
    previous = find_earlier(entry, has_same_agent, &count);
    if (!previous || detail->script.size > COMPARE_LIMIT ||
        !read_previous(previous, COMPARE_LIMIT, detail))
        return;
    if (is_mostly_the_same(&detail->previous, &detail->script)) {
        detail->revision++;
    } else {
        free(take(detail->previous_id));
        detail->previous_seen = false;
        buffer_free(&detail->previous);
        flags_free(&detail->previous_flags);
    }
}

bool detail_of(struct entry *entry, struct detail *detail, struct error *error)
{
    const struct story *story = entry->story;
    static const struct content none;
    const struct {
        const struct content *content;
        struct buffer *out;
    } parts[] = {
        {&story_version(story)->script, &detail->script},
        {story->edited.version.digest ? &story->proposed.version.script : &none, &detail->original},
        {&story->proposed.context, &detail->context},
        {&story->finished.out, &detail->out},
        {&story->finished.err, &detail->err},
    };
    schema_copy(&story_schema, &detail->story, story);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!parts[i].content->sha256 ||
            blobs_read(entry->gate->blobs, parts[i].content, parts[i].out, error))
            continue;
        /* The past may have been pruned. What awaits a decision must be shown whole. */
        if (!status_is_final(story->status))
            return false;
        buffer_format(parts[i].out, "[%s]\n", error->text);
    }
    for (enum stream stream = STREAM_OUT; entry->execution && stream <= STREAM_ERR; stream++) {
        const struct buffer *output = execution_output(entry->execution, stream);
        buffer_add(stream == STREAM_OUT ? &detail->out : &detail->err, output->data, output->size);
    }
    find_revised(entry, detail);
    standing_offers(entry, &detail->prefixes);
    return true;
}

bool detail_holds_text(struct entry *entry, const char *text)
{
    OWNED_STORY struct story story = {0};
    OWNED_BUFFER struct buffer script = {0};
    struct error error;
    if (queue_read_story(entry->gate, entry->row.id, &story, &error))
        blobs_read(entry->gate->blobs, &story_version(&story)->script, &script, &error);
    const char *places[] = {entry->row.id,         entry->row.name,       entry->row.agent,
                            story.proposed.reason, story.decided.message, script.data};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (places[i] && strcasestr(places[i], text))
            return true;
    }
    return false;
}
