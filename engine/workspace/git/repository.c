/* Finding the repository, and making the stand-in that a run sees. */
#include "engine/workspace/git/repository.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/git/command.h"
#include "engine/workspace/git/files.h"
#include "engine/workspace/git/settings.h"
#include "engine/workspace/git/staged.h"
#include "engine/workspace/paths.h"
#include "engine/workspace/place.h"

/* Never one that a script could have written. */
static char *find_program(const char *workspace)
{
    OWNED_MEMORY char *folders = text_copy(getenv("PATH"));
    for (char *rest = folders; rest;) {
        OWNED_MEMORY char *path = text_format("%s/git", strsep(&rest, ":"));
        OWNED_MEMORY char *real = *path == '/' ? realpath(path, NULL) : NULL;
        if (real && !path_below(workspace, path) && !path_below(workspace, real) &&
            access(real, X_OK) == 0)
            return take(path);
    }
    return NULL;
}

static bool locate(struct repository *repository, struct error *error)
{
    OWNED_BUFFER struct buffer lines = {0};
    if (!git_run(&(struct git_call){repository},
                 WORDS("rev-parse", "--path-format=absolute", "--git-common-dir", "--git-dir",
                       "--show-object-format"),
                 NULL, &lines, error))
        return error_wrap(error, "the top of the workspace must be that of a repository");
    char *rest = lines.data;
    repository->common = realpath(strsep(&rest, "\n"), NULL);
    repository->own = rest ? realpath(strsep(&rest, "\n"), NULL) : NULL;
    if (!repository->common || !repository->own || !rest)
        return error_set(error, "it needs Git 2.31 or later");
    repository->hash_size = text_starts(rest, "sha256") ? GIT_SHA256_SIZE : GIT_SHA1_SIZE;
    OWNED_MEMORY char *objects = path_join(repository->common, "objects");
    repository->objects = realpath(objects, NULL);
    return repository->objects || error_system(error, "%s", objects);
}

static bool check_layout(const struct repository *repository, struct error *error)
{
    OWNED_MEMORY char *reftable = path_join(repository->common, "reftable");
    OWNED_MEMORY char *alternates = path_join(repository->objects, "info/alternates");
    const char *inside = path_below(repository->workspace, repository->common);
    struct stat status;
    if (access(reftable, F_OK) == 0)
        return error_set(error, "it does not work with refs that are stored in a reftable");
    if (stat(alternates, &status) == 0 && status.st_size > 0)
        return error_set(error,
                         "this repository borrows objects; run `git repack -a -d` and "
                         "remove %s",
                         alternates);
    return (path_below(repository->common, repository->own) &&
            (!inside || text_equal(inside, GIT_NAME))) ||
           error_set(error, "the repository must be .git, or lie outside the workspace");
}

bool repository_open(struct repository *repository, const char *workspace, struct error *error)
{
    OWNED_BUFFER struct buffer unused = {0};
    *repository = (struct repository){find_program(workspace), text_copy(workspace)};
    if (!repository->program)
        return error_set(error, "git is not on the PATH");
    return locate(repository, error) && check_layout(repository, error) &&
           git_settings_read(repository, &unused, &unused, error);
}

void repository_free(struct repository *repository)
{
    free(repository->program);
    free(repository->workspace);
    free(repository->common);
    free(repository->own);
    free(repository->objects);
}

struct reading {
    struct git_files *files;
    bool own;    /* takes what each worktree has for itself */
    bool common; /* takes what they share */
};

static enum tree_step read_node(void *context, const struct tree_node *node, struct error *error)
{
    const struct reading *reading = context;
    enum git_role role = git_role_of(node->path);
    bool shown = role >= GIT_SHOWN && role != GIT_OBJECT;
    if (place_type(node) == FILE_FOLDER)
        return shown || text_index(WORDS("info", "logs"), node->path) >= 0 ? TREE_CONTINUE
                                                                           : TREE_SKIP;
    if (!shown || place_type(node) != FILE_REGULAR ||
        !(git_is_own(node->path) ? reading->own : reading->common))
        return TREE_CONTINUE;
    OWNED_FD int source = place_open(node);
    if (source < 0)
        return errno == ENOENT || error_system(error, "cannot open .git/%s", node->path)
                   ? TREE_CONTINUE
                   : TREE_FAIL;
    struct git_file *file = git_files_set(reading->files, node->path, "", 0);
    file->mode = node->status.st_mode & ACCESSPERMS;
    file->modified = node->status.st_mtim;
    return fd_read_all(source, INT32_MAX, &file->content, error) ? TREE_CONTINUE : TREE_FAIL;
}

static bool read_folder(const char *path, struct reading reading, struct error *error)
{
    OWNED_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder >= 0 ? tree_walk(folder, read_node, NULL, &reading, error)
                       : error_system(error, "cannot open %s", path);
}

static bool read_state(const struct repository *repository, struct git_files *files,
                       struct error *error)
{
    bool linked = !text_equal(repository->own, repository->common);
    return read_folder(repository->common, (struct reading){files, !linked, true}, error) &&
           (!linked || read_folder(repository->own, (struct reading){files, true, false}, error));
}

static bool add_own_files(const struct repository *repository, struct git_files *files,
                          const char *objects_inside, struct error *error)
{
    OWNED_BUFFER struct buffer config = {0};
    OWNED_BUFFER struct buffer ignored = {0};
    if (!git_settings_read(repository, &config, &ignored, error))
        return false;
    /* Where no overlay can be mounted, the script itself is a file in the workspace. */
    buffer_format(&ignored, "\n" NAMELESS_SCRIPT ".*\n%s",
                  git_files_content(files, "info/exclude")->data);
    git_files_set(files, "config", config.data, config.size);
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

/* Else a tracked file that the script cannot see would look deleted, and be committed as such. */
static bool overlook_hidden(const struct git_call *call, const struct buffer *index,
                            const struct strings *hidden, struct error *error)
{
    OWNED_STAGED struct staged staged = {0};
    OWNED_BUFFER struct buffer paths = {0};
    if (!staged_parse(index, call->repository->hash_size, &staged, error))
        return false;
    list_each (entry, &staged) {
        if (entry->stage == 0 && cover_holds(hidden, entry->path))
            buffer_add(&paths, entry->path, strlen(entry->path) + 1);
    }
    return !paths.size || git_run(call, WORDS("update-index", "--skip-worktree", "-z", "--stdin"),
                                  &paths, NULL, error);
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
    OWNED_FD int original =
        openat(top, GIT_ORIGINAL, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (original < 0)
        return error_system(error, "cannot write in %s", folder);
    if (!git_files_write(&files, original, error))
        return false;
    git_files_scrub(&files);
    if (!add_own_files(repository, &files, objects_inside, error) ||
        !write_layer(top, &files, error))
        return false;
    const struct git_file *index = git_files_find(&files, "index");
    return !index || (overlook_hidden(&(struct git_call){repository, folder}, &index->content,
                                      hidden, error) &&
                      date_index(top, index, error));
}
