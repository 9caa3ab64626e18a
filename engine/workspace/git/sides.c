/* Watching and reading both sides of a repository, and writing the draft's. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>

#include "engine/base/file.h"
#include "engine/workspace/git/repository.h"
#include "engine/workspace/node.h"
#include "engine/workspace/watcher.h"

enum { STATE_LIMIT = 512 << 20, READINGS = 3 };
enum { HOLDS_NO_STATE = 1 }; /* added to a watch's side */

static void mark(struct git_side *side)
{
    side->touched = side->stale = true;
}

/* `git status` writes the index, and leaves nothing by that. */
static void take_event(struct git_site *site, const struct inotify_event *event)
{
    intptr_t watched = u64_map_get(&site->watches, event->wd);
    struct git_side *side = (struct git_side *)(watched & ~HOLDS_NO_STATE);
    const char *name = event->len ? event->name : "";
    if (side && !(watched & HOLDS_NO_STATE)) {
        side->stale |= !text_ends(name, ".lock");
        side->touched |= text_index(WORDS("index", "index.lock"), name) < 0;
    } else if (side) {
        side->touched = true;
    }
    if (!(event->mask & IN_Q_OVERFLOW))
        return;
    list_each (repository, &site->repositories) {
        mark(&(*repository)->host);
        mark(&(*repository)->draft);
    }
}

void git_site_poll(struct git_site *site)
{
    _Alignas(struct inotify_event) char events[16 << 10];
    for (ssize_t size; (size = read(site->inotify, events, sizeof(events))) > 0;) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const struct inotify_event *)at;
            take_event(site, event);
            at += sizeof(*event) + event->len;
        }
    }
}

void git_site_note(struct git_site *site, struct strings *notes, const char *format, ...)
{
    char note[sizeof(struct error) + 512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof(note), format, arguments);
    va_end(arguments);
    if (!notes || map_get(&site->said, note))
        return;
    map_set(&site->said, note, site);
    strings_add(notes, note);
}

/* The folder of a worktree, from the top and with its last "/". The caller frees it. */
static char *worktree_of(const struct git_layout *layout, const char *key)
{
    size_t own = git_after_own(key) - key;
    list_each (worktree, &layout->worktrees) {
        if (strlen(worktree->own) == own && text_starts(key, worktree->own))
            return text_slice(worktree->link, path_name(worktree->link) - worktree->link);
    }
    return NULL;
}

char *git_side_file_of(const struct git_repository *repository, const char *key)
{
    OWNED_MEMORY char *worktree = worktree_of(&repository->host.layout, key);
    return worktree ? text_format("%s%s", worktree, strchr(git_after_own(key), '/') + 1) : NULL;
}

bool git_side_lacks_file(const struct git_repository *repository, const char *key)
{
    const struct git_site *site = repository->site;
    const char *inner = path_below(site->top, site->workspace);
    OWNED_MEMORY char *path = *inner || site->hidden.count ? git_side_file_of(repository, key)
                                                           : NULL;
    return path && ((*inner && !path_below(inner, path)) || path_set_holds(&site->hidden, path));
}

char *git_side_swap(const struct git_repository *repository, const char *path)
{
    const char *primary = repository->primary;
    const char *rest = git_after_own(path);
    bool swaps = *primary && (rest == path || text_starts(path, primary)) &&
                 git_belongs_to_worktree(rest);
    return text_format("%s%s", swaps && rest == path ? primary : "", swaps ? rest : path);
}

int git_side_open(const struct git_repository *repository, const struct git_side *side)
{
    struct error ignored;
    OWNED_NODE(node);
    if (side == &repository->host)
        return open(side->layout.folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (!node_find(repository->site->root, repository->path, &node, &ignored))
        return -1;
    errno = ENOENT;
    return tree_node_type(&node) == FILE_FOLDER ? node_open(&node) : -1;
}

struct git_side_reader {
    struct git_repository *repository;
    struct git_side *side;
    size_t room;
};

static void watch(const struct git_side_reader *reader, int folder, const char *name,
                  bool holds_state)
{
    struct git_site *site = reader->repository->site;
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", folder, name);
    int number = inotify_add_watch(site->inotify, path,
                                   IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ATTRIB |
                                       IN_CLOSE_WRITE | IN_DELETE_SELF | IN_MOVE_SELF | IN_ONLYDIR |
                                       IN_DONT_FOLLOW);
    if (number >= 0)
        u64_map_set(&site->watches, number,
                    (intptr_t)reader->side + (holds_state ? 0 : HOLDS_NO_STATE));
    reader->side->unwatched |= number < 0;
}

/* With `or_above`, also a folder on the way to one. */
static bool is_other_repository(const struct git_repository *repository, const char *below,
                                bool or_above)
{
    OWNED_MEMORY char *path = path_join(repository->path, below);
    list_each (other, &repository->site->repositories) {
        if (or_above ? path_below(path, (*other)->path) != NULL : text_equal(path, (*other)->path))
            return true;
    }
    return false;
}

/* All of the draft's side is watched, so that a clean can tell if there is anything to do. */
static enum tree_step enter_folder(const struct git_side_reader *reader,
                                   const struct tree_node *node)
{
    const char *path = node->path;
    const char *rest = git_after_own(path);
    bool is_draft = reader->side == &reader->repository->draft;
    bool holds_state = text_index(WORDS("info", "refs", "logs", "logs/refs", "worktrees", "objects",
                                        "objects/info", "objects/pack"),
                                  rest) >= 0 ||
                       git_kind_of_file(path) != GIT_KIND_FOREIGN;
    bool is_worktree = rest == path && text_starts(path, "worktrees/");
    if (is_draft ? strstr(path, "modules/") && is_other_repository(reader->repository, path, false)
                 : !is_worktree && (!holds_state || !git_layout_has(&reader->side->layout, path) ||
                                    text_equal(path, "logs/refs/remotes")))
        return TREE_SKIP;
    watch(reader, node->folder, node->name,
          !is_draft || !(path_below("objects", path) || path_below("lfs", path)));
    bool is_last = (text_starts(path, "objects/") && !text_equal(path, "objects/info")) ||
                   text_starts(path, "lfs/") || (!is_draft && text_equal(path, "hooks"));
    return is_last ? TREE_SKIP : TREE_CONTINUE;
}

static bool read_file(struct git_side_reader *reader, const struct tree_node *node,
                      const char *path, struct error *error)
{
    OWNED_FD int source = node_open(node);
    if (source < 0)
        return errno == ENOENT || error_system(error, "cannot open %.200s", node->path);
    struct git_file *file = git_files_add(&reader->side->files, path, "", 0);
    file->mode = node->status.st_mode & ACCESSPERMS;
    file->modified = node->status.st_mtim;
    if (!fd_read_all(source, reader->room, &file->content, error))
        return error_wrap(error, "%.200s", node->path);
    reader->room -= file->content.size;
    return true;
}

static enum tree_step read_node(void *context, const struct tree_node *node, struct error *error)
{
    struct git_side_reader *reader = context;
    enum file_type type = tree_node_type(node);
    if (type == FILE_FOLDER)
        return enter_folder(reader, node);
    bool is_draft = reader->side == &reader->repository->draft;
    OWNED_MEMORY char *path = is_draft ? git_side_swap(reader->repository, node->path)
                                       : text_copy(node->path);
    enum git_kind kind = git_kind_of_file(path);
    if (kind == GIT_KIND_FOREIGN ||
        !(git_layout_has(&reader->side->layout, path) ||
          text_index(WORDS("HEAD", "gitdir"), git_after_own(path)) >= 0))
        return TREE_CONTINUE;
    if (type == FILE_REGULAR)
        return read_file(reader, node, path, error) ? TREE_CONTINUE : TREE_FAIL;
    if (!is_draft)
        return TREE_CONTINUE;
    OWNED_MEMORY char *target = kind == GIT_KIND_SHOWN ? node_target(node) : NULL;
    if (!target) {
        error_format(error, "%.200s is not a regular file", node->path);
        return TREE_FAIL;
    }
    git_files_add(&reader->side->files, path, target, strlen(target))->mode = S_IFLNK;
    return TREE_CONTINUE;
}

static bool read_links(struct git_side_reader *reader, struct error *error)
{
    const struct git_site *site = reader->repository->site;
    bool is_draft = reader->side == &reader->repository->draft;
    OWNED_FD int top = is_draft ? -1 : node_open_top(site->top, error);
    list_each (worktree, &reader->side->layout.worktrees) {
        OWNED_MEMORY char *key = text_format(KEY_LINK "%s", worktree->link);
        OWNED_NODE(node);
        if (!node_find(is_draft ? site->root : top, worktree->link, &node, error) ||
            (tree_node_type(&node) == FILE_REGULAR && !read_file(reader, &node, key, error)))
            return false;
    }
    return true;
}

static bool read_files(struct git_repository *repository, struct git_side *side,
                       struct error *error)
{
    struct git_side_reader reader = {repository, side, STATE_LIMIT};
    OWNED_FD int folder = git_side_open(repository, side);
    OWNED_MEMORY char *head = text_format("%sHEAD", repository->primary);
    struct stat status;
    side->identity = folder >= 0 && fstat(folder, &status) == 0 ? fingerprint_inode(&status) : 0;
    side->exists = folder >= 0 || !tree_is_absent(errno);
    side->unwatched = folder >= 0 &&
                      watcher_is_shared(side == &repository->host ? side->layout.folder
                                                                  : repository->site->folder);
    if (folder < 0)
        return !side->exists || error_system(error, "cannot open it");
    watch(&reader, folder, ".", true);
    bool read = tree_walk(folder, read_node, NULL, &reader, error) && read_links(&reader, error);
    git_files_sort(&side->files);
    if (!read)
        return false;
    side->exists = git_files_find(&side->files, head) || git_files_find(&side->files, "config");
    return !side->exists || git_files_find(&side->files, head) || error_set(error, "HEAD is gone");
}

static bool read_state(struct git_repository *repository, struct git_side *side,
                       struct error *error)
{
    OWNED_GIT_FILES struct git_files settings = {0};
    bool is_draft = side == &repository->draft;
    if (!config_parse(git_files_content(&side->files, "config"), &settings, error))
        return false;
    side->layout.hash_size = config_hash_size(&settings);
    if (text_equal(config_get(&settings, "extensions.refstorage"), "reftable"))
        return error_set(error, "its refs are stored in a reftable");
    if (!git_state_read(&side->files, &side->layout, &side->state, error))
        return false;
    if (!is_draft)
        return git_offer(repository, error);
    git_state_screen(&side->state, &repository->base);
    git_state_add_settings(&side->state, &settings);
    return true;
}

/* A reading during which anything changed may have missed a ref that was being packed. */
bool git_side_refresh(struct git_repository *repository, struct git_side *side)
{
    struct error error;
    bool read = true;
    if (side->unwatched)
        mark(side);
    if (!side->stale)
        return false;
    for (int i = 0; i < READINGS && side->stale; i++) {
        side->stale = false;
        git_files_free(&side->files);
        read = read_files(repository, side, &error);
        git_site_poll(repository->site);
    }
    git_files_free(&side->state);
    side->fingerprint = 0;
    read = read && (!side->exists || read_state(repository, side, &error));
    text_replace(&side->failure, read ? NULL : error.text);
    return true;
}

void git_worktrees_free(struct git_worktrees *worktrees)
{
    list_each (worktree, worktrees) {
        free(worktree->link);
        free(worktree->own);
    }
    free(take(*worktrees).items);
}

void git_side_free(struct git_side *side)
{
    free(side->layout.folder);
    git_worktrees_free(&side->layout.worktrees);
    git_files_free(&side->files);
    git_files_free(&side->state);
    free(side->failure);
}

/* A root gate's scripts see their files as an ordinary user's. */
static uint32_t id_inside(uint32_t id)
{
    enum { ORDINARY_ID = 1000 };
    return geteuid() == 0 ? ORDINARY_ID : id;
}

static bool is_later(const uint32_t time[2], struct timespec than)
{
    return time[0] > than.tv_sec || (time[0] == than.tv_sec && time[1] >= than.tv_nsec);
}

/* The copy of a file that the host's index vouches for need not be hashed again. */
static void describe_copy(void *context, const char *own, const struct index_file_entry *like,
                          struct index_file_entry *entry)
{
    const struct git_repository *repository = context;
    OWNED_MEMORY char *index = text_format("%sindex", own);
    OWNED_MEMORY char *worktree = worktree_of(&repository->host.layout, index);
    struct stat original, copy;
    if (!worktree || entry->skipped || !like->status.modified[0] ||
        is_later(like->status.modified, git_files_find(&repository->host.files, index)->modified))
        return;
    OWNED_MEMORY char *path = text_format("%s/%s%s", repository->site->top, worktree, entry->path);
    if (lstat(path, &original) < 0 ||
        fstatat(repository->site->root, path_below(repository->site->top, path), &copy,
                AT_SYMLINK_NOFOLLOW) < 0)
        return;
    struct index_file_status was = index_file_status_of(&original);
    struct index_file_status is = index_file_status_of(&copy);
    was.device = like->status.device;
    if (memcmp(&was, &like->status, sizeof(was)) != 0 || is.size != was.size ||
        memcmp(is.modified, was.modified, sizeof(is.modified)) != 0)
        return;
    is.owner = id_inside(is.owner);
    is.group = id_inside(is.group);
    entry->status = is;
}

/* From the draft's root. The caller frees it. */
static char *place_of(const struct git_repository *repository, const char *name)
{
    if (text_starts(name, KEY_LINK))
        return text_copy(name + strlen(KEY_LINK));
    OWNED_MEMORY char *swapped = git_side_swap(repository, name);
    return path_join(repository->path, swapped);
}

static bool remove_path(int top, const char *path, struct error *error)
{
    OWNED_NODE(node);
    return node_find(top, path, &node, error) &&
           (node.folder < 0 || folder_remove(node.folder, node.name, error));
}

static bool remove_empty_folder(int top, const char *path)
{
    struct error ignored;
    OWNED_NODE(node);
    return node_find(top, path, &node, &ignored) &&
           unlinkat(node.folder, node.name, AT_REMOVEDIR) == 0;
}

bool git_site_remove(const struct git_site *site, const char *path, struct error *error)
{
    OWNED_MEMORY char *folder = path_join(site->top, path);
    if (!remove_path(site->root, path, error))
        return false;
    do
        *strrchr(folder, '/') = '\0';
    while (access(folder, F_OK) < 0 && path_below(site->top, folder) &&
           remove_empty_folder(site->root, path_below(site->top, folder)));
    return true;
}

/* Git takes a rebase to be under way while its folder exists, so emptied folders go. */
static bool remove_file(const struct git_repository *repository, const char *name,
                        struct error *error)
{
    OWNED_MEMORY char *path = place_of(repository, name);
    const char *rest = git_after_own(name);
    if (text_starts(name, KEY_LINK))
        return git_site_remove(repository->site, path, error);
    if (rest > name && text_equal(rest, "HEAD") &&
        !text_equal(path + strlen(repository->path), "/HEAD"))
        *strrchr(path, '/') = '\0';
    if (!remove_path(repository->site->root, path, error))
        return false;
    const char *below;
    do {
        *strrchr(path, '/') = '\0';
        below = path_below(repository->path, path);
    } while (*below && fnmatch("@(refs/*|hooks|info)", below, FNM_PATHNAME | FNM_EXTMATCH) != 0 &&
             remove_empty_folder(repository->site->root, path));
    return true;
}

static bool check_unlocked(const struct git_repository *repository, const struct git_files *writes,
                           struct error *error)
{
    list_each (file, writes) {
        OWNED_MEMORY char *path = place_of(repository, file->path);
        OWNED_MEMORY char *lock = text_format("%s.lock", path);
        OWNED_NODE(node);
        if (node_find(repository->site->root, lock, &node, error) &&
            tree_node_type(&node) != FILE_NONE) {
            errno = EBUSY;
            return error_system(error, "%s exists", lock);
        }
    }
    git_site_poll(repository->site);
    errno = EBUSY;
    return !repository->draft.stale || error_system(error, "Git is at work");
}

static bool write_files(struct git_repository *repository, const struct git_files *writes,
                        struct error *error)
{
    bool written = true;
    repository->draft.stale = true;
    list_each (file, writes) {
        if (file->mode == GIT_FILE_GONE)
            written = written && remove_file(repository, file->path, error);
    }
    list_each (file, writes) {
        OWNED_MEMORY char *path = place_of(repository, file->path);
        if (file->mode != GIT_FILE_GONE)
            written = written && git_file_put(repository->site->root, path, file, error);
    }
    return written;
}

static void adopt_links(struct git_worktrees *worktrees, const struct git_files *changes)
{
    list_each (change, changes) {
        if (!text_starts(change->path, KEY_LINK))
            continue;
        const char *link = change->path + strlen(KEY_LINK);
        struct git_worktrees old = take(*worktrees);
        list_each (worktree, &old) {
            if (!text_equal(worktree->link, link))
                *list_add(worktrees) = take(*worktree);
        }
        git_worktrees_free(&old);
        if (change->mode != GIT_FILE_GONE)
            *list_add(worktrees) = (struct git_worktree){text_copy(link),
                                                         text_copy(change->content.data)};
    }
}

static bool make_changes(struct git_repository *repository, const struct git_files *changes,
                         struct git_files *files, struct error *error)
{
    struct git_index_model model = {&repository->host.files, describe_copy, repository};
    return git_state_write(files, &repository->draft.layout, changes, &model, error);
}

bool git_side_change_draft(struct git_repository *repository, const struct git_files *changes,
                           struct error *error)
{
    OWNED_GIT_FILES struct git_files files = {0};
    OWNED_GIT_FILES struct git_files writes = {0};
    git_files_copy(&files, &repository->draft.files);
    if (!make_changes(repository, changes, &files, error))
        return false;
    git_files_difference(&repository->draft.files, &files, &writes);
    if (!check_unlocked(repository, &writes, error) || !write_files(repository, &writes, error))
        return false;
    adopt_links(&repository->draft.layout.worktrees, changes);
    return true;
}

static enum tree_step wipe_node(void *context, const struct tree_node *node, struct error *error)
{
    if (tree_node_type(node) == FILE_FOLDER) {
        if (text_index(WORDS("objects", "lfs"), node->path) >= 0 ||
            is_other_repository(context, node->path, false))
            return TREE_SKIP;
        if (is_other_repository(context, node->path, true))
            return TREE_CONTINUE;
    }
    return folder_remove(node->folder, node->name, error) ? TREE_SKIP : TREE_FAIL;
}

static bool make_skeleton(struct git_repository *repository, struct error *error)
{
    OWNED_FD int old = git_side_open(repository, &repository->draft);
    int root = repository->site->root;
    bool made = old >= 0 && fchmod(old, 0755) == 0
                    ? tree_walk(old, wipe_node, NULL, repository, error)
                    : remove_path(root, repository->path, error);
    for (const char *const *below =
             WORDS("objects/info", "objects/pack", "refs/heads", "refs/tags", "hooks", "info");
         made && *below; below++) {
        const char *name;
        OWNED_MEMORY char *path = text_format("%s/%s/-", repository->path, *below);
        OWNED_FD int folder = tree_open_parent(root, path, true, &name, error);
        made = folder >= 0;
    }
    return made;
}

/* The draft's index is the start of the new one, for what it knows of the draft's files. */
bool git_side_rewrite_draft(struct git_repository *repository, struct error *error)
{
    struct git_side *draft = &repository->draft;
    OWNED_GIT_FILES struct git_files files = {0};
    OWNED_GIT_FILES struct git_files state = {0};
    OWNED_GIT_FILES struct git_files changes = {0};
    bool is_usable = !draft->failure &&
                     draft->layout.hash_size == repository->host.layout.hash_size;
    list_each (file, &draft->files) {
        if (is_usable && text_equal(git_after_own(file->path), "index") &&
            git_layout_has(&repository->host.layout, file->path))
            *list_add(&files) = (struct git_file){text_copy(file->path), take(file->content),
                                                  .modified = file->modified};
    }
    bool written = true;
    list_each (worktree, &draft->layout.worktrees) {
        if (!text_equal(worktree->link, repository->path))
            written = written && git_site_remove(repository->site, worktree->link, error);
    }
    git_worktrees_free(&draft->layout.worktrees);
    draft->layout.hash_size = repository->host.layout.hash_size;
    draft->stale = true;
    if (!written || !git_state_read(&files, &repository->host.layout, &state, error))
        return false;
    git_files_remove(&state, "link");
    git_files_difference(&state, &repository->host.state, &changes);
    adopt_links(&draft->layout.worktrees, &changes);
    return make_changes(repository, &changes, &files, error) && make_skeleton(repository, error) &&
           write_files(repository, &files, error);
}
