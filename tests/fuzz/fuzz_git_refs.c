/*
 * A script writes the refs that are read back after its run. The input is files with a form feed
 * between them: a path on the first line and then the content. A path alone is removed.
 */
#include <string.h>

#include "engine/workspace/git/stand_in/collect.h"
#include "tests/fuzz/fuzz.h"

#define COMMIT "1111111111111111111111111111111111111111"

static const struct repository repository = {.hash_size = GIT_SHA1_SIZE};

static void add_real_files(struct git_files *files)
{
    static const char *const real[][2] = {
        {"HEAD", "ref: refs/heads/main\n"},
        {"logs/refs/heads/main", "a log\n"},
        {"packed-refs", "# pack-refs with: peeled\n" COMMIT " refs/heads/main\n" COMMIT
                        " refs/tags/v1\n^" COMMIT "\n"},
        {"refs/heads/main", COMMIT "\n"},
        {"refs/heads/topic/a", COMMIT "\n"},
    };
    for (size_t i = 0; i < COUNT_OF(real); i++)
        git_files_set(files, real[i][0], real[i][1], strlen(real[i][1]));
}

static void run_script(struct git_files *files, char *input)
{
    for (char *content; (content = strsep(&input, "\f"));) {
        const char *path = strsep(&content, "\n");
        if (!tree_path_is_plain(path))
            continue;
        git_files_remove(files, path);
        if (content)
            git_files_set(files, path, content, strlen(content));
    }
}

/* Nothing but refs is written, and no name leads out of .git. */
static void check_written(const struct git_collection *run)
{
    OWNED_STRINGS struct strings paths = {0};
    git_files_compare(&run->original, &run->kept, &paths);
    list_each (path, &paths) {
        bool is_written = git_files_find(&run->kept, *path);
        if (!tree_path_is_plain(*path) || (is_written && git_role_of(*path) != GIT_REF))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    OWNED_MEMORY char *input = text_slice((const char *)data, size);
    OWNED(git_collection_free) struct git_collection run = {{&repository}, -1};
    OWNED(git_collection_free) struct git_collection again = {{&repository}, -1};
    add_real_files(&run.original);
    add_real_files(&run.left);
    add_real_files(&run.kept);
    run_script(&run.left, input);
    if (!refs_collect(&run, &error))
        return 0;
    check_written(&run);

    /* The files that would be kept give each ref the value that the script left. */
    git_files_copy(&again.original, &run.kept);
    git_files_copy(&again.left, &run.left);
    if (!refs_collect(&again, &error) || again.moves.count > 0)
        abort();
    return 0;
}
