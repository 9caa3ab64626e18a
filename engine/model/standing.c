#include "engine/model/standing.h"

const struct schema standing_schema = SCHEMA(standing,
    FIELD(standing, id, FIELD_STRING),
    FIELD(standing, digest, FIELD_STRING),
    FIELD(standing, prefix, FIELD_STRING),
    FIELD(standing, hosts, FIELD_STRINGS),
    FIELD_NAMED("allowed_rules", standing, rules, FIELD_STRINGS),
    FIELD(standing, name, FIELD_STRING, .erasable = true),
    FIELD(standing, saved, FIELD_BOOL),
    FIELD(standing, actor, FIELD_INLINE, .schema = &actor_schema),
    FIELD_NAMED("proposer_uid", standing, proposer, FIELD_NUMBER, .nullable = true),
    FIELD_NAMED("sandbox", standing, profile, FIELD_OBJECT, .schema = &profile_schema),
    FIELD(standing, suspended, FIELD_STRING));

static bool is_for(const struct standing *approval, const struct proposed *proposed)
{
    return !approval->suspended && proposed->uid >= 0 && approval->proposer == proposed->uid;
}

const struct standing *standing_exact(const struct standings *standing,
                                      const struct proposed *proposed)
{
    list_each (approval, standing) {
        if (approval->digest && text_equal(approval->digest, proposed->version.work_digest) &&
            is_for(approval, proposed))
            return approval;
    }
    return NULL;
}

static bool asks_for_more_than_commands(const struct proposed *proposed)
{
    return proposed->hosts.count > 0 || proposed->raises_limits || proposed->inputs_bundle.sha256 ||
           proposed->args.count > 0 || (proposed->takes_input && !proposed->input_is_optional);
}

static const struct standing *find_prefix(const struct standings *standing,
                                          const struct proposed *proposed, const char *prefix)
{
    list_each (approval, standing) {
        if (*prefix && text_equal(approval->prefix, prefix) && is_for(approval, proposed))
            return approval;
    }
    return NULL;
}

const struct standing *standing_by_prefix(const struct standings *standing,
                                          const struct proposed *proposed)
{
    const struct strings *prefixes = &proposed->version.prefixes;
    OWNED_STRINGS struct strings known_rules = {0};
    if (prefixes->count == 0 || asks_for_more_than_commands(proposed))
        return NULL;
    list_each (prefix, prefixes) {
        const struct standing *approval = find_prefix(standing, proposed, *prefix);
        if (!approval)
            return NULL;
        strings_add_all(&known_rules, &approval->rules);
    }
    list_each (flag, &proposed->version.flags) {
        if (!strings_contain(&known_rules, flag->rule))
            return NULL;
    }
    return find_prefix(standing, proposed, prefixes->items[0]);
}

void standing_offers(const struct standings *standing, const struct story *story,
                     struct strings *offers)
{
    const struct proposed *proposed = &story->proposed;
    if (story->status != STATUS_PENDING || proposed->uid < 0 ||
        asks_for_more_than_commands(proposed))
        return;
    list_each (prefix, &story_version(story)->prefixes) {
        if (**prefix && !find_prefix(standing, proposed, *prefix))
            strings_add(offers, *prefix);
    }
}
