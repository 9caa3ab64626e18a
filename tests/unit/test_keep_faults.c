/* A crash, a full disk or a rival's edit at every step of a keep and of an undo. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "tests/unit/faults.h"
#include "tests/unit/project.h"

#define BEFORE "a=1; b/; b/x=2; gone=3; mode/; 555 ro/; ro/y=4"
#define WRITTEN "a=5; -b; b->a; -gone; 700 mode/; 555 new/; new/z=6; ro/y=7"
#define AFTER "a=5; b->a; 700 mode/; 555 new/; new/z=6; 555 ro/; ro/y=7"

enum trouble { CRASH, ONE_FAILURE, FULL_DISK, RIVAL };

struct trial {
    struct project *project;
    enum trouble trouble;
    bool undo;
    bool plain_renames; /* as on NFS */
    int at;
};

static bool keep_or_undo(void *context)
{
    struct error error;
    const struct trial *trial = context;
    struct applied applied = {0};
    bool worked = trial->undo ? held_undo(trial->project->held, "run", &applied, &error)
                              : held_keep(trial->project->held, "run", NULL, &applied, &error);
    return worked && !applied.conflicts.count;
}

static bool recover(void *context)
{
    struct error error;
    const struct project *project = ((const struct trial *)context)->project;
    struct held *held = held_open(project->base.fd, project->workspace, &error);
    held_close(held);
    return held != NULL;
}

static int make_trouble(void *context, const struct fault_call *call)
{
    const struct trial *trial = context;
    if (call->count == trial->at && trial->trouble == RIVAL)
        scratch_write(&trial->project->work, "a", "R");
    else if (call->count == trial->at || (call->count > trial->at && trial->trouble == FULL_DISK))
        return trial->trouble == CRASH ? FAULT_CRASH : ENOSPC;
    return trial->plain_renames && text_equal(call->name, "renameat2") && call->last_argument
               ? EINVAL
               : 0;
}

static void prepare(const struct trial *trial)
{
    project_collect(trial->project, WRITTEN);
    if (trial->undo)
        project_keep(trial->project, NULL);
}

/* Recovery is cut short too, at a step that differs from trial to trial. */
static void recover_at_second_try(struct trial trial)
{
    trial.trouble = CRASH;
    trial.at = trial.at * 7 % 16;
    run_with_faults(recover, make_trouble, &trial);
    assert_true(recover(&trial));
}

static bool took_effect(const struct trial *trial)
{
    return held_state(trial->project->held, "run") == (trial->undo ? HELD_UNDONE : HELD_KEPT);
}

static void assert_whole(const struct trial *trial)
{
    assert_string_equal(project_tree(trial->project),
                        took_effect(trial) == trial->undo ? BEFORE : AFTER);
    assert_int_equal(faccessat(trial->project->base.fd, "held/journal", F_OK, 0), -1);
}

static void assert_recovers(const struct trial *trial, struct fault_report report)
{
    if (!report.crashed)
        assert_int_equal(report.worked, took_effect(trial));
    if (trial->trouble != ONE_FAILURE)
        recover_at_second_try(*trial);
    assert_whole(trial);
    assert_string_equal(
        trial->undo ? project_undo(trial->project) : project_keep(trial->project, NULL), "");
    assert_true(took_effect(trial));
    assert_whole(trial);
}

/* The rival's edit survives, whether it came before the swap or after it. */
static void assert_rival_wins(const struct trial *trial, struct fault_report report)
{
    assert_int_equal(report.worked, took_effect(trial));
    const char *rest = (took_effect(trial) == trial->undo ? BEFORE : AFTER) + strlen("a=1");
    OWNED_MEMORY char *expected = text_format("a=R%s", rest);
    assert_string_equal(project_tree(trial->project), expected);
}

static void try_every_step(enum trouble trouble, bool plain_renames)
{
    for (int undo = 0; undo < 2; undo++) {
        for (int at = 0;; at++) {
            OWNED_PROJECT struct project project = project_new(BEFORE);
            struct trial trial = {&project, trouble, undo, plain_renames, at};
            prepare(&trial);
            struct fault_report report = run_with_faults(keep_or_undo, make_trouble, &trial);
            if (report.calls <= at) {
                assert_true(report.worked && at > 30);
                break;
            }
            (trouble == RIVAL ? assert_rival_wins : assert_recovers)(&trial, report);
        }
    }
}

static void a_crash_at_any_step(UNUSED void **state)
{
    try_every_step(CRASH, false);
}

static void a_crash_where_files_cannot_be_exchanged(UNUSED void **state)
{
    try_every_step(CRASH, true);
}

static void one_failure_at_any_step(UNUSED void **state)
{
    try_every_step(ONE_FAILURE, false);
}

static void a_full_disk_from_any_step(UNUSED void **state)
{
    try_every_step(FULL_DISK, false);
}

static void an_edit_at_any_step(UNUSED void **state)
{
    try_every_step(RIVAL, false);
}

static int crash_at_commit(UNUSED void *context, const struct fault_call *call)
{
    return text_starts(call->name, "renameat") &&
                   !(text_ends(call->name, "2") && call->last_argument)
               ? FAULT_CRASH
               : 0;
}

static void recovery_loses_no_edit_made_after_the_crash(UNUSED void **state)
{
    OWNED_PROJECT struct project project = project_new("a=1; b=1");
    struct trial trial = {&project};
    project_collect(&project, "a=2; b=2");
    assert_true(run_with_faults(keep_or_undo, crash_at_commit, &trial).crashed);
    assert_contains(project_tree(&project), "a=2; b=2");
    scratch_write(&project.work, "a", "3");
    assert_true(recover(&trial));
    assert_true(text_starts(project_tree(&project), "a=3; b=1; signoff-rescued-"));
    assert_true(text_ends(project_tree(&project), "=1"));
}

static int count_syncs(int files)
{
    OWNED_PROJECT struct project project = project_new("");
    OWNED_BUFFER struct buffer written = {0};
    for (int i = 0; i < files; i++)
        buffer_format(&written, "f%d=x; ", i);
    project_collect(&project, written.data);
    struct fault_report report = run_with_faults(keep_or_undo, make_trouble,
                                                 &(struct trial){&project, .at = -1});
    assert_true(report.worked);
    return report.syncs;
}

static void syncs_are_few_and_bounded(UNUSED void **state)
{
    assert_int_equal(count_syncs(1), 6);
    assert_int_equal(count_syncs(500), 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crash_at_any_step),
        cmocka_unit_test(a_crash_where_files_cannot_be_exchanged),
        cmocka_unit_test(one_failure_at_any_step),
        cmocka_unit_test(a_full_disk_from_any_step),
        cmocka_unit_test(an_edit_at_any_step),
        cmocka_unit_test(recovery_loses_no_edit_made_after_the_crash),
        cmocka_unit_test(syncs_are_few_and_bounded),
    };
    return cmocka_run_group_tests(tests, become_ordinary, become_self);
}
