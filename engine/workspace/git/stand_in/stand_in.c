/* Making the stand-in for .git that a run sees. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/git/stand_in/command.h"
#include "engine/workspace/git/stand_in/roles.h"
#include "engine/workspace/git/stand_in/settings.h"
#include "engine/workspace/node.h"

enum { IGNORE_FILE_LIMIT = 1 << 20, SMALL_FILE_LIMIT = 8 << 10 };

struct git_state_reader {
    struct git_files *files;
    bool own;    /* takes what each worktree has for itself */
    bool common; /* takes what they share */
};

static enum tree_step read_node(void *context, const struct tree_node *node, struct error *error)
{
    const struct git_state_reader *reading = context;
    enum git_role role = git_role_of(node->path);
    bool shown = role >= GIT_SHOWN && role != GIT_OBJECT;
    if (tree_node_type(node) == FILE_FOLDER)
        return shown || text_index(WORDS("info", "logs"), node->path) >= 0 ? TREE_CONTINUE
                                                                           : TREE_SKIP;
    if (!shown || tree_node_type(node) != FILE_REGULAR ||
        !(git_is_per_worktree(node->path) ? reading->own : reading->common))
        return TREE_CONTINUE;
    OWNED_FD int source = node_open(node);
    if (source < 0)
        return errno == ENOENT || error_system(error, "cannot open .git/%s", node->path)
                   ? TREE_CONTINUE
                   : TREE_FAIL;
    struct git_file *file = git_files_set(reading->files, node->path, "", 0);
    file->mode = node->status.st_mode & ACCESSPERMS;
    file->modified = node->status.st_mtim;
    return fd_read_all(source, INT32_MAX, &file->content, error) ? TREE_CONTINUE : TREE_FAIL;
}

static bool read_folder(const char *path, struct git_state_reader reading, struct error *error)
{
    OWNED_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder >= 0 ? tree_walk(folder, read_node, NULL, &reading, error)
                       : error_system(error, "cannot open %s", path);
}

static bool read_state(const struct repository *repository, struct git_files *files,
                       struct error *error)
{
    bool linked = !text_equal(repository->own, repository->common);
    return read_folder(repository->common, (struct git_state_reader){files, !linked, true},
                       error) &&
           (!linked ||
            read_folder(repository->own, (struct git_state_reader){files, true, false}, error));
}

static void add_worktree(const char *folder, const char *link, size_t number,
                         struct git_files *files)
{
    OWNED_MEMORY char *head_path = path_join(folder, "HEAD");
    OWNED_BUFFER struct buffer head = {0};
    struct error missing;
    if (!file_read(AT_FDCWD, head_path, SMALL_FILE_LIMIT, &head, &missing))
        return;
    const char *const parts[][2] = {
        {"HEAD", buffer_text(&head)}, {"commondir", "../.."}, {"gitdir", link}};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        OWNED_MEMORY char *path = text_format("worktrees/%zu/%s", number, parts[i][0]);
        git_files_set(files, path, parts[i][1], strlen(parts[i][1]));
    }
}

/* So that Git refuses to take, move or delete a branch that is checked out elsewhere. */
static void add_other_worktrees(const struct repository *repository, struct git_files *files)
{
    OWNED_MEMORY char *all = path_join(repository->common, "worktrees");
    OWNED_FD int listed = open(all, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_STRINGS struct strings names = {0};
    struct error missing;
    if (listed < 0 || !folder_list(listed, &names, &missing))
        return;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *folder = path_join(all, names.items[i]);
        OWNED_MEMORY char *link_path = path_join(folder, "gitdir");
        OWNED_BUFFER struct buffer link = {0};
        if (!text_equal(folder, repository->own) &&
            file_read(AT_FDCWD, link_path, SMALL_FILE_LIMIT, &link, &missing))
            add_worktree(folder, buffer_text(&link), i, files);
    }
    bool is_bare = !text_equal(path_name(repository->common), GIT_NAME);
    if (!is_bare && !text_equal(repository->common, repository->own))
        add_worktree(repository->common, repository->common, names.count, files);
}

static bool add_own_files(const struct repository *repository, int folder, struct git_files *files,
                          const char *objects_inside, struct error *error)
{
    OWNED_GIT_SETTINGS struct git_settings settings = {0};
    OWNED_BUFFER struct buffer ignored = {0};
    OWNED_FD int runs = openat(folder, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct error missing;
    if (!git_settings_recall(repository, runs, &settings, error))
        return false;
    /* A script could have made a file in the workspace a link to anything. */
    if (*settings.ignore_file == '/' && !path_below(repository->workspace, settings.ignore_file))
        file_read(AT_FDCWD, settings.ignore_file, IGNORE_FILE_LIMIT, &ignored, &missing);
    add_other_worktrees(repository, files);
    /* Where no overlay can be mounted, the script itself is a file in the workspace. */
    buffer_format(&ignored, "\n" NAMELESS_SCRIPT ".*\n%s",
                  git_files_content(files, "info/exclude")->data);
    git_files_set(files, "config", settings.config.data, settings.config.size);
    git_files_set(files, "info/exclude", ignored.data, ignored.size);
    git_files_set(files, "objects/info/alternates", objects_inside, strlen(objects_inside));
    return true;
}

static bool write_layer(int folder, const struct git_files *files, struct error *error)
{
    OWNED_FD int layer = folder_ensure(folder, GIT_LAYER "/" GIT_NAME, 0755, error);
    OWNED_FD int bundle = layer < 0 ? -1 : fd_from_bytes(NULL, 0, error);
    if (bundle < 0 || !git_files_write(files, bundle, error) ||
        !bundle_unpack(bundle, layer, error))
        return false;
    OWNED_FD int refs = folder_ensure(layer, "refs/heads", 0755, error);
    return refs >= 0;
}

/* Adds the folder of each other repository in the workspace: a submodule, a clone or a worktree. */
static void find_nested(const struct repository *repository, const struct strings *hidden,
                        struct strings *nested)
{
    list_each (path, hidden) {
        OWNED_MEMORY char *link = path_join(repository->workspace, *path);
        OWNED_MEMORY char *head = path_join(link, "HEAD");
        struct stat status;
        if (text_ends(*path, "/" GIT_NAME) && stat(link, &status) == 0 &&
            (S_ISDIR(status.st_mode) ? access(head, F_OK) == 0 || errno != ENOENT
                                     : status.st_size > 0))
            strings_add_owned(nested, text_slice(*path, strlen(*path) - strlen("/" GIT_NAME)));
    }
}

/* An overlay shows a folder as its top layer has it. */
static bool mirror_folders(const struct repository *repository, int layer, const char *path)
{
    OWNED_MEMORY char *part = text_copy(path);
    for (char *end = part + strlen(part); end; end = strrchr(part, '/')) {
        *end = '\0';
        OWNED_MEMORY char *real = path_join(repository->workspace, part);
        struct stat status;
        if (lstat(real, &status) == 0 &&
            (fchmodat(layer, part, (status.st_mode & ALLPERMS) | S_IRWXU, 0) < 0 ||
             utimensat(layer, part, (struct timespec[]){status.st_atim, status.st_mtim}, 0) < 0))
            return false;
    }
    return true;
}

/*
 * With its .git hidden, Git in a nested repository would go on up and act on the outer one. So it
 * finds one with an extension that it does not know, and stops with that extension's name.
 */
static bool block_nested(const struct repository *repository, int folder, const char *nested,
                         struct error *error)
{
    static const char head[] = "ref: refs/heads/none\n";
    static const char config[] = "[core]\n\trepositoryformatversion = 1\n[extensions]\n"
                                 "\tsignoff-does-not-give-scripts-nested-repositories = true\n";
    OWNED_MEMORY char *path = text_format(GIT_LAYER "/%s/" GIT_NAME, nested);
    OWNED_FD int blocker = folder_ensure(folder, path, 0755, error);
    OWNED_FD int bundle = blocker < 0 ? -1 : fd_from_bytes(NULL, 0, error);
    OWNED_GIT_FILES struct git_files files = {0};
    git_files_set(&files, "HEAD", head, strlen(head));
    git_files_set(&files, "config", config, strlen(config));
    if (bundle < 0 || !git_files_write(&files, bundle, error) ||
        !bundle_unpack(bundle, blocker, error))
        return false;
    OWNED_FD int layer = openat(folder, GIT_LAYER, O_PATH | O_CLOEXEC);
    return (mkdirat(blocker, "objects", 0755) == 0 && mkdirat(blocker, "refs", 0755) == 0 &&
            mirror_folders(repository, layer, nested)) ||
           error_system(error, "cannot make %s", path);
}

static bool tracks_below(const struct index_file *entries, const char *folder)
{
    list_each (entry, entries) {
        if (path_below(folder, entry->path) && !text_equal(folder, entry->path))
            return true;
    }
    return false;
}

/* Else `git add -A` would fail on them. A folder with tracked files is an ordinary one to Git. */
static void exclude_nested(const struct strings *nested, const struct index_file *entries,
                           struct git_files *files)
{
    struct buffer *ignored = &git_files_find(files, "info/exclude")->content;
    list_each (path, nested) {
        if (tracks_below(entries, *path))
            continue;
        buffer_add_text(ignored, "\n/");
        for (const char *at = *path; *at; at++) {
            if (strchr("\\*?[", *at))
                buffer_add_byte(ignored, '\\');
            buffer_add(ignored, *at == '\n' ? "?" : at, 1);
        }
        buffer_add_text(ignored, "/\n");
    }
}

/*
 * Else a tracked file that the script cannot see would look deleted, and be committed as such,
 * and Git would fail as it looked into a submodule.
 */
static bool skip_hidden(const struct stand_in_call *call, const struct index_file *entries,
                        const struct strings *hidden, const struct strings *nested,
                        struct error *error)
{
    OWNED_BUFFER struct buffer paths = {0};
    list_each (entry, entries) {
        if (entry->stage == 0 &&
            (path_set_holds(hidden, entry->path) || strings_contain(nested, entry->path)))
            buffer_add(&paths, entry->path, strlen(entry->path) + 1);
    }
    return !paths.size ||
           stand_in_run(call, WORDS("update-index", "--skip-worktree", "-z", "--stdin"), &paths,
                        NULL, error);
}

/* Git reads again each file that is no older than the index, and here it compares whole seconds. */
static bool date_index(int folder, const struct git_file *index, struct error *error)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {index->modified.tv_sec}};
    return utimensat(folder, GIT_LAYER "/" GIT_NAME "/index", times, 0) == 0 ||
           error_system(error, "cannot set the time of the index");
}

bool repository_prepare(const struct repository *repository, const char *folder,
                        const struct strings *hidden, const char *objects_inside,
                        struct error *error)
{
    OWNED_GIT_FILES struct git_files files = {0};
    OWNED_FD int top = folder_ensure(AT_FDCWD, folder, 0700, error);
    if (top < 0 || !read_state(repository, &files, error))
        return false;
    OWNED_FD int original = openat(top, GIT_ORIGINAL, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                   0600);
    if (original < 0)
        return error_system(error, "cannot write in %s", folder);
    if (!git_files_write(&files, original, error))
        return false;
    git_files_present(&files);
    OWNED_INDEX_FILE struct index_file entries = {0};
    OWNED_STRINGS struct strings nested = {0};
    if (!add_own_files(repository, top, &files, objects_inside, error) ||
        !index_file_parse(git_files_content(&files, "index"), repository->hash_size, &entries,
                          error))
        return false;
    find_nested(repository, hidden, &nested);
    exclude_nested(&nested, &entries, &files);
    if (!write_layer(top, &files, error))
        return false;
    list_each (path, &nested) {
        if (!block_nested(repository, top, *path, error))
            return false;
    }
    const struct git_file *index = git_files_find(&files, "index");
    return !index || (skip_hidden(&(struct stand_in_call){repository, folder}, &entries, hidden,
                                  &nested, error) &&
                      date_index(top, index, error));
}
