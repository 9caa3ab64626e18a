#include "tui/export/account.h"

#include "engine/audit/stories.h"
#include "engine/base/clock.h"
#include "tui/export/facts.h"

static void step_free(struct step *step)
{
    list_each (fact, &step->facts) {
        free(fact->label);
        buffer_free(&fact->text);
        free(fact->sha256);
        flags_free(&fact->flags);
    }
    free(step->facts.items);
    free(step->event);
    free(step->headline);
}

void account_free(struct account *account)
{
    list_each (step, &account->steps)
        step_free(step);
    free(account->steps.items);
    story_free(&account->story);
}

/* A record that does not fit its story is still shown, with the reason. */
static void add_step(struct account *account, struct telling telling, int64_t seq)
{
    struct step *step = telling.step = list_add(&account->steps);
    step->seq = seq;
    clock_parse(json_member_text(telling.record, "time"), &step->time);
    step->event = text_copy(json_member_text(telling.record, "event"));
    step->headline = account_headline(telling.record);
    struct error error;
    if (text_index(event_names, step->event) >= 0) {
        if (story_apply(&account->story, telling.record, &error)) {
            story_load(telling.blobs, &account->story, &error);
            telling.story = &account->story;
        } else {
            struct fact *fact = list_add(&step->facts);
            *fact = (struct fact){text_copy("fault"), FACT_WARNING};
            buffer_add_text(&fact->text, error.text);
        }
    }
    facts_tell(&telling);
}

bool account_read(struct account *account, int log, struct blobs *blobs,
                  const struct offsets *offsets, struct error *error)
{
    OWNED_READER struct reader reader = {.log = log};
    OWNED_JSON json_t *started = NULL;
    list_each (offset, offsets) {
        struct record record;
        OWNED_JSON json_t *object = reader_at(&reader, *offset, &record, error)
                                        ? record_json(&record, error)
                                        : NULL;
        if (!object)
            return false;
        if (span_is(record.event, STARTED_EVENT) && offsets->count > 1) {
            json_decref(started);
            started = take(object);
        } else {
            add_step(account, (struct telling){NULL, blobs, object, NULL, started}, record.seq);
        }
    }
    return true;
}
