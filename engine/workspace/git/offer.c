/* What a draft's repository is given beside the host's state: settings, lists, hooks and flags. */
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/git/repository.h"
#include "engine/workspace/node.h"

enum { LIST_LIMIT = 1 << 20, HOOK_LIMIT = 64 << 20, HOOKS_LIMIT = 1000 };

/* Nothing runs in the background, or repacks what was copied in, unless it is asked to. */
static const char *const fixed[][2] = {{"core.bare", "false"},
                                       {"core.logallrefupdates", "true"},
                                       {"gc.auto", "0"},
                                       {"maintenance.auto", "false"}};

/* A script could have made a file in the workspace a link to anything. */
static bool read_users_list(struct git_site *site, const char *path, struct buffer *text)
{
    struct error missing;
    OWNED_MEMORY char *real = *path == '/' ? path_real(path, NULL) : NULL;
    if (!real || path_below(site->workspace, path) || path_below(site->workspace, real))
        return false;
    git_sources_add(&site->sources, path);
    return file_read(AT_FDCWD, path, LIST_LIMIT, text, &missing);
}

/* The repository's settings may name other lists than the user's do. */
static void add_users_lists(struct git_repository *repository, struct git_files *values,
                            struct git_files *settings)
{
    const char *const lists[][3] = {
        {repository->config.ignore_file, "info/user-ignore", "core.excludesfile"},
        {repository->config.attributes_file, "info/user-attributes", "core.attributesfile"}};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const char *source = lists[i][0];
        OWNED_BUFFER struct buffer text = {0};
        OWNED_MEMORY char *key = text_format(KEY_SHOWN "%s", lists[i][1]);
        OWNED_MEMORY char *path = path_join(repository->draft.layout.folder, lists[i][1]);
        if (read_users_list(repository->site, source, &text)) {
            git_files_add(values, key, text.data, text.size);
            config_set(settings, lists[i][2], path);
        } else if (*source != '/' || path_below(repository->site->workspace, source)) {
            config_set(settings, lists[i][2], source);
        }
    }
}

bool git_offer_users_files(struct git_site *site, struct git_files *files, struct error *error)
{
    OWNED(host_config_free) struct host_config config = {0};
    if (!host_config_read(&config, &(struct git_call){site->program, "/dev/null"}, true, error))
        return false;
    list_each (file, &config.files)
        git_sources_add(&site->sources, *file);
    read_users_list(site, config.ignore_file, &git_files_add(files, "ignore", "", 0)->content);
    read_users_list(site, config.attributes_file,
                    &git_files_add(files, "attributes", "", 0)->content);
    text_replace(&site->users_hooks, config.hooks);
    config_set(&config.given, "gc.auto", "0");
    return config_edit(&git_files_add(files, "config", "", 0)->content, &config.given, error);
}

/* Where it is a file of the project's, the draft has it already. */
static bool is_in_project(const struct git_repository *repository, const char *path)
{
    const char *below = path_below(repository->site->workspace, path);
    OWNED_MEMORY char *parts = below ? text_format("/%s/", below) : NULL;
    return parts && !strstr(parts, "/.git/");
}

static void add_without_passwords(struct buffer *out, const struct buffer *script)
{
    if (strlen(script->data) < script->size) {
        buffer_add(out, script->data, script->size);
        return;
    }
    for (const char *at = script->data; *at;) {
        size_t length = strcspn(at, " \t\n\"'") ?: 1;
        OWNED_MEMORY char *word = text_slice(at, length);
        if (fnmatch("*://+([!/@]):+([!/@])@*", word, FNM_EXTMATCH) == 0)
            git_add_scrubbed(out, word, length);
        else
            buffer_add(out, word, length);
        at += length;
    }
}

struct git_hook_reader {
    struct git_repository *repository;
    const char *folder;
    struct git_files *values;
};

/* Git runs no hook that is not executable, but one that is may read a file beside it. */
static enum tree_step add_hook(void *context, const struct tree_node *node,
                               UNUSED struct error *error)
{
    const struct git_hook_reader *reader = context;
    struct git_repository *repository = reader->repository;
    OWNED_MEMORY char *path = path_join(reader->folder, node->path);
    OWNED_MEMORY char *real = path_real(path, NULL);
    OWNED_MEMORY char *key = text_format(KEY_SHOWN "hooks/%s", node->path);
    OWNED_BUFFER struct buffer text = {0};
    struct error unreadable;
    struct stat status;
    if (!real || git_kind_of_file(key + strlen(KEY_SHOWN)) != GIT_KIND_SHOWN ||
        reader->values->count > HOOKS_LIMIT)
        return TREE_SKIP;
    git_sources_add(&repository->site->sources, path);
    if (is_in_project(repository, real)) {
        git_files_add(reader->values, key, real, strlen(real))->mode = S_IFLNK;
        strings_add(&repository->run_by_git, real);
    } else if ((repository->trusted || path_below(reader->folder, real)) &&
               stat(real, &status) == 0 && S_ISREG(status.st_mode) &&
               (status.st_mode & S_IXUSR || text_ends(path, ".sh") || text_ends(path, ".py")) &&
               file_read(AT_FDCWD, real, HOOK_LIMIT, &text, &unreadable)) {
        struct git_file *hook = git_files_add(reader->values, key, "", 0);
        hook->mode = status.st_mode & S_IXUSR ? 0755 : 0;
        add_without_passwords(&hook->content, &text);
    }
    return TREE_CONTINUE;
}

/* Of a relative core.hooksPath, each worktree has its own. The caller frees it. */
static char *hooks_of(const struct git_repository *repository, const struct git_worktree *worktree)
{
    const char *named = repository->config.hooks;
    if (!named)
        return path_join(repository->host.layout.folder, "hooks");
    int folder = (int)(path_name(worktree->link) - worktree->link);
    return *named == '/'
               ? text_copy(named)
               : text_format("%s/%.*s%s", repository->site->top, folder, worktree->link, named);
}

static void add_hooks(struct git_repository *repository, struct git_files *values,
                      struct git_files *settings)
{
    const struct git_worktrees *worktrees = &repository->host.layout.worktrees;
    const char *named = repository->config.hooks;
    list_each (worktree, worktrees) {
        OWNED_MEMORY char *path = hooks_of(repository, worktree);
        OWNED_MEMORY char *real = path_real(path, NULL);
        struct error ignored;
        if (real && is_in_project(repository, real)) {
            strings_add(&repository->run_by_git, real);
            if (worktree == worktrees->items)
                config_set(settings, "core.hookspath", named && *named != '/' ? named : real);
        } else if (real && worktree == worktrees->items &&
                   (repository->trusted || text_equal(path, real) || (named && *named == '/'))) {
            OWNED_FD int folder = node_open_top(real, &ignored);
            if (named)
                git_sources_add(&repository->site->sources, real);
            if (folder >= 0)
                tree_walk(folder, add_hook, NULL,
                          &(struct git_hook_reader){repository, real, values}, &ignored);
        }
    }
}

/* A filter or a driver is often a script in the project. */
static void note_commands(struct git_repository *repository)
{
    list_each (setting, &repository->config.given) {
        if (fnmatch("@(filter|merge|diff).*.*", setting->path, FNM_EXTMATCH) != 0)
            continue;
        OWNED_MEMORY char *words = text_copy(setting->content.data);
        for (char *rest = words, *word; (word = strsep(&rest, " \t\"'"));) {
            list_each (worktree, &repository->host.layout.worktrees) {
                OWNED_MEMORY char *folder = path_parent(worktree->link);
                OWNED_MEMORY char *path = text_format("%s/%s/%s", repository->site->top, folder,
                                                      word);
                char *real = realpath(*word == '/' ? word : path, NULL);
                struct stat status;
                if (real && stat(real, &status) == 0 && S_ISREG(status.st_mode))
                    strings_add(&repository->run_by_git, real);
                free(real);
            }
        }
    }
}

static bool read_config(struct git_repository *repository, struct error *error)
{
    const struct git_side *host = &repository->host;
    const struct buffer *text = git_files_content(&host->files, "config");
    OWNED_MEMORY char *head = text_format("%sHEAD", repository->primary);
    OWNED_MEMORY char *git_dir = path_join(host->layout.folder, repository->primary);
    /* An include can depend on the branch. */
    OWNED_MEMORY char *cause = text_format("%s%s", text->data,
                                           git_files_content(&host->files, head)->data);
    struct hash hash = hash_bytes(cause, strlen(cause));
    if (text_equal(hash.hex, repository->config_read.hex))
        return true;
    git_dir[strlen(git_dir) - 1] = '\0';
    host_config_free(&repository->config);
    if (!host_config_read(&repository->config,
                          &(struct git_call){repository->site->program, git_dir},
                          repository->trusted, error))
        return false;
    repository->config_read = hash;
    list_each (file, &repository->config.files) {
        if (!path_below(host->layout.folder, *file) || strcmp(path_name(*file), "config") != 0)
            git_sources_add(&repository->site->sources, *file);
    }
    return true;
}

static bool screen_worktree_config(struct git_file *value, struct error *error)
{
    OWNED_GIT_FILES struct git_files settings = {0};
    OWNED_GIT_FILES struct git_files given = {0};
    if (!config_parse(&value->content, &settings, error))
        return false;
    config_give(&settings, &given);
    buffer_resize(&value->content, 0);
    return config_edit(&value->content, &given, error);
}

/* Else a tracked file that the draft does not have would look deleted, and be committed so. */
static void add_flags(const struct git_repository *repository, struct git_files *values)
{
    list_each (value, &repository->host.state) {
        const char *rest = git_after_own(value->path);
        if (!text_starts(rest, "index/") || !text_ends(value->content.data, " 0\n") ||
            !git_side_lacks_file(repository, value->path))
            continue;
        OWNED_MEMORY char *key = text_format("%.*sflags%s", (int)(rest - value->path), value->path,
                                             strchr(rest, '/'));
        git_files_add(values, key, "s", 1);
    }
}

bool git_offer(struct git_repository *repository, struct error *error)
{
    struct git_files *state = &repository->host.state;
    OWNED_GIT_FILES struct git_files values = {0};
    OWNED_GIT_FILES struct git_files settings = {0};
    OWNED_MEMORY char *objects = path_join(repository->host.layout.folder, "objects");
    struct stat status;
    if (lstat(objects, &status) < 0 || !S_ISDIR(status.st_mode))
        return error_set(error, "%s is not a folder", objects);
    if (!read_config(repository, error))
        return false;
    list_each (value, state) {
        if (text_starts(value->path, KEY_SHOWN) && text_ends(value->path, "/config.worktree") &&
            !screen_worktree_config(value, error))
            return false;
    }
    git_files_copy(&settings, &repository->config.given);
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        config_set(&settings, fixed[i][0], fixed[i][1]);
    strings_free(&repository->run_by_git);
    list_each (file, &repository->config.files) {
        char *real = **file == '/' ? path_real(*file, NULL) : NULL;
        if (real)
            strings_add_owned(&repository->run_by_git, real);
    }
    note_commands(repository);
    add_hooks(repository, &values, &settings);
    add_users_lists(repository, &values, &settings);
    add_flags(repository, &values);
    git_files_sort(&values);
    git_files_patch(state, &values);
    git_state_add_settings(state, &settings);
    return true;
}
