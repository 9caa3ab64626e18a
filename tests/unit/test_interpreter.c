/* Installations laid out as their tools do it, in a scratch folder that "@" stands for. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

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
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
