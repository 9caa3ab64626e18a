#include "tests/unit/support.h"

#include "tui/console/guard.h"

enum { START = 100000 };

enum outcome { IGNORED, DOUBTED, OBEYED };

static enum outcome press(struct guard *guard, int64_t time, bool is_routine)
{
    struct keystroke stroke = {.key = 'a', .time = START + time};
    enum outcome outcome = guard_refusal(guard, &stroke, is_routine) ? IGNORED
                           : guard_is_in_doubt(guard, &stroke)       ? DOUBTED
                                                                     : OBEYED;
    guard_pressed(guard, &stroke);
    return outcome;
}

static void test_a_key_already_on_its_way_decides_nothing(UNUSED void **state)
{
    struct guard guard = {0};
    guard_shown(&guard, START);
    assert_int_equal(press(&guard, 250, true), IGNORED);
    assert_int_equal(press(&guard, 1000, true), OBEYED);
}

static void test_a_held_key_decides_once(UNUSED void **state)
{
    for (int64_t delay = 200; delay <= 660; delay += 20) {
        struct guard guard = {0};
        assert_int_equal(press(&guard, 0, false), OBEYED);
        guard_shown(&guard, START + 10);
        for (int64_t time = delay; time < 5000; time += 90)
            assert_int_equal(press(&guard, time, false), IGNORED);
        assert_int_equal(press(&guard, 5800, false), OBEYED);
    }
}

static void test_a_key_held_from_before_an_arrival_is_in_doubt(UNUSED void **state)
{
    struct guard guard = {0};
    guard_fumbled(&guard, START);
    guard_pressed(&guard, &(struct keystroke){'a', START});
    guard_shown(&guard, START + 50);
    assert_int_equal(press(&guard, 500, false), DOUBTED);
}

static void test_a_practised_operator_is_not_slowed(UNUSED void **state)
{
    for (int64_t look = GUARD_SETTLE_MS; look < 1000; look += 50) {
        struct guard guard = {0};
        for (int64_t time = 0; time < 8000; time += 30 + look) {
            enum outcome outcome = press(&guard, time, true);
            assert_int_not_equal(outcome, IGNORED);
            time += outcome == DOUBTED ? GUARD_ECHO_MS : 0;
            guard_shown(&guard, START + time + 30);
        }
    }
}

static void test_pasted_and_stray_typing_decides_nothing(UNUSED void **state)
{
    struct guard guard = {0};
    assert_non_null(guard_refusal(&guard, &(struct keystroke){'a', START, .in_burst = true}, true));
    assert_non_null(
        guard_refusal(&guard, &(struct keystroke){'a', START + 1000, .pasted = true}, true));
    guard_fumbled(&guard, START + 2000);
    assert_int_equal(press(&guard, 2150, true), IGNORED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_key_already_on_its_way_decides_nothing),
        cmocka_unit_test(test_a_held_key_decides_once),
        cmocka_unit_test(test_a_key_held_from_before_an_arrival_is_in_doubt),
        cmocka_unit_test(test_a_practised_operator_is_not_slowed),
        cmocka_unit_test(test_pasted_and_stray_typing_decides_nothing),
    };
    return cmocka_run_group_tests_name("console guard", tests, NULL, NULL);
}
