/* Large files, of which a change set holds only the blocks that differ. */
#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "tests/unit/faults.h"
#include "tests/unit/project.h"

enum { LARGE = 5 << 20, LITTLE = 48 << 10 };

/* Letters in lines of a given length. The caller frees them. */
static char *random_text(unsigned *seed, size_t size, size_t line)
{
    char *text = must_allocate(size + 1, 1);
    for (size_t i = 0; i < size; i++)
        text[i] = (char)((i + 1) % line ? 'a' + (rand_r(seed) >> 8) % 26 : '\n');
    return text;
}

static struct project project_with(const char *text)
{
    OWNED_MEMORY char *entry = text_format("big=%s", text);
    return project_new(entry);
}

static const char *collect_text(struct project *project, const char *entry, const char *text)
{
    OWNED_MEMORY char *written = text_format("%s=%s", entry, text);
    return project_collect(project, written);
}

static int64_t held_size(const struct project *project)
{
    struct stat status;
    assert_int_equal(fstatat(project->base.fd, "held/run.changes", &status, 0), 0);
    return status.st_size;
}

static void assert_holds(int file, const char *text)
{
    struct error error;
    OWNED_BUFFER struct buffer content = {0};
    assert_works(fd_read_all(file, SIZE_MAX, &content, &error));
    assert_true(content.size == strlen(text) && text_equal(content.data, text));
}

static void assert_shown(struct project *project, const char *path, enum side side,
                         const char *text)
{
    struct error error;
    OWNED_FD int file = held_open_file(project->held, "run", path, side, &error);
    assert_works(file >= 0);
    assert_holds(file, text);
}

static void assert_in_workspace(const struct project *project, const char *path, const char *text)
{
    OWNED_FD int file = openat(project->work.fd, path, O_RDONLY | O_CLOEXEC);
    assert_holds(file, text);
}

static char *patch_of(struct project *project)
{
    struct error error;
    OWNED_BUFFER struct buffer patch = {0};
    OWNED_FD int file = held_patch(project->held, "run", &error);
    assert_works(file >= 0 && fd_read_all(file, SIZE_MAX, &patch, &error));
    return buffer_take(&patch);
}

/* Both sides can be shown before the keep and after it. */
static void assert_round_trip(struct project *project, const char *path, const char *before,
                              const char *after)
{
    assert_shown(project, path, SIDE_BEFORE, before);
    assert_shown(project, path, SIDE_AFTER, after);
    assert_string_equal(project_keep(project, NULL), "");
    assert_in_workspace(project, path, after);
    assert_shown(project, path, SIDE_BEFORE, before);
    assert_shown(project, path, SIDE_AFTER, after);
    assert_string_equal(project_undo(project), "");
    assert_in_workspace(project, "big", before);
}

static void an_append_costs_little(UNUSED void **state)
{
    OWNED_MEMORY char *before = random_text(&(unsigned){1}, LARGE + 100, 60);
    OWNED_MEMORY char *after = text_format("%sX\n", before);
    OWNED_PROJECT struct project project = project_with(before);
    assert_string_equal(collect_text(&project, "big", after), "modified big");
    assert_in_range(held_size(&project), 1, LITTLE);
    OWNED_MEMORY char *patch = patch_of(&project);
    assert_true(strlen(patch) < 500 && text_ends(patch, "X\n"));
    assert_round_trip(&project, "big", before, after);
}

static void one_long_line_stays_out_of_the_patch(UNUSED void **state)
{
    OWNED_MEMORY char *before = random_text(&(unsigned){1}, LARGE, SIZE_MAX);
    OWNED_MEMORY char *after = text_format("%sX\n", before);
    OWNED_PROJECT struct project project = project_with(before);
    collect_text(&project, "big", after);
    OWNED_MEMORY char *patch = patch_of(&project);
    assert_string_equal(patch, "# Not in this patch, as it is binary or too large: big\n");
}

static void a_move_or_a_new_mode_costs_no_copy(UNUSED void **state)
{
    OWNED_MEMORY char *text = random_text(&(unsigned){2}, LARGE + 7, 60);
    OWNED_PROJECT struct project project = project_with(text);
    assert_string_equal(collect_text(&project, "-big; new/name", text),
                        "added new; renamed big to new/name");
    assert_in_range(held_size(&project), 1, LITTLE);
    assert_round_trip(&project, "new/name", text, text);
    assert_string_equal(collect_text(&project, "755 big", text), "modified big");
    assert_in_range(held_size(&project), 1, LITTLE);
    assert_round_trip(&project, "big", text, text);
}

static void a_file_that_will_be_unreadable_is_held_whole(UNUSED void **state)
{
    OWNED_MEMORY char *text = random_text(&(unsigned){2}, LARGE, 60);
    OWNED_PROJECT struct project project = project_with(text);
    collect_text(&project, "200 big", text);
    assert_string_equal(project_keep(&project, NULL), "");
    assert_string_equal(project_undo(&project), "");
    assert_in_workspace(&project, "big", text);
}

static void random_edits_cost_their_own_size(UNUSED void **state)
{
    enum { ROUNDS = 8, EDITS = 4, LONGEST = 20000 };
    unsigned seed = 3;
    OWNED_MEMORY char *before = random_text(&seed, LARGE, 60);
    OWNED_PROJECT struct project project = project_with(before);
    for (int round = 0; round < ROUNDS; round++) {
        OWNED_MEMORY char *after = text_copy(before);
        for (int edit = 0; edit < EDITS; edit++) {
            int at = edit == round ? 0 : rand_r(&seed) % (int)(strlen(after) - LONGEST);
            OWNED_MEMORY char *added = random_text(&seed, rand_r(&seed) % LONGEST, 60);
            size_t removed = round % 2 ? strlen(added) : (size_t)rand_r(&seed) % LONGEST;
            OWNED_MEMORY char *old = take(after);
            after = text_format("%.*s%s%s", at, old, added, old + at + removed);
        }
        collect_text(&project, "big", after);
        assert_in_range(held_size(&project), 1, EDITS * 2 * (LONGEST + LITTLE));
        assert_round_trip(&project, "big", before, after);
    }
}

/* Its size and time stay, so only its hash can tell. */
static void edit_in_secret(const struct project *project)
{
    project_shell(project, "touch -r big ../time; printf '#' | dd of=big seek=9 bs=1 conv=notrunc "
                           "status=none; touch -r ../time big");
}

static void an_edit_of_what_was_not_held_is_a_conflict(UNUSED void **state)
{
    struct error error;
    OWNED_MEMORY char *before = random_text(&(unsigned){4}, LARGE, 60);
    OWNED_MEMORY char *after = text_format("%sX\n", before);
    for (int undo = 0; undo < 2; undo++) {
        OWNED_PROJECT struct project project = project_with(before);
        collect_text(&project, "a=new; big", after);
        if (undo)
            assert_string_equal(project_keep(&project, NULL), "");
        edit_in_secret(&project);
        OWNED_MEMORY char *edited = text_copy(project_tree(&project));
        assert_fails(held_open_file(project.held, "run", "big", SIDE_AFTER, &error) >= 0,
                     "only the parts that the run changed are held");
        OWNED_MEMORY char *patch = patch_of(&project);
        assert_contains(patch, "as someone else has changed it: big");
        assert_string_equal(undo ? project_undo(&project) : project_keep(&project, NULL), "big");
        assert_true(text_equal(project_tree(&project), edited));
    }
}

static void an_edit_of_what_was_held_leaves_it_to_be_shown(UNUSED void **state)
{
    OWNED_MEMORY char *before = random_text(&(unsigned){5}, LARGE, 60);
    OWNED_MEMORY char *after = text_format("%sX\n", before);
    OWNED_PROJECT struct project project = project_with(before);
    collect_text(&project, "big", after);
    project_shell(&project, "echo mine >>big");
    assert_string_equal(project_keep(&project, NULL), "big");
    assert_shown(&project, "big", SIDE_AFTER, after);
}

static bool keep(void *project)
{
    struct error error;
    struct applied applied = {0};
    return held_keep(((struct project *)project)->held, "run", NULL, &applied, &error);
}

static int crash_step;

static int crash(UNUSED void *project, const struct fault_call *call)
{
    return call->count == crash_step ? FAULT_CRASH : 0;
}

static void a_crash_at_any_step_of_a_move_loses_nothing(UNUSED void **state)
{
    struct error error;
    OWNED_MEMORY char *text = random_text(&(unsigned){6}, LARGE, 60);
    for (crash_step = 0;; crash_step++) {
        OWNED_PROJECT struct project project = project_with(text);
        collect_text(&project, "-big; moved", text);
        bool crashed = run_with_faults(keep, crash, &project).crashed;
        assert_works(held_settle(project.held, &error));
        OWNED_MEMORY char *expected = text_format(
            "%s=%s", held_state(project.held, "run") == HELD_KEPT ? "moved" : "big", text);
        assert_true(text_equal(project_tree(&project), expected));
        if (!crashed)
            break;
    }
    assert_true(crash_step > 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_append_costs_little),
        cmocka_unit_test(one_long_line_stays_out_of_the_patch),
        cmocka_unit_test(a_move_or_a_new_mode_costs_no_copy),
        cmocka_unit_test(a_file_that_will_be_unreadable_is_held_whole),
        cmocka_unit_test(random_edits_cost_their_own_size),
        cmocka_unit_test(an_edit_of_what_was_not_held_is_a_conflict),
        cmocka_unit_test(an_edit_of_what_was_held_leaves_it_to_be_shown),
        cmocka_unit_test(a_crash_at_any_step_of_a_move_loses_nothing),
    };
    return cmocka_run_group_tests(tests, become_ordinary, become_self);
}
