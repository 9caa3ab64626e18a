#include "tests/unit/support.h"

#include "tui/console/guard.h"

enum { START = 100000 };

static bool decides(struct guard *guard, int key, int64_t time)
{
    return !guard_refusal(guard, &(struct keystroke){.key = key, .time = START + time});
}

static void test_a_key_already_on_its_way_decides_nothing(UNUSED void **state)
{
    struct guard guard = {0};
    guard_shown(&guard, START);
    assert_false(decides(&guard, 'a', 250));
    assert_true(decides(&guard, 'a', 700));
}

static void test_a_held_key_decides_once(UNUSED void **state)
{
    for (int64_t delay = 200; delay <= 660; delay += 20) {
        struct guard guard = {0};
        assert_true(decides(&guard, 'a', 0));
        guard_shown(&guard, START + 10);
        for (int64_t time = delay; time < 5000; time += 90)
            assert_false(decides(&guard, 'a', time));
        assert_true(decides(&guard, 'a', 5500));
    }
}

static void test_a_practised_operator_is_not_slowed(UNUSED void **state)
{
    struct guard guard = {0};
    for (int64_t time = 0; time < 8000; time += 750) {
        assert_true(decides(&guard, 'a', time));
        guard_shown(&guard, START + time + 50);
    }
}

static void test_pasted_and_stray_typing_decides_nothing(UNUSED void **state)
{
    struct guard guard = {0};
    assert_non_null(guard_refusal(&guard, &(struct keystroke){'a', START, .in_burst = true}));
    assert_non_null(guard_refusal(&guard, &(struct keystroke){'a', START + 1000, .pasted = true}));
    guard_fumbled(&guard, START + 2000);
    assert_false(decides(&guard, 'a', 2150));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_key_already_on_its_way_decides_nothing),
        cmocka_unit_test(test_a_held_key_decides_once),
        cmocka_unit_test(test_a_practised_operator_is_not_slowed),
        cmocka_unit_test(test_pasted_and_stray_typing_decides_nothing),
    };
    return cmocka_run_group_tests_name("console guard", tests, NULL, NULL);
}
