/* Installations laid out as their tools do it, in a scratch folder that "@" stands for. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/path.h"
#include "engine/sandbox/interpreters/interpreter.h"
#include "tests/unit/support.h"

#define BINARY "\177ELF"

static struct scratch scratch;
static struct sandbox_plan plan;
static struct interpreters found;
static struct strings spelled;

static char *at(const char *text)
{
    OWNED_BUFFER struct buffer out = {0};
    for (; *text; text++)
        *text == '@' ? buffer_add_text(&out, scratch.path) : buffer_add_byte(&out, *text);
    strings_add_owned(&spelled, buffer_take(&out));
    return spelled.items[spelled.count - 1];
}

static void file(const char *path, const char *text)
{
    scratch_write(&scratch, path, at(text));
    assert_int_equal(fchmodat(scratch.fd, path, 0755, 0), 0);
}

static void link_to(const char *path, const char *target)
{
    file(path, "");
    unlinkat(scratch.fd, path, 0);
    assert_int_equal(symlinkat(at(target), scratch.fd, path), 0);
}

static void python_in(const char *prefix)
{
    OWNED_MEMORY char *program = text_format("%s/bin/python3", prefix);
    OWNED_MEMORY char *library = text_format("%s/lib/python3.12/os.py", prefix);
    file(program, BINARY);
    file(library, "");
}

static bool search(const char *path, struct error *error)
{
    interpreters_free(&found);
    setenv("PATH", at(path), 1);
    return interpreters_find(&plan, &found, error);
}

static void expect(const char *path, enum language language, const char *program,
                   const char *exposed)
{
    struct error error;
    assert_works(search(path, &error));
    assert_works(interpreters_program(&found, language, &error));
    assert_string_equal(found.of[language].program, at(program));
    OWNED_MEMORY char *joined = strings_join(&found.exposed, " ");
    assert_string_equal(joined, at(exposed));
}

static void expect_no_python(const char *path, const char *why)
{
    struct error error;
    assert_works(search(path, &error));
    assert_fails(interpreters_program(&found, LANGUAGE_PYTHON, &error), at(why));
    assert_contains(error.text, "--interpreter python=PATH");
    assert_int_equal(found.exposed.count, 0);
}

static void expect_variable(const char *start)
{
    OWNED_MEMORY char *joined = strings_join(&found.environment, "\n");
    assert_contains(joined, at(start));
}

static int set_up(UNUSED void **state)
{
    scratch = scratch_new();
    file("home/.ssh/key", "secret");
    file("home/project/README", "");
    plan.workspace = text_copy(at("@/home/project"));
    setenv("HOME", at("@/home"), 1);
    unsetenv("PYENV_VERSION");
    unsetenv("PNPM_HOME");
    unsetenv("XDG_DATA_HOME");
    return 0;
}

static int tear_down(UNUSED void **state)
{
    interpreters_free(&found);
    free(plan.workspace);
    free(plan.rootfs);
    strings_free(&plan.interpreters);
    plan = (struct sandbox_plan){0};
    strings_free(&spelled);
    scratch_remove(&scratch);
    return 0;
}

static void test_the_system_needs_nothing_exposed(UNUSED void **state)
{
    link_to("home/bin/sh", "/bin/sh");
    expect("@/home/bin/:.::/bin", LANGUAGE_SH, "@/home/bin/sh", "");
    assert_int_equal(found.shortcuts.count, 1);
    assert_string_equal(found.shortcuts.items[0].target, "/bin/sh");
    expect_no_python("@/home/bin", "python3 is not installed");
}

static void test_pyenv_chooses_as_its_shim_would(UNUSED void **state)
{
    file("home/.pyenv/shims/python3", "#!/bin/sh\n");
    python_in("home/.pyenv/versions/3.9.1");
    python_in("home/.pyenv/versions/3.12.9");
    python_in("home/.pyenv/versions/3.12.10");
    python_in("home/.pyenv/versions/3.12.11rc1");
    python_in("other");
    const char *path = "@/home/.pyenv/shims:@/other/bin";
    expect(path, LANGUAGE_PYTHON, "@/other/bin/python3", "@/other/bin @/other/lib");
    file("home/.pyenv/version", "3.9.1\n");
    expect(path, LANGUAGE_PYTHON, "@/home/.pyenv/versions/3.9.1/bin/python3",
           "@/home/.pyenv/versions/3.9.1/bin @/home/.pyenv/versions/3.9.1/lib");
    file("home/.python-version", "# ours\r\n 3.12 \r\n3.9.1\r\n");
    expect(path, LANGUAGE_PYTHON, "@/home/.pyenv/versions/3.12.10/bin/python3",
           "@/home/.pyenv/versions/3.12.10/bin @/home/.pyenv/versions/3.12.10/lib");
    expect_variable("PATH=@/home/.pyenv/versions/3.12.10/bin:");
    file("home/project/.python-version", "../../../other\n");
    expect_no_python(path, "version ../../../other, which is not installed");
    setenv("PYENV_VERSION", "system:3.9.1", 1);
    expect(path, LANGUAGE_PYTHON, "@/other/bin/python3", "@/other/bin @/other/lib");
}

static void test_a_uv_venv_brings_its_python_through_every_link(UNUSED void **state)
{
    python_in("home/.local/share/uv/python/cpython-3.12.4");
    link_to("home/.local/share/uv/python/cpython-3.12", "cpython-3.12.4");
    link_to("home/.local/bin/python3.12", "../share/uv/python/cpython-3.12/bin/python3");
    link_to("home/env/bin/python3", "@/home/.local/bin/python3.12");
    file("home/env/pyvenv.cfg", "home = @/home/.local/bin\n");
    file("home/env/pip.conf", "secret");
    link_to("home/env/share", "../.ssh");
    expect("@/home/env/bin:@/home/.local/bin", LANGUAGE_PYTHON, "@/home/env/bin/python3",
           "@/home/env/bin @/home/env/pyvenv.cfg @/home/.local/share/uv/python/cpython-3.12.4/bin "
           "@/home/.local/share/uv/python/cpython-3.12.4/lib");
    assert_int_equal(found.shortcuts.count, 3);
    expect_variable("VIRTUAL_ENV=@/home/env\n");
    expect_variable("PATH=@/home/env/bin:/usr");
}

static void test_a_venv_in_the_workspace_brings_only_a_real_installation(UNUSED void **state)
{
    python_in("base");
    file("home/project/.venv/bin/python3", BINARY);
    file("home/project/.venv/pyvenv.cfg", "home = @/home/.ssh\nhome = @/base/bin\n");
    const char *path = "@/home/project/.venv/bin";
    expect(path, LANGUAGE_PYTHON, "@/home/project/.venv/bin/python3", "@/base/bin @/base/lib");
    link_to("home/project/.venv/bin/python3", "@/home/.ssh/key");
    expect_no_python(path, "no kind of installation");
}

static void test_a_stray_program_in_the_workspace_is_passed_over(UNUSED void **state)
{
    python_in("base");
    file("home/project/bin/python3", BINARY);
    link_to("alias", "home/project/bin");
    expect("@/home/project/bin:@/alias:@/base/bin", LANGUAGE_PYTHON, "@/base/bin/python3",
           "@/base/bin @/base/lib");
}

static void test_the_home_and_its_local_are_never_a_whole_prefix(UNUSED void **state)
{
    python_in("home");
    python_in("home/.local");
    file("home/.local/share/keyrings/login", "secret");
    expect("@/home/bin", LANGUAGE_PYTHON, "@/home/bin/python3",
           "@/home/lib/python3.12 @/home/bin/python3");
    expect("@/home/.local/bin", LANGUAGE_PYTHON, "@/home/.local/bin/python3",
           "@/home/.local/lib/python3.12 @/home/.local/bin/python3");
}

static void test_conda_and_nvm_keep_their_credentials(UNUSED void **state)
{
    python_in("home/conda [3]");
    file("home/conda [3]/conda-meta/state", "secret");
    file("home/conda [3]/.condarc", "secret");
    file("home/conda [3]/ssl/cacert.pem", "");
    expect("@/home/conda [3]/bin", LANGUAGE_PYTHON, "@/home/conda [3]/bin/python3",
           "@/home/conda [3]/bin @/home/conda [3]/lib @/home/conda [3]/ssl");
    expect_variable("CONDA_PREFIX=@/home/conda [3]\n");
    file("home/.nvm/versions/node/v22.1.0/bin/node", BINARY);
    file("home/.nvm/versions/node/v22.1.0/etc/npmrc", "secret");
    expect("@/home/.nvm/versions/node/v22.1.0/bin", LANGUAGE_JAVASCRIPT,
           "@/home/.nvm/versions/node/v22.1.0/bin/node", "@/home/.nvm/versions/node/v22.1.0/bin");
}

static void test_an_unknown_wrapper_must_be_named(UNUSED void **state)
{
    struct error error;
    file("home/bin/python3", "#!/bin/sh\n");
    expect_no_python("@/home/bin:/usr/bin", "@/home/bin/python3 belongs to no kind");
    strings_add(&plan.interpreters, at("Py=@/home/bin/python3"));
    expect("/usr/bin", LANGUAGE_PYTHON, "@/home/bin/python3", "@/home/bin/python3");
    text_replace(plan.interpreters.items, at("python=@/nothing"));
    assert_fails(search("/usr/bin", &error), "no such program");
    text_replace(plan.interpreters.items, "cobol=/bin/sh");
    assert_fails(search("/usr/bin", &error), "expected a language");
}

static void test_the_usual_command_leads_to_the_named_interpreter(UNUSED void **state)
{
    python_in("a b");
    file("a b/bin/python3.13", BINARY);
    strings_add(&plan.interpreters, "python=python3.13");
    expect("@/a b/bin", LANGUAGE_PYTHON, "@/a b/bin/python3.13", "@/a b/bin @/a b/lib");
    expect_variable("PATH=/run/signoff/bin:");
    assert_string_equal(found.shortcuts.items[0].path, "/run/signoff/bin/python3");
    assert_contains(found.shortcuts.items[0].script, at("exec '@/a b/bin/python3.13' "));
}

static void test_an_image_is_searched_and_its_links_stay_inside_it(UNUSED void **state)
{
    plan.rootfs = text_copy(at("@/image"));
    link_to("image/usr/bin/python3", "/../opt/python");
    file("image/opt/python", BINARY);
    link_to("image/usr/bin/sh", "/bin/sh");
    link_to("image/usr/bin/perl", "perl");
    expect("/usr/bin:/bin", LANGUAGE_PYTHON, "/usr/bin/python3", "");
    struct error error;
    assert_fails(interpreters_program(&found, LANGUAGE_SH, &error),
                 at("the image @/image has no sh"));
    assert_null(found.of[LANGUAGE_PERL].program);
}

/* What a session gets beside the system's own, in order. */
static void expect_programs(const char *path, const char *exposed)
{
    struct error error;
    assert_works(search(path, &error));
    interpreters_add_programs(&found, &plan);
    OWNED_STRINGS struct strings sorted = {0};
    list_each (item, &found.exposed)
        path_set_add(&sorted, *item);
    OWNED_MEMORY char *joined = strings_join(&sorted, " ");
    assert_string_equal(joined, at(exposed));
}

static const struct shortcut *shortcut_at(const char *path)
{
    list_each (shortcut, &found.shortcuts) {
        if (text_equal(shortcut->path, at(path)))
            return shortcut;
    }
    stop_test(path, "there is no such shortcut");
}

static void test_package_managers_bring_their_packages_and_no_settings(UNUSED void **state)
{
    file("home/.npm-global/lib/node_modules/pnpm/bin/pnpm.cjs", "#!/usr/bin/env node\n");
    link_to("home/.npm-global/bin/pnpm", "../lib/node_modules/pnpm/bin/pnpm.cjs");
    file("home/.npm-global/etc/npmrc", "");
    file("home/.bun/bin/bun", BINARY);
    link_to("home/.bun/bin/bunx", "bun");
    file("home/.bun/install/global/node_modules/a/cli.js", "#!/usr/bin/env node\n");
    link_to("home/.bun/bin/a", "../install/global/node_modules/a/cli.js");
    file("home/.bun/install/cache/private", "");
    file("home/pnpm/tsc", "#!/bin/sh\n");
    file("home/pnpm/global/5/node_modules/typescript/tsc", "");
    file("home/pnpm/store/private", "");
    expect_programs("@/home/.npm-global/bin:@/home/.bun/bin:@/home/pnpm",
                    "@/home/.bun/bin/bun @/home/.bun/install/global/node_modules "
                    "@/home/.npm-global/lib @/home/pnpm/global @/home/pnpm/tsc");
    assert_string_equal(shortcut_at("@/home/.bun/bin/bunx")->target, "bun");
    assert_string_equal(shortcut_at("@/home/.local/share/pnpm/store")->target,
                        SANDBOX_HOME "/.config/pnpm");
    expect_variable("PATH=@/home/.npm-global/bin:@/home/.bun/bin:@/home/pnpm:");
}

static void test_a_python_tool_brings_its_environment_without_activating_it(UNUSED void **state)
{
    python_in("home/.local/share/uv/python/3.12");
    link_to("home/tools/ruff/bin/python", "@/home/.local/share/uv/python/3.12/bin/python3");
    file("home/tools/ruff/pyvenv.cfg", "");
    file("home/tools/ruff/uv-receipt.toml", "");
    file("home/tools/ruff/bin/ruff", "#!@/home/tools/ruff/bin/python\n");
    link_to("home/.local/bin/ruff", "@/home/tools/ruff/bin/ruff");
    file("home/.local/bin/black", "#!/usr/bin/python3\n");
    file("home/.local/lib/python3.11/site-packages/black.py", "");
    file("home/.local/share/keyrings/login", "");
    expect_programs("@/home/.local/bin",
                    "@/home/.local/bin/black @/home/.local/lib/python3.11/site-packages "
                    "@/home/.local/share/uv/python/3.12/bin @/home/.local/share/uv/python/3.12/lib "
                    "@/home/tools/ruff/bin @/home/tools/ruff/pyvenv.cfg");
    assert_contains(shortcut_at("/run/signoff/pip-user/black")->script, "PYTHONUSERBASE=");
    list_each (variable, &found.environment)
        assert_false(text_starts(*variable, "VIRTUAL_ENV="));
}

static void test_rustup_brings_its_toolchains_and_not_what_cargo_fetched(UNUSED void **state)
{
    file("home/.cargo/bin/rustup", BINARY);
    link_to("home/.cargo/bin/cargo", "rustup");
    file("home/.cargo/credentials.toml", "");
    file("home/.cargo/git/db/private", "");
    file("home/.rustup/toolchains/stable/bin/cargo", BINARY);
    expect_programs("@/home/.cargo/bin", "@/home/.cargo/bin/rustup @/home/.rustup/toolchains");
    expect_variable("RUSTUP_HOME=@/home/.rustup");
}

static void test_shims_give_way_to_the_versions_that_they_would_run(UNUSED void **state)
{
    file("home/.local/bin/mise", BINARY);
    link_to("home/mise/shims/jq", "@/home/.local/bin/mise");
    link_to("home/mise/shims/just", "@/home/.local/bin/mise");
    file("home/mise/installs/jq/1.6/jq", BINARY);
    file("home/mise/installs/jq/1.7.1/jq", BINARY);
    file("home/mise/installs/cargo-just/1.0/bin/just", BINARY);
    file("home/.config/mise/config.toml",
         "[tools]\njq = '1.6'\n\"cargo:just\" = { version = \"1\" }\n[env]\nKEY = 'x'\n");
    file("home/project/.tool-versions", "jq 1.7\r\n");
    expect_programs("@/home/mise/shims",
                    "@/home/mise/installs/cargo-just/1.0/bin @/home/mise/installs/jq/1.7.1/jq");
    file("home/project/.tool-versions", "jq ../../../.local/bin\n");
    expect_programs("@/home/mise/shims", "@/home/mise/installs/cargo-just/1.0/bin");
}

static void test_only_programs_are_taken_from_a_folder_of_many_uses(UNUSED void **state)
{
    file("home/bin/tool", "#!/bin/sh\n");
    file("home/bin/.env", "#!/bin/sh\n");
    file("home/bin/notes.txt", "marked as executable");
    file("home/lib/private", "");
    file("home/.ssh/id", "marked as executable");
    link_to("home/bin/key", "../.ssh/id");
    file("home/src/app/.git/HEAD", "");
    file("home/src/app/lib/private", "");
    file("home/src/app/bin/app", "#!/bin/sh\n");
    link_to("home/bin/app", "../src/app/bin/app");
    file("opt/sdk/bin/sdk", BINARY);
    file("opt/sdk/lib/libsdk.so", "");
    file("opt/sdk/etc/licence", "");
    expect_programs("@/home:@/home/bin:@/opt/sdk/bin",
                    "@/home/bin/tool @/home/src/app/bin/app @/opt/sdk/bin/sdk @/opt/sdk/lib");
}

static void test_a_script_that_holds_a_credential_is_left_out(UNUSED void **state)
{
    static const struct {
        const char *line;
        bool is_secret;
    } cases[] = {
        {"export DEPLOY_TOKEN=canary-value", true},
        {"PGPASSWORD='not-real' psql", true},
        {"config = {\"api_key\": \"not-real\"}", true},
        {"curl -H 'Authorization: Bearer 0123456789abcdef'", true},
        {"curl -u me:not-real localhost", true},
        {"tool --token notreal", true},
        {"export TOKEN=$(pass show deploy) SECRET=\"$1\" TOKEN_FILE=~/.token", false},
        {"token = read_token()", false},
        {"password = options.password", false},
        {"echo 'Password: '", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_MEMORY char *script = text_format("#!/bin/sh\n%s\n", cases[i].line);
        file("home/bin/tool", script);
        expect_programs("@/home/bin", cases[i].is_secret ? "" : "@/home/bin/tool");
    }
}

static void test_a_proposer_cannot_plant_what_is_exposed(UNUSED void **state)
{
    file("home/private/tool", BINARY);
    link_to("home/project/bin/tool", "@/home/private/tool");
    link_to("home/project/linked", "@/home/private");
    link_to("home/bin/tool", "@/home/project/bin/tool");
    link_to("shared/tool", "@/home/private/tool");
    assert_int_equal(fchmodat(scratch.fd, "shared", 0777, 0), 0);
    expect_programs("@/home/project/bin:@/home/project/linked:@/home/bin:@/shared", "");
}

static void test_the_agents_own_programs_are_found_from_theirs(UNUSED void **state)
{
    file("home/claude/versions/2", BINARY);
    link_to("home/bin/claude", "../claude/versions/2");
    expect_programs("@/home/bin", "@/home/claude/versions/2");
    assert_string_equal(shortcut_at("/run/signoff/agents/rg")->target,
                        at("@/home/claude/versions/2"));
    file("node_modules/@openai/codex-linux-x64/vendor/x/bin/codex", BINARY);
    file("node_modules/@openai/codex/bin/codex.js", "#!/usr/bin/env node\n");
    assert_int_equal(
        symlinkat("../../node_modules/@openai/codex/bin/codex.js", scratch.fd, "home/bin/codex"),
        0);
    expect_programs("@/home/bin", "@/home/claude/versions/2 @/node_modules");
    assert_contains(shortcut_at("/run/signoff/agents/apply_patch")->target, "/vendor/x/bin/codex");
}

#define LAID_OUT(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LAID_OUT(test_the_system_needs_nothing_exposed),
        LAID_OUT(test_pyenv_chooses_as_its_shim_would),
        LAID_OUT(test_a_uv_venv_brings_its_python_through_every_link),
        LAID_OUT(test_a_venv_in_the_workspace_brings_only_a_real_installation),
        LAID_OUT(test_a_stray_program_in_the_workspace_is_passed_over),
        LAID_OUT(test_the_home_and_its_local_are_never_a_whole_prefix),
        LAID_OUT(test_conda_and_nvm_keep_their_credentials),
        LAID_OUT(test_an_unknown_wrapper_must_be_named),
        LAID_OUT(test_the_usual_command_leads_to_the_named_interpreter),
        LAID_OUT(test_an_image_is_searched_and_its_links_stay_inside_it),
        LAID_OUT(test_package_managers_bring_their_packages_and_no_settings),
        LAID_OUT(test_a_python_tool_brings_its_environment_without_activating_it),
        LAID_OUT(test_rustup_brings_its_toolchains_and_not_what_cargo_fetched),
        LAID_OUT(test_shims_give_way_to_the_versions_that_they_would_run),
        LAID_OUT(test_only_programs_are_taken_from_a_folder_of_many_uses),
        LAID_OUT(test_a_script_that_holds_a_credential_is_left_out),
        LAID_OUT(test_a_proposer_cannot_plant_what_is_exposed),
        LAID_OUT(test_the_agents_own_programs_are_found_from_theirs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
