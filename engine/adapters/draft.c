#include "engine/adapters/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/file.h"

enum { SETTINGS_LIMIT = 16 << 20 };

void drafts_free(struct drafts *drafts)
{
    list_each (draft, drafts) {
        free(draft->path);
        buffer_free(&draft->before);
        buffer_free(&draft->after);
    }
    free(drafts->items);
}

static void drafts_fail(struct drafts *drafts, const char *path)
{
    drafts->failed = true;
    error_prefix(&drafts->failure, "%s", path);
}

/* Where the path leads, or else the nearest folder above it that exists. */
static char *real_place(const char *path)
{
    char *real = realpath(path, NULL);
    if (real || errno != ENOENT || text_equal(path, "."))
        return real;
    OWNED_MEMORY char *copy = text_copy(path);
    return real_place(dirname(copy));
}

static bool load(struct draft *draft, struct error *error)
{
    OWNED_MEMORY char *here = getcwd(NULL, 0);
    OWNED_MEMORY char *real = real_place(draft->path);
    if (!here || !real)
        return error_system(error, "cannot reach it");
    if (draft->path[0] != '/' && !path_below(here, real))
        return error_set(error, "a link leads out of the project, to %s", real);
    OWNED_FD int file = open(draft->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT || error_system(error, "cannot read it");
    if (!fd_read_all(file, SETTINGS_LIMIT, &draft->before, error) ||
        !text_check_encoding(draft->before.data, draft->before.size, error))
        return false;
    buffer_add(&draft->after, buffer_text(&draft->before), draft->before.size);
    return strlen(buffer_text(&draft->after)) == draft->after.size ||
           error_set(error, "it is not UTF-8 text");
}

/* NULL after a failure. */
static struct buffer *drafts_text(struct drafts *drafts, const char *path)
{
    if (drafts->failed)
        return NULL;
    list_each (draft, drafts)
        if (text_equal(draft->path, path))
            return &draft->after;
    struct draft *draft = list_add(drafts);
    draft->path = text_copy(path);
    if (drafts->from_nothing || load(draft, &drafts->failure))
        return &draft->after;
    drafts_fail(drafts, path);
    return NULL;
}

void drafts_edit_json(struct drafts *drafts, const char *path, struct json_edit edit)
{
    struct buffer *text = drafts_text(drafts, path);
    if (text && !json_edit(text, &edit, &drafts->failure))
        drafts_fail(drafts, path);
    json_decref(edit.value);
}

void drafts_edit_toml(struct drafts *drafts, const char *path, struct toml_edit edit)
{
    struct buffer *text = drafts_text(drafts, path);
    if (text && !toml_edit(text, &edit, &drafts->failure))
        drafts_fail(drafts, path);
    json_decref(edit.value);
}

bool draft_is_changed(const struct draft *draft)
{
    return !text_equal(buffer_text(&draft->before), buffer_text(&draft->after));
}

bool draft_save(const struct draft *draft, struct error *error)
{
    OWNED_MEMORY char *path = realpath(draft->path, NULL) ?: text_copy(draft->path);
    OWNED_MEMORY char *copy = text_copy(path);
    struct stat status;
    mode_t allowed = draft->path[0] == '/' ? 0700 : 0755;
    mode_t mode = stat(path, &status) == 0 ? status.st_mode & ACCESSPERMS : allowed & DEFFILEMODE;
    OWNED_FD int folder = folder_ensure(AT_FDCWD, dirname(copy), allowed, error);
    return (folder >= 0 && file_replace(folder, path_name(path), draft->after.data,
                                        draft->after.size, mode, error)) ||
           error_wrap(error, "%s", draft->path);
}
