/* What is hidden in a workspace, and how that keeps up with changes. */
#include <fcntl.h>
#include <sys/stat.h>

#include "engine/base/file.h"
#include "engine/base/glob.h"
#include "tests/unit/project.h"

#define FILLER "\nbm90IGEgcmVhbCBrZXksIG9ubHkgYSBjYW5hcnkgZm9yIGEgdGVzdA\n"
#define KEY "-----BEGIN TEST PRIVATE KEY-----" FILLER
#define CERTIFICATE "-----BEGIN CERTIFICATE-----" FILLER

static void assert_hides(const char *entries, const struct workspace_settings *settings,
                         const char *hidden)
{
    OWNED_PROJECT struct project project = project_new(entries);
    project_open(&project, settings);
    assert_string_equal(project_enter(&project), hidden);
}

static void globs_match_as_in_gitignore(UNUSED void **state)
{
    static const struct {
        char *glob;
        const char *path;
        bool matches;
    } cases[] = {
        {"*.csv", "a/b/c.csv", true},
        {"*.csv", ".csv/x", true},
        {"*.csv", "a.csvx", false},
        {"out", "a/out/b", true},
        {"out/", "a/out/b", true},
        {"/out", "a/out", false},
        {"./out", "out/b", true},
        {"a/*.png", "a/x.png", true},
        {"a/*.png", "a/b/x.png", false},
        {"a/*.png", "b/a/x.png", false},
        {"a/**/z", "a/z", true},
        {"a/**/z", "a/b/c/z", true},
        {"a/**", "a/b/c", true},
        {"**/b/c", "b/b/c", true},
        {"[id].js", "[id].js", true},
        {"", "a", false},
        {"*", "a\nb", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (globs_match(LIST(cases[i].glob), cases[i].path) != cases[i].matches)
            stop_test(cases[i].glob, cases[i].path);
    }
}

static void built_in_globs_match_at_any_depth_and_in_any_case(UNUSED void **state)
{
    const char *const *table = WORDS(".config/gh", "*.y*ml", "HEAD");
    assert_true(glob_table_matches(table, ".config/.Config/GH"));
    assert_true(glob_table_matches(table, "a/b.YAML"));
    assert_true(glob_table_matches(table, "a/HEAD"));
    assert_false(glob_table_matches(table, "a/head"));
    assert_false(glob_table_matches(table, "gh"));
    assert_false(glob_table_matches(table, ".config/gh/hosts"));
    assert_false(glob_table_matches(table, ""));
}

static void hides_by_name_at_any_depth(UNUSED void **state)
{
    for (const char *const *name =
             TEXTS(".env", ".env.local", ".ENV.Production", ".envrc", "prod.env", ".netrc",
                   ".npmrc", ".pypirc", "id_rsa", "id_ed25519", "server.key", "key.pem",
                   "store.p12", "credentials", "credentials.json", ".git-credentials",
                   ".docker/config.json", ".git", "terraform.tfstate");
         *name; name++) {
        OWNED_MEMORY char *entry = text_format("a/b/%s=canary", *name);
        OWNED_MEMORY char *path = text_format("a/b/%s", *name);
        assert_hides(entry, NULL, path);
    }
    assert_hides(".aws/x=; .azure/x=; .git/x=; .kube/x=; a/.ssh/x=; node_modules/p/.env=", NULL,
                 ".aws; .azure; .git; .kube; a/.ssh; node_modules/p/.env");
}

static void hides_keys_by_content(UNUSED void **state)
{
    assert_hides("both.crt=" CERTIFICATE KEY "; cert.pem=" CERTIFICATE KEY "; deploy=" KEY, NULL,
                 "both.crt; cert.pem; deploy");
    OWNED_MEMORY char *account = text_format("p-12.json={\"private_key\": \"" KEY "%2000s\"}", "");
    assert_hides(account, NULL, "p-12.json");
}

static void leaves_ordinary_work_visible(UNUSED void **state)
{
    assert_hides(".env.example=A; .env.local.sample=A; .env.template=A; id_rsa.pub=A; "
                 "ca-bundle.pem=A; server.pem=" CERTIFICATE "; .gitignore=A; .github/x=A; "
                 "credentials.py=A; secrets.py=A; grpc/credentials/x.go=A; environment.yml=A; "
                 "parser.py=if '" KEY "'; .env/pyvenv.cfg=A; .env/bin/python=A; "
                 "v/lib/site-packages/certifi/cacert.pem=" CERTIFICATE "; "
                 "v/lib/site-packages/tornado/test.key=" KEY "; node_modules/p/key.pem=" KEY,
                 NULL, "");
}

static void hide_and_show_adjust_it(UNUSED void **state)
{
    struct workspace_settings settings = {
        .hide = *LIST("*.csv", "notes/private"),
        .show = *LIST("public.csv", ".env.test", ".aws/config", ".ssh"),
    };
    assert_hides("a.csv=; public.csv=; .env=; .env.test=; notes/private/x=; notes/y=; "
                 ".aws/config=; .aws/other=; .ssh/id_rsa=; .ssh/b.csv=",
                 &settings, ".aws/other; .env; .ssh/b.csv; a.csv; notes/private");
}

static void shown_git_is_read_only(UNUSED void **state)
{
    OWNED_PROJECT struct project project = project_new(".git/config=old; sub/.git=gitdir");
    project_open(&project, &(struct workspace_settings){.show = *LIST(".git")});
    assert_string_equal(project_enter(&project), "");
    OWNED_MEMORY char *read_only = strings_join(&project.view->read_only, " ");
    assert_string_equal(read_only, ".git sub/.git");
    assert_string_equal(project_collect(&project, ".git/config=new"),
                        "modified .git/config (warning) (skipped)");
}

static void own_files_are_hidden_whatever_is_shown(UNUSED void **state)
{
    OWNED_PROJECT struct project project = project_new("state/log=x");
    OWNED_MEMORY char *folder = path_join(project.work.path, "state");
    OWNED_MEMORY char *file = path_join(project.work.path, "conf/later.json");
    project_shell(&project, "ln state/log copy");
    project_open(&project, &(struct workspace_settings){.show = *LIST("state", "conf"),
                                                        .concealed = *LIST(folder, file)});
    assert_string_equal(project_enter(&project), "copy; state");
    assert_string_equal(project_collect(&project, "conf/later.json={}"),
                        "added conf; added conf/later.json (skipped)");
    assert_string_equal(project_collect(&project, "conf->elsewhere"), "added conf (skipped)");
}

static void refuses_root_and_home(UNUSED void **state)
{
    struct error error;
    OWNED_PROJECT struct project project = project_new("home/notes=x");
    OWNED_MEMORY char *home = path_join(project.work.path, "home");
    setenv("HOME", home, 1);
    assert_fails(workspace_open(project.loop, &(struct workspace_settings){"/"}, &error), "be /");
    assert_fails(workspace_open(project.loop, &(struct workspace_settings){home}, &error), "home");
    struct workspace_settings inside = {project.work.path, .concealed = *LIST(project.base.path)};
    assert_fails(workspace_open(project.loop, &inside, &error), "must not see");
    assert_string_equal(project_enter(&project), "home");
}

static void assert_follows(const char *entries, const char *command, const char *hidden)
{
    OWNED_PROJECT struct project project = project_new(entries);
    project_open(&project, NULL);
    project_shell(&project, command);
    assert_string_equal(project_enter(&project), hidden);
}

static void keeps_up_with_changes(UNUSED void **state)
{
    assert_follows("", "mkdir -p a/b/c; echo >a/b/c/.env", "a/b/c/.env");
    assert_follows("a/b/.env=x", "mv a z; echo >z/b/.netrc", "z/b/.env; z/b/.netrc");
    assert_follows("a/.env=x; b/", "mv a t; mv b a; mv t b; echo >a/.npmrc", "a/.npmrc; b/.env");
    assert_follows("a/.env=x", "mv a ../outside; echo >../outside/a/.netrc", "");
    assert_follows(".env=x", "rm .env", "");
    assert_follows("k.pem=" CERTIFICATE, "echo PRIVATE KEY >>k.pem", "k.pem");
    assert_follows(".env/", "echo >.env/pyvenv.cfg", "");
    assert_follows("a=x", "cd ..; mv work old; mkdir work; echo >work/.env", ".env");
}

static void hides_other_names_of_a_secret(UNUSED void **state)
{
    assert_follows(".env=x", "ln .env a; mkdir z; ln .env z/z", ".env; a; z/z");
    assert_follows("notes=x", "ln notes .env", ".env; notes");
    assert_follows("notes=x; .ssh/", "ln notes .ssh/work", ".ssh; notes");
    assert_follows(".git/config=x", "ln .git/config leak", ".git; leak");
    assert_follows("conf/prod=x", "ln -s conf/prod .env", ".env; conf/prod");
    assert_follows("conf/prod=x; .env->conf/prod", "rm .env", "");
    assert_follows(".env.example=x", "ln -s .env.example .env", ".env");
    assert_follows(".npmrc=; a=x", "ln .npmrc empty; ln a b", ".npmrc");
}

static void hides_folders_that_cannot_be_listed(UNUSED void **state)
{
    assert_follows("a/.env=x", "chmod 300 a", "a");
    assert_follows("300 a/; a/.env=x", "chmod 700 a", "a/.env");
}

static void assert_alarm(const char *entries, const char *command, const char *path)
{
    struct error error;
    OWNED_PROJECT struct project project = project_new(entries);
    project_enter(&project);
    project_shell(&project, command);
    assert_works(workspace_refresh(project.workspace, &error));
    assert_string_equal(project.alarm ? project.alarm : "", path);
}

static void a_new_secret_raises_the_alarm(UNUSED void **state)
{
    assert_alarm("a/", "echo >a/.env; echo >a/.netrc", "a/.env");
    assert_alarm("", "echo >.env; rm .env", ".env");
    assert_alarm(".env=x", "ln .env notes", "notes");
    assert_alarm(".env=x; .git/", "echo >new; mv new .env; echo >.git/index", "");
    assert_alarm("", "printf '%s' '" CERTIFICATE "' >server.pem", "");
}

static void only_content_raises_the_alarm(UNUSED void **state)
{
    assert_alarm("", "mkdir .aws .git .agents; rmdir .aws .git .agents", "");
    assert_alarm("", "mkdir -p .aws/sso .git; touch .env .aws/config", "");
    assert_alarm("", "touch .env; rm .env", "");
    assert_alarm("", "echo >.env; : >.env", ".env");
    assert_alarm("", "echo >../outside/x; ln ../outside/x .env; rm .env", ".env");
    assert_alarm("", "echo >../outside/x; mv ../outside .aws; rm -r .aws", ".aws");
}

static void content_that_comes_later_raises_the_alarm(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"echo >.aws/sso/token", ".aws"},
        {"echo >.aws/x; rm .aws/x", ".aws"},
        {"echo >>.env", ".env"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        OWNED_PROJECT struct project project = project_new("");
        project_enter(&project);
        project_shell(&project, "mkdir -p .aws/sso; touch .env");
        assert_works(workspace_refresh(project.workspace, &error));
        assert_null(project.alarm);
        project_shell(&project, cases[i][0]);
        assert_works(workspace_refresh(project.workspace, &error));
        assert_string_equal(project.alarm, cases[i][1]);
    }
}

static void on_caught_up(void *context, const struct error *failure)
{
    struct project *project = context;
    assert_null(failure);
    project->said = strings_join(workspace_hidden(project->workspace), "; ");
    loop_stop(project->loop);
}

static void a_large_folder_is_walked_while_the_loop_goes_on(UNUSED void **state)
{
    OWNED_PROJECT struct project project = project_new("big/z/.env=x");
    project_shell(&project, "cd big; seq 200 | xargs mkdir; "
                            "for n in $(seq 200); do seq -f $n/%g 100; done | xargs touch");
    project_open(&project, NULL);
    project_shell(&project, "mv big moved");
    workspace_await(project.workspace, on_caught_up, &project);
    assert_null(project.said);
    project_shell(&project, "echo >.netrc");
    run_loop(project.loop);
    assert_string_equal(project.said, ".netrc; moved/z/.env");
}

static void the_alarm_comes_by_itself(UNUSED void **state)
{
    OWNED_PROJECT struct project project = project_new("");
    project_enter(&project);
    scratch_write(&project.work, "new/.env", "x");
    run_loop(project.loop);
    assert_string_equal(project.alarm, "new/.env");
}

static void lost_events_lose_no_secret(UNUSED void **state)
{
    struct error error;
    OWNED_BUFFER struct buffer limit = {0};
    OWNED_PROJECT struct project project = project_new("a=; b=; c/gone=x");
    assert_works(file_read(AT_FDCWD, "/proc/sys/fs/inotify/max_queued_events", 32, &limit, &error));
    project_enter(&project);
    for (long i = strtol(limit.data, NULL, 10); i >= 0; i--)
        assert_int_equal(fchmodat(project.work.fd, i % 2 ? "a" : "b", 0644, 0), 0);
    project_shell(&project, "echo >.env; rm c/gone");
    assert_string_equal(project_collect(&project, "c/gone=y"), "added c/gone");
    assert_string_equal(project.alarm, ".env");
    assert_string_equal(project_keep(&project, NULL), "c/gone");
}

static void notices_files_of_another_owner(UNUSED void **state)
{
    if (geteuid() != 0)
        skip();
    OWNED_PROJECT struct project project = project_new("a/b=x");
    for (const char *const *command =
             TEXTS("chown 7 a/b", "chown 0 a/b", "chgrp 7 a", "chgrp 0 a", "chown 7 .");
         *command; command++) {
        project_enter(&project);
        bool mixed = project.view->mixed_owners;
        project_shell(&project, *command);
        project_enter(&project);
        assert_int_equal(project.view->mixed_owners, !mixed);
    }
}

static void says_why_it_is_not_watched(void **state)
{
    OWNED_PROJECT struct project project = project_new("");
    project_enter(&project);
    assert_null(workspace_unwatched(project.workspace));
    assert_int_equal(refuse_watches(state), 0);
    project_shell(&project, "mkdir new; echo >new/.env");
    assert_string_equal(project_enter(&project), "new/.env");
    assert_contains(workspace_unwatched(project.workspace), "max_user_watches");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(globs_match_as_in_gitignore),
        cmocka_unit_test(built_in_globs_match_at_any_depth_and_in_any_case),
        cmocka_unit_test(hides_by_name_at_any_depth),
        cmocka_unit_test(hides_keys_by_content),
        cmocka_unit_test(leaves_ordinary_work_visible),
        cmocka_unit_test(hide_and_show_adjust_it),
        cmocka_unit_test(shown_git_is_read_only),
        cmocka_unit_test(own_files_are_hidden_whatever_is_shown),
        cmocka_unit_test(refuses_root_and_home),
        cmocka_unit_test(keeps_up_with_changes),
        cmocka_unit_test(hides_other_names_of_a_secret),
        cmocka_unit_test_setup_teardown(hides_folders_that_cannot_be_listed, become_ordinary,
                                        become_self),
        cmocka_unit_test(a_new_secret_raises_the_alarm),
        cmocka_unit_test(only_content_raises_the_alarm),
        cmocka_unit_test(content_that_comes_later_raises_the_alarm),
        cmocka_unit_test(a_large_folder_is_walked_while_the_loop_goes_on),
        cmocka_unit_test(the_alarm_comes_by_itself),
        cmocka_unit_test(lost_events_lose_no_secret),
        cmocka_unit_test(notices_files_of_another_owner),
        /* From here on, watching fails. */
        cmocka_unit_test(says_why_it_is_not_watched),
        cmocka_unit_test(keeps_up_with_changes),
        cmocka_unit_test(hides_other_names_of_a_secret),
        cmocka_unit_test(the_alarm_comes_by_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
