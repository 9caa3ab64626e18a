#include "tests/unit/support.h"

#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"

void stop_test(const char *what, const char *why)
{
    fail_msg("%s: %s", what, why);
    abort();
}

void assert_contains(const char *text, const char *words)
{
    if (!text || !strstr(text, words))
        fail_msg("\"%s\" lacks \"%s\"", text ? text : "(null)", words);
}

struct scratch scratch_new(void)
{
    struct scratch scratch = {text_copy("/tmp/signoff-unit-XXXXXX"), -1};
    assert_non_null(mkdtemp(scratch.path));
    scratch.fd = open(scratch.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return scratch;
}

void scratch_remove(struct scratch *scratch)
{
    struct error error;
    fd_close(&scratch->fd);
    assert_works(folder_remove(AT_FDCWD, scratch->path, &error));
    free(scratch->path);
}

void scratch_write(const struct scratch *scratch, const char *path, const char *text)
{
    struct error error;
    OWNED_MEMORY char *above = text_format("./%.*s", (int)(path_name(path) - path), path);
    OWNED_FD int folder = folder_ensure(scratch->fd, above, 0755, &error);
    assert_works(folder >= 0);
    OWNED_FD int file = openat(folder, path_name(path), O_WRONLY | O_CREAT | O_TRUNC, 0644);
    assert_works(fd_write_all(file, text, strlen(text), &error));
}

static void on_deadline(UNUSED void *context)
{
    stop_test("the loop", "nothing stopped it");
}

void run_loop(struct loop *loop)
{
    struct timer *deadline = timer_new(loop, on_deadline, NULL);
    timer_start(deadline, 60000);
    loop_run(loop);
    timer_free(deadline);
}

uint32_t random_below(uint64_t *seed, uint32_t bound)
{
    *seed = *seed * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(((*seed >> 32) * bound) >> 32);
}
