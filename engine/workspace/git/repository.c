#include "engine/workspace/git/repository.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/node.h"

/* In the repository's own folder. */
#define BASE "base"
#define SETS "sets"
#define REWRITING "rewriting" /* exists while the draft's side is half made */

static void load_sets(struct git_repository *repository, int folder)
{
    struct error ignored;
    OWNED_GIT_FILES struct git_files all = {0};
    git_files_load(&all, folder, SETS, &ignored);
    list_each (file, &all) {
        if (!*file->path)
            list_add(&repository->sets)->id = text_copy(file->content.data);
        else if (repository->sets.count)
            *list_add(&repository->sets.items[repository->sets.count - 1].changes) = take(*file);
    }
}

static bool save(const struct git_repository *repository, const char *name,
                 const struct git_files *files, struct error *error)
{
    OWNED_FD int folder = folder_ensure(AT_FDCWD, repository->folder, 0700, error);
    return folder >= 0 && git_files_save(files, folder, name, error);
}

/* Each starts with its id, as a value without a name. */
static bool save_sets(const struct git_repository *repository, struct error *error)
{
    OWNED_GIT_FILES struct git_files all = {0};
    list_each (set, &repository->sets) {
        git_files_add(&all, "", set->id, strlen(set->id));
        list_each (change, &set->changes)
            git_files_add_change(&all, change->path, change);
    }
    return save(repository, SETS, &all, error);
}

struct git_repository *git_repository_open(struct git_site *site, const char *path,
                                           const char *host, const char *primary)
{
    struct git_repository *repository = NEW(struct git_repository);
    OWNED_MEMORY char *name = text_format("%s\n%s\n%s", path, host, primary);
    struct error ignored;
    *repository = (struct git_repository){
        site, text_copy(path),
        text_format("%s/%.16s", site->folder, hash_bytes(name, strlen(name)).hex),
        text_copy(primary)};
    repository->host = (struct git_side){{site->top, text_copy(host), repository->primary},
                                         .stale = true};
    repository->draft = (struct git_side){
        {site->top, path_join(site->top, path), repository->primary},
        .stale = true,
        .touched = true};
    OWNED_FD int folder = open(repository->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!git_files_load(&repository->base, folder, BASE, &ignored))
        git_files_free(&repository->base);
    git_stores_open(repository, folder);
    load_sets(repository, folder);
    *list_add(&site->repositories) = repository;
    return repository;
}

static void forget_set(struct git_repository *repository, size_t which)
{
    free(repository->sets.items[which].id);
    git_files_free(&repository->sets.items[which].changes);
    list_remove(&repository->sets, which);
}

static void forget_sets(struct git_repository *repository)
{
    while (repository->sets.count)
        forget_set(repository, 0);
}

void git_repository_close(struct git_repository *repository)
{
    forget_sets(repository);
    free(repository->sets.items);
    git_side_free(&repository->host);
    git_side_free(&repository->draft);
    host_config_free(&repository->config);
    strings_free(&repository->run_by_git);
    git_files_free(&repository->base);
    git_files_free(&repository->differences);
    free(repository->path);
    free(repository->folder);
    free(repository->primary);
    free(repository);
}

void git_repository_held(const struct git_repository *repository, const char *id,
                         struct git_files *held)
{
    list_each (set, &repository->sets) {
        if (text_equal(set->id, id))
            continue;
        list_each (change, &set->changes)
            git_files_add_change(held, change->path, change);
    }
    git_files_sort(held);
}

static void list_surroundings(const struct git_repository *repository, struct strings *remotes,
                              struct strings *worktrees)
{
    const struct git_files *state = &repository->draft.state;
    list_each (other, &repository->site->repositories) {
        list_each (worktree, &(*other)->host.layout.worktrees) {
            OWNED_MEMORY char *link = path_join(repository->site->top, worktree->link);
            if ((*other)->host.exists)
                strings_add_owned(worktrees, path_parent(link));
        }
    }
    static const char prefix[] = KEY_CONFIG "remote.";
    for (size_t at = path_position(state->items, state->count, sizeof(*state->items), prefix);
         at < state->count && text_starts(state->items[at].path, prefix); at++) {
        const struct git_file *url = &state->items[at];
        const char *name = url->path + strlen(prefix);
        if (text_ends(name, ".url") &&
            (git_file_equal(url, git_files_find(&repository->base, url->path)) ||
             config_is_harmless(url->path + strlen(KEY_CONFIG), url,
                                &(struct config_surroundings){remotes, worktrees})))
            strings_add_owned(remotes, text_slice(name, strlen(name) - strlen(".url")));
    }
}

bool git_repository_outgoing(const struct git_repository *repository, const struct git_files *held,
                             struct git_files *changes)
{
    OWNED_STRINGS struct strings remotes = {0};
    OWNED_STRINGS struct strings worktrees = {0};
    bool matters = false;
    list_surroundings(repository, &remotes, &worktrees);
    for (const struct git_files *const *keys =
             (const struct git_files *const[]){&repository->differences, held, NULL};
         *keys; keys++) {
        list_each (key, *keys) {
            const struct git_file *value = git_files_find_changed(
                &repository->base, &repository->differences, key->path);
            enum git_kind kind = git_kind_of_key(key->path);
            if (kind < GIT_KIND_SETTING ||
                git_file_equal(value, git_files_find_changed(&repository->base, held, key->path)) ||
                (kind == GIT_KIND_SETTING &&
                 !config_is_harmless(key->path + strlen(KEY_CONFIG), value ?: &(struct git_file){0},
                                     &(struct config_surroundings){&remotes, &worktrees})))
                continue;
            git_files_add_change(changes, key->path, value);
            matters |= kind == GIT_KIND_SETTING || kind >= GIT_KIND_REF;
        }
    }
    git_files_sort(changes);
    return matters;
}

static uint64_t fingerprint_files(uint64_t fingerprint, const struct git_files *files)
{
    list_each (file, files) {
        fingerprint = fingerprint_add(fingerprint, text_key(file->path) + file->mode);
        fingerprint = fingerprint_add(fingerprint,
                                      hash_keyed(file->content.data, file->content.size));
    }
    return fingerprint;
}

/* A change set is made of the host's files as well, so it is outdated when those are replaced. */
static uint64_t fingerprint_host(struct git_side *host)
{
    if (host->fingerprint)
        return host->fingerprint;
    const struct buffer *packed = git_files_content(&host->files, "packed-refs");
    host->fingerprint = hash_keyed(packed->data, packed->size);
    list_each (value, &host->state)
        host->fingerprint = fingerprint_add(host->fingerprint,
                                            fingerprint_path(value->content.data));
    return host->fingerprint;
}

static void weigh(struct git_repository *repository)
{
    OWNED_GIT_FILES struct git_files changes = {0};
    OWNED_GIT_FILES struct git_files held = {0};
    OWNED_GIT_FILES struct git_files unheld = {0};
    const char *failure = repository->draft.failure;
    git_repository_held(repository, NULL, &held);
    repository->unheld = failure || git_repository_outgoing(repository, &held, &unheld);
    repository->version = failure ? text_key(failure) : 0;
    if (!failure && git_repository_outgoing(repository, &(struct git_files){0}, &changes))
        repository->version = fingerprint_files(fingerprint_host(&repository->host), &changes);
}

static bool has_folder_in_draft(const struct git_repository *repository, const char *link)
{
    struct error ignored;
    OWNED_NODE(node);
    return node_find(repository->site->root, link, &node, &ignored) && node.folder >= 0;
}

/* Of a repository that a script removed, only the removal of a submodule's worktree counts. */
static void find_differences(struct git_repository *repository)
{
    const struct git_side *draft = &repository->draft;
    git_files_free(&repository->differences);
    if (draft->exists && !draft->failure)
        git_files_difference(&repository->base, &draft->state, &repository->differences);
    list_each (worktree, &repository->host.layout.worktrees) {
        OWNED_MEMORY char *key = text_format(KEY_LINK "%s", worktree->link);
        if (!draft->exists && repository->is_module && !*worktree->own &&
            git_files_find(&repository->base, key) &&
            !has_folder_in_draft(repository, worktree->link))
            git_files_add_change(&repository->differences, key, NULL);
    }
    weigh(repository);
}

void git_repository_compare(struct git_repository *repository)
{
    if (!git_side_refresh(repository, &repository->draft))
        return;
    repository->unmerged = true;
    find_differences(repository);
}

static bool rebase_on_host(struct git_repository *repository, struct error *error)
{
    OWNED_GIT_FILES struct git_files news = {0};
    git_files_difference(&repository->base, &repository->host.state, &news);
    git_files_patch(&repository->base, &news);
    return !news.count || save(repository, BASE, &repository->base, error);
}

static bool remove_own(const struct git_repository *repository, const char *name,
                       struct error *error)
{
    OWNED_MEMORY char *path = path_join(repository->folder, name);
    return folder_remove(AT_FDCWD, path, error);
}

/* Makes the draft's side a copy of the host's. */
static bool rewrite(struct git_repository *repository, struct error *error)
{
    OWNED_FD int own = folder_ensure(AT_FDCWD, repository->folder, 0700, error);
    if (own < 0 || (mkdirat(own, REWRITING, 0700) < 0 && errno != EEXIST &&
                    !error_system(error, "cannot write in %s", repository->folder)))
        return false;
    if (!git_stores_remove_changed(repository, error) ||
        !git_side_rewrite_draft(repository, error) || !git_stores_refill(repository, error) ||
        !rebase_on_host(repository, error))
        return false;
    git_site_poll(repository->site);
    git_repository_compare(repository);
    repository->draft.touched = repository->unmerged = false;
    return remove_own(repository, "written", error) && remove_own(repository, REWRITING, error);
}

static bool remove_draft(struct git_repository *repository, struct error *error)
{
    struct git_side *draft = &repository->draft;
    bool removed = true;
    list_each (worktree, &draft->layout.worktrees)
        removed = removed && git_site_remove(repository->site, worktree->link, error);
    git_worktrees_free(&draft->layout.worktrees);
    draft->stale = true;
    return removed && git_site_remove(repository->site, repository->path, error);
}

/* What is left in the draft is then a new repository. */
static bool forget_host(struct git_repository *repository, bool with_draft, struct error *error)
{
    if (with_draft && !remove_draft(repository, error))
        return false;
    forget_sets(repository);
    git_files_free(&repository->base);
    repository->times.copied = repository->times.checked = 0;
    repository->draft.stale = true;
    git_repository_compare(repository);
    repository->unmerged = false;
    return folder_remove(AT_FDCWD, repository->folder, error);
}

static bool was_kept(const struct git_repository *repository, const struct git_file *change)
{
    list_each (set, &repository->sets) {
        const struct git_file *held = git_files_find(&set->changes, change->path);
        if (held && git_file_equal(held, change))
            return true;
    }
    return false;
}

/* A ref or a tracked file cannot also be a folder of them. */
static bool clashes(const struct git_repository *repository, const struct git_file *change)
{
    const struct git_files *differences = &repository->differences;
    OWNED_MEMORY char *above = text_copy(change->path);
    if (change->mode == GIT_FILE_GONE || !differences->count)
        return false;
    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';
        if (git_files_find_changed(&(struct git_files){0}, differences, above))
            return true;
    }
    return git_files_have_below(differences, change->path) &&
           git_files_have_below(&repository->draft.state, change->path);
}

/* One following. */
struct git_merge {
    struct git_repository *repository;
    struct git_files writes;   /* to the draft */
    struct git_files advances; /* of the base */
    struct strings *notes;
};

static void merge_free(struct git_merge *merge)
{
    git_files_free(&merge->writes);
    git_files_free(&merge->advances);
}

static void note_conflict(const struct git_merge *merge, enum git_kind kind,
                          const struct git_file *theirs)
{
    struct git_repository *repository = merge->repository;
    if (kind == GIT_KIND_REF && theirs->content.size &&
        !text_starts(theirs->content.data, GIT_SYMBOLIC))
        git_site_note(
            repository->site, merge->notes,
            "In %s, %.200s was moved both here and in the workspace, where it is now at %.12s. "
            "Yours can be kept once it includes that, as after `git rebase --autostash %.12s`.",
            repository->path, theirs->path, theirs->content.data, theirs->content.data);
    else
        git_site_note(
            repository->site, merge->notes,
            "In %s, %.200s was changed both here and in the workspace; neither was overwritten.",
            repository->path, kind == GIT_KIND_ENTRY ? "the index" : theirs->path);
}

static void merge_value(struct git_merge *merge, const struct git_file *theirs)
{
    const struct git_repository *repository = merge->repository;
    const char *key = theirs->path;
    const struct git_file *ours = git_files_find(&repository->draft.state, key);
    enum git_kind kind = git_kind_of_key(key);
    bool is_unchanged = !git_files_find(&repository->differences, key);
    if (is_unchanged && !(kind >= GIT_KIND_REF && clashes(repository, theirs))) {
        git_files_add_change(&merge->writes, key, theirs);
    } else if (kind == GIT_KIND_LOG && ours && !git_file_equal(ours, theirs) &&
               theirs->mode != GIT_FILE_GONE) {
        git_log_extend(
            &git_files_add(&merge->writes, key, theirs->content.data, theirs->content.size)
                 ->content,
            ours->content.data, git_files_content(&repository->base, key)->data);
    } else if (kind >= GIT_KIND_REF && !git_file_equal(ours, theirs) &&
               (is_unchanged || !was_kept(repository, theirs))) {
        note_conflict(merge, kind, theirs);
        return;
    }
    git_files_add_change(&merge->advances, key, theirs);
}

/* `git read-tree` and the like drop the flags of files that the draft does not have. */
static void restore_flags(struct git_merge *merge)
{
    const struct git_repository *repository = merge->repository;
    list_each (difference, &repository->differences) {
        const char *rest = git_after_own(difference->path);
        if (!text_starts(rest, "flags/") || difference->mode != GIT_FILE_GONE)
            continue;
        OWNED_MEMORY char *entry = text_format("%.*sindex%s", (int)(rest - difference->path),
                                               difference->path, strchr(rest, '/'));
        if (text_ends(git_files_content(&repository->draft.state, entry)->data, " 0\n") &&
            git_side_lacks_file(repository, entry))
            git_files_add(&merge->writes, difference->path, "s", 1);
    }
}

static void note_unkept_settings(const struct git_repository *repository, struct strings *notes)
{
    enum { NAMED_LIMIT = 5 };
    OWNED_GIT_FILES struct git_files outgoing = {0};
    OWNED_STRINGS struct strings names = {0};
    git_repository_outgoing(repository, &(struct git_files){0}, &outgoing);
    list_each (difference, &repository->differences) {
        const char *key = difference->path;
        if (names.count < NAMED_LIMIT && !git_files_find(&outgoing, key) &&
            !text_starts(key, KEY_CONFIG "lfs.") &&
            (text_starts(key, KEY_CONFIG) ||
             (text_starts(key, KEY_SHOWN) && !text_starts(key, KEY_SHOWN "worktrees/"))))
            strings_add(&names, strchr(key, '/') + 1);
    }
    OWNED_MEMORY char *list = strings_join(&names, ", ");
    if (names.count)
        git_site_note(repository->site, notes,
                      "Git's hooks and most of its settings are never kept; in %s: %.400s.",
                      repository->path, list);
}

/* The base is saved last. If that is cut short, the next merge finds both sides changed alike. */
static bool merge(struct git_repository *repository, struct strings *notes, struct error *error)
{
    OWNED(merge_free) struct git_merge merge = {repository, .notes = notes};
    OWNED_GIT_FILES struct git_files news = {0};
    git_files_difference(&repository->base, &repository->host.state, &news);
    list_each (change, &news)
        merge_value(&merge, change);
    restore_flags(&merge);
    git_files_sort(&merge.writes);
    if ((repository->lacks_objects && !git_stores_copy(repository, false, error)) ||
        (merge.writes.count && !git_side_change_draft(repository, &merge.writes, error)))
        return false;
    git_files_patch(&repository->base, &merge.advances);
    if (merge.advances.count && !save(repository, BASE, &repository->base, error))
        return false;
    git_site_poll(repository->site);
    repository->unmerged = git_side_refresh(repository, &repository->draft) && !merge.writes.count;
    find_differences(repository);
    note_unkept_settings(repository, notes);
    return repository->version || repository->sets.count || git_stores_prune(repository, error);
}

static bool has_worktree_in_draft(const struct git_repository *repository)
{
    list_each (worktree, &repository->host.layout.worktrees) {
        if (has_folder_in_draft(repository, worktree->link))
            return true;
    }
    return false;
}

static bool is_half_made(const struct git_repository *repository)
{
    OWNED_MEMORY char *marker = path_join(repository->folder, REWRITING);
    return access(marker, F_OK) == 0;
}

static void refresh(struct git_repository *repository)
{
    if (git_side_refresh(repository, &repository->host))
        repository->unmerged = repository->lacks_objects = true;
    git_repository_compare(repository);
}

static bool follow(struct git_repository *repository, struct strings *notes, struct error *error)
{
    const struct git_side *host = &repository->host;
    const struct git_side *draft = &repository->draft;
    if (host->failure)
        return error_set(error, "%s", host->failure);
    if (!host->exists) {
        repository->unmerged = false;
        return !repository->base.count || forget_host(repository, !repository->version, error);
    }
    if (draft->exists && !is_half_made(repository))
        return draft->failure ? error_set(error, "%s", draft->failure)
                              : merge(repository, notes, error);
    if (repository->base.count && !is_half_made(repository))
        git_site_note(repository->site, notes,
                      "The removal of %s cannot be kept: a repository is never deleted.",
                      repository->path);
    if (has_worktree_in_draft(repository))
        return rewrite(repository, error);
    bool saved = rebase_on_host(repository, error);
    find_differences(repository);
    return saved;
}

bool git_repository_holds_work(const struct git_repository *repository)
{
    return repository->base.count && (repository->version || repository->sets.count);
}

/* What a script did to its repository must not stop the command that would mend it. */
bool git_repository_follow(struct git_repository *repository, struct strings *notes,
                           struct error *error)
{
    refresh(repository);
    if (repository->is_hidden)
        return !repository->draft.exists || git_repository_holds_work(repository) ||
               forget_host(repository, true, error);
    error->number = 0;
    if ((!repository->unmerged && !repository->host.failure) || follow(repository, notes, error))
        return true;
    if (error->number == ENOSPC || error->number == EDQUOT)
        return error_wrap(error, "%s", repository->path);
    git_site_note(repository->site, notes,
                  "%s does not follow the workspace's repository for now: %s.", repository->path,
                  error->text);
    return true;
}

bool git_repository_hold(struct git_repository *repository, const char *id,
                         const struct git_files *changes, struct error *error)
{
    size_t count = repository->sets.count;
    for (size_t i = count; i-- > 0;) {
        if (text_equal(repository->sets.items[i].id, id))
            forget_set(repository, i);
    }
    if (!changes && count == repository->sets.count)
        return true;
    if (changes) {
        struct git_held *set = list_add(&repository->sets);
        set->id = text_copy(id);
        git_files_copy(&set->changes, changes);
    }
    weigh(repository);
    return save_sets(repository, error);
}

/* What the set changed goes back, unless it has been changed again. */
static bool list_reverts(const struct git_repository *repository, const struct git_files *set,
                         struct git_files *reverts)
{
    OWNED_GIT_FILES struct git_files held = {0};
    bool matters = false;
    git_repository_held(repository, NULL, &held);
    list_each (change, set) {
        const struct git_file *before = git_files_find_changed(&repository->base, &held,
                                                               change->path);
        enum git_kind kind = git_kind_of_key(change->path);
        if (git_file_equal(change, before) ||
            !git_file_equal(change, git_files_find(&repository->draft.state, change->path)))
            continue;
        git_files_add_change(reverts, change->path, before);
        matters |= kind == GIT_KIND_SETTING || kind >= GIT_KIND_REF;
    }
    return matters;
}

/* A worktree in scratch or in /tmp is no change, and stays. */
static void list_all_reverts(const struct git_repository *repository, struct git_files *reverts)
{
    git_files_free(reverts);
    list_each (difference, &repository->differences) {
        const char *key = difference->path;
        const struct git_file *given = git_files_find(&repository->base, key);
        if (given || !text_starts(key, KEY_SHOWN "worktrees/") ||
            git_layout_has(&repository->draft.layout, key + strlen(KEY_SHOWN)))
            git_files_add_change(reverts, key, given);
    }
}

bool git_repository_settle(struct git_repository *repository, const char *id, bool stays,
                           struct strings *notes, struct error *error)
{
    OWNED_GIT_FILES struct git_files set = {0};
    OWNED_GIT_FILES struct git_files reverts = {0};
    OWNED_GIT_FILES struct git_files later = {0};
    list_each (held, &repository->sets) {
        if (text_equal(held->id, id))
            git_files_copy(&set, &held->changes);
    }
    if (!set.count)
        return true;
    if (!git_repository_follow(repository, notes, error))
        return false;
    bool is_last = repository->sets.count == 1 &&
                   !git_repository_outgoing(repository, &set, &later);
    if (!git_repository_hold(repository, id, NULL, error))
        return false;
    if (stays || !repository->draft.exists || repository->draft.failure ||
        !list_reverts(repository, &set, &reverts))
        return true;
    strings_add_owned(notes,
                      text_format("What was done in %s has been taken back%s.", repository->path,
                                  is_last ? "" : ", except where it was built on"));
    if (!repository->host.exists)
        return !is_last || git_repository_clean(repository, error);
    if (is_last)
        list_all_reverts(repository, &reverts);
    if (git_stores_copy(repository, true, error) &&
        git_side_change_draft(repository, &reverts, error))
        return git_repository_follow(repository, notes, error);
    if (is_last)
        return git_repository_clean(repository, error);
    strings_add_owned(notes, text_format("That could not be finished: %s.", error->text));
    return true;
}

bool git_repository_has_leftovers(const struct git_repository *repository)
{
    OWNED_MEMORY char *lock = path_join(repository->path, "index.lock");
    return repository->draft.touched || repository->differences.count ||
           repository->draft.failure ||
           faccessat(repository->site->root, lock, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

bool git_repository_clean(struct git_repository *repository, struct error *error)
{
    refresh(repository);
    bool has_sets = repository->sets.count > 0;
    forget_sets(repository);
    if (has_sets && !save_sets(repository, error))
        return false;
    if (!git_repository_has_leftovers(repository) && !has_sets)
        return true;
    if (repository->host.exists && !repository->host.failure && !repository->is_hidden)
        return rewrite(repository, error);
    bool forgotten = forget_host(repository, true, error);
    repository->draft.touched = false;
    return forgotten;
}
