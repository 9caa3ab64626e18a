#include "engine/workspace/git/files.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/tree.h"
#include "engine/base/u64_map.h"

static void file_free(struct git_file *file)
{
    free(file->path);
    buffer_free(&file->content);
}

void git_files_free(struct git_files *files)
{
    list_each (file, files)
        file_free(file);
    free(take(*files).items);
}

static size_t position(const struct git_files *files, const char *path)
{
    return path_position(files->items, files->count, sizeof(struct git_file), path);
}

struct git_file *git_files_find(const struct git_files *files, const char *path)
{
    size_t at = position(files, path);
    return at < files->count && text_equal(files->items[at].path, path) ? &files->items[at] : NULL;
}

const struct buffer *git_files_content(const struct git_files *files, const char *path)
{
    static const struct buffer empty = {""};
    const struct git_file *file = git_files_find(files, path);
    return file ? &file->content : &empty;
}

bool git_files_have_below(const struct git_files *files, const char *folder)
{
    size_t at = position(files, folder) + (git_files_find(files, folder) != NULL);
    return at < files->count && path_below(folder, files->items[at].path);
}

struct git_file *git_files_set(struct git_files *files, const char *path, const char *data,
                               size_t size)
{
    struct git_file *file = git_files_find(files, path);
    if (!file) {
        size_t at = position(files, path);
        list_add(files);
        file = &files->items[at];
        memmove(file + 1, file, (files->count - 1 - at) * sizeof(*file));
        *file = (struct git_file){text_copy(path)};
    }
    file->modified = (struct timespec){0};
    buffer_free(&file->content);
    buffer_reserve(&file->content, size);
    buffer_add(&file->content, data, size);
    return file;
}

void git_files_remove(struct git_files *files, const char *path)
{
    size_t first = position(files, path);
    size_t end = first;
    while (end < files->count && path_below(path, files->items[end].path))
        file_free(&files->items[end++]);
    if (end > first)
        memmove(files->items + first, files->items + end,
                (files->count - end) * sizeof(struct git_file));
    files->count -= end - first;
}

void git_files_copy(struct git_files *to, const struct git_files *from)
{
    list_each (file, from) {
        struct git_file *copy = git_files_set(to, file->path, file->content.data,
                                              file->content.size);
        copy->mode = file->mode;
        copy->modified = file->modified;
    }
}

static bool have_same_bytes(const struct git_file *left, const struct git_file *right)
{
    return left->content.size == right->content.size &&
           memcmp(left->content.data, right->content.data, left->content.size) == 0;
}

struct git_file *git_files_add(struct git_files *files, const char *path, const char *data,
                               size_t size)
{
    struct git_file *file = list_add(files);
    file->path = text_copy(path);
    buffer_add(&file->content, data, size);
    return file;
}

static int by_path_then_place(const void *left, const void *right)
{
    const struct git_file *first = *(struct git_file *const *)left;
    const struct git_file *second = *(struct git_file *const *)right;
    return path_compare(first->path, second->path) ?: (first > second) - (first < second);
}

void git_files_sort(struct git_files *files)
{
    struct git_files unsorted = take(*files);
    OWNED_MEMORY struct git_file **order = must_allocate(unsorted.count, sizeof(void *));
    for (size_t i = 0; i < unsorted.count; i++)
        order[i] = &unsorted.items[i];
    qsort((void *)order, unsorted.count, sizeof(void *), by_path_then_place);
    for (size_t i = 0; i < unsorted.count; i++) {
        if (i + 1 < unsorted.count && text_equal(order[i]->path, order[i + 1]->path))
            file_free(order[i]);
        else
            *list_add(files) = *order[i];
    }
    free(unsorted.items);
}

static bool is_there(const struct git_file *file)
{
    return file && file->mode != GIT_FILE_GONE;
}

bool git_file_equal(const struct git_file *left, const struct git_file *right)
{
    if (!is_there(left) || !is_there(right))
        return is_there(left) == is_there(right);
    return left->mode == right->mode && have_same_bytes(left, right);
}

void git_files_add_change(struct git_files *changes, const char *path, const struct git_file *to)
{
    struct git_file *change = git_files_add(changes, path, to ? to->content.data : "",
                                            to ? to->content.size : 0);
    change->mode = to ? to->mode : GIT_FILE_GONE;
}

/* Which of two lists, walked side by side, has the next path: below 0 the left, at 0 both. */
static int next_side(const struct git_files *left, size_t i, const struct git_files *right,
                     size_t j)
{
    if (i == left->count || j == right->count)
        return i == left->count ? 1 : -1;
    return path_compare(left->items[i].path, right->items[j].path);
}

void git_files_difference(const struct git_files *from, const struct git_files *to,
                          struct git_files *changes)
{
    for (size_t i = 0, j = 0; i < from->count || j < to->count;) {
        int side = next_side(from, i, to, j);
        if (side < 0)
            git_files_add_change(changes, from->items[i].path, NULL);
        else if (side > 0 || !git_file_equal(&from->items[i], &to->items[j]))
            git_files_add_change(changes, to->items[j].path, &to->items[j]);
        i += side <= 0;
        j += side >= 0;
    }
}

void git_files_patch(struct git_files *files, const struct git_files *changes)
{
    struct git_files old = take(*files);
    for (size_t i = 0, j = 0; i < old.count || j < changes->count;) {
        int side = next_side(&old, i, changes, j);
        if (side < 0)
            *list_add(files) = old.items[i];
        else if (side == 0)
            file_free(&old.items[i]);
        if (side >= 0 && is_there(&changes->items[j]))
            git_files_add_change(files, changes->items[j].path, &changes->items[j]);
        i += side <= 0;
        j += side >= 0;
    }
    free(old.items);
}

const struct git_file *git_files_find_changed(const struct git_files *files,
                                              const struct git_files *changes, const char *path)
{
    const struct git_file *file = git_files_find(changes, path) ?: git_files_find(files, path);
    return is_there(file) ? file : NULL;
}

bool git_file_put(int top, const char *path, const struct git_file *file, struct error *error)
{
    const char *name;
    OWNED_FD int folder = tree_open_parent(top, path, true, &name, error);
    if (folder < 0)
        return false;
    OWNED_MEMORY char *lock = text_format("%s.lock", name);
    OWNED_FD int out = -1;
    if (S_ISLNK(file->mode) ? symlinkat(file->content.data, folder, lock) < 0
                            : (out = openat(folder, lock, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                            file->mode & S_IXUSR ? 0755 : 0644)) < 0)
        return error_system(error, "cannot make %s.lock", path);
    unlinkat(folder, name, AT_REMOVEDIR);
    bool written = (out < 0 || fd_write_all(out, file->content.data, file->content.size, error)) &&
                   (renameat(folder, lock, folder, name) == 0 ||
                    error_system(error, "cannot write %s", path));
    if (!written)
        unlinkat(folder, lock, 0);
    return written;
}

bool git_text_put(int top, const char *path, const char *text, struct error *error)
{
    return git_file_put(top, path, &(struct git_file){.content = {(char *)text, strlen(text)}},
                        error);
}

/* Each is stored as this header, its path with the NUL, and its content. */
struct saved_git_file {
    int64_t mode;
    uint64_t size;
};

bool git_files_save(const struct git_files *files, int folder, const char *name,
                    struct error *error)
{
    OWNED_BUFFER struct buffer out = {0};
    list_each (file, files) {
        struct saved_git_file header = {file->mode, file->content.size};
        buffer_add(&out, &header, sizeof(header));
        buffer_add(&out, file->path, strlen(file->path) + 1);
        buffer_add(&out, file->content.data, file->content.size);
    }
    return file_replace(folder, name, buffer_text(&out), out.size, 0600, error);
}

bool git_files_load(struct git_files *files, int folder, const char *name, struct error *error)
{
    OWNED_BUFFER struct buffer in = {0};
    if (!file_read(folder, name, SIZE_MAX / 4, &in, error))
        return error->number == ENOENT;
    for (size_t at = 0; at < in.size;) {
        struct saved_git_file header;
        if (in.size - at < sizeof(header))
            return error_set(error, "%s is damaged", name);
        memcpy(&header, in.data + at, sizeof(header));
        const char *path = in.data + at + sizeof(header);
        at += sizeof(header) + strlen(path) + 1;
        if (at > in.size || header.size > in.size - at)
            return error_set(error, "%s is damaged", name);
        git_files_add(files, path, in.data + at, header.size)->mode = header.mode;
        at += header.size;
    }
    return true;
}

/* A folder's time counts too, as it tells of new names. */
static int64_t stamp_of(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return 0;
    return (int64_t)fingerprint_add(fingerprint_status(&status), status.st_mtim.tv_nsec);
}

void git_sources_add(struct git_sources *sources, const char *path)
{
    if (!git_files_find(&sources->stamps, path))
        git_files_set(&sources->stamps, path, "", 0)->mode = stamp_of(path);
}

bool git_sources_changed(const struct git_sources *sources)
{
    list_each (stamp, &sources->stamps) {
        if (stamp->mode != stamp_of(stamp->path))
            return true;
    }
    return false;
}

bool git_matches(const char *const *globs, const char *text, int options)
{
    while (*globs && fnmatch(*globs, text, options) != 0)
        globs++;
    return *globs != NULL;
}
