/* Keeping and undoing: choices, conflicts, times and owners. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "engine/base/clock.h"
#include "tests/unit/project.h"

static struct stat status_of(const struct project *project, const char *path)
{
    struct stat status;
    assert_int_equal(fstatat(project->work.fd, path, &status, AT_SYMLINK_NOFOLLOW), 0);
    return status;
}

/* Someone else runs the command, first during the run and then while its changes are held. */
static void assert_conflicts(const char *tree, const char *written, const char *command,
                             const char *conflicts)
{
    for (int during = 0; during < 2; during++) {
        OWNED_PROJECT struct project project = project_new(tree);
        project_enter(&project);
        if (during)
            project_shell(&project, command);
        project_collect(&project, written);
        if (!during)
            project_shell(&project, command);
        OWNED_MEMORY char *theirs = text_copy(project_tree(&project));
        const char *found = project_keep(&project, NULL);
        assert_contains(found, conflicts);
        assert_int_equal(!*found, !*conflicts);
        assert_int_equal(held_state(project.held, "run"), *conflicts ? HELD_WAITING : HELD_KEPT);
        if (*conflicts)
            assert_string_equal(project_tree(&project), theirs);
        project_shell(&project, "test ! -e ../outside/new");
    }
}

static void newer_edits_are_conflicts(UNUSED void **state)
{
    assert_conflicts("a=1; b=1", "a=2; b=2", "printf 3 >b", "b");
    assert_conflicts("a=1; b=1", "a=2; b=2", "printf 3 >b; touch -r a b", "b");
    assert_conflicts("a=1", "a=2", "rm a", "a");
    assert_conflicts("a=1", "a=2", "chmod 600 a", "a");
    assert_conflicts("a=1", "-a", "printf 3 >a", "a");
    assert_conflicts("", "a=2", "printf 3 >a", "a");
    assert_conflicts("d/a=1", "-d", "printf 3 >d/theirs", "d/theirs");
    assert_conflicts("d/a=1", "d/a=2", "mv d e", "d/a");
    assert_conflicts("d/a=1; e/a=3", "d/a=2", "rm -r d; mv e d", "d/a");
    assert_conflicts("d/", "700 d/", "chmod 750 d", "d");
    assert_conflicts("d/", "d/new=2", "rmdir d; ln -s ../outside d", "d");
}

static void other_work_is_no_conflict(UNUSED void **state)
{
    assert_conflicts("d/a=1; d/b=1", "d/a=2; d/new=2", "echo >d/b; echo >d/.a.swp; touch d", "");
    assert_conflicts("", "out/mine=1", "mkdir out; echo >out/theirs", "");
    assert_conflicts("d/a=1", "-d", "echo >d/.env", "");
}

static void an_edit_just_before_the_run_is_no_conflict(UNUSED void **state)
{
    OWNED_PROJECT struct project project = project_new("");
    for (int i = 0; i < 50; i++) {
        project_collect(&project, i % 2 ? "a=1" : "a=2");
        assert_string_equal(project_keep(&project, NULL), "");
    }
}

static void a_file_that_became_a_secret_is_a_conflict(UNUSED void **state)
{
    OWNED_PROJECT struct project project = project_new("a=1");
    project_collect(&project, "a=2");
    project_shell(&project, "ln -s a .env");
    assert_string_equal(project_keep(&project, NULL), "a");
}

static void undo_checks_for_conflicts_too(UNUSED void **state)
{
    OWNED_PROJECT struct project project = project_new("a=1; gone=1");
    project_collect(&project, "a=2; -gone; d/b=2");
    project_keep(&project, NULL);
    project_shell(&project, "printf 3 >a; printf 3 >gone; printf 3 >d/theirs");
    assert_string_equal(project_undo(&project), "a; gone");
    assert_string_equal(project_tree(&project), "a=3; d/; d/b=2; d/theirs=3; gone=3");
    project_shell(&project, "printf 2 >a; rm gone");
    assert_string_equal(project_undo(&project), "");
    assert_string_equal(project_tree(&project), "a=1; d/; d/theirs=3; gone=1");
}

static void assert_choice(const struct strings *chosen, const char *kept)
{
    OWNED_PROJECT struct project project = project_new("a=1; old/x=2; old/y=3");
    project_collect(&project, "a=4; -old; new/deep/x=2; new/z=5");
    assert_string_equal(project_keep(&project, chosen), "");
    assert_string_equal(project_tree(&project), kept);
    assert_string_equal(project_undo(&project), "");
    assert_string_equal(project_tree(&project), "a=1; old/; old/x=2; old/y=3");
}

static void keeps_some(UNUSED void **state)
{
    assert_choice(LIST("a"), "a=4; old/; old/x=2; old/y=3");
    assert_choice(LIST("new/z", "old/y"), "a=1; new/; new/z=5; old/; old/x=2");
    assert_choice(LIST("new"), "a=1; new/; new/deep/; new/deep/x=2; new/z=5; old/; old/y=3");
    assert_choice(LIST("old"), "a=1; new/; new/deep/; new/deep/x=2");
}

static void refuses_choices_that_cannot_be_met(UNUSED void **state)
{
    struct error error;
    OWNED_PROJECT struct project project = project_new("out=precious");
    project_collect(&project, "-out; out/plot=1");
    assert_fails(held_keep(project.held, "run", LIST("typo"), &project.applied, &error), "typo");
    assert_fails(held_keep(project.held, "run", LIST("out/plot"), &project.applied, &error),
                 "replaces a file");
    assert_fails(held_undo(project.held, "run", &project.applied, &error), "still wait");
    assert_fails(held_keep(project.held, "../run", NULL, &project.applied, &error), "not an id");
}

static void keeps_in_stages(UNUSED void **state)
{
    struct error error;
    for (int discard = 0; discard < 2; discard++) {
        OWNED_PROJECT struct project project = project_new("a=1");
        project_collect(&project, "a=2; out/early=3; out/late=4");
        assert_works(
            held_keep_early(project.held, "run", LIST("out/early"), &project.applied, &error));
        assert_string_equal(project_tree(&project), "a=1; out/; out/early=3");
        assert_int_equal(held_state(project.held, "run"), HELD_WAITING);
        assert_works(!discard || held_discard(project.held, "run", &error));
        for (int repeat = 0; repeat < 2; repeat++)
            assert_string_equal(project_keep(&project, NULL), "");
        assert_int_equal(project.applied.paths.count, discard ? 2 : 4);
        for (int repeat = 0; repeat < 2; repeat++)
            assert_string_equal(project_undo(&project), "");
        assert_string_equal(project_tree(&project), "a=1");
    }
}

static void times_are_the_runs_and_come_back(UNUSED void **state)
{
    OWNED_PROJECT struct project project = project_new("edited=1; rebuilt=2");
    project_shell(&project, "touch -d @5 edited rebuilt");
    project_collect(&project, "edited=3; rebuilt=2; d/; d/new=4; link->d");
    project_keep(&project, NULL);
    for (const char *const *path = TEXTS("edited", "rebuilt", "d", "d/new", "link"); *path; path++)
        assert_int_equal(status_of(&project, *path).st_mtime, SPELLED_TIME);
    project_undo(&project);
    for (const char *const *path = TEXTS("edited", "rebuilt"); *path; path++)
        assert_int_equal(status_of(&project, *path).st_mtime, 5);
    project_collect(&project, "edited=3; rebuilt=2; new=4");
    project_keep(&project, LIST("new"));
    assert_int_equal(status_of(&project, "rebuilt").st_mtime, 5);
}

static void read_only_files_and_folders_work(UNUSED void **state)
{
    const char *original = "555 a/; 444 a/x=1; 555 gone/; 555 gone/b/; gone/b/y=2";
    OWNED_PROJECT struct project project = project_new(original);
    project_collect(&project, "444 a/x=3; -gone; 0 shut/; 0 shut/in/; shut/in/z=4; 200 blind=5");
    assert_string_equal(project_keep(&project, NULL), "");
    assert_string_equal(project_tree(&project), "555 a/; 444 a/x=3; 200 blind=; 0 shut/");
    assert_string_equal(project_undo(&project), "");
    assert_string_equal(project_tree(&project), original);
    project_shell(&project, "chmod 200 a/x");
    assert_string_equal(project_collect(&project, "-a/x"), "deleted a/x (skipped)");
}

static void root_keeps_owners(UNUSED void **state)
{
    if (geteuid() != 0)
        skip();
    OWNED_PROJECT struct project project = project_new("a=1; tool=2; old=3");
    project_shell(&project, "chown 7:8 .; chown 9:9 a tool old; chmod 4755 tool");
    project_collect(&project, "a=4; -tool; -old; moved=3; d/new=5; d/link->new");
    project_keep(&project, NULL);
    project_shell(&project, "test \"$(stat -c %u:%g a moved d d/new d/link | xargs)\" = "
                            "'9:9 9:9 7:8 7:8 7:8'");
    project_undo(&project);
    project_shell(&project, "test $(stat -c %u:%g:%a tool) = 9:9:4755");
}

static void an_edit_keeps_attributes(UNUSED void **state)
{
    OWNED_PROJECT struct project project = project_new("a=1");
    OWNED_MEMORY char *path = path_join(project.work.path, "a");
    if (setxattr(path, "user.origin", "here", 4, 0) < 0)
        skip();
    project_collect(&project, "a=2");
    project_keep(&project, NULL);
    assert_int_equal(getxattr(path, "user.origin", NULL, 0), 4);
}

static void a_keep_disturbs_only_runs_that_it_must(UNUSED void **state)
{
    struct error error;
    OWNED_PROJECT struct project project = project_new("a=1");
    project_collect(&project, "a=2; .env=new");
    project_enter(&project);
    assert_works(held_keep_early(project.held, "run", LIST("a"), &project.applied, &error));
    assert_works(workspace_refresh(project.workspace, &error));
    assert_null(project.alarm);
    project_keep(&project, NULL);
    project_collect(&project, "a=3");
    assert_string_equal(project.alarm, ".env");
    assert_string_equal(project_keep(&project, NULL), "a");
}

static void prunes_old_sets_and_refuses_unknown_formats(UNUSED void **state)
{
    struct error error;
    OWNED_PROJECT struct project project = project_new("");
    project_collect(&project, "a=1");
    project_shell(&project, "sed -i 's/\"format\":2/\"format\":9/' ../held/run.changes");
    assert_fails(held_keep(project.held, "run", NULL, &project.applied, &error), "format 9");
    assert_works(held_prune(project.base.fd, clock_now() - 99999, LIST("other"), &error));
    assert_works(held_prune(project.base.fd, INT64_MAX, LIST("run"), &error));
    assert_int_equal(held_state(project.held, "run"), HELD_WAITING);
    assert_works(held_prune(project.base.fd, INT64_MAX, LIST("other"), &error));
    project_shell(&project, "rmdir ../held");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(newer_edits_are_conflicts),
        cmocka_unit_test(other_work_is_no_conflict),
        cmocka_unit_test(an_edit_just_before_the_run_is_no_conflict),
        cmocka_unit_test(a_file_that_became_a_secret_is_a_conflict),
        cmocka_unit_test(undo_checks_for_conflicts_too),
        cmocka_unit_test(keeps_some),
        cmocka_unit_test(refuses_choices_that_cannot_be_met),
        cmocka_unit_test(keeps_in_stages),
        cmocka_unit_test(times_are_the_runs_and_come_back),
        cmocka_unit_test_setup_teardown(read_only_files_and_folders_work, become_ordinary,
                                        become_self),
        cmocka_unit_test(root_keeps_owners),
        cmocka_unit_test(an_edit_keeps_attributes),
        cmocka_unit_test(a_keep_disturbs_only_runs_that_it_must),
        cmocka_unit_test(prunes_old_sets_and_refuses_unknown_formats),
        /* From here on, watching fails. */
        cmocka_unit_test_setup(newer_edits_are_conflicts, refuse_watches),
        cmocka_unit_test(other_work_is_no_conflict),
        cmocka_unit_test(an_edit_just_before_the_run_is_no_conflict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
