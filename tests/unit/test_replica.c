/* Two replicas, edited at random and at once, against what each edit should leave. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "engine/base/bundle/bundle.h"
#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/sandbox/remote/replica.h"
#include "tests/unit/support.h"

struct end {
    struct scratch folder;
    char *aside;
    int known;
    struct replica_report report;
};

struct pair {
    struct end draft;
    struct end worker;
    struct scratch tmp;
};

static void pair_free(struct pair *pair)
{
    for (struct end *end = &pair->draft; end; end = end == &pair->draft ? &pair->worker : NULL) {
        scratch_remove(&end->folder);
        free(end->aside);
        fd_close(&end->known);
        schema_free(&replica_report_schema, &end->report);
    }
    scratch_remove(&pair->tmp);
}

#define OWNED_PAIR OWNED(pair_free)

static struct pair pair_new(void)
{
    struct pair pair = {{scratch_new(), .known = -1}, {scratch_new(), .known = -1}, scratch_new()};
    pair.worker.aside = path_join(pair.tmp.path, "aside");
    return pair;
}

static bool advance(struct end *end, struct replica_step step, struct error *error)
{
    OWNED_FD int before = end->known;
    step.root = end->folder.path;
    step.aside = end->aside;
    step.before = before;
    step.after = end->known = fd_from_bytes(NULL, 0, error);
    schema_free(&replica_report_schema, &end->report);
    return replica_advance(&step, &end->report, error);
}

/* Returns the worker's answer, which the draft has yet to take. */
static int go_out(struct pair *pair, struct replica_step at_worker)
{
    struct error error;
    OWNED_STRINGS struct strings contested = take(pair->draft.report.conflicts);
    OWNED_FD int out = at_worker.incoming = fd_from_bytes(NULL, 0, &error);
    at_worker.outgoing = fd_from_bytes(NULL, 0, &error);
    at_worker.contested = &contested;
    assert_works(
        advance(&pair->draft, (struct replica_step){.incoming = -1, .outgoing = out}, &error));
    assert_works(advance(&pair->worker, at_worker, &error));
    return at_worker.outgoing;
}

/* Takes the bundle, and returns its size. */
static off_t come_back(struct pair *pair, int bundle)
{
    struct error error;
    OWNED_FD int back = bundle;
    assert_works(
        advance(&pair->draft, (struct replica_step){.incoming = back, .outgoing = -1}, &error));
    return lseek(back, 0, SEEK_END);
}

static off_t exchange(struct pair *pair)
{
    return come_back(pair, go_out(pair, (struct replica_step){0}));
}

static enum tree_step describe(void *text, const struct tree_node *node, struct error *error)
{
    buffer_format(text, "\n%s %o ", node->path, node->status.st_mode);
    if (!S_ISREG(node->status.st_mode))
        return TREE_CONTINUE;
    buffer_format(text, "%ld.%ld ", node->status.st_mtim.tv_sec, node->status.st_mtim.tv_nsec);
    return file_read(node->folder, node->name, 100, text, error) ? TREE_CONTINUE : TREE_FAIL;
}

static char *describe_all(const struct scratch *folder)
{
    struct buffer text = {0};
    struct error error;
    assert_works(tree_walk(folder->fd, describe, NULL, &text, &error));
    return buffer_take(&text);
}

static void assert_holds(const struct scratch *folder, const char *path, const char *text)
{
    OWNED_BUFFER struct buffer seen = {0};
    struct error error;
    assert_works(file_read(folder->fd, path, 100, &seen, &error));
    assert_string_equal(seen.data, text);
}

/* Many of these fail, as where a file stands in the way. */
static void edit(const struct end *end, const char *outside, unsigned *seed)
{
    static const char *const paths[] = {"a", "a/a", "a/a/a", "a/b", "a.b", "b", "b/a", "b/a/c"};
    struct error ignored;
    const char *name;
    OWNED_FD int folder = tree_open_parent(end->folder.fd, paths[rand_r(seed) % COUNT_OF(paths)],
                                           true, &name, &ignored);
    int kind = rand_r(seed) % 8;
    if (kind < 3)
        folder_remove(folder, name, &ignored);
    if (kind == 1)
        mkdirat(folder, name, 0750);
    if (kind == 2 && folder >= 0)
        assert_int_equal(symlinkat(outside, folder, name), 0);
    if (kind == 3)
        renameat(folder, name, end->folder.fd, rand_r(seed) % 2 ? "a" : "b");
    OWNED_FD int file = kind > 3 ? openat(folder, name, O_WRONLY | O_CREAT | O_NOFOLLOW, 0644) : -1;
    if (kind == 4)
        fchmod(file, 0755);
    else if (file >= 0)
        dprintf(file, "%08x", rand_r(seed));
}

static void test_random_edits_end_in_agreement(UNUSED void **state)
{
    OWNED_PAIR struct pair pair = pair_new();
    OWNED_SCRATCH struct scratch outside = scratch_new();
    for (unsigned round = 0, seed = 1; round < 150; round++) {
        bool edits_draft = round % 3 != 0;
        bool edits_worker = round % 3 != 1;
        for (int count = rand_r(&seed) % 4; count >= 0; count--) {
            if (edits_draft)
                edit(&pair.draft, outside.path, &seed);
            if (edits_worker)
                edit(&pair.worker, outside.path, &seed);
        }
        OWNED_MEMORY char *wanted = describe_all(edits_draft ? &pair.draft.folder
                                                             : &pair.worker.folder);
        int back = go_out(&pair, (struct replica_step){0});
        if (edits_draft && edits_worker)
            edit(&pair.draft, outside.path, &seed);
        come_back(&pair, back);
        if (edits_draft && edits_worker)
            exchange(&pair);
        OWNED_MEMORY char *draft = describe_all(&pair.draft.folder);
        OWNED_MEMORY char *worker = describe_all(&pair.worker.folder);
        assert_string_equal(draft, worker);
        if (edits_draft != edits_worker)
            assert_string_equal(draft, wanted);
        assert_int_equal(exchange(&pair), 0);
    }
    OWNED_MEMORY char *escaped = describe_all(&outside);
    assert_string_equal(escaped, "");
}

static void test_the_drafts_version_stands_and_the_workers_is_put_aside(UNUSED void **state)
{
    OWNED_PAIR struct pair pair = pair_new();
    struct error error;
    scratch_write(&pair.draft.folder, "gone/old", "old");
    exchange(&pair);
    assert_works(folder_remove(pair.draft.folder.fd, "gone", &error));
    scratch_write(&pair.draft.folder, "early", "draft");
    scratch_write(&pair.worker.folder, "early", "worker");
    scratch_write(&pair.worker.folder, "late", "worker");
    scratch_write(&pair.worker.folder, "gone/new", "worker");
    int back = go_out(&pair, (struct replica_step){0});
    scratch_write(&pair.draft.folder, "late", "draft");
    come_back(&pair, back);
    exchange(&pair);
    for (const char *const *path = WORDS("early", "late"); *path; path++) {
        OWNED_MEMORY char *aside = path_join("aside", *path);
        assert_holds(&pair.draft.folder, *path, "draft");
        assert_holds(&pair.worker.folder, *path, "draft");
        assert_holds(&pair.tmp, aside, "worker");
    }
    assert_holds(&pair.tmp, "aside/gone/new", "worker");
}

static int64_t time_of(const struct scratch *folder, const char *path)
{
    struct stat status;
    assert_int_equal(fstatat(folder->fd, path, &status, 0), 0);
    return clock_milliseconds(status.st_mtim);
}

static void write_at(const struct scratch *folder, const char *path, int64_t seconds)
{
    scratch_write(folder, path, "");
    assert_int_equal(utimensat(folder->fd, path, (struct timespec[]){{seconds}, {seconds}}, 0), 0);
}

static void test_an_edit_is_new_to_a_worker_whose_clock_differs(UNUSED void **state)
{
    for (int64_t skew = -3600; skew <= 3600; skew += 7200) {
        OWNED_PAIR struct pair pair = pair_new();
        int64_t now = clock_now();
        int64_t there = now / 1000 + skew;
        write_at(&pair.draft.folder, "edited", there - 1);
        write_at(&pair.draft.folder, "old", 1000);
        write_at(&pair.draft.folder, "timeless", 0);
        struct replica_step step = {.fresh = {(there - 2) * 1000, there * 1000}, now - 2000};
        come_back(&pair, go_out(&pair, step));
        assert_in_range(time_of(&pair.worker.folder, "edited"), now - 2000, clock_now());
        assert_int_equal(time_of(&pair.worker.folder, "old"), 1000000);
        assert_int_equal(time_of(&pair.worker.folder, "timeless"), 0);
    }
}

static void test_a_bundle_never_leads_through_a_link_or_names_a_path_twice(UNUSED void **state)
{
    OWNED_SCRATCH struct scratch outside = scratch_new();
    for (const char *const *second = WORDS("link/file", "link"); *second; second++) {
        OWNED_PAIR struct pair pair = pair_new();
        struct error error;
        OWNED_FD int bundle = fd_from_bytes(NULL, 0, &error);
        struct bundle_writer writer = {bundle, INT64_MAX};
        struct bundle_entry link = {"link", FILE_SYMLINK, .target = outside.path};
        struct bundle_entry file = {(char *)*second, FILE_REGULAR, 0644};
        assert_works(bundle_add(&writer, &link, NULL, &error));
        assert_works(bundle_add(&writer, &file, NULL, &error));
        bool is_taken = advance(&pair.draft,
                                (struct replica_step){.incoming = bundle, .outgoing = -1}, &error);
        assert_int_equal(is_taken, text_equal(*second, "link/file"));
        OWNED_MEMORY char *escaped = describe_all(&outside);
        assert_string_equal(escaped, "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_edits_end_in_agreement),
        cmocka_unit_test(test_the_drafts_version_stands_and_the_workers_is_put_aside),
        cmocka_unit_test(test_an_edit_is_new_to_a_worker_whose_clock_differs),
        cmocka_unit_test(test_a_bundle_never_leads_through_a_link_or_names_a_path_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
