/* What counts as a change, what is warned of, and what is never applied. */
#include <fcntl.h>

#include "engine/base/bundle/bundle.h"
#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/workspace/inputs.h"
#include "tests/unit/project.h"

/* Also keeps the changes, expecting `kept`, and undoes them. */
static void assert_round(const char *tree, const char *written, const char *changes,
                         const char *kept)
{
    OWNED_PROJECT struct project project = project_new(tree);
    OWNED_MEMORY char *original = text_copy(project_tree(&project));
    assert_string_equal(project_collect(&project, written), changes);
    assert_string_equal(project_tree(&project), original);
    assert_int_equal(held_state(project.held, "run"), *changes ? HELD_WAITING : HELD_UNKNOWN);
    if (!*changes)
        return;
    assert_string_equal(project_keep(&project, NULL), "");
    assert_string_equal(project_tree(&project), kept);
    assert_string_equal(project_undo(&project), "");
    assert_string_equal(project_tree(&project), original);
}

static void lists_each_kind_of_change(UNUSED void **state)
{
    assert_round("edit=1; gone=2; mode=3; link->a; old=4",
                 "edit=5; -gone; 755 mode=3; link->b; -old; d/new=4; add=6",
                 "added add; added d; renamed old to d/new; modified edit; deleted gone; "
                 "modified link; modified mode",
                 "add=6; d/; d/new=4; edit=5; link->b; 755 mode=3");
    assert_round("a/x=1; a.b=2; f=3; l->f", "-a; a=4; a.b->f; -f; f/y=5; -l; 700 l/",
                 "modified a; deleted a/x; modified a.b; modified f; added f/y; modified l",
                 "a=4; a.b->f; f/; f/y=5; 700 l/");
    assert_round("d/x=1", "700 d/", "modified d", "700 d/; d/x=1");
}

static void renames_prefer_the_same_name(UNUSED void **state)
{
    assert_round("a/x=same; a/y=same; a/e=; f=", "-a; -f; b/y=same; c/x=same; b/e=; g=",
                 "deleted a; added b; renamed a/e to b/e; renamed a/y to b/y; added c; "
                 "renamed a/x to c/x; deleted f; added g",
                 "b/; b/e=; b/y=same; c/; c/x=same; g=");
}

static void copies_and_caches_are_not_changes(UNUSED void **state)
{
    assert_round("d/a=1; l->d", "d/; d/a=1; l->d; -missing", "", NULL);
    assert_round("d/a=1", "-d; d/; d/a=1", "", NULL);
    assert_round("__pycache__/a.pyc=1; d/", "-__pycache__; d/__pycache__/b.pyc=2", "", NULL);
    assert_round("p/__pycache__/a.pyc=1", "-p",
                 "deleted p; deleted p/__pycache__; deleted p/__pycache__/a.pyc", "");
}

static void later_entries_win(UNUSED void **state)
{
    assert_round("", "a/b=1; -a; c=1; c=2; d=1; d/; d/e=3", "added c; added d; added d/e",
                 "c=2; d/; d/e=3");
}

static void special_files_and_set_id_bits_are_never_applied(UNUSED void **state)
{
    assert_round("a=1", "|a; |pipe; 6755 tool=x; 2755 d/",
                 "modified a (skipped); added d; added pipe (skipped); added tool",
                 "a=1; d/; 755 tool=x");
    assert_round("a=1", "4644 a=1", "", NULL);
}

static void hidden_files_are_never_changed(UNUSED void **state)
{
    assert_round(".npmrc=s", ".npmrc=x", "added .npmrc (warning) (skipped)", ".npmrc=s");
    assert_round(".env=s", "-.env", "", NULL);
    assert_round("d/e/.env=s; d/a=1", "-d",
                 "deleted d (skipped); deleted d/a; deleted d/e (skipped)", "d/; d/e/; d/e/.env=s");
    assert_round("d/.env=s; d/a=1", "-d; n/a=1", "deleted d (skipped); added n; renamed d/a to n/a",
                 "d/; d/.env=s; n/; n/a=1");
    assert_round("d/.env=s; f=1", "-d; -f; d=1", "modified d (skipped); deleted f (skipped)",
                 "d/; d/.env=s; f=1");
    assert_round(".git/config=s", ".git/hooks/h=x",
                 "added .git (warning) (skipped); added .git/hooks (warning) (skipped); "
                 "added .git/hooks/h (warning) (skipped)",
                 ".git/; .git/config=s");
    assert_round("", ".env=new", "added .env (warning)", ".env=new");
}

static void nothing_of_a_hidden_file_is_told(UNUSED void **state)
{
    struct error error;
    OWNED_PROJECT struct project project = project_new(".env=guess");
    project_collect(&project, ".env=guess");
    assert_int_equal(project.changes.items[0].before.type, FILE_NONE);
    assert_fails(held_open_file(project.held, "run", ".env", SIDE_BEFORE, &error) >= 0, "no file");
}

static void assert_warning(struct project *project, const char *written, const char *words)
{
    project_collect(project, written);
    const char *warning = project->changes.items[project->changes.count - 1].warning;
    if (words ? !warning : warning != NULL)
        stop_test(written, warning ? warning : "no warning");
    if (words)
        assert_contains(warning, words);
}

static void warns_of_files_that_run_by_themselves(UNUSED void **state)
{
    OWNED_PROJECT struct project project = project_new(".claude/settings.json={}");
    for (const char *const *written = TEXTS(
             ".git/hooks/pre-commit=x", "a/.git/config=x", ".husky/pre-push=x", ".bashrc=x",
             "a/.envrc=x", ".vscode/tasks.json=x", ".VSCode/x=x", ".mcp.json=x",
             "-.claude/settings.json", "AGENTS.md=x", "bare/HEAD=x", ".github/workflows/ci.yml=x",
             ".gitlab-ci.yml=x", ".github->docs", "v/site-packages/x.pth=x");
         *written; written++)
        assert_warning(&project, *written, "sel");
    for (const char *const *written = TEXTS("Makefile=x", ".github/README.md=x", ".gitignore=x",
                                            "model.pth=x", "src/head=x", "docs/agents.md=x");
         *written; written++)
        assert_warning(&project, *written, NULL);
}

static void warns_of_links_that_lead_out(UNUSED void **state)
{
    OWNED_PROJECT struct project project = project_new("d/f=1; out->../outside");
    OWNED_MEMORY char *absolute = text_format("z->%s/d/f", project.work.path);
    for (const char *const *written = TEXTS("z->/etc", "z->..", "d/z->../../outside", "z->out/x",
                                            "a->.; z->a/..", "a->/etc; z->a", "z->d/..");
         *written; written++)
        assert_warning(&project, *written, "leads out");
    for (const char *const *written =
             TEXTS("z->d/f", "d/z->../d/./f", "z->missing", "z->z", absolute);
         *written; written++)
        assert_warning(&project, *written, NULL);
}

static void assert_side(struct project *project, const char *path, enum side side, const char *text)
{
    struct error error;
    OWNED_BUFFER struct buffer content = {0};
    OWNED_FD int file = held_open_file(project->held, "run", path, side, &error);
    assert_works(file >= 0 && fd_read_all(file, SIZE_MAX, &content, &error));
    assert_string_equal(content.data, text);
}

static void both_sides_are_stored(UNUSED void **state)
{
    OWNED_PROJECT struct project project = project_new("a=old; b=moved; c=");
    project_shell(&project, "printf 'x\\0y' >c");
    project_collect(&project, "a=new; -b; z=moved; -c");
    project_shell(&project, "echo later >a");
    assert_side(&project, "a", SIDE_BEFORE, "old");
    assert_side(&project, "a", SIDE_AFTER, "new");
    assert_side(&project, "z", SIDE_BEFORE, "moved");
    assert_string_equal(project.changes.items[0].after.sha256, hash_bytes("new", 3).hex);
    assert_false(project.changes.items[0].before.binary);
    assert_true(project.changes.items[1].before.binary);
}

static void a_vast_sparse_file_is_quick(UNUSED void **state)
{
    OWNED_PROJECT struct project project = project_new("vast=start");
    project_shell(&project, "truncate -s 1T vast; echo end >>vast");
    assert_string_equal(project_collect(&project, "-vast"), "deleted vast");
    assert_null(project.changes.items[0].before.sha256);
    assert_string_equal(project_keep(&project, NULL), "");
    assert_string_equal(project_undo(&project), "");
    project_shell(&project, "test $(tail -c 4 vast) = end; test $(du -k vast | cut -f1) -lt 9000");
}

static void holes_and_zeros_are_the_same(UNUSED void **state)
{
    OWNED_PROJECT struct project project = project_new("");
    project_shell(&project, "truncate -s 200000 a");
    project_collect(&project, "-a");
    project_shell(&project, "head -c 200000 /dev/zero >a");
    assert_string_equal(project_keep(&project, NULL), "");
    project_undo(&project);
    project_collect(&project, "-a");
    project_shell(&project, "printf x | dd of=a seek=70000 bs=1 conv=notrunc status=none");
    assert_string_equal(project_keep(&project, NULL), "a");
}

static void impossible_bundles_are_refused(UNUSED void **state)
{
    struct error error;
    OWNED_PROJECT struct project project = project_new("");
    OWNED_BUFFER struct buffer deep = {0};
    for (int i = 0; i < 100000; i++)
        buffer_add_text(&deep, "a/");
    project_enter(&project);
    for (const char *const *written = TEXTS("a->../outside; a/b=x", deep.data); *written;
         written++) {
        OWNED_FD int bundle = spell_bundle(*written);
        struct finished_run run = {"run", bundle, -1, project.view};
        assert_fails(held_collect(project.held, &run, &project.changes, &error), " lies ");
    }
}

static void too_many_changes_are_refused(UNUSED void **state)
{
    struct error error;
    OWNED_PROJECT struct project project = project_new("");
    OWNED_BUFFER struct buffer many = {0};
    OWNED_BUFFER struct buffer deep = {0};
    for (int i = 0; i <= 100000; i++)
        buffer_format(&many, "f%d=; ", i);
    for (int i = 0; i < 3000; i++)
        buffer_add_text(&deep, "folder/");
    project_enter(&project);
    for (const char *const *written = TEXTS(many.data, deep.data); *written; written++) {
        OWNED_FD int bundle = spell_bundle(*written);
        struct finished_run run = {"run", bundle, -1, project.view};
        assert_fails(held_collect(project.held, &run, &project.changes, &error), "--scratch");
        assert_fails(
            inputs_admit(project.workspace, bundle, INT64_MAX, &project.changes, NULL, &error) >= 0,
            " over ");
    }
}

static void assert_bundle(int bundle, const char *tree)
{
    struct error error;
    OWNED_PROJECT struct project unpacked = project_new("");
    assert_true(bundle >= 0);
    assert_works(bundle_unpack(bundle, unpacked.work.fd, &error));
    assert_string_equal(project_tree(&unpacked), tree);
    close(bundle);
}

static void inputs_travel_without_secrets(UNUSED void **state)
{
    struct error error;
    OWNED_PROJECT struct project project = project_new(
        "data/a=1; data/sub/.env=s; .aws/config=s; real=2; link->real; other/data=3");
    OWNED_STRINGS struct strings withheld = {0};
    project_shell(&project, "ln data/sub/.env copy");
    assert_int_equal(fchdir(project.work.fd), 0);
    assert_bundle(
        inputs_pack(LIST("copy", "data/", ".aws/config", "link"), 9999, &withheld, &error),
        "data/; data/a=1; data/sub/; link=2");
    OWNED_MEMORY char *names = strings_join(&withheld, " ");
    assert_string_equal(names, "copy data/sub/.env config");
    assert_bundle(inputs_pack(LIST("other/."), 9999, &withheld, &error), "data=3");
    assert_fails(inputs_pack(LIST("data", "other/data"), 9999, &withheld, &error) >= 0, "also");
    assert_fails(inputs_pack(LIST("data"), 10, &withheld, &error) >= 0, "limit");
    assert_fails(inputs_pack(LIST("lost"), 10, &withheld, &error) >= 0, "lost: cannot find");
    assert_int_equal(chdir("/"), 0);
}

static void without_a_workspace_kept_files_go_back(UNUSED void **state)
{
    struct error error;
    OWNED_PROJECT struct project project = project_new("");
    OWNED_STRINGS struct strings withheld = {0};
    struct changes files = {0};
    project.workspace = workspace_open(project.loop, &(struct workspace_settings){0}, &error);
    project.held = held_open(project.base.fd, project.workspace, &error);
    OWNED_FD int sent = spell_bundle("4755 a=1; d/b=2; d/.ssh/k=s; |p; same=3; gone=4");
    OWNED_FD int inputs = inputs_admit(project.workspace, sent, 9999, &files, &withheld, &error);
    assert_bundle(dup(inputs), "755 a=1; d/; d/b=2; gone=4; same=3");
    assert_int_equal(files.count, 5);
    schema_free_list(&change_schema, &files);
    assert_string_equal(withheld.items[0], "d/.ssh");

    OWNED_FD int written = spell_bundle("d/b=new; same=3; -gone; x=5; y=6");
    struct finished_run run = {"run", written, inputs};
    assert_works(held_collect(project.held, &run, &project.changes, &error));
    assert_int_equal(project.changes.count, 4);
    assert_side(&project, "d/b", SIDE_BEFORE, "2");
    assert_string_equal(project_keep(&project, LIST("d", "gone", "x")), "");
    assert_bundle(held_kept_bundle(project.held, "run", &error), "d/; d/b=new; x=5");
    assert_fails(held_undo(project.held, "run", &project.applied, &error), "proposer");
}

static void delivery_spares_the_proposers_secrets(UNUSED void **state)
{
    struct error error;
    OWNED_PROJECT struct project out = project_new("d/.env=s; .git/config=s");
    OWNED_STRINGS struct strings withheld = {0};
    OWNED_FD int files = spell_bundle("d/.env=x; d/a=1; .git/hooks/h=x; .env=new");
    assert_works(inputs_deliver(files, out.work.fd, INT64_MAX, &withheld, &error));
    assert_string_equal(project_tree(&out), ".env=new; .git/; .git/config=s; d/; d/.env=s; d/a=1");
    assert_int_equal(withheld.count, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_each_kind_of_change),
        cmocka_unit_test(renames_prefer_the_same_name),
        cmocka_unit_test(copies_and_caches_are_not_changes),
        cmocka_unit_test(later_entries_win),
        cmocka_unit_test(special_files_and_set_id_bits_are_never_applied),
        cmocka_unit_test(hidden_files_are_never_changed),
        cmocka_unit_test(nothing_of_a_hidden_file_is_told),
        cmocka_unit_test(warns_of_files_that_run_by_themselves),
        cmocka_unit_test(warns_of_links_that_lead_out),
        cmocka_unit_test(both_sides_are_stored),
        cmocka_unit_test(a_vast_sparse_file_is_quick),
        cmocka_unit_test(holes_and_zeros_are_the_same),
        cmocka_unit_test(delivery_spares_the_proposers_secrets),
        cmocka_unit_test(too_many_changes_are_refused),
        cmocka_unit_test(impossible_bundles_are_refused),
        cmocka_unit_test(inputs_travel_without_secrets),
        cmocka_unit_test(without_a_workspace_kept_files_go_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
