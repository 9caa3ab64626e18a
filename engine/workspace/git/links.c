#include "engine/workspace/git/links.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/changes/changeset.h"
#include "engine/workspace/git/locate.h"
#include "engine/workspace/node.h"

/* Without a `.git`, Git would go on up and act on the outer repository. This stops it. */
#define BLOCKER "gitdir: signoff-cannot-give-scripts-this-repository\n"

enum { REPOSITORIES_LIMIT = 1000 };

static struct git_repository *find_by_host(const struct git_site *site, const char *folder)
{
    list_each (repository, &site->repositories) {
        if (text_equal((*repository)->host.layout.folder, folder))
            return *repository;
    }
    return NULL;
}

static struct git_repository *find_by_path(const struct git_site *site, const char *path)
{
    list_each (repository, &site->repositories) {
        if (text_equal((*repository)->path, path))
            return *repository;
    }
    return NULL;
}

/* The innermost repository that holds a folder of either side, and the rest of its path. */
static struct git_repository *find_holder(const struct git_site *site, bool on_host,
                                          const char *folder, const char **rest)
{
    struct git_repository *holder = NULL;
    list_each (repository, &site->repositories) {
        const char *below = path_below(
            on_host ? (*repository)->host.layout.folder : (*repository)->path, folder);
        if (below && (!holder || below > *rest)) {
            holder = *repository;
            *rest = below;
        }
    }
    return holder;
}

static struct git_repository *add_repository(struct git_site *site, const char *path,
                                             const char *host, const char *primary)
{
    if (site->repositories.count >= REPOSITORIES_LIMIT || find_by_path(site, path) ||
        find_by_host(site, host))
        return NULL;
    return git_repository_open(site, path, host, primary);
}

static struct git_repository *add_module(struct git_repository *holder, bool on_host,
                                         const char *rest)
{
    OWNED_MEMORY char *swapped = git_side_swap(holder, rest);
    OWNED_MEMORY char *path = path_join(holder->path, on_host ? swapped : rest);
    OWNED_MEMORY char *host = path_join(holder->host.layout.folder, on_host ? rest : swapped);
    if (!text_starts(git_after_own(rest), "modules/"))
        return NULL;
    struct git_repository *module = add_repository(holder->site, path, host, "");
    if (module) {
        module->is_module = true;
        module->trusted = holder->trusted;
    }
    return module;
}

/* One resolving of all links. */
struct git_resolver {
    struct git_links *links;
    struct strings *notes;
    struct git_files
        found[2]; /* for the host and the draft: each link, with its OWN and repository */
};

static void add_found(struct git_files *found, const char *link,
                      const struct git_repository *repository, const char *own)
{
    git_files_set(found, link, own, strlen(own))->mode = (intptr_t)repository;
}

/*
 * A `.git` in the workspace may have come with a download, and name any folder. So it leads outside
 * only to a worktree's record that names it in turn. The one at the top is the operator's choice.
 */
static struct git_repository *resolve_on_host(struct git_links *links, const char *link,
                                              const struct git_location *location)
{
    struct git_site *site = links->site;
    const char *rest;
    bool is_top = text_equal(link, GIT_NAME);
    struct git_repository *holder = find_holder(site, true, location->common, &rest);
    if (holder && !*rest)
        return *location->own ||
                       (!*holder->primary && (holder->is_module || text_equal(link, holder->path)))
                   ? holder
                   : NULL;
    if (holder)
        return add_module(holder, true, rest);
    const char *inside = path_below(site->workspace, location->common)
                             ? path_below(site->top, location->common)
                             : NULL;
    if (inside ? !git_files_find(&links->met, inside) : !is_top && !location->points_back)
        return NULL;
    struct git_repository *repository = add_repository(site, inside ?: link, location->common,
                                                       inside ? "" : location->own);
    if (repository)
        repository->trusted = is_top;
    return repository;
}

static char *read_link(int root, const char *link)
{
    struct error ignored;
    OWNED_NODE(node);
    OWNED_BUFFER struct buffer text = {0};
    OWNED_FD int file = node_find(root, link, &node, &ignored) &&
                                tree_node_type(&node) == FILE_REGULAR
                            ? node_open(&node)
                            : -1;
    return file >= 0 && fd_read_all(file, PATH_MAX, &text, &ignored) ? buffer_take(&text) : NULL;
}

static enum file_type type_in_draft(const struct git_site *site, const char *link)
{
    struct error ignored;
    OWNED_NODE(node);
    return node_find(site->root, link, &node, &ignored) ? tree_node_type(&node) : FILE_NONE;
}

static void block(struct git_links *links, const char *link, const char *why, struct strings *notes)
{
    struct error ignored;
    OWNED_NODE(node);
    if (!strings_contain(&links->blocked, link))
        strings_add(&links->blocked, link);
    if (node_find(links->site->root, link, &node, &ignored) && node.folder >= 0 &&
        tree_node_type(&node) == FILE_NONE)
        git_text_put(links->site->root, link, BLOCKER, &ignored);
    git_site_note(links->site, notes, "Git cannot be used with %.200s: %s.", link, why);
}

static void meet_on_host(struct git_resolver *resolver, const char *link)
{
    struct git_links *links = resolver->links;
    OWNED_MEMORY char *path = path_join(links->site->top, link);
    OWNED_MEMORY char *folder = path_parent(path);
    OWNED_MEMORY char *real = realpath(folder, NULL);
    OWNED_GIT_LOCATION struct git_location location = {0};
    if (!text_equal(real, folder) || !git_locate(path, &location))
        return;
    const struct git_repository *repository = resolve_on_host(links, link, &location);
    if (repository)
        add_found(&resolver->found[0], link, repository, location.own);
    if (repository && repository->host.failure && !repository->draft.exists)
        block(links, link, repository->host.failure, NULL);
    else if (!repository)
        block(links, link,
              "it leads to a repository elsewhere, or to one that scripts could edit as files",
              resolver->notes);
}

/* By its spelling alone. NULL outside the draft. */
static char *target_in_draft(const struct git_site *site, const char *link, const char *text)
{
    OWNED_MEMORY char *target = git_link_target(text);
    OWNED_MEMORY char *path = path_join(site->top, link);
    OWNED_MEMORY char *folder = path_parent(path);
    if (!target)
        return NULL;
    OWNED_PATH_WALK struct path_walk walk = path_walk_start(folder, target);
    OWNED_MEMORY char *whole = path_walk_finish(&walk);
    return text_copy(path_below(site->top, whole));
}

static bool is_on_host(const struct git_repository *repository, const char *name)
{
    OWNED_MEMORY char *path = path_join(repository->host.layout.folder, name);
    struct stat status;
    return lstat(path, &status) == 0;
}

/* Its files must not be put among those of a repository that the draft does not have. */
static bool is_free_for_module(const struct git_repository *holder, const char *rest)
{
    OWNED_MEMORY char *name = git_side_swap(holder, rest);
    for (char *slash; (slash = strrchr(name, '/')) && slash > git_after_own(name);) {
        *slash = '\0';
        OWNED_MEMORY char *head = path_join(name, "HEAD");
        if (is_on_host(holder, head))
            return false;
    }
    return true;
}

/* A script must not take over the record of a worktree that is elsewhere. */
static bool may_claim(const struct git_resolver *resolver, const struct git_repository *repository,
                      const char *own)
{
    bool is_in_draft = false;
    list_each (other, &resolver->found[1]) {
        if (other->mode == (intptr_t)repository && text_equal(other->content.data, own))
            return false;
    }
    list_each (other, &resolver->found[0])
        is_in_draft |= other->mode == (intptr_t)repository && text_equal(other->content.data, own);
    list_each (value, &repository->base)
        is_in_draft |= text_starts(value->path, KEY_LINK) && text_equal(value->content.data, own);
    if (!*own)
        return repository->is_module;
    return !text_equal(own, repository->primary) && (is_in_draft || !is_on_host(repository, own));
}

static bool resolve_in_draft(struct git_resolver *resolver, const char *link, const char *text)
{
    struct git_site *site = resolver->links->site;
    OWNED_MEMORY char *target = target_in_draft(site, link, text);
    const char *rest;
    struct git_repository *repository = target ? find_holder(site, false, target, &rest) : NULL;
    if (!repository)
        return false;
    bool is_linked = fnmatch("worktrees/*", rest, FNM_PATHNAME | FNM_PERIOD) == 0;
    OWNED_MEMORY char *own = is_linked ? text_format("%s/", rest) : text_copy("");
    OWNED_MEMORY char *head = path_join(target, "HEAD");
    if (*rest && !is_linked)
        repository = is_free_for_module(repository, rest) ? add_module(repository, false, rest)
                                                          : NULL;
    if (!repository || (is_linked && type_in_draft(site, head) != FILE_REGULAR) ||
        !may_claim(resolver, repository, own))
        return false;
    add_found(&resolver->found[1], link, repository, own);
    return true;
}

static bool resolve_folder_in_draft(struct git_resolver *resolver, const char *link)
{
    struct git_site *site = resolver->links->site;
    OWNED_MEMORY char *host = path_join(site->top, link);
    OWNED_MEMORY char *folder = path_parent(link);
    OWNED_MEMORY char *hooks = path_join(host, "hooks");
    struct git_repository *repository = find_by_path(site, link);
    struct stat status;
    if (!repository && !path_set_holds(&resolver->links->hidden, folder) &&
        lstat(hooks, &status) < 0 && (lstat(host, &status) < 0 || S_ISDIR(status.st_mode)))
        repository = add_repository(site, link, host, "");
    if (repository)
        add_found(&resolver->found[1], link, repository, repository->primary);
    return repository != NULL;
}

/* Says whether there is anything. */
static bool meet_in_draft(struct git_resolver *resolver, const char *link, enum file_type type)
{
    struct git_site *site = resolver->links->site;
    OWNED_MEMORY char *text = read_link(site->root, link);
    struct error ignored;
    if (text_equal(text, BLOCKER))
        return strings_contain(&resolver->links->blocked, link) ||
               !git_site_remove(site, link, &ignored);
    bool is_plain = !link[strcspn(link, "\r\n")];
    if (type != FILE_NONE &&
        !(is_plain && (text ? resolve_in_draft(resolver, link, text)
                            : type == FILE_FOLDER && resolve_folder_in_draft(resolver, link)))) {
        resolver->links->has_strays = true;
        git_site_note(site, resolver->notes,
                      "%.200s cannot be kept: it is not a repository, or a worktree of one, that "
                      "the workspace can have.",
                      link);
    }
    return type != FILE_NONE;
}

static void assign_worktrees(struct git_repository *repository, struct git_side *side,
                             const struct git_files *found)
{
    struct git_worktrees old = take(side->layout.worktrees);
    OWNED_FD int folder = git_side_open(repository, side);
    struct stat status;
    size_t alike = 0;
    list_each (link, found) {
        if (link->mode != (intptr_t)repository)
            continue;
        *list_add(&side->layout.worktrees) = (struct git_worktree){text_copy(link->path),
                                                                   text_copy(link->content.data)};
        list_each (was, &old)
            alike += text_equal(was->link, link->path) && text_equal(was->own, link->content.data);
    }
    uint64_t identity = folder >= 0 && fstat(folder, &status) == 0 ? fingerprint_inode(&status) : 0;
    if (alike != old.count || alike != side->layout.worktrees.count || identity != side->identity)
        side->stale = side->touched = true;
    git_worktrees_free(&old);
}

static int by_depth(const void *left, const void *right)
{
    size_t first = strlen(*(char *const *)left);
    size_t second = strlen(*(char *const *)right);
    return (first > second) - (first < second);
}

/* Outer repositories come before those in them, and in the draft folders before what points to
 * them. */
static void resolve(struct git_links *links, struct strings *notes)
{
    struct git_site *site = links->site;
    struct git_resolver resolver = {links, notes};
    OWNED_STRINGS struct strings names = {0};
    list_each (link, &links->met)
        strings_add(&names, link->path);
    if (names.count)
        qsort((void *)names.items, names.count, sizeof(char *), by_depth);
    strings_free(&links->blocked);
    links->has_strays = false;
    list_each (link, &names)
        meet_on_host(&resolver, *link);
    list_each (link, &names) {
        if (type_in_draft(site, *link) == FILE_FOLDER)
            meet_in_draft(&resolver, *link, FILE_FOLDER);
    }
    list_each (link, &names) {
        enum file_type type = type_in_draft(site, *link);
        OWNED_MEMORY char *host = path_join(site->top, *link);
        if (type != FILE_FOLDER && !meet_in_draft(&resolver, *link, type) &&
            access(host, F_OK) < 0 && !text_equal(*link, GIT_NAME))
            git_files_remove(&links->met, *link);
    }
    list_each (repository, &site->repositories) {
        assign_worktrees(*repository, &(*repository)->host, &resolver.found[0]);
        assign_worktrees(*repository, &(*repository)->draft, &resolver.found[1]);
    }
    git_files_free(&resolver.found[0]);
    git_files_free(&resolver.found[1]);
    links->unresolved = false;
}

/* A link also goes when a folder above it does. */
static uint64_t stamp_links(const struct git_links *links)
{
    uint64_t stamp = 0;
    list_each (link, &links->met) {
        OWNED_MEMORY char *host = path_join(links->site->top, link->path);
        struct stat status;
        stamp = fingerprint_add(stamp, lstat(host, &status) == 0 ? fingerprint_status(&status) : 0);
        bool is_there = fstatat(links->site->root, link->path, &status, AT_SYMLINK_NOFOLLOW) == 0;
        stamp = fingerprint_add(stamp, is_there ? fingerprint_status(&status) : 0);
    }
    return stamp;
}

void git_links_catch_up(struct git_links *links, struct strings *notes)
{
    uint64_t stamps = stamp_links(links);
    git_site_poll(links->site);
    if (links->unresolved || stamps != links->stamps)
        resolve(links, notes);
    links->stamps = stamps;
}

bool git_links_remove_strays(struct git_links *links, struct error *error)
{
    struct git_site *site = links->site;
    list_each (link, &links->met) {
        bool is_known = false;
        list_each (repository, &site->repositories) {
            list_each (worktree, &(*repository)->draft.layout.worktrees)
                is_known |= text_equal(worktree->link, link->path);
        }
        if (is_known || type_in_draft(site, link->path) == FILE_NONE)
            continue;
        links->unresolved = true;
        if (!git_site_remove(site, link->path, error))
            return false;
    }
    return true;
}
