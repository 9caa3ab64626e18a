#include "engine/gate/control/detail.h"

#include <string.h>

#include "engine/audit/stories.h"
#include "engine/base/diff/diff.h"

enum { MOSTLY_THE_SAME = 50, COMPARE_LIMIT = 256 << 10 };

static bool read_previous(const struct entry *previous, int64_t limit, struct detail *detail)
{
    const struct parts *parts = previous->queue->parts;
    OWNED_STORY struct story story = {0};
    struct error error;
    if (!story_read(parts->state.audit, previous->row.id, &story, &error) ||
        story_version(&story)->script.size > limit ||
        !blobs_read(parts->blobs, &story_version(&story)->script, &detail->previous, &error))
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

bool detail_of(const struct controls *controls, struct entry *entry, struct detail *detail,
               struct error *error)
{
    const struct story *story = entry->story;
    static const struct content none;
    const struct {
        const struct content *content;
        struct buffer *out;
    } parts[] = {
        {&story_version(story)->script, &detail->script},
        {story->edited.version.digest ? &story->proposed.version.script : &none, &detail->original},
        {&story->edited.diff, &detail->edit},
        {&story->proposed.context, &detail->context},
        {&story->finished.out, &detail->out},
        {&story->finished.err, &detail->err},
    };
    /* The past may have been pruned. What awaits a decision must be shown whole. */
    if (!story_load(entry->queue->parts->blobs, entry->story, error) &&
        !status_is_final(story->status))
        return false;
    schema_copy(&story_schema, &detail->story, story);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!parts[i].content->sha256 ||
            blobs_read(entry->queue->parts->blobs, parts[i].content, parts[i].out, error))
            continue;
        if (!status_is_final(story->status))
            return false;
        buffer_format(parts[i].out, "[%s]\n", error->text);
    }
    for (enum stream stream = STREAM_OUT; entry->execution && stream <= STREAM_ERR; stream++) {
        const struct buffer *output = execution_output(entry->execution, stream);
        buffer_add(stream == STREAM_OUT ? &detail->out : &detail->err, output->data, output->size);
    }
    find_revised(entry, detail);
    standing_offers(&controls->standing->list, story, &detail->prefixes);
    return true;
}

bool detail_holds_text(const struct entry *entry, const char *text)
{
    OWNED_STORY struct story story = {0};
    OWNED_BUFFER struct buffer script = {0};
    struct error error;
    if (story_read(entry->queue->parts->state.audit, entry->row.id, &story, &error))
        blobs_read(entry->queue->parts->blobs, &story_version(&story)->script, &script, &error);
    const char *places[] = {entry->row.id,
                            entry->row.name,
                            entry->row.agent,
                            story.proposed.reason,
                            story_vote(&story, QUESTION_RUN)->message,
                            script.data};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (places[i] && strcasestr(places[i], text))
            return true;
    }
    return false;
}

#define SAY(strings, ...) strings_add_owned(strings, text_format(__VA_ARGS__))

static void say_count(struct strings *words, size_t count, const char *thing)
{
    if (count > 0)
        SAY(words, "%zu %s%s", count, thing, count == 1 ? "" : "s");
}

static void add_modes(const struct controls *controls, struct strings *modes)
{
    const struct parts *parts = controls->queue->parts;
    const struct settings *settings = parts->settings;
    const struct {
        bool is_on;
        const char *words;
    } switches[] = {
        {settings->policy.dry_run, "dry run"},
        {settings->policy.approve == APPROVE_UNFLAGGED, "approve unflagged"},
        {settings->policy.approve == APPROVE_ALL, "approve all"},
        {settings->policy.changes == MODE_KEEP, "keep changes"},
        {settings->policy.changes == MODE_DISCARD, "discard changes"},
        {settings->policy.changes == MODE_LATER, "changes later"},
        {settings->git, "git"},
        {settings->scratch.count > 0 || settings->scratch_ignored, "scratch"},
        {settings->sessions, "sessions"},
        {settings->runner != NULL, "remote"},
        {settings->rootfs != NULL, "image"},
        {settings->group != NULL, "shared"},
    };
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        if (switches[i].is_on)
            strings_add(modes, switches[i].words);
    }
    say_count(modes, settings->policy.rules.count, "policy rule");
    size_t in_force = 0;
    list_each (standing, &controls->standing->list)
        in_force += !standing->suspended;
    say_count(modes, in_force, "standing approval");
    say_count(modes, settings->policy.allow_host.count, "allowed host");
    say_count(modes, settings->toolchain.count, "toolchain");
    OWNED_MEMORY char *keep_new = strings_join(&settings->policy.keep_new, ", ");
    if (*keep_new)
        SAY(modes, "keep new %s", keep_new);
    if (workspace_unwatched(parts->workspace))
        SAY(modes, "workspace walked for each run");
    if (settings->policy.expire)
        SAY(modes, "expire %s", duration_label(settings->policy.expire).text);
}

void summary_of(const struct controls *controls, struct summary *summary)
{
    const struct parts *parts = controls->queue->parts;
    *summary = (struct summary){
        .state_folder = text_copy(parts->state.path),
        .inbox = text_copy(controls->inbox_path),
        .own_engine = controls->own_engine,
    };
    add_modes(controls, &summary->modes);
    schema_copy(&profile_schema, &summary->sandbox, &parts->profile);
    strings_add_all(&summary->allowed_hosts, &parts->settings->policy.allow_host);
}
