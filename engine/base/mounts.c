#include "engine/base/mounts.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/file.h"

#define TABLE "/proc/self/mountinfo"

/* The kernel writes a space, tab, newline or backslash as a backslash and three octal digits. */
static char *unescape(const char *field)
{
    char *text = text_copy(field);
    char *to = text;
    for (const char *at = field; *at; at++) {
        if (*at == '\\' && strspn(at + 1, "01234567") >= 3) {
            *to++ = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
            at += 3;
        } else {
            *to++ = *at;
        }
    }
    *to = '\0';
    return text;
}

bool mounts_read(struct mounts *mounts, struct error *error)
{
    return mounts_read_at(AT_FDCWD, mounts, error);
}

bool mounts_read_at(int self, struct mounts *mounts, struct error *error)
{
    enum { ID, PARENT, DEVICE, ROOT, POINT, FIELDS };
    OWNED_BUFFER struct buffer table = {0};
    if (!file_read(self, self == AT_FDCWD ? TABLE : path_name(TABLE), SIZE_MAX, &table, error))
        return error_wrap(error, "cannot list the mounts");
    for (char *rest = table.data; rest && *rest;) {
        char *line = strsep(&rest, "\n");
        const char *fields[FIELDS];
        for (size_t i = 0; i < FIELDS; i++)
            fields[i] = strsep(&line, " ") ?: "";
        const char *options = strrchr(line ?: "", ' ') ?: "";
        *list_add(mounts) = (struct mount){strtoull(fields[ID], NULL, 10),
                                           text_copy(fields[DEVICE]), unescape(fields[ROOT]),
                                           unescape(fields[POINT]), text_starts(options, " ro,")};
    }
    return true;
}

void mounts_free(struct mounts *mounts)
{
    list_each (mount, mounts) {
        free(mount->device);
        free(mount->root);
        free(mount->point);
    }
    free(take(*mounts).items);
}

static bool lies_below(const struct mount *mount, const char *folder)
{
    const char *rest = path_below(folder, mount->point);
    return rest && *rest;
}

bool mounts_any_below(const struct mounts *mounts, const char *folder)
{
    list_each (mount, mounts) {
        if (lies_below(mount, folder))
            return true;
    }
    return false;
}

int mounts_watch(void)
{
    return open(TABLE, O_RDONLY | O_CLOEXEC);
}

bool mounts_changed(int watch)
{
    return poll(&(struct pollfd){watch, POLLPRI}, 1, 0) != 0;
}

/* The mount that a path leads to, or its nearest folder that can be reached without a link. */
static const struct mount *find_mount(const struct mounts *mounts, const char *path)
{
    OWNED_MEMORY char *part = text_copy(path);
    for (;;) {
        struct statx status = {0};
        bool found = statx(AT_FDCWD, *part ? part : "/",
                           AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC, STATX_MNT_ID,
                           &status) == 0;
        list_each (mount, mounts) {
            if (found && mount->id == status.stx_mnt_id && path_below(mount->point, part))
                return mount;
        }
        char *slash = strrchr(part, '/');
        if (!slash)
            return NULL;
        *slash = '\0';
    }
}

static char *extend(const char *folder, const char *rest)
{
    return text_format("%s%s%s", folder, *rest && !text_ends(folder, "/") ? "/" : "", rest);
}

/* Those on the file system of `own`, which holds the path. A covered mount shows nothing. */
static void find_on(const struct mounts *mounts, const struct mount *own, const char *path,
                    bool is_inner, struct aliases *aliases)
{
    OWNED_MEMORY char *inner = extend(own->root, path_below(own->point, path));
    list_each (other, mounts) {
        const char *way = path_below(other->root, inner);
        const char *part = path_below(inner, other->root);
        if (other == own || !text_equal(other->device, own->device) || (!way && !part))
            continue;
        OWNED_MEMORY char *alias = extend(other->point, way ?: "");
        if (find_mount(mounts, alias) == other)
            *list_add(aliases) = (struct alias){take(alias), extend(path, part ?: ""),
                                                is_inner && !part};
    }
}

void aliases_find(const struct mounts *mounts, const char *path, struct aliases *aliases)
{
    const struct mount *own = find_mount(mounts, path);
    if (own)
        find_on(mounts, own, path, false, aliases);
    list_each (mount, mounts) {
        if (lies_below(mount, path))
            find_on(mounts, mount, mount->point, true, aliases);
    }
}

void aliases_add_paths(const struct mounts *mounts, const char *path, struct strings *paths)
{
    OWNED_ALIASES struct aliases aliases = {0};
    aliases_find(mounts, path, &aliases);
    list_each (alias, &aliases)
        strings_add(paths, alias->path);
}

void aliases_free(struct aliases *aliases)
{
    list_each (alias, aliases) {
        free(alias->path);
        free(alias->original);
    }
    free(take(*aliases).items);
}
