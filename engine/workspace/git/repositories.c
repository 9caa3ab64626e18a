#include "engine/workspace/git/repositories.h"

#include <fcntl.h>
#include <string.h>
#include <sys/inotify.h>

#include "engine/base/file.h"
#include "engine/workspace/git/export.h"
#include "engine/workspace/git/links.h"
#include "engine/workspace/git/locate.h"
#include "engine/workspace/node.h"

#define FOLDER "git" /* in the draft's */
#define LINKS "links"
#define USERS_FILES "user"
struct repositories {
    struct git_site site;
    struct git_links links;
    bool has_new_links;
    bool has_users_files;
    bool is_cleaning; /* until the follow that ends a clean, whose notes nobody hears */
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
        !git_files_load(&repositories->links.met, folder, LINKS, error)) {
        repositories_close(repositories);
        return NULL;
    }
    repositories->links.site = site;
    git_files_set(&repositories->links.met, GIT_NAME, "", 0);
    repositories->links.unresolved = true;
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
    free(site->users_hooks);
    fd_close(&site->root);
    fd_close(&site->inotify);
    u64_map_free(&site->watches);
    git_files_free(&site->sources.stamps);
    strings_free(&site->hidden);
    map_free(&site->said);
    git_files_free(&repositories->links.met);
    strings_free(&repositories->links.hidden);
    strings_free(&repositories->links.blocked);
    free(repositories);
}

static char *from_top(const struct git_site *site, const char *path)
{
    return path_join(path_below(site->top, site->workspace), path);
}

void repositories_meet(struct repositories *repositories, const char *path)
{
    OWNED_MEMORY char *link = from_top(&repositories->site, path);
    repositories->links.unresolved = true;
    if (git_files_find(&repositories->links.met, link))
        return;
    git_files_set(&repositories->links.met, link, "", 0);
    repositories->has_new_links = true;
}

static bool is_same_list(const struct strings *left, const struct strings *right)
{
    bool same = left->count == right->count;
    for (size_t i = 0; same && i < left->count; i++)
        same = text_equal(left->items[i], right->items[i]);
    return same;
}

/* A submodule's repository lies outside the folder that is hidden. */
static bool is_hidden(const struct git_repository *repository, const struct strings *hidden)
{
    bool hides_all = repository->is_module && repository->host.layout.worktrees.count > 0;
    list_each (worktree, &repository->host.layout.worktrees)
        hides_all = hides_all && path_set_holds(hidden, worktree->link);
    return hides_all || path_set_holds(hidden, repository->path);
}

/* A submodule that the draft does not have must not look deleted either. */
static void update_hidden(struct repositories *repositories)
{
    struct git_site *site = &repositories->site;
    OWNED_STRINGS struct strings hidden = {0};
    strings_add_all(&hidden, &repositories->links.hidden);
    list_each (link, &repositories->links.blocked) {
        OWNED_MEMORY char *folder = path_parent(*link);
        if (*folder)
            path_set_add(&hidden, folder);
    }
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
    return folder >= 0 && git_files_save(&repositories->links.met, folder, LINKS, error);
}

bool repositories_follow(struct repositories *repositories, const struct strings *hidden,
                         struct strings *notes, struct error *error)
{
    struct git_site *site = &repositories->site;
    strings_free(&repositories->links.hidden);
    list_each (path, hidden) {
        if (!text_equal(path_name(*path), GIT_NAME))
            strings_add_owned(&repositories->links.hidden, from_top(site, *path));
    }
    if (!save_links(repositories, error) || !follow_settings(repositories, error))
        return false;
    bool is_over = false;
    notes = take(repositories->is_cleaning) ? NULL : notes;
    for (int pass = 0; pass < 2 && !is_over; pass++) {
        git_links_catch_up(&repositories->links, notes);
        update_hidden(repositories);
        list_each (item, &site->repositories) {
            struct git_repository *repository = *item;
            bool was_given = !repository->host.failure;
            bool was_hidden = repository->is_hidden;
            repository->is_hidden = is_hidden(repository, &repositories->links.hidden);
            repository->unmerged |= was_hidden && !repository->is_hidden;
            if (!git_repository_follow(repository, notes, error))
                return false;
            repositories->links.unresolved |= was_given != !repository->host.failure;
        }
        is_over = !repositories->links.unresolved;
    }
    repositories->links.unresolved |= !notes && repositories->links.blocked.count;
    return true;
}

struct repositories_status repositories_status(struct repositories *repositories)
{
    struct repositories_status status = {0};
    uint64_t version = 0;
    git_links_catch_up(&repositories->links, NULL);
    status.has_leftovers = repositories->links.has_strays;
    list_each (item, &repositories->site.repositories) {
        struct git_repository *repository = *item;
        git_repository_compare(repository);
        status.has_leftovers |= git_repository_has_leftovers(repository);
        status.unkept |= repository->version != 0;
        if (repository->is_hidden && git_repository_holds_work(repository))
            status.hidden = repository->path;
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

static void add_if_in_workspace(const struct git_site *site, const char *path, struct strings *set)
{
    const char *below = path_below(site->workspace, path);
    if (below && *below)
        path_set_add(set, below);
}

/* A new worktree has hooks of its own, where the settings name them by a relative path. */
static void list_run_by_git(const struct git_repository *repository, struct strings *set)
{
    const struct git_site *site = repository->site;
    const char *hooks = repository->host.exists ? repository->config.hooks : site->users_hooks;
    list_each (path, &repository->run_by_git)
        add_if_in_workspace(site, *path, set);
    list_each (worktree, &repository->draft.layout.worktrees) {
        OWNED_MEMORY char *link = path_join(site->top, worktree->link);
        OWNED_MEMORY char *folder = path_parent(link);
        OWNED_PATH_WALK struct path_walk walk = path_walk_start(folder, hooks ?: "/");
        OWNED_MEMORY char *path = path_walk_finish(&walk);
        add_if_in_workspace(site, path, set);
    }
}

bool repositories_collect(struct repositories *repositories, const char *id,
                          struct git_changes *git_changes, struct strings *notes,
                          struct error *error)
{
    struct git_site *site = &repositories->site;
    struct error ignored;
    git_links_catch_up(&repositories->links, notes);
    list_each (repository, &site->repositories) {
        if (!collect(*repository, id, git_changes, notes, error)) {
            repositories_settle(repositories, id, true, notes, &ignored);
            return false;
        }
        list_run_by_git(*repository, &git_changes->run_by_git);
    }
    git_changes_finish(git_changes);
    return true;
}

/* Inner repositories go first, since they lie in the outer ones. */
bool repositories_settle(struct repositories *repositories, const char *id, bool stays,
                         struct strings *notes, struct error *error)
{
    struct git_site *site = &repositories->site;
    git_links_catch_up(&repositories->links, notes);
    for (size_t i = site->repositories.count; i-- > 0;) {
        git_site_poll(site);
        if (!git_repository_settle(site->repositories.items[i], id, stays, notes, error))
            return false;
    }
    return true;
}

bool repositories_forget_others(struct repositories *repositories, const struct strings *ids,
                                struct error *error)
{
    list_each (item, &repositories->site.repositories) {
        for (size_t i = (*item)->sets.count; i-- > 0;) {
            OWNED_MEMORY char *id = text_copy((*item)->sets.items[i].id);
            if (!strings_contain(ids, id) && !git_repository_hold(*item, id, NULL, error))
                return false;
        }
    }
    return true;
}

bool repositories_clean(struct repositories *repositories, struct error *error)
{
    struct git_site *site = &repositories->site;
    git_links_catch_up(&repositories->links, NULL);
    map_free(&site->said);
    repositories->is_cleaning = true;
    if (!git_links_remove_strays(&repositories->links, error))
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
