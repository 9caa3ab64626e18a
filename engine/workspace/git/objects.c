/*
 * An object file can lie about its name or its form. So the objects in use pass through a pack, as
 * in a push: unpacking works out each name afresh and checks each object.
 */
#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/git/collect.h"

static bool make_store(const struct git_collection *collection, const char *name,
                       struct error *error)
{
    OWNED_MEMORY char *path = text_format("%s/info", name);
    OWNED_FD int info = folder_ensure(collection->folder, path, 0700, error);
    if (info < 0)
        return false;
    const char *real = collection->call.repository->objects;
    OWNED_FD int file = openat(info, "alternates", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file >= 0 ? fd_write_all(file, real, strlen(real), error)
                     : error_system(error, "cannot make a folder for objects");
}

bool check_objects(const struct git_collection *collection, struct error *error)
{
    if (!make_store(collection, GIT_WRITTEN_OBJECTS, error) ||
        !make_store(collection, GIT_CHECKED_OBJECTS, error))
        return false;
    struct git_call written = collection->call;
    written.objects = GIT_WRITTEN_OBJECTS;
    OWNED_MEMORY char *tips = text_format("%s%s", buffer_text(&collection->needed),
                                          buffer_text(&collection->mentioned));
    OWNED_FD int asked = fd_from_bytes(tips, strlen(tips), error);
    OWNED_FD int listed = git_pipe(
        &written, WORDS("rev-list", "--objects", "--ignore-missing", "--stdin", "--not", "--all"),
        asked, error);
    OWNED_FD int pack = git_pipe(
        &written, WORDS("pack-objects", "--local", "--stdout", "--quiet", "--window=0"), listed,
        error);
    OWNED_FD int said = git_pipe(&collection->call, WORDS("unpack-objects", "--strict", "-q"), pack,
                                 error);
    return said >= 0 &&
           git_run(&collection->call,
                   WORDS("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"),
                   &collection->needed, NULL, error);
}
