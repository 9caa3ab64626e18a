#include <fcntl.h>
#include <sys/resource.h>

#include "engine/base/tree.h"
#include "tests/unit/project.h"

static enum tree_step note_entry(void *log, const struct tree_node *node,
                                 UNUSED struct error *error)
{
    buffer_format(log, "%s ", node->path);
    if (text_equal(node->name, "eraser"))
        unlinkat(node->folder, "gone", 0);
    return text_equal(node->name, "skipped") ? TREE_SKIP : TREE_CONTINUE;
}

static enum tree_step note_exit(void *log, const struct tree_node *node, UNUSED struct error *error)
{
    buffer_format(log, "(%s) ", node->path);
    return TREE_CONTINUE;
}

static void walks_in_order_and_follows_no_link(UNUSED void **state)
{
    struct error error;
    OWNED_PROJECT struct project project = project_new(
        "b/c/d=; a=; link->b; skipped/x=; eraser=; gone=");
    OWNED_BUFFER struct buffer log = {0};
    assert_works(tree_walk(project.work.fd, note_entry, note_exit, &log, &error));
    assert_string_equal(log.data, "a b b/c b/c/d (b/c) (b) eraser link skipped ");
}

static enum tree_step count_exit(void *count, const struct tree_node *node, struct error *error)
{
    ++*(int *)count;
    return unlinkat(node->folder, node->name, AT_REMOVEDIR) == 0 || error_system(error, "rmdir")
               ? TREE_CONTINUE
               : TREE_FAIL;
}

static enum tree_step go_on(UNUSED void *context, UNUSED const struct tree_node *node,
                            UNUSED struct error *error)
{
    return TREE_CONTINUE;
}

static void depth_needs_few_descriptors(UNUSED void **state)
{
    struct error error;
    OWNED_PROJECT struct project project = project_new("");
    OWNED_BUFFER struct buffer path = {0};
    for (int i = 0; i < 3000; i++)
        buffer_add_text(&path, "deep/");
    buffer_add_text(&path, "end");
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){40, usual.rlim_max}), 0);
    const char *name;
    OWNED_FD int folder = tree_open_parent(project.work.fd, path.data, true, &name, &error);
    int count = 0;
    bool walked = folder >= 0 && tree_walk(project.work.fd, go_on, count_exit, &count, &error);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_works(walked);
    assert_string_equal(name, "end");
    assert_int_equal(count, 3000);
}

static void opens_only_plain_paths(UNUSED void **state)
{
    struct error error;
    OWNED_PROJECT struct project project = project_new("real/; link->real; out->../outside");
    const char *name;
    for (const char *const *path = TEXTS("", "/a", "a/", "a//b", ".", "./a", "a/..", "../a"); *path;
         path++)
        assert_fails(tree_open_parent(project.work.fd, *path, true, &name, &error) >= 0, "plain");
    for (const char *const *path = TEXTS("link/a", "out/a", "out/a/b"); *path; path++) {
        assert_int_equal(tree_open_parent(project.work.fd, *path, true, &name, &error), -1);
        assert_true(tree_is_absent(error.number));
    }
    assert_true(tree_path_is_plain("..a/.../.b"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(walks_in_order_and_follows_no_link),
        cmocka_unit_test(depth_needs_few_descriptors),
        cmocka_unit_test(opens_only_plain_paths),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
