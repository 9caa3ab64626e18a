#include "engine/scan/rules/sources.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "engine/base/file.h"

enum { PACK_SIZE_LIMIT = 4 << 20 };

static const struct schema pack_file_schema = SCHEMA(pack_file,
    FIELD(pack_file, path, FIELD_STRING),
    FIELD(pack_file, text, FIELD_BYTES));

const struct schema rule_sources_schema = SCHEMA(rule_sources,
    FIELD(rule_sources, packs, FIELD_LIST, .schema = &pack_file_schema),
    FIELD(rule_sources, disabled, FIELD_STRINGS),
    FIELD(rule_sources, graded, FIELD_STRINGS),
    FIELD(rule_sources, policy_names, FIELD_STRINGS));

static bool add_pack_file(struct rule_sources *sources, int fd, const char *path,
                          struct error *error)
{
    struct pack_file *pack = list_add(&sources->packs);
    pack->path = text_copy(path);
    return fd_read_all(fd, PACK_SIZE_LIMIT, &pack->text, error) ||
           error_wrap(error, "rule pack %s", path);
}

/* A pack can turn strings into mere text for other rules, so it is held to what settings are. */
static int open_pack(const char *path, struct error *error)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        error_format_errno(error, "cannot read the rule pack %s", path);
    return fd >= 0 && file_check_private(fd, path, error) ? take_fd(&fd) : -1;
}

static bool add_pack_folder(struct rule_sources *sources, int folder, const char *path,
                            struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    if (!folder_list(folder, &names, error))
        return error_wrap(error, "rule packs in %s", path);
    size_t packs = 0;
    list_each (name, &names) {
        if (fnmatch("*.json", *name, FNM_PERIOD | FNM_CASEFOLD) != 0)
            continue;
        OWNED_MEMORY char *inner = text_format("%s/%s", path, *name);
        OWNED_FD int fd = open_pack(inner, error);
        if (fd < 0 || !add_pack_file(sources, fd, inner, error))
            return false;
        packs++;
    }
    return packs || error_set(error, "%s holds no rule pack (a file named *.json)", path);
}

static bool add_user_pack(struct rule_sources *sources, const char *path, struct error *error)
{
    OWNED_FD int fd = open_pack(path, error);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISDIR(status.st_mode))
        return add_pack_folder(sources, fd, path, error);
    return fd >= 0 && add_pack_file(sources, fd, path, error);
}

bool rule_sources_read(const struct rule_settings *settings, struct rule_sources *sources,
                       struct error *error)
{
    strings_add_all(&sources->disabled, &settings->disabled);
    strings_add_all(&sources->graded, &settings->graded);
    list_each (path, &settings->packs)
        if (!add_user_pack(sources, *path, error))
            return false;
    return true;
}
