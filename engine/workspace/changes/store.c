#include "engine/workspace/changes/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>

#include "engine/base/u64_map.h"
#include "engine/workspace/changes/content.h"
#include "engine/workspace/git/repository.h"
#include "engine/workspace/node.h"

#define CONTENT_NAME "content"

struct storing {
    const struct baseline *baseline;
    struct changeset *set;
    struct bundle_writer writer;
    int64_t count; /* of entries so far */
};

static bool store_after(struct storing *storing, struct delta *delta, struct error *error)
{
    if (delta->after.state.type != FILE_REGULAR || delta->quiet || delta->repository)
        return true;
    struct bundle_entry entry = *delta->written;
    entry.path = CONTENT_NAME;
    delta->after.content = ++storing->count;
    return bundle_add_from(&storing->writer, storing->set->bundle, &entry, error);
}

/* A file that changes between being hashed and being copied is a conflict like any other. */
static bool copy_before(struct storing *storing, struct delta *delta, struct error *error)
{
    int top = storing->baseline->top;
    OWNED_NODE(node);
    delta->before.content = ++storing->count;
    if (!node_find(top, delta->path, &node, error))
        return false;
    struct bundle_entry nothing = {CONTENT_NAME, FILE_REGULAR};
    bool copied = fingerprint_status(&node.status) == delta->fingerprint
                      ? bundle_add_file(&storing->writer, node.folder, node.name, CONTENT_NAME,
                                        error)
                      : bundle_add(&storing->writer, &nothing, NULL, error);
    if (!copied || !node_find(top, delta->path, &node, error))
        return error_wrap(error, "%s", delta->path);
    delta->disturbed |= fingerprint_status(&node.status) != delta->fingerprint;
    return true;
}

/* Bytes that were only moved, or given a new mode, are stored once. */
static bool store_before(struct storing *storing, struct delta *delta, struct error *error)
{
    if (delta->before.state.type != FILE_REGULAR || delta->quiet || delta->repository ||
        (delta->skipped && !delta->before.state.sha256))
        return true;
    const struct delta *moved_to = delta->partner ? &storing->set->deltas.items[delta->partner - 1]
                                                  : delta;
    if (!content_equal(&delta->before.state, &moved_to->after.state))
        return copy_before(storing, delta, error);
    delta->before.content = moved_to->after.content;
    return true;
}

/* Refuses at once to fill the disk with copies of what a script deleted. */
static bool check_room(const struct storing *storing, struct error *error)
{
    struct statvfs disk;
    int64_t needed = 0;
    list_each (delta, &storing->set->deltas)
        needed += delta->quiet || delta->partner ? 0 : delta->disk_size;
    if (fstatvfs(storing->writer.fd, &disk) < 0 || disk.f_blocks == 0)
        return true;
    int64_t room = (int64_t)(disk.f_bavail * disk.f_frsize);
    return needed <= room / 2 ||
           error_set(error,
                     "copies of the files that it replaces would take %s, and the state "
                     "folder's disk has %s free",
                     size_label(needed).text, size_label(room).text);
}

/* These come first, as their deltas already count them so. */
static bool store_git_contents(struct storing *storing, struct error *error)
{
    int contents = storing->baseline->git_changes->contents;
    OWNED_ENTRIES struct bundle_entries entries = {0};
    bool stored = bundle_list(contents, &entries, error);
    list_each (entry, &entries)
        stored = stored && bundle_add_from(&storing->writer, contents, entry, error);
    storing->count = (int64_t)entries.count;
    return stored;
}

static bool fill(struct storing *storing, struct error *error)
{
    bool stored = check_room(storing, error) &&
                  (!storing->set->git_folder || store_git_contents(storing, error));
    list_each (delta, &storing->set->deltas)
        stored = stored && store_after(storing, delta, error);
    list_each (delta, &storing->set->deltas)
        stored = stored && store_before(storing, delta, error);
    return stored && changeset_add_manifest(&storing->writer, storing->set, error) &&
           (fdatasync(storing->writer.fd) == 0 || error_system(error, "cannot sync"));
}

bool store_changeset(int folder, const char *id, const struct baseline *baseline,
                     struct changeset *set, struct error *error)
{
    OWNED_MEMORY char *name = text_format(CHANGESET_NAME, id);
    OWNED_MEMORY char *draft = text_format(UNFINISHED_PREFIX "%s", name);
    OWNED_FD int file = openat(folder, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return error_system(error, "cannot create held/%s", draft);
    struct storing storing = {baseline, set, {file, INT64_MAX}};
    bool stored = fill(&storing, error) &&
                  ((renameat(folder, draft, folder, name) == 0 && fsync(folder) == 0) ||
                   error_system(error, "cannot store held/%s", name));
    if (!stored)
        unlinkat(folder, draft, 0);
    return stored;
}
