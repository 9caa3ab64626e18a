#include "tests/unit/support.h"

#include "engine/base/clock.h"
#include "engine/model/story.h"

/* Takes the part. Returns the event's record. */
static json_t *step_with(struct story *story, enum event event, void *part)
{
    struct error error;
    assert_works(story_allows(story, event, &error));
    json_t *record = story_advance(story, event, part, story->updated_at + 1);
    json_object_update_new(record,
                           json_pack("{s:s,s:s,s:s}", "id", story->id, "event", event_names[event],
                                     "time", clock_label(story->updated_at).text));
    return record;
}

static json_t *plain_step(struct story *story, enum event event, bool changes_files)
{
    struct story parts = {0}; /* zeroed room for any part */
    if (event != EVENT_FINISHED && event != EVENT_REVISED)
        return step_with(story, event, &parts);
    if (changes_files)
        list_add(&parts.finished.changes)->path = text_copy("a.txt");
    return step_with(story, event, &parts.finished);
}

static void step(struct story *story, enum event event)
{
    json_decref(plain_step(story, event, true));
}

static struct story held_story(void)
{
    struct story story = {.id = text_copy("one")};
    step(&story, EVENT_PROPOSED);
    step(&story, EVENT_APPROVED);
    step(&story, EVENT_FINISHED);
    return story;
}

static void the_first_decision_wins(UNUSED void **state)
{
    OWNED_STORY struct story story = {.id = text_copy("one")};
    struct error error;
    step(&story, EVENT_PROPOSED);
    json_decref(
        step_with(&story, EVENT_REJECTED, &(struct vote){.actor = {ACTOR_OPERATOR, "first"}}));
    assert_fails(story_allows(&story, EVENT_APPROVED, &error),
                 "one is already rejected; it was decided by operator:first");
}

static void each_vote_is_listed_with_the_digest_of_its_question(UNUSED void **state)
{
    OWNED_STORY struct story story = {.id = text_copy("one")};
    json_decref(step_with(&story, EVENT_PROPOSED,
                          &(struct proposed){.version.digest = text_copy("first")}));
    json_decref(
        step_with(&story, EVENT_RESTATED, &(struct restated){.digest = text_copy("second")}));
    const enum event events[] = {EVENT_APPROVED, EVENT_FINISHED, EVENT_KEEPING, EVENT_CONFLICT,
                                 EVENT_DISCARDED};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        step(&story, events[i]);
    const struct vote *votes = story.votes.items;
    assert_int_equal(story.votes.count, 3);
    assert_true(votes[0].question == QUESTION_RUN && votes[0].in_favour);
    assert_true(votes[1].question == QUESTION_KEEP && votes[1].in_favour);
    assert_true(votes[2].question == QUESTION_KEEP && !votes[2].in_favour);
    assert_string_equal(votes[0].digest, "second");
    assert_string_equal(votes[1].digest, story.changes_digest);
    assert_ptr_equal(story_vote(&story, QUESTION_KEEP), &votes[2]);
}

static void a_failed_keep_leaves_the_changes_held(UNUSED void **state)
{
    OWNED_STORY struct story story = held_story();
    step(&story, EVENT_KEEPING);
    step(&story, EVENT_NOT_APPLIED);
    assert_int_equal(story.status, STATUS_HELD);
    assert_int_equal(story.changes_status, CHANGES_PENDING);
}

static void a_conflict_ends_the_wait_but_loses_nothing(UNUSED void **state)
{
    OWNED_STORY struct story story = held_story();
    struct error error;
    step(&story, EVENT_KEEPING);
    step(&story, EVENT_CONFLICT);
    assert_int_equal(story.status, STATUS_DONE);
    assert_fails(story_allows(&story, EVENT_UNDOING, &error), "stopped by a conflict");
    step(&story, EVENT_KEEPING);
    step(&story, EVENT_KEPT);
    step(&story, EVENT_UNDOING);
    step(&story, EVENT_UNDONE);
    assert_fails(story_allows(&story, EVENT_UNDOING, &error), "already undone");
}

/* Whatever is tried in whatever order: one approval at most, and it comes before any outcome. */
static void no_order_of_events_runs_twice_or_unapproved(UNUSED void **state)
{
    uint64_t seed = 7;
    int reached[EVENT_COUNT] = {0};
    for (int round = 0; round < 3000; round++) {
        OWNED_STORY struct story story = {.id = text_copy("one")};
        OWNED_STORY struct story replayed = {0};
        int counts[EVENT_COUNT] = {0};
        for (int tries = 0; tries < 150; tries++) {
            enum event event = random_below(&seed, EVENT_COUNT);
            struct error error;
            if (!story_allows(&story, event, &error))
                continue;
            assert_false(event == EVENT_EDITED && counts[EVENT_APPROVED]);
            assert_false(event == EVENT_FINISHED && !counts[EVENT_APPROVED]);
            assert_false(event == EVENT_KEPT && !counts[EVENT_FINISHED] && !counts[EVENT_REVISED]);
            assert_false(event == EVENT_INPUT && counts[EVENT_APPROVED] == counts[EVENT_FINISHED]);
            counts[event]++;
            reached[event]++;
            OWNED_JSON json_t *record = plain_step(&story, event, round % 4);
            assert_works(story_apply(&replayed, record, &error));
            assert_int_equal(replayed.status, story.status);
            assert_int_equal(replayed.changes_status, story.changes_status);
            assert_int_equal(replayed.votes.count, story.votes.count);
        }
        assert_in_range(counts[EVENT_APPROVED] + counts[EVENT_REJECTED] + counts[EVENT_WITHDRAWN] +
                            counts[EVENT_EXPIRED],
                        0, 1);
        assert_in_range(counts[EVENT_FINISHED], 0, 1);
    }
    for (int event = 0; event < EVENT_COUNT; event++)
        assert_true(reached[event] > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_decision_wins),
        cmocka_unit_test(each_vote_is_listed_with_the_digest_of_its_question),
        cmocka_unit_test(a_failed_keep_leaves_the_changes_held),
        cmocka_unit_test(a_conflict_ends_the_wait_but_loses_nothing),
        cmocka_unit_test(no_order_of_events_runs_twice_or_unapproved),
    };
    return cmocka_run_group_tests_name("story", tests, NULL, NULL);
}
