#include "engine/workspace/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/param.h>

#include "engine/base/file.h"
#include "engine/base/glob.h"
#include "engine/workspace/changes/changeset.h"
#include "engine/workspace/changes/content.h"
#include "engine/workspace/node.h"

#define SCRATCH_FOLDER "scratch"
/* At least as many bytes as the layer holds; it is measured only when that passes the limit. */
#define ESTIMATE "at-most"

enum { SMALLEST_FILE = 4096 };

struct opened {
    const struct scratch_layer *scratch;
    int folder; /* locked */
    int layer;
    int workspace;
};

#define OWNED_OPENED(name) OWNED(opened_close) struct opened name = {NULL, -1, -1, -1}

static void opened_close(struct opened *opened)
{
    fd_close(&opened->workspace);
    fd_close(&opened->layer);
    fd_close(&opened->folder);
}

static bool open_layer(int state_folder, struct opened *opened, struct error *error)
{
    opened->folder = folder_ensure(state_folder, SCRATCH_FOLDER, 0700, error);
    if (opened->folder >= 0 && TEMP_FAILURE_RETRY(flock(opened->folder, LOCK_EX)) < 0)
        return error_system(error, "cannot lock the scratch layer");
    opened->layer = opened->folder < 0 ? -1
                                       : folder_ensure(state_folder, SCRATCH_LAYER, 0755, error);
    return opened->layer >= 0;
}

static bool open_all(const struct scratch_layer *scratch, struct opened *opened,
                     struct error *error)
{
    opened->scratch = scratch;
    opened->workspace = open(scratch->workspace, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return opened->workspace >= 0 ? open_layer(scratch->state_folder, opened, error)
                                  : error_system(error, "cannot open %s", scratch->workspace);
}

static bool is_scratch(const struct opened *opened, const char *path)
{
    return globs_match(opened->scratch->globs, path) && !path_below(GIT_NAME, path);
}

/* An overlay shows a folder with the mode that its top layer has, and hides a file below it. */
static enum tree_step align(void *context, const struct tree_node *node, struct error *error)
{
    const struct opened *opened = context;
    OWNED_NODE(real);
    if (is_scratch(opened, node->path))
        return TREE_SKIP;
    if (!node_find(opened->workspace, node->path, &real, error))
        return TREE_FAIL;
    if (tree_node_type(node) != FILE_FOLDER ||
        (tree_node_type(&real) != FILE_FOLDER && tree_node_type(&real) != FILE_NONE))
        return folder_remove(node->folder, node->name, error) ? TREE_SKIP : TREE_FAIL;
    mode_t mode = real.status.st_mode ? real.status.st_mode : node->status.st_mode;
    return mode == node->status.st_mode ||
                   fchmodat(node->folder, node->name, mode & ALLPERMS, 0) == 0 ||
                   error_system(error, "cannot set the mode of %s", node->path)
               ? TREE_CONTINUE
               : TREE_FAIL;
}

static enum tree_step remove_if_empty(UNUSED void *context, const struct tree_node *node,
                                      UNUSED struct error *error)
{
    unlinkat(node->folder, node->name, AT_REMOVEDIR);
    return TREE_CONTINUE;
}

bool scratch_prepare(const struct scratch_layer *scratch, struct error *error)
{
    OWNED_OPENED(opened);
    return open_all(scratch, &opened, error) &&
           tree_walk(opened.layer, align, remove_if_empty, &opened, error);
}

static bool add_whiteout(int folder, const char *name, struct error *error)
{
    return mknodat(folder, name, S_IFCHR, 0) == 0 || error_system(error, "cannot hide a file");
}

/* Makes a new folder start empty, where the workspace has one of its own there. */
static bool blank_out(const struct tree_node *node, const struct tree_node *real,
                      struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int theirs = tree_node_type(real) == FILE_FOLDER ? node_open(real) : -1;
    OWNED_FD int ours = theirs < 0 ? -1 : openat(node->folder, node->name, O_PATH | O_CLOEXEC);
    bool blank = ours < 0 || folder_list(theirs, &names, error);
    list_each (name, &names)
        blank = blank && add_whiteout(ours, *name, error);
    return blank;
}

/* The layer's folders stay open to their owner, so that later runs can be added. */
static bool put_folder(const struct delta *delta, const struct tree_node *node, bool fresh,
                       const struct tree_node *real, struct error *error)
{
    bool exists = tree_node_type(node) == FILE_FOLDER && !delta->cleared;
    mode_t mode = delta->written ? mode_without_set_id(delta->written->mode) | S_IRWXU : 0755;
    if ((!exists && mkdirat(node->folder, node->name, S_IRWXU) < 0) ||
        fchmodat(node->folder, node->name, mode, 0) < 0)
        return error_system(error, "cannot make it");
    return !fresh || blank_out(node, real, error);
}

static bool put_file(int bundle, const struct bundle_entry *entry, const struct tree_node *node,
                     struct error *error)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, entry->modified};
    OWNED_FD int file = openat(node->folder, node->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                               0600);
    if (file < 0)
        return error_system(error, "cannot create it");
    bool written = bundle_extract(bundle, entry, file, error) &&
                   ((fchmod(file, mode_without_set_id(entry->mode) | S_IRUSR) == 0 &&
                     futimens(file, times) == 0) ||
                    error_system(error, "cannot set its mode and time"));
    if (!written)
        unlinkat(node->folder, node->name, 0);
    return written;
}

/* Outside the globs, only removals count, and the folders that lead to scratch. */
static bool put(const struct opened *opened, int bundle, const struct delta *delta,
                struct error *error)
{
    OWNED_NODE(node);
    OWNED_NODE(real);
    enum file_type type = delta->after.state.type;
    bool ours = is_scratch(opened, delta->path);
    if (!node_find(opened->layer, delta->path, &node, error) ||
        !node_find(opened->workspace, delta->path, &real, error))
        return false;
    bool was_there = tree_node_type(&node) != FILE_NONE;
    bool replaces = delta->cleared || (was_there && tree_node_type(&node) != FILE_FOLDER);
    if (was_there && replaces && !folder_remove(node.folder, node.name, error))
        return false;
    if (delta->ignored || type == FILE_SPECIAL)
        return true;
    if (type == FILE_FOLDER)
        return put_folder(delta, &node, ours && replaces, &real, error);
    if (type == FILE_REGULAR)
        return put_file(bundle, delta->written, &node, error);
    if (type == FILE_SYMLINK)
        return symlinkat(delta->written->target, node.folder, node.name) == 0 ||
               error_system(error, "cannot create it");
    return tree_node_type(&real) == FILE_NONE || add_whiteout(node.folder, node.name, error);
}

/* Marks as ignored the deltas that add nothing to the layer, and returns the size of the rest. */
static int64_t choose(const struct opened *opened, struct changeset *run)
{
    const struct bundle_entry *last = &run->entries.items[run->entries.count - 1];
    int64_t size = 0;
    list_each (delta, &run->deltas) {
        delta->ignored = !is_scratch(opened, delta->path);
        for (struct delta *above = delta->parent; !delta->ignored && above && above->ignored;
             above = above->parent)
            above->ignored = false;
        const struct bundle_entry *entry = delta->written;
        if (delta->ignored || !entry || entry->type == FILE_NONE)
            continue;
        int64_t end = entry < last ? entry[1].data_offset : lseek(run->bundle, 0, SEEK_END);
        size += roundup(MAX(MIN(entry->size, end - entry->data_offset), 1), SMALLEST_FILE);
    }
    return size;
}

struct measuring {
    const struct deltas *deltas;
    int64_t size;
};

/* What the run replaces or removes does not count. */
static enum tree_step measure(void *context, const struct tree_node *node,
                              UNUSED struct error *error)
{
    struct measuring *measuring = context;
    const struct delta *delta = deltas_find(measuring->deltas, node->path);
    if (delta && delta->cleared)
        return TREE_SKIP;
    measuring->size += MAX(node->status.st_blocks * S_BLKSIZE, SMALLEST_FILE);
    return TREE_CONTINUE;
}

static bool claim_room(const struct opened *opened, const struct deltas *deltas, int64_t size,
                       struct error *error)
{
    OWNED_FD int file = openat(opened->folder, ESTIMATE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct measuring measuring = {deltas};
    int64_t limit = opened->scratch->limit;
    int64_t estimate;
    if (pread(file, &estimate, sizeof(estimate), 0) != sizeof(estimate) ||
        estimate > limit - size) {
        if (!tree_walk(opened->layer, measure, NULL, &measuring, error))
            return false;
        estimate = measuring.size;
    }
    estimate += size;
    if (estimate <= limit)
        return pwrite(file, &estimate, sizeof(estimate), 0) == sizeof(estimate) ||
               error_system(error, "cannot note its size");
    error_format(error,
                 "it would take %s, and --scratch-size is %s; remove some of it, or ask the "
                 "operator to run `signoff reset`",
                 size_label(estimate).text, size_label(limit).text);
    error->number = EFBIG;
    return false;
}

bool scratch_absorb(const struct scratch_layer *scratch, int written, struct error *error)
{
    OWNED_OPENED(opened);
    OWNED_CHANGESET(run);
    if (!changeset_from_bundle(written, &run, error) || !open_all(scratch, &opened, error))
        return false;
    int64_t size = run.entries.count ? choose(&opened, &run) : 0;
    if (size > 0 && !claim_room(&opened, &run.deltas, size, error))
        return false;
    list_each (delta, &run.deltas) {
        if ((!delta->ignored || delta->cleared) && !put(&opened, written, delta, error))
            return error_wrap(error, "%s", delta->path);
    }
    return true;
}

/* The layer's own folder stays, since a run may be about to use it. */
bool scratch_reset(int state_folder, struct error *error)
{
    OWNED_OPENED(opened);
    OWNED_STRINGS struct strings names = {0};
    bool emptied = open_layer(state_folder, &opened, error) &&
                   folder_list(opened.layer, &names, error);
    list_each (name, &names)
        emptied = emptied && folder_remove(opened.layer, *name, error);
    return emptied && folder_remove(opened.folder, ESTIMATE, error);
}
