/* Which repositories there are, and which worktrees each has on either side. */
#include "engine/workspace/git/repositories.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/inotify.h>

#include "engine/base/file.h"
#include "engine/workspace/git/export.h"
#include "engine/workspace/git/locate.h"
#include "engine/workspace/node.h"

#define FOLDER "git" /* in the draft's */
#define LINKS "links"
#define USERS_FILES "user"
/* Without a `.git`, Git would go on up and act on the outer repository. This stops it. */
#define BLOCKER "gitdir: signoff-cannot-give-scripts-this-repository\n"

enum { REPOSITORIES_LIMIT = 1000 };

struct repositories {
    struct git_site site;
    struct git_files links; /* each `.git` that was met, from the top */
    struct strings hidden;  /* from the top, as the draft last gave them */
    struct strings blocked; /* the folders of repositories that cannot be given */
    bool has_new_links;
    bool unresolved;
    bool has_strays; /* a `.git` that no repository answers for */
    uint64_t link_stamps;
    bool has_users_files;
};

char *repositories_top(const char *workspace)
{
    return git_find_top(workspace);
}

struct repositories *repositories_open(const struct repositories_setup *setup, struct error *error)
{
    struct repositories *repositories = NEW(struct repositories);
    struct git_site *site = &repositories->site;
    *site = (struct git_site){git_find_top(setup->workspace),
                              text_copy(setup->workspace),
                              path_join(setup->folder, FOLDER),
                              git_find_program(setup->workspace, error),
                              .root = -1,
                              .inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    OWNED_FD int folder = site->program ? folder_ensure(AT_FDCWD, site->folder, 0700, error) : -1;
    if (folder < 0 || (site->root = node_open_top(setup->root, error)) < 0 ||
        !git_files_load(&repositories->links, folder, LINKS, error)) {
        repositories_close(repositories);
        return NULL;
    }
    git_files_set(&repositories->links, GIT_NAME, "", 0);
    repositories->unresolved = true;
    return repositories;
}

void repositories_close(struct repositories *repositories)
{
    if (!repositories)
        return;
    struct git_site *site = &repositories->site;
    list_each (repository, &site->repositories)
        git_repository_close(*repository);
    free(site->repositories.items);
    free(site->top);
    free(site->workspace);
    free(site->folder);
    free(site->program);
    fd_close(&site->root);
    fd_close(&site->inotify);
    u64_map_free(&site->watches);
    git_files_free(&site->sources.stamps);
    strings_free(&site->hidden);
    map_free(&site->said);
    git_files_free(&repositories->links);
    strings_free(&repositories->hidden);
    strings_free(&repositories->blocked);
    free(repositories);
}

static char *from_top(const struct git_site *site, const char *path)
{
    return path_join(path_below(site->top, site->workspace), path);
}

void repositories_meet(struct repositories *repositories, const char *path)
{
    OWNED_MEMORY char *link = from_top(&repositories->site, path);
    repositories->unresolved = true;
    if (git_files_find(&repositories->links, link))
        return;
    git_files_set(&repositories->links, link, "", 0);
    repositories->has_new_links = true;
}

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
    struct repositories *repositories;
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
static struct git_repository *resolve_on_host(struct repositories *repositories, const char *link,
                                              const struct git_location *location)
{
    struct git_site *site = &repositories->site;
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
    if (inside ? !git_files_find(&repositories->links, inside) : !is_top && !location->points_back)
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

static void block(struct repositories *repositories, const char *link, const char *why,
                  struct strings *notes)
{
    struct error ignored;
    OWNED_NODE(node);
    OWNED_MEMORY char *folder = path_parent(link);
    if (*folder)
        path_set_add(&repositories->blocked, folder);
    if (node_find(repositories->site.root, link, &node, &ignored) && node.folder >= 0 &&
        tree_node_type(&node) == FILE_NONE &&
        git_text_put(repositories->site.root, link, BLOCKER, &ignored))
        git_site_note(&repositories->site, notes, "Git cannot be used with %.200s: %s.", link, why);
}

static void meet_on_host(struct git_resolver *resolver, const char *link)
{
    struct repositories *repositories = resolver->repositories;
    OWNED_MEMORY char *path = path_join(repositories->site.top, link);
    OWNED_MEMORY char *folder = path_parent(path);
    OWNED_MEMORY char *real = realpath(folder, NULL);
    OWNED_GIT_LOCATION struct git_location location = {0};
    if (!text_equal(real, folder) || !git_locate(path, &location))
        return;
    const struct git_repository *repository = resolve_on_host(repositories, link, &location);
    if (repository)
        add_found(&resolver->found[0], link, repository, location.own);
    else
        block(repositories, link,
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
    struct git_site *site = &resolver->repositories->site;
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
    struct git_site *site = &resolver->repositories->site;
    OWNED_MEMORY char *host = path_join(site->top, link);
    OWNED_MEMORY char *folder = path_parent(link);
    OWNED_MEMORY char *hooks = path_join(host, "hooks");
    struct git_repository *repository = find_by_path(site, link);
    struct stat status;
    if (!repository && !path_set_holds(&resolver->repositories->hidden, folder) &&
        lstat(hooks, &status) < 0 && (lstat(host, &status) < 0 || S_ISDIR(status.st_mode)))
        repository = add_repository(site, link, host, "");
    if (repository)
        add_found(&resolver->found[1], link, repository, repository->primary);
    return repository != NULL;
}

static bool is_blocked(const struct repositories *repositories, const char *link)
{
    OWNED_MEMORY char *folder = path_parent(link);
    return strings_contain(&repositories->blocked, folder);
}

/* Says whether there is anything. */
static bool meet_in_draft(struct git_resolver *resolver, const char *link, enum file_type type)
{
    struct git_site *site = &resolver->repositories->site;
    OWNED_MEMORY char *text = read_link(site->root, link);
    struct error ignored;
    if (text_equal(text, BLOCKER))
        return is_blocked(resolver->repositories, link) || !git_site_remove(site, link, &ignored);
    bool is_plain = !link[strcspn(link, "\r\n")];
    if (type != FILE_NONE &&
        !(is_plain && (text ? resolve_in_draft(resolver, link, text)
                            : type == FILE_FOLDER && resolve_folder_in_draft(resolver, link)))) {
        resolver->repositories->has_strays = true;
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
static void resolve(struct repositories *repositories, struct strings *notes)
{
    struct git_site *site = &repositories->site;
    struct git_resolver resolver = {repositories, notes};
    OWNED_STRINGS struct strings links = {0};
    list_each (link, &repositories->links)
        strings_add(&links, link->path);
    qsort((void *)links.items, links.count, sizeof(char *), by_depth);
    strings_free(&repositories->blocked);
    repositories->has_strays = false;
    list_each (link, &links)
        meet_on_host(&resolver, *link);
    list_each (link, &links) {
        if (type_in_draft(site, *link) == FILE_FOLDER)
            meet_in_draft(&resolver, *link, FILE_FOLDER);
    }
    list_each (link, &links) {
        enum file_type type = type_in_draft(site, *link);
        OWNED_MEMORY char *host = path_join(site->top, *link);
        if (type != FILE_FOLDER && !meet_in_draft(&resolver, *link, type) &&
            access(host, F_OK) < 0 && !text_equal(*link, GIT_NAME))
            git_files_remove(&repositories->links, *link);
    }
    list_each (repository, &site->repositories) {
        assign_worktrees(*repository, &(*repository)->host, &resolver.found[0]);
        assign_worktrees(*repository, &(*repository)->draft, &resolver.found[1]);
    }
    git_files_free(&resolver.found[0]);
    git_files_free(&resolver.found[1]);
    repositories->unresolved = false;
}

/* A link also goes when a folder above it does. */
static uint64_t stamp_links(const struct repositories *repositories)
{
    uint64_t stamp = 0;
    list_each (link, &repositories->links) {
        OWNED_MEMORY char *host = path_join(repositories->site.top, link->path);
        struct stat status;
        stamp = fingerprint_add(stamp, lstat(host, &status) == 0 ? fingerprint_status(&status) : 0);
        bool is_there = fstatat(repositories->site.root, link->path, &status,
                                AT_SYMLINK_NOFOLLOW) == 0;
        stamp = fingerprint_add(stamp, is_there ? fingerprint_status(&status) : 0);
    }
    return stamp;
}

static void catch_up(struct repositories *repositories, struct strings *notes)
{
    uint64_t stamps = stamp_links(repositories);
    git_site_poll(&repositories->site);
    if (repositories->unresolved || stamps != repositories->link_stamps)
        resolve(repositories, notes);
    repositories->link_stamps = stamps;
}

static bool is_same_list(const struct strings *left, const struct strings *right)
{
    bool same = left->count == right->count;
    for (size_t i = 0; same && i < left->count; i++)
        same = text_equal(left->items[i], right->items[i]);
    return same;
}

/* A submodule that the draft does not have must not look deleted either. */
static void update_hidden(struct repositories *repositories)
{
    struct git_site *site = &repositories->site;
    OWNED_STRINGS struct strings hidden = {0};
    strings_add_all(&hidden, &repositories->hidden);
    list_each (folder, &repositories->blocked)
        path_set_add(&hidden, *folder);
    if (is_same_list(&hidden, &site->hidden))
        return;
    strings_free(&site->hidden);
    site->hidden = take(hidden);
    list_each (repository, &site->repositories)
        (*repository)->host.stale = true;
}

static bool follow_settings(struct repositories *repositories, struct error *error)
{
    struct git_site *site = &repositories->site;
    if (repositories->has_users_files && !git_sources_changed(&site->sources))
        return true;
    git_files_free(&site->sources.stamps);
    list_each (repository, &site->repositories) {
        (*repository)->host.stale = true;
        (*repository)->config_read = (struct hash){0};
    }
    OWNED_GIT_FILES struct git_files files = {0};
    OWNED_FD int folder = node_open_top(site->folder, error);
    repositories->has_users_files = folder >= 0 && git_offer_users_files(site, &files, error) &&
                                    git_files_save(&files, folder, USERS_FILES, error);
    return repositories->has_users_files;
}

static bool save_links(struct repositories *repositories, struct error *error)
{
    if (!take(repositories->has_new_links))
        return true;
    OWNED_FD int folder = node_open_top(repositories->site.folder, error);
    return folder >= 0 && git_files_save(&repositories->links, folder, LINKS, error);
}

bool repositories_follow(struct repositories *repositories, const struct strings *hidden,
                         struct strings *notes, struct error *error)
{
    struct git_site *site = &repositories->site;
    strings_free(&repositories->hidden);
    list_each (path, hidden) {
        if (!text_equal(path_name(*path), GIT_NAME))
            strings_add_owned(&repositories->hidden, from_top(site, *path));
    }
    if (!save_links(repositories, error) || !follow_settings(repositories, error))
        return false;
    catch_up(repositories, notes);
    update_hidden(repositories);
    list_each (item, &site->repositories) {
        struct git_repository *repository = *item;
        if (!git_repository_follow(repository, notes, error))
            return false;
        list_each (worktree, &repository->host.layout.worktrees) {
            if (repository->host.failure && !repository->draft.exists)
                block(repositories, worktree->link, repository->host.failure, NULL);
        }
    }
    return true;
}

struct repositories_status repositories_status(struct repositories *repositories)
{
    struct repositories_status status = {0};
    uint64_t version = 0;
    catch_up(repositories, NULL);
    status.has_leftovers = repositories->has_strays;
    list_each (item, &repositories->site.repositories) {
        struct git_repository *repository = *item;
        git_repository_compare(repository);
        status.has_leftovers |= git_repository_has_leftovers(repository);
        status.unkept |= repository->version != 0;
        status.unheld |= repository->unheld &&
                         !(repository->refused && repository->refused == repository->version);
        version = repository->version ? fingerprint_add(version, repository->version) : version;
    }
    status.version = (int64_t)(version >> 1);
    return status;
}

/* A repository that cannot be kept does not stand in the way of the others. */
static bool collect(struct git_repository *repository, const char *id,
                    struct git_changes *git_changes, struct strings *notes, struct error *error)
{
    OWNED_GIT_EXPORT(export);
    struct error why = {0};
    git_repository_compare(repository);
    if ((!repository->version && !repository->sets.count) ||
        (repository->refused && repository->refused == repository->version))
        return git_repository_hold(repository, id, NULL, error);
    if (git_export(&export, repository, id, &why) &&
        (!export.changes.count || git_export_review(&export, &why))) {
        return export.changes.count
                   ? git_changes_add(git_changes, &export, error) &&
                         git_repository_hold(repository, id, &export.changes, error)
                   : git_repository_hold(repository, id, NULL, error);
    }
    repository->refused = why.number ? 0 : repository->version;
    strings_add_owned(
        notes, text_format("What was done in %s cannot be kept: %s.", repository->path, why.text));
    return git_repository_hold(repository, id, NULL, error);
}

bool repositories_collect(struct repositories *repositories, const char *id,
                          struct git_changes *git_changes, struct strings *notes,
                          struct error *error)
{
    struct git_site *site = &repositories->site;
    struct error ignored;
    catch_up(repositories, notes);
    list_each (repository, &site->repositories) {
        if (!collect(*repository, id, git_changes, notes, error)) {
            repositories_settle(repositories, id, true, notes, &ignored);
            return false;
        }
        list_each (path, &(*repository)->run_by_git) {
            const char *below = path_below(site->workspace, *path);
            if (below && *below)
                path_set_add(&git_changes->run_by_git, below);
        }
    }
    git_changes_finish(git_changes);
    return true;
}

/* Inner repositories go first, since they lie in the outer ones. */
bool repositories_settle(struct repositories *repositories, const char *id, bool stays,
                         struct strings *notes, struct error *error)
{
    struct git_site *site = &repositories->site;
    catch_up(repositories, notes);
    for (size_t i = site->repositories.count; i-- > 0;) {
        git_site_poll(site);
        if (!git_repository_settle(site->repositories.items[i], id, stays, notes, error))
            return false;
    }
    return true;
}

/* What no repository answers for. */
static bool remove_strays(struct repositories *repositories, struct error *error)
{
    struct git_site *site = &repositories->site;
    list_each (link, &repositories->links) {
        bool is_known = false;
        list_each (repository, &site->repositories) {
            list_each (worktree, &(*repository)->draft.layout.worktrees)
                is_known |= text_equal(worktree->link, link->path);
        }
        if (is_known || type_in_draft(site, link->path) == FILE_NONE)
            continue;
        repositories->unresolved = true;
        if (!git_site_remove(site, link->path, error))
            return false;
    }
    return true;
}

bool repositories_clean(struct repositories *repositories, struct error *error)
{
    struct git_site *site = &repositories->site;
    catch_up(repositories, NULL);
    map_free(&site->said);
    if (!remove_strays(repositories, error))
        return false;
    for (int on_host = 0; on_host <= 1; on_host++) {
        list_each (repository, &site->repositories) {
            git_site_poll(site);
            if ((*repository)->host.exists == on_host && !git_repository_clean(*repository, error))
                return false;
        }
    }
    return true;
}

bool repositories_check(const char *workspace, struct index_file *tracked, struct error *error)
{
    OWNED_MEMORY char *top = git_find_top(workspace);
    OWNED_MEMORY char *link = path_join(top, GIT_NAME);
    OWNED_MEMORY char *program = NULL;
    OWNED_GIT_LOCATION struct git_location location = {0};
    if (!git_locate(link, &location))
        return error_set(error, "the workspace is in no repository");
    OWNED_MEMORY char *reftable = path_join(location.common, "reftable");
    if (!git_read_tracked(&location, path_below(top, workspace), tracked, error))
        return false;
    if (access(reftable, F_OK) == 0)
        return error_set(error, "it does not work with refs that are stored in a reftable");
    if (path_below(workspace, location.common) && !text_equal(path_name(location.common), GIT_NAME))
        return error_set(error, "the repository must be .git, or lie outside the workspace");
    program = git_find_program(workspace, error);
    return program != NULL;
}

bool repositories_furnish_home(const char *folder, int home, struct error *error)
{
    OWNED_MEMORY char *saved = path_join(folder, FOLDER "/" USERS_FILES);
    OWNED_GIT_FILES struct git_files files = {0};
    bool furnished = git_files_load(&files, AT_FDCWD, saved, error);
    list_each (file, &files) {
        OWNED_MEMORY char *path = path_join(".config/git", file->path);
        furnished = furnished && git_file_put(home, path, file, error);
    }
    return furnished;
}
