#include "engine/gate/standing.h"

#include <string.h>

#include "engine/audit/reader.h"
#include "engine/audit/stories.h"
#include "engine/base/hash.h"

enum { ID_DIGITS = 8 };

/* Proposers' ids cannot hold a slash, so none can pass for a standing approval or block one. */
#define ID_PREFIX "standing/"

bool standing_is_id(const char *id)
{
    return text_starts(id, ID_PREFIX);
}

static void log_standing(struct standing_book *book, const char *event,
                         const struct standing *standing)
{
    commit_event(book->parts->committer, event, standing->id, "active",
                 schema_to_record(&standing_schema, standing));
}

/* The last start and the last approval before a standing approval's record. */
struct standing_origin {
    int64_t before;
    int64_t started; /* an offset in the log */
    char *approved;  /* an id */
};

static bool note_origin(void *context, const struct record *record, UNUSED struct error *error)
{
    struct standing_origin *origin = context;
    if (record->seq < origin->before && span_is(record->event, STARTED_EVENT))
        origin->started = record->offset;
    if (record->seq < origin->before && span_is(record->event, event_names[EVENT_APPROVED])) {
        free(origin->approved);
        origin->approved = text_slice(record->id.data, record->id.size);
    }
    return true;
}

/*
 * Version 0.1.0 logged neither the proposer nor the sandbox with a standing approval. The records
 * before it have both, but for the values of --env: those are taken to be the present ones.
 */
static bool migrate(struct standing_book *book, int64_t seq, struct standing *standing,
                    struct error *error)
{
    OWNED_FD int log = reader_open_log(book->parts->state.fd, error);
    OWNED_READER struct reader reader = {.log = log, .lenient = true};
    OWNED_STORY struct story story = {0};
    struct standing_origin origin = {.before = seq};
    struct record record;
    bool found = log >= 0 && reader_each(&reader, note_origin, &origin, error);
    OWNED_MEMORY char *approved = origin.approved;
    if (!found || !story_read(book->parts->state.audit, approved ?: "", &story, error) ||
        !reader_at(&reader, origin.started, &record, error))
        return false;
    OWNED_JSON json_t *started = record_json(&record, error);
    if (!started || !schema_from_json(&profile_schema, json_object_get(started, "settings"),
                                      &standing->profile, error))
        return false;
    list_each (name, &standing->profile.env) {
        list_each (variable, &book->parts->profile.env) {
            if (text_starts(*variable, *name) && (*variable)[strlen(*name)] == '=')
                text_replace(name, *variable);
        }
    }
    standing->proposer = story.proposed.uid;
    log_standing(book, "scoped", standing);
    return true;
}

bool standing_restore(struct standing_book *book, const char *id, struct error *error)
{
    OWNED_JSON json_t *records = audit_story(book->parts->state.audit, id, error);
    if (!records)
        return false;
    const json_t *last = json_array_get(records, json_array_size(records) - 1);
    if (!text_equal(json_member_text(last, "status"), "active"))
        return true;
    struct standing *standing = list_add(&book->list);
    if (!schema_from_json(&standing_schema, last, standing, error) ||
        (standing->saved && !json_object_get(last, "sandbox") &&
         !migrate(book, json_integer_value(json_object_get(last, "seq")), standing, error)))
        return false;
    standing->suspended = profile_widening(&standing->profile, &book->parts->profile);
    return true;
}

bool standing_check_request(const struct standing_book *book, const struct entry *entry,
                            const struct control_request *request, struct error *error)
{
    OWNED_STRINGS struct strings offers = {0};
    if (request->always && entry->story->proposed.uid < 0)
        return error_set(error,
                         "%s names no sender, so there is nobody to approve it for from now on",
                         entry->row.id);
    if (request->prefixes.count > 0)
        standing_offers(&book->list, entry->story, &offers);
    list_each (prefix, &request->prefixes) {
        if (!strings_contain(&offers, *prefix))
            return error_set(error,
                             "\"%s\" is not a prefix on offer for %s; `signoff show` lists them",
                             *prefix, entry->row.id);
    }
    return true;
}

static void add(struct standing_book *book, const struct entry *entry, const struct actor *actor,
                const struct standing *scope)
{
    struct standing *standing = list_add(&book->list);
    schema_copy(&standing_schema, standing, scope);
    standing->id = text_format(ID_PREFIX "%s", hash_random(ID_DIGITS).hex);
    standing->name = text_copy(entry->row.name);
    standing->actor = *actor;
    standing->proposer = entry->story->proposed.uid;
    schema_copy(&profile_schema, &standing->profile, &book->parts->profile);
    log_standing(book, "standing", standing);
    book->has_changed = true;
}

void standing_add_from(struct standing_book *book, const struct entry *entry,
                       const struct actor *actor, const struct control_request *request)
{
    if (request->always)
        add(book, entry, actor,
            &(struct standing){.digest = story_version(entry->story)->work_digest,
                               .hosts = request->hosts,
                               .saved = true});
    OWNED_STRINGS struct strings rules = {0};
    list_each (flag, &story_version(entry->story)->flags) {
        if (flag->severity < SEVERITY_HIGH && !strings_contain(&rules, flag->rule))
            strings_add(&rules, flag->rule);
    }
    list_each (prefix, &request->prefixes)
        add(book, entry, actor,
            &(struct standing){.prefix = *prefix, .rules = rules, .saved = request->save});
}

static void revoke_at(struct standing_book *book, size_t index, const struct actor *actor)
{
    struct standing *standing = &book->list.items[index];
    commit_event(book->parts->committer, "revoked", standing->id, "revoked",
                 schema_to_json(&actor_schema, actor));
    schema_free(&standing_schema, standing);
    list_remove(&book->list, index);
}

bool standing_revoke(struct standing_book *book, const char *id, const struct actor *actor,
                     struct error *error)
{
    for (size_t i = 0; id && i < book->list.count; i++) {
        const char *whole = book->list.items[i].id;
        if (text_equal(whole, id) || text_equal(whole + sizeof(ID_PREFIX) - 1, id)) {
            revoke_at(book, i, actor);
            book->has_changed = true;
            return true;
        }
    }
    return error_set(error, "there is no standing approval \"%s\"; `signoff standing` lists them",
                     id ?: "");
}

void standing_end_unsaved(struct standing_book *book)
{
    struct actor actor = parts_actor(book->parts);
    for (size_t i = book->list.count; i-- > 0;) {
        if (!book->list.items[i].saved)
            revoke_at(book, i, &actor);
    }
}

void standing_follow_profile(struct standing_book *book)
{
    list_each (standing, &book->list) {
        free(standing->suspended);
        standing->suspended = profile_widening(&standing->profile, &book->parts->profile);
    }
    book->has_changed = true;
}
