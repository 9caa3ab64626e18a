#include "tests/unit/support.h"

#include <ctype.h>
#include <string.h>

#include "tui/console/widgets/guard.h"
#include "tui/console/widgets/terminal.h"

enum { START = 100000, FOR_GOOD = 60000, SENTENCES = 200000 };

/* A console on a simulated clock, on which every key in `guarded` would decide something. */
struct desk {
    struct guard guard;
    enum guard_level level;
    const char *guarded;
    int64_t now;
    int decisions;
};

static struct desk desk_new(enum guard_level level)
{
    return (struct desk){.level = level, .guarded = "aAeprtuwxqy123", .now = START};
}

/* Each decision brings up the next thing to decide. */
static void pass(struct desk *desk, int64_t time)
{
    int64_t due = desk->guard.due_at;
    desk->now += time;
    if (guard_release(&desk->guard, desk->now)) {
        desk->decisions++;
        guard_shown(&desk->guard, due);
    }
}

static void send(struct desk *desk, struct keystroke stroke)
{
    stroke.time = desk->now;
    enum guard_effect effect = guard_hear(&desk->guard, &stroke);
    bool is_guarded = stroke.key <= 0xFF && strchr(desk->guarded, stroke.key);
    if (effect == GUARD_UNRELATED || effect == GUARD_TYPES_ON)
        (void)guard_admit(&desk->guard, &stroke, is_guarded ? desk->level : GUARD_NONE);
}

static void press(struct desk *desk, int64_t gap, int key)
{
    pass(desk, gap);
    send(desk, (struct keystroke){.key = key});
}

static void type(struct desk *desk, int64_t gap, const char *text)
{
    for (; *text; text++)
        press(desk, gap, *text);
}

static int decisions(struct desk *desk)
{
    pass(desk, FOR_GOOD);
    return desk->decisions;
}

static void test_a_lone_key_decides_after_its_wait(UNUSED void **state)
{
    struct desk desk = desk_new(GUARD_DECIDING);
    press(&desk, 0, 'a');
    pass(&desk, GUARD_WAIT_MS - 1);
    assert_int_equal(desk.decisions, 0);
    pass(&desk, 1);
    assert_int_equal(desk.decisions, 1);
    assert_int_equal(decisions(&desk), 1);
}

static void test_any_other_key_takes_it_back(UNUSED void **state)
{
    static const int keys[] = {'j', '\n', KEY_ESCAPE, KEY_BACKSPACE, KEY_DOWN, KEY_WHEEL_UP, 0xC3};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        struct desk desk = desk_new(GUARD_DECIDING);
        press(&desk, 0, 'a');
        press(&desk, GUARD_WAIT_MS - 1, keys[i]);
        assert_int_equal(decisions(&desk), 0);
    }
}

static void test_an_early_pasted_or_crowded_key_decides_nothing(UNUSED void **state)
{
    struct desk desk = desk_new(GUARD_DECIDING);
    guard_shown(&desk.guard, desk.now);
    press(&desk, GUARD_SETTLE_MS - 1, 'a');
    assert_int_equal(decisions(&desk), 0);
    send(&desk, (struct keystroke){'a', .pasted = true});
    assert_int_equal(decisions(&desk), 0);
    send(&desk, (struct keystroke){'a', .others = 1});
    assert_int_equal(decisions(&desk), 0);
}

static void test_one_press_is_one_decision(UNUSED void **state)
{
    static const int counts[] = {1, 2, 3, 10, 200};
    for (int64_t delay = 200; delay <= 1000; delay += 10) {
        for (int64_t interval = 10; interval <= 500; interval += 10) {
            for (size_t i = 0; i < COUNT_OF(counts); i++) {
                struct desk desk = desk_new(GUARD_DECIDING);
                press(&desk, 0, i % 2 ? 'A' : 'a');
                for (int repeat = 0; repeat < counts[i]; repeat++)
                    press(&desk, repeat ? interval : delay, 'a');
                assert_int_equal(decisions(&desk), 1);
            }
        }
    }
}

static void test_a_key_held_from_before_an_arrival_decides_nothing(UNUSED void **state)
{
    struct desk desk = desk_new(GUARD_NONE);
    press(&desk, 0, 'a');
    desk.level = GUARD_DECIDING;
    guard_shown(&desk.guard, desk.now + 50);
    press(&desk, 1000, 'a');
    assert_int_equal(decisions(&desk), 0);
}

static void test_whoever_means_it_is_obeyed(UNUSED void **state)
{
    struct desk desk = desk_new(GUARD_DECIDING);
    type(&desk, GUARD_DELAY_MS, "aaaaa");
    assert_int_equal(decisions(&desk), 5);

    desk = desk_new(GUARD_DECIDING);
    type(&desk, 80, "jjkdn n\nGs");
    press(&desk, GUARD_LETTER_MS, 'a');
    assert_int_equal(decisions(&desk), 1);

    static const int endings[] = {'\n', KEY_ESCAPE};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        desk = desk_new(GUARD_DECIDING);
        type(&desk, 100, "oops");
        press(&desk, 100, endings[i]);
        press(&desk, GUARD_LETTER_MS, 'a');
        assert_int_equal(decisions(&desk), 1);
    }
}

static void test_trying_again_is_not_refused_for_ever(UNUSED void **state)
{
    for (int64_t gap = GUARD_REPEAT_MS; gap < GUARD_PAUSE_MS; gap += 50) {
        struct desk desk = desk_new(GUARD_DECIDING);
        type(&desk, 100, "oa");
        type(&desk, gap, "aaaaa");
        assert_true(decisions(&desk) > 0);
    }
}

struct typist {
    struct desk desk;
    uint64_t seed;
    int64_t slowest; /* of the gaps within a word */
    size_t keys;
    int first;
    bool has_second;      /* a key other than the first has been struck */
    struct buffer record; /* each gap and key, for a failure to show */
};

/* A sentence never pauses after its first letter: that is the limit that the manual states. */
static void strike(struct typist *typist, int key, bool may_pause)
{
    bool pauses = may_pause && typist->has_second && random_below(&typist->seed, 2);
    int64_t longest = pauses ? GUARD_PAUSE_MS - 1 : typist->slowest;
    uint32_t gap = 40 + random_below(&typist->seed, (uint32_t)longest - 39);
    buffer_format(&typist->record, " %u %c", gap, key == KEY_BACKSPACE ? '<' : key);
    press(&typist->desk, gap, key);
    if (typist->keys++ == 0)
        typist->first = key;
    typist->has_second |= key > 0xFF || tolower(key) != tolower(typist->first);
}

static void type_word(struct typist *typist, const char *word)
{
    for (const char *letter = word; *letter; letter++) {
        bool starts = letter == word && typist->keys > 0;
        if (random_below(&typist->seed, 12) == 0) {
            strike(typist, 'a' + (int)random_below(&typist->seed, 26), starts);
            strike(typist, KEY_BACKSPACE, true);
        }
        strike(typist, (unsigned char)*letter, starts);
    }
}

static void test_no_sentence_decides_anything(UNUSED void **state)
{
    static const char *const words[] = {
        "a",      "A",     "I",     "u",        "r",
        "y",      "1",     "2",     "x",        "e",
        "yes",    "no",    "ok",    "so",       "is",
        "in",     "do",    "go",    "actually", "wait,",
        "try",    "again", "run",   "the",      "tests",
        "please", "later", "quit",  "undo",     "Add",
        "why",    "edit",  "it's",  "café",     "ah",
        "as",     "an",    "keep",  "amounts",  "wrong.",
        "see",    "hmm",   "what?", "3.11",     "eel",
        "x-ray",  "Aaron", "just",  "nooooooo", "pleaseeeeeeee",
    };
    struct typist typist = {.seed = 20};
    for (int sentence = 0; sentence < SENTENCES; sentence++) {
        typist.desk = desk_new(sentence % 2 ? GUARD_DECIDING : GUARD_ALONE);
        typist.slowest = 40 + random_below(&typist.seed, 361);
        typist.keys = 0;
        typist.has_second = false;
        for (uint32_t left = 1 + random_below(&typist.seed, 8); left > 0; left--) {
            type_word(&typist, words[random_below(&typist.seed, COUNT_OF(words))]);
            if (left > 1)
                strike(&typist, ' ', true);
        }
        if (!typist.has_second || random_below(&typist.seed, 2))
            strike(&typist, '\n', true);
        if (decisions(&typist.desk) > 0)
            fail_msg("this decided something:%s", buffer_text(&typist.record));
        buffer_free(&typist.record);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_lone_key_decides_after_its_wait),
        cmocka_unit_test(test_any_other_key_takes_it_back),
        cmocka_unit_test(test_an_early_pasted_or_crowded_key_decides_nothing),
        cmocka_unit_test(test_one_press_is_one_decision),
        cmocka_unit_test(test_a_key_held_from_before_an_arrival_decides_nothing),
        cmocka_unit_test(test_whoever_means_it_is_obeyed),
        cmocka_unit_test(test_trying_again_is_not_refused_for_ever),
        cmocka_unit_test(test_no_sentence_decides_anything),
    };
    return cmocka_run_group_tests_name("console guard", tests, NULL, NULL);
}
