/*
 * A script writes the refs and settings that are read back after its run. The input is files with a
 * form feed between them: a path on the first line and then the content. A path alone is removed.
 */
#include <string.h>

#include "engine/base/tree.h"
#include "engine/workspace/git/config.h"
#include "engine/workspace/git/state.h"
#include "tests/fuzz/fuzz.h"

#define COMMIT "1111111111111111111111111111111111111111"

static const struct git_layout layout = {"/top", "/top/.git", "", GIT_SHA1_SIZE};

static void add_real_files(struct git_files *files)
{
    static const char *const real[][2] = {
        {"HEAD", "ref: refs/heads/main\n"},
        {"config", "[core]\n\tbare = false\n[branch \"main\"] remote = o ; why\n"},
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

static void check_same(const struct git_files *left, const struct git_files *right)
{
    OWNED_GIT_FILES struct git_files changes = {0};
    git_files_difference(left, right, &changes);
    if (changes.count > 0)
        abort();
}

/* Editing the real file gives each setting the value that the script left. */
static void check_settings(const struct git_files *real, const struct git_files *left)
{
    struct error error;
    OWNED_GIT_FILES struct git_files before = {0};
    OWNED_GIT_FILES struct git_files after = {0};
    OWNED_GIT_FILES struct git_files changes = {0};
    OWNED_GIT_FILES struct git_files kept = {0};
    OWNED_BUFFER struct buffer text = {0};
    buffer_add_text(&text, git_files_content(real, "config")->data);
    if (!config_parse(git_files_content(left, "config"), &after, &error))
        return;
    config_parse(&text, &before, &error);
    git_files_difference(&before, &after, &changes);
    list_each (change, &changes) {
        if (*change->path == '.')
            return;
    }
    if (!config_edit(&text, &changes, &error) || !config_parse(&text, &kept, &error))
        abort();
    check_same(&after, &kept);
}

/* No name leads out of .git, and no file or line of the script's can pose as another kind. */
static void check_state(const struct git_files *left)
{
    struct error error;
    OWNED_GIT_FILES struct git_files state = {0};
    if (!git_state_read(left, &layout, &state, &error))
        return;
    git_state_screen(&state, &(struct git_files){0});
    list_each (value, &state) {
        enum git_kind kind = git_kind_of_key(value->path);
        bool is_index = kind == GIT_KIND_ENTRY || kind == GIT_KIND_FLAGS;
        if (kind < GIT_KIND_SHOWN || kind == GIT_KIND_SETTING || kind == GIT_KIND_LINK ||
            (is_index ? !git_files_find(left, "index") : !tree_path_is_plain(value->path)))
            abort();
    }
    if (strstr(git_files_content(&state, "rebase-merge/git-rebase-todo")->data, "\nexec"))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED_MEMORY char *input = text_slice((const char *)data, size);
    OWNED_GIT_FILES struct git_files real = {0};
    OWNED_GIT_FILES struct git_files left = {0};
    add_real_files(&real);
    add_real_files(&left);
    run_script(&left, input);
    check_settings(&real, &left);
    check_state(&left);
    return 0;
}
