#include <fcntl.h>
#include <sys/xattr.h>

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

static void write_layers(const struct scratch *scratch)
{
    static const char *const files[][2] = {
        {"base/kept", "base"},           {"base/sub/.env", "base"},
        {"base/secrets/key", "base"},    {"base/state/log", "base"},
        {"base/deleted/file", "base"},   {"base/remade/old", "base"},
        {"base/now-a-file/old", "base"}, {"base/sub/covered", "base"},
        {"low/sub/covered", "low"},      {"low/sub/added", "low"},
        {"low/remade/new", "low"},       {"top/sub/covered", "top"},
        {"top/now-a-file", "top"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        scratch_write(scratch, files[i][0], files[i][1]);
    assert_int_equal(mknodat(scratch->fd, "top/deleted", S_IFCHR, 0), 0);
    assert_int_equal(mkfifoat(scratch->fd, "base/pipe", 0600), 0);
    OWNED_FD int remade = openat(scratch->fd, "low/remade", O_RDONLY);
    assert_int_equal(fsetxattr(remade, "user.overlay.opaque", "y", 1, 0), 0);
}

static void test_a_worker_gets_what_the_overlay_would_show(UNUSED void **state)
{
    OWNED_SCRATCH struct scratch scratch = scratch_new();
    OWNED_SCRATCH struct scratch copy = scratch_new();
    write_layers(&scratch);
    OWNED_MEMORY char *base = text_format("%s/base", scratch.path);
    OWNED_MEMORY char *top = text_format("%s/top", scratch.path);
    OWNED_MEMORY char *low = text_format("%s/low", scratch.path);
    OWNED_MEMORY char *concealed = text_format("%s/state", base);
    struct job_folder folder = {
        .path = base,
        .layers = {(char *[]){top, low}, 2},
        .hidden = {(char *[]){"sub/.env", "secrets"}, 2},
    };
    struct error error;
    OWNED_FD int bundle = fd_from_bytes(NULL, 0, &error);
    OWNED_BUFFER struct buffer seen = {0};
    assert_works(wire_pack_folder(&folder, &(struct strings){&concealed, 1}, bundle, &error));
    assert_works(bundle_unpack(bundle, copy.fd, &error));
    assert_works(tree_walk(copy.fd, describe, NULL, &seen, &error));
    assert_string_equal(seen.data,
                        " kept=base now-a-file=top remade/new=low sub/added=low sub/covered=top");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_worker_gets_what_the_overlay_would_show),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
