#include "tests/unit/support.h"

#include "engine/base/clock.h"
#include "engine/model/story.h"

static void step(struct story *story, enum event event)
{
    struct error error;
    assert_works(story_allows(story, event, &error));
    story_advance(story, event, story->updated_at + 1);
}

static struct story held_story(void)
{
    struct story story = {.id = text_copy("one")};
    step(&story, EVENT_PROPOSED);
    step(&story, EVENT_APPROVED);
    list_add(&story.finished.changes)->path = text_copy("a.txt");
    step(&story, EVENT_FINISHED);
    return story;
}

static void the_first_decision_wins(UNUSED void **state)
{
    OWNED_STORY struct story story = {.id = text_copy("one")};
    struct error error;
    step(&story, EVENT_PROPOSED);
    story.decided.actor.by = text_copy("operator:first");
    step(&story, EVENT_REJECTED);
    assert_fails(story_allows(&story, EVENT_APPROVED, &error),
                 "one is already rejected; it was decided by operator:first");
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
        if (round % 4)
            list_add(&story.finished.changes)->path = text_copy("a.txt");
        for (int tries = 0; tries < 150; tries++) {
            enum event event = random_below(&seed, EVENT_COUNT);
            struct error error;
            if (!story_allows(&story, event, &error))
                continue;
            assert_false(event == EVENT_EDITED && counts[EVENT_APPROVED]);
            assert_false(event == EVENT_FINISHED && !counts[EVENT_APPROVED]);
            assert_false(event == EVENT_KEPT && !counts[EVENT_FINISHED]);
            counts[event]++;
            reached[event]++;
            story_advance(&story, event, tries + 1);
            OWNED_JSON json_t *record = story_record_body(&story, event);
            json_object_update_new(record, json_pack("{s:s,s:s,s:s}", "id", "one", "event",
                                                     event_names[event], "time",
                                                     clock_label(tries + 1).text));
            assert_works(story_apply(&replayed, record, &error));
            assert_int_equal(replayed.status, story.status);
            assert_int_equal(replayed.changes_status, story.changes_status);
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
        cmocka_unit_test(a_failed_keep_leaves_the_changes_held),
        cmocka_unit_test(a_conflict_ends_the_wait_but_loses_nothing),
        cmocka_unit_test(no_order_of_events_runs_twice_or_unapproved),
    };
    return cmocka_run_group_tests_name("story", tests, NULL, NULL);
}
