#include "engine/workspace/secrets/secret_scan.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "engine/base/glob.h"
#include "engine/base/path.h"
#include "engine/workspace/node.h"

/* One walk, of the whole tree or of what an event names. */
struct secret_pass {
    char *prefix; /* NULL for the whole tree */
    bool is_second;
    struct tree_walk *walk;
    struct {
        enum secret_zone *items;
        size_t count;
    } zones; /* of the folders that the walk is in */
};

static void end_pass(struct secret_scan *scan)
{
    OWNED_MEMORY struct secret_pass *pass = take(scan->pass);
    if (!pass)
        return;
    tree_walk_free(pass->walk);
    free(pass->prefix);
    free(pass->zones.items);
}

static void begin_pass(struct secret_scan *scan, const char *prefix, enum secret_zone above)
{
    end_pass(scan);
    scan->pass = NEW(struct secret_pass);
    scan->pass->prefix = text_copy(prefix);
    *list_add(&scan->pass->zones) = above;
}

static void forget_paths(struct secret_scan *scan)
{
    strings_free(&scan->hidden);
    strings_free(&scan->read_only);
    strings_free(&scan->foreign);
}

void secret_scan_free(struct secret_scan *scan)
{
    forget_paths(scan);
    end_pass(scan);
    mounts_free(&scan->mounts);
    strings_free(&scan->maybe_links);
    strings_free(&scan->exposed);
    strings_free(&scan->aliased);
    u64_map_free(&scan->inodes);
    free(take(scan->unwatchable));
}

/* Package stores link all empty files together. */
static bool can_leak(const struct tree_node *node)
{
    return S_ISREG(node->status.st_mode) && node->status.st_size > 0;
}

static void note_alias(struct secret_scan *scan, const char *real)
{
    const char *path = path_below(scan->settings->path, real);
    if (!path || !*path || path_set_holds(&scan->aliased, path))
        return;
    path_set_add(&scan->aliased, path);
    scan->stale = true;
}

/* Where .env is a link to config/production, the secret is the latter. */
static void note_target(struct secret_scan *scan, const struct tree_node *link)
{
    OWNED_MEMORY char *path = path_join(scan->settings->path, link->path);
    OWNED_MEMORY char *real = realpath(path, NULL);
    if (real && real[1] && !path_below(real, path) && !secrets_is_template(real))
        note_alias(scan, real);
}

static void note_second_mounts(struct secret_scan *scan, const char *secret)
{
    OWNED_MEMORY char *path = path_join(scan->settings->path, secret);
    OWNED_STRINGS struct strings others = {0};
    aliases_add_paths(&scan->mounts, path, &others);
    list_each (other, &others)
        note_alias(scan, *other);
}

/* Programs keep their credentials in the home folder's dot files, under any name. */
static void note_mounts_from_home(struct secret_scan *scan)
{
    OWNED_MEMORY char *home = realpath(path_home(), NULL);
    OWNED_ALIASES struct aliases aliases = {0};
    if (home && home[1])
        aliases_find(&scan->mounts, home, &aliases);
    list_each (alias, &aliases) {
        struct tree_node node = {AT_FDCWD, alias->path, path_below(home, alias->original)};
        if (path_below(scan->settings->path, alias->original) ||
            !path_below(scan->settings->path, alias->path) || lstat(alias->path, &node.status) < 0)
            continue;
        struct secret_candidate candidate = secrets_candidate(&node);
        if (!*node.path || *node.path == '.' ||
            secrets_judge_alone(&(struct workspace_settings){0}, &candidate) >= ZONE_HIDDEN)
            note_alias(scan, alias->path);
    }
}

/* A secret path had content. It is reported as the hidden path that it lies in. */
static void note_exposed(struct secret_scan *scan, const char *path)
{
    const struct strings *hidden = &scan->hidden;
    size_t at = path_position(hidden->items, hidden->count, sizeof(char *), path);
    bool lies_in_one = at > 0 && path_below(hidden->items[at - 1], path);
    path_set_add(&scan->exposed, lies_in_one ? hidden->items[at - 1] : path);
}

/* Only content is a secret. A folder that is not entered may hold some. */
static void note_secret(struct secret_scan *scan, const struct tree_node *node, bool is_entered)
{
    if (scan->mounts.count > 0 && !path_set_holds(&scan->hidden, node->path))
        note_second_mounts(scan, node->path);
    path_set_add(&scan->hidden, node->path);
    if (S_ISDIR(node->status.st_mode) ? !is_entered : node->status.st_size > 0)
        note_exposed(scan, node->path);
    /* A hook that is a link to one of the project's scripts makes no secret of that. */
    if (S_ISLNK(node->status.st_mode) &&
        !globs_match(&(struct strings){(char *[]){"**/.git/**/hooks"}, 1}, node->path))
        note_target(scan, node);
    if (can_leak(node)) {
        u64_map_set(&scan->inodes, fingerprint_inode(&node->status), 1);
        scan->stale |= node->status.st_nlink > 1;
    }
}

/* Between whole walks a known inode may since have gone to another file. */
static bool is_other_name(struct secret_scan *scan, const struct tree_node *node)
{
    if (path_set_holds(&scan->aliased, node->path))
        return true;
    bool linked = can_leak(node) && node->status.st_nlink > 1 &&
                  u64_map_get(&scan->inodes, fingerprint_inode(&node->status));
    scan->stale |= linked && scan->pass->prefix;
    return linked && !scan->pass->prefix;
}

static enum secret_zone judge(struct secret_scan *scan, const struct tree_node *node,
                              enum secret_zone above)
{
    struct secret_candidate candidate = secrets_candidate(node);
    enum secret_zone zone = secrets_judge(scan->settings, above, &candidate);
    bool exposed = zone < ZONE_HIDDEN && zone != ZONE_SHOWN && is_other_name(scan, node);
    return exposed ? ZONE_HIDDEN : zone;
}

static bool is_foreign(const struct secret_scan *scan, const struct tree_node *node)
{
    return node->status.st_uid != scan->top_status.st_uid ||
           node->status.st_gid != scan->top_status.st_gid;
}

static void watch(struct secret_scan *scan, const struct tree_node *folder, enum secret_zone zone)
{
    struct error error;
    if (scan->watcher && !scan->unwatchable && !watcher_add(scan->watcher, folder, zone, &error))
        scan->unwatchable = text_copy(error.text);
}

/* Git's object stores are large, and git-annex and LFS link working files to them. */
static bool is_object_store(const struct tree_node *node)
{
    return text_equal(node->name, "objects") &&
           (path_below(".git", node->path) || strstr(node->path, "/.git/"));
}

/* Hidden folders are entered too, for the inodes in them. */
static enum tree_step examine(struct secret_scan *scan, const struct tree_node *node)
{
    enum secret_zone above = scan->pass->zones.items[scan->pass->zones.count - 1];
    bool folder = S_ISDIR(node->status.st_mode);
    /* A script could open by name what we cannot list. */
    bool closed = folder && !node_allows(node, R_OK | X_OK);
    enum secret_zone zone = closed ? ZONE_HIDDEN : judge(scan, node, above);
    bool is_entered = folder && !closed && above != ZONE_CONCEALED && !is_object_store(node);
    if (zone >= ZONE_HIDDEN)
        note_secret(scan, node, is_entered);
    else if (secrets_read_only(node->path))
        path_set_add(&scan->read_only, node->path);
    if (zone < ZONE_HIDDEN && is_foreign(scan, node))
        path_set_add(&scan->foreign, node->path);
    if (scan->snapshot)
        u64_map_set(scan->snapshot, fingerprint_path(node->path),
                    (int64_t)fingerprint_status(&node->status));
    if (scan->listener)
        scan->listener->on_node(scan->listener->context, node, zone);
    if (!is_entered)
        return TREE_SKIP;
    if (zone != ZONE_CONCEALED)
        watch(scan, node, zone);
    *list_add(&scan->pass->zones) = zone;
    return TREE_CONTINUE;
}

static enum tree_step enter(void *context, const struct tree_node *found,
                            UNUSED struct error *error)
{
    struct secret_scan *scan = context;
    OWNED_MEMORY char *path = scan->pass->prefix ? path_join(scan->pass->prefix, found->path)
                                                 : NULL;
    struct tree_node node = *found;
    node.path = path ? path : found->path;
    return text_starts(node.name, STAGED_PREFIX) ? TREE_SKIP : examine(scan, &node);
}

static enum tree_step leave(void *context, UNUSED const struct tree_node *node,
                            UNUSED struct error *error)
{
    ((struct secret_scan *)context)->pass->zones.count--;
    return TREE_CONTINUE;
}

static bool begin_whole(struct secret_scan *scan, bool is_second, struct error *error)
{
    begin_pass(scan, NULL, ZONE_OPEN);
    struct tree_node top = {scan->top, ".", ""};
    scan->pass->is_second = is_second;
    if (fstat(scan->top, &top.status) < 0)
        return error_system(error, "cannot examine it");
    scan->top_status = top.status;
    forget_paths(scan);
    if (scan->listener)
        scan->listener->on_walk(scan->listener->context, false);
    watch(scan, &top, ZONE_OPEN);
    return (scan->pass->walk = tree_walk_begin(scan->top, enter, leave, scan, error)) != NULL;
}

static bool give_up(struct secret_scan *scan)
{
    end_pass(scan);
    scan->stale = true;
    return false;
}

bool secret_scan_begin(struct secret_scan *scan, struct error *error)
{
    strings_free(&scan->aliased);
    u64_map_free(&scan->inodes);
    mounts_free(&scan->mounts);
    if (!mounts_read(&scan->mounts, error))
        return give_up(scan);
    if (mounts_any_below(&scan->mounts, scan->settings->path))
        note_mounts_from_home(scan);
    else
        mounts_free(&scan->mounts);
    scan->stale = false;
    return begin_whole(scan, false, error) || give_up(scan);
}

/* A secret's other names may come before it, so finding that it has some takes a second walk. */
bool secret_scan_step(struct secret_scan *scan, struct error *error)
{
    struct secret_pass *pass = scan->pass;
    bool whole = !pass->prefix;
    if (!tree_walk_is_over(pass->walk))
        return tree_walk_step(pass->walk, error) || give_up(scan) || !whole;
    if (whole && scan->stale && !pass->is_second)
        return begin_whole(scan, true, error) || give_up(scan);
    scan->stale &= !whole;
    if (whole && scan->listener)
        scan->listener->on_walk(scan->listener->context, true);
    end_pass(scan);
    return true;
}

bool secret_scan_all(struct secret_scan *scan, struct error *error)
{
    bool going = secret_scan_begin(scan, error);
    while (going && scan->pass)
        going = secret_scan_step(scan, error);
    return going;
}

/*
 * A secret that came and went may still have been read, so the events must tell if it had content.
 * A file that is made and removed without a writer closing it was a link.
 */
static void note_transient(struct secret_scan *scan, const struct file_event *event, bool is_gone)
{
    struct secret_candidate candidate = {event->path,
                                         event->is_folder ? FILE_FOLDER : FILE_REGULAR};
    bool was_link = event->kind == EDIT_REMOVED && path_set_holds(&scan->maybe_links, event->path);
    bool was_filled = (event->content == CONTENT_WRITTEN && !event->is_folder) ||
                      (event->content == CONTENT_MOVED_IN && is_gone);
    bool may_be_link = event->content == CONTENT_CREATED && !event->is_folder && is_gone;
    if (was_link)
        path_set_remove(&scan->maybe_links, event->path);
    if ((was_link || was_filled || may_be_link) &&
        secrets_judge(scan->settings, event->above, &candidate) >= ZONE_HIDDEN) {
        if (may_be_link)
            path_set_add(&scan->maybe_links, event->path);
        else
            note_exposed(scan, event->path);
    }
}

/* A folder that was visible and still is needs no walk for its new time or mode. */
static bool stays_ordinary(const struct secret_scan *scan, const struct tree_node *folder)
{
    return !path_set_holds(&scan->hidden, folder->path) && node_allows(folder, R_OK | X_OK) &&
           path_set_holds(&scan->foreign, folder->path) == is_foreign(scan, folder);
}

static bool look_again(struct secret_scan *scan, const struct file_event *event,
                       struct error *error)
{
    OWNED_NODE(node);
    if (!node_find(scan->top, event->path, &node, error))
        return false;
    if (event->is_folder && event->kind == EDIT_MODIFIED && stays_ordinary(scan, &node))
        return true;
    path_set_remove(&scan->hidden, event->path);
    path_set_remove(&scan->read_only, event->path);
    path_set_remove(&scan->foreign, event->path);
    enum file_type type = tree_node_type(&node);
    begin_pass(scan, event->path, event->above);
    bool is_entered = type != FILE_NONE && examine(scan, &node) != TREE_SKIP;
    if (type != FILE_REGULAR || node.status.st_size == 0)
        note_transient(scan, event, type == FILE_NONE);
    OWNED_FD int folder = is_entered ? node_open(&node) : -1;
    if (folder >= 0)
        return (scan->pass->walk = tree_walk_begin(folder, enter, leave, scan, error)) != NULL;
    bool is_complete = !is_entered || tree_is_absent(errno);
    end_pass(scan);
    return is_complete;
}

void secret_scan_event(struct secret_scan *scan, const struct file_event *event)
{
    if (scan->listener)
        scan->listener->on_event(scan->listener->context, event);
    if (event->content == CONTENT_CLOSED) {
        path_set_remove(&scan->maybe_links, event->path);
        return;
    }
    struct error ignored;
    bool rezones = event->kind != EDIT_MODIFIED && secrets_rezones(event->path);
    bool unlinks = event->kind == EDIT_REMOVED && event->above < ZONE_HIDDEN &&
                   scan->aliased.count > 0 && path_set_holds(&scan->hidden, event->path);
    scan->stale |= rezones || unlinks;
    if (!look_again(scan, event, &ignored))
        give_up(scan);
}
