#include <fcntl.h>

#include "engine/base/bundle/bundle.h"
#include "engine/base/file.h"
#include "engine/base/tree.h"
#include "engine/sandbox/remote/wire.h"
#include "tests/unit/support.h"

static enum tree_step describe(void *context, const struct tree_node *node, struct error *error)
{
    if (S_ISDIR(node->status.st_mode))
        return TREE_CONTINUE;
    buffer_format(context, " %s=", node->path);
    return file_read(node->folder, node->name, 100, context, error) ? TREE_CONTINUE : TREE_FAIL;
}

static void test_a_worker_gets_what_the_overlay_would_show(UNUSED void **state)
{
    static const char *const files[] = {"kept", "secrets/key", "state/log", "sub/.env", "sub/seen"};
    OWNED_SCRATCH struct scratch scratch = scratch_new();
    OWNED_SCRATCH struct scratch copy = scratch_new();
    for (size_t i = 0; i < COUNT_OF(files); i++)
        scratch_write(&scratch, files[i], "text");
    assert_int_equal(mkfifoat(scratch.fd, "pipe", 0600), 0);
    OWNED_MEMORY char *concealed = text_format("%s/state", scratch.path);
    struct job_folder folder = {.path = scratch.path,
                                .hidden = {(char *[]){"sub/.env", "secrets"}, 2}};
    struct error error;
    OWNED_FD int bundle = fd_from_bytes(NULL, 0, &error);
    OWNED_BUFFER struct buffer seen = {0};
    assert_works(wire_pack_folder(&folder, &(struct strings){&concealed, 1}, bundle, &error));
    assert_works(bundle_unpack(bundle, copy.fd, &error));
    assert_works(tree_walk(copy.fd, describe, NULL, &seen, &error));
    assert_string_equal(seen.data, " kept=text sub/seen=text");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_worker_gets_what_the_overlay_would_show),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
