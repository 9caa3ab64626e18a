#include "engine/proposal/server/folder.h"

#include <stdio.h>

#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/proposal/wire.h"

#define DRAFT_PREFIX ".new-" /* as file_replace has it */

enum { PRIVATE_MODE = 0700, SHARED_MODE = S_ISGID | S_ISVTX | 0730, PARENT_MODE = 0755 };

/* Its mode is about to be changed, so it must not be a folder that serves some other purpose. */
static bool check_is_ours(int folder, const struct strings *names, struct error *error)
{
    struct stat status;
    if (fstat(folder, &status) < 0)
        return error_system(error, "cannot examine it");
    if (status.st_uid != geteuid())
        return error_set(error, "it belongs to another user, %s", user_label(status.st_uid).text);
    if (status.st_mode & S_IWOTH)
        return error_set(error, "every user can write to it; name a new folder, or run chmod o-w");
    bool is_gate = strings_contain(names, GATE_INBOX) || strings_contain(names, GATE_CARD);
    list_each (name, names)
        if (!is_gate && !text_starts(*name, DRAFT_PREFIX))
            return error_set(error, "it holds other files; name a new or empty folder");
    return true;
}

/* The state folder's lock covers its own proposers' folder, but not one that stands elsewhere. */
static bool check_is_unused(const struct inbox_setup *setup, struct error *error)
{
    OWNED_FD int lifeline = setup->alias ? lifeline_open(setup->folder) : -1;
    return lifeline < 0 || error_set(error, "another gate is using it");
}

static void sweep(int folder, const struct strings *names)
{
    list_each (name, names)
        if (wire_is_call_file(*name) || text_starts(*name, DRAFT_PREFIX))
            unlinkat(folder, *name, 0);
}

static bool set_access(int folder, gid_t group, struct error *error)
{
    if (group != (gid_t)-1 && fchown(folder, -1, group) < 0)
        return error_system(error, "cannot give it to a group that this user is not in");
    return fchmod(folder, group == (gid_t)-1 ? PRIVATE_MODE : SHARED_MODE) == 0 ||
           error_system(error, "cannot set its mode");
}

static bool write_card(int folder, const struct gate_card *card, struct error *error)
{
    OWNED_JSON json_t *object = schema_to_json(&gate_card_schema, card);
    OWNED_BUFFER struct buffer text = {0};
    json_write(&text, object);
    buffer_add_byte(&text, '\n');
    return file_replace(folder, GATE_CARD, text.data, text.size, 0640, error);
}

static bool is_same_folder(int folder, const char *path)
{
    struct stat own;
    struct stat named;
    return fstat(folder, &own) == 0 && stat(path, &named) == 0 && own.st_dev == named.st_dev &&
           own.st_ino == named.st_ino;
}

static bool point_alias(int folder, const struct inbox_setup *setup, struct error *error)
{
    if (!setup->alias || is_same_folder(folder, setup->alias))
        return true;
    if (path_below(setup->alias, setup->folder))
        return error_set(error, "it cannot be inside %s", setup->alias);
    return folder_remove(AT_FDCWD, setup->alias, error) &&
           (symlink(setup->folder, setup->alias) == 0 ||
            error_system(error, "cannot link %s to it", setup->alias));
}

int gate_folder_open(const struct inbox_setup *setup, struct error *error)
{
    struct stat status;
    /* The alias that an earlier start left. */
    if (!setup->alias && lstat(setup->folder, &status) == 0 && S_ISLNK(status.st_mode))
        unlink(setup->folder);
    OWNED_FD int folder = folder_ensure(AT_FDCWD, setup->folder, PARENT_MODE, error);
    OWNED_STRINGS struct strings names = {0};
    if (folder < 0 || !folder_list(folder, &names, error) ||
        !check_is_ours(folder, &names, error) || !check_is_unused(setup, error))
        return -1;
    sweep(folder, &names);
    if (!set_access(folder, setup->group, error) || !write_card(folder, setup->card, error) ||
        !point_alias(folder, setup, error))
        return -1;
    return take_fd(&folder);
}

int pipe_draft(int folder, mode_t mode, struct label *draft, struct error *error)
{
    snprintf(draft->text, sizeof(draft->text), DRAFT_PREFIX "%.16s", hash_random(16).hex);
    OWNED_FD int pipe = mkfifoat(folder, draft->text, 0600) < 0
                            ? -1
                            : openat(folder, draft->text, PIPE_READ_FLAGS);
    if (pipe >= 0 && fchmod(pipe, mode) == 0)
        return take_fd(&pipe);
    error_format_errno(error, "cannot make a named pipe");
    unlinkat(folder, draft->text, 0);
    return -1;
}

bool pipe_publish(int folder, const struct label *draft, const char *name, struct error *error)
{
    if (renameat(folder, draft->text, folder, name) == 0)
        return true;
    error_format_errno(error, "cannot replace %s", name);
    unlinkat(folder, draft->text, 0);
    return false;
}

int pipe_replace(int folder, const char *name, mode_t mode, struct error *error)
{
    struct label draft;
    OWNED_FD int pipe = pipe_draft(folder, mode, &draft, error);
    return pipe >= 0 && pipe_publish(folder, &draft, name, error) ? take_fd(&pipe) : -1;
}
