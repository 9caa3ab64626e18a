#include "engine/workspace/git/locate.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/file.h"
#include "engine/workspace/git/config.h"

char *git_link_target(const char *text)
{
    static const char mark[] = "gitdir: ";
    return text_starts(text, mark)
               ? text_slice(text + strlen(mark), strcspn(text + strlen(mark), "\r\n"))
               : NULL;
}

static char *read_line(const char *folder, const char *name)
{
    OWNED_MEMORY char *path = path_join(folder, name);
    OWNED_BUFFER struct buffer text = {0};
    struct error missing;
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
                   file_read(AT_FDCWD, path, PATH_MAX + 16, &text, &missing)
               ? text_slice(text.data, strcspn(text.data, "\r\n"))
               : NULL;
}

static char *resolve(const char *folder, const char *path)
{
    OWNED_MEMORY char *whole = !path          ? NULL
                               : *path == '/' ? text_copy(path)
                                              : text_format("%s/%s", folder, path);
    return whole ? realpath(whole, NULL) : NULL;
}

bool git_locate(const char *link, struct git_location *location)
{
    OWNED_MEMORY char *worktree = path_parent(link);
    OWNED_MEMORY char *line = read_line("", link);
    OWNED_MEMORY char *target = line ? git_link_target(line) : text_copy(link);
    OWNED_MEMORY char *own = resolve(worktree, target);
    struct stat status;
    if (!own || stat(own, &status) < 0 || !S_ISDIR(status.st_mode))
        return false;
    OWNED_MEMORY char *common = read_line(own, "commondir");
    OWNED_MEMORY char *record = read_line(own, "gitdir");
    OWNED_MEMORY char *back = resolve(own, record);
    OWNED_MEMORY char *above = path_parent(own);
    location->common = resolve(own, common ?: ".");
    location->own = common ? text_format("worktrees/%s/", path_name(own)) : text_copy("");
    location->points_back = common && text_equal(back, link);
    return location->common &&
           (!common || text_equal(path_below(location->common, above), "worktrees"));
}

void git_location_free(struct git_location *location)
{
    free(take(location->common));
    free(take(location->own));
}

static bool is_top(const char *folder)
{
    OWNED_MEMORY char *link = path_join(folder, ".git");
    OWNED_GIT_LOCATION struct git_location location = {0};
    OWNED_MEMORY char *head = git_locate(link, &location)
                                  ? text_format("%s/%sHEAD", location.common, location.own)
                                  : NULL;
    return head && access(head, F_OK) == 0;
}

/* Like Git, it stops at another's folder and at a mount. A home's repository is no project's. */
char *git_find_top(const char *workspace)
{
    OWNED_MEMORY char *folder = text_copy(workspace);
    OWNED_MEMORY char *home = path_real(path_home(), NULL);
    struct stat start, status;
    for (bool found = stat(workspace, &start) == 0;
         found && *folder && !(home && path_below(folder, home)); *strrchr(folder, '/') = '\0') {
        if (stat(folder, &status) < 0 || status.st_dev != start.st_dev ||
            status.st_uid != start.st_uid ||
            (status.st_mode & S_IWOTH && !text_equal(folder, workspace)))
            break;
        if (is_top(folder))
            return take(folder);
    }
    return text_copy(workspace);
}

bool git_read_tracked(const struct git_location *location, const char *folder,
                      struct index_file *tracked, struct error *error)
{
    OWNED_MEMORY char *config_path = path_join(location->common, "config");
    OWNED_MEMORY char *index_path = text_format("%s/%sindex", location->common, location->own);
    OWNED_BUFFER struct buffer config = {0};
    OWNED_BUFFER struct buffer index = {0};
    OWNED_GIT_FILES struct git_files settings = {0};
    OWNED_INDEX_FILE struct index_file all = {0};
    bool read = file_read(AT_FDCWD, config_path, INT32_MAX, &config, error) &&
                config_parse(&config, &settings, error) &&
                (file_read(AT_FDCWD, index_path, INT32_MAX, &index, error) ||
                 error->number == ENOENT) &&
                index_file_parse(&index, config_hash_size(&settings), &all, error);
    list_each (entry, &all) {
        const char *path = *folder ? path_below(folder, entry->path) : entry->path;
        if (!path)
            continue;
        struct index_file_entry *copy = list_add(tracked);
        *copy = *entry;
        copy->path = text_copy(path);
    }
    return read;
}
