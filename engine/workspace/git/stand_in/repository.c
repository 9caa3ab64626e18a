/* Finding the repository, and whether scripts can be given it. */
#include "engine/workspace/git/stand_in/repository.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/git/stand_in/command.h"
#include "engine/workspace/git/stand_in/settings.h"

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
    if (!stand_in_run(&(struct stand_in_call){repository},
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

bool repository_read_index(const struct repository *repository, struct index_file *entries,
                           struct error *error)
{
    if (!repository->hash_size)
        return error_set(error, "there is no repository");
    OWNED_MEMORY char *path = path_join(repository->own, "index");
    OWNED_BUFFER struct buffer index = {0};
    return (file_read(AT_FDCWD, path, INT32_MAX, &index, error) || error->number == ENOENT) &&
           index_file_parse(&index, repository->hash_size, entries, error);
}

bool repository_open(struct repository *repository, const char *workspace, struct error *error)
{
    OWNED_GIT_SETTINGS struct git_settings settings = {0};
    OWNED_INDEX_FILE struct index_file entries = {0};
    *repository = (struct repository){find_program(workspace), text_copy(workspace)};
    if (!repository->program)
        return error_set(error, "git is not on the PATH");
    return locate(repository, error) && check_layout(repository, error) &&
           git_settings_read(repository, &settings, error) &&
           repository_read_index(repository, &entries, error);
}

void repository_free(struct repository *repository)
{
    free(repository->program);
    free(repository->workspace);
    free(repository->common);
    free(repository->own);
    free(repository->objects);
}
