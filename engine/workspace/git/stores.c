/* Keeping the draft supplied with the host's objects, and the stores that sealed calls of git use.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/workspace/git/objects.h"
#include "engine/workspace/git/repository.h"

/* In the repository's own folder. */
#define TIMES "times"
#define BORROWED "borrowed"
#define PACKED "packed" /* in that: the state whose objects it has */

enum { COARSEST_TIME = 2000 /* milliseconds */ };

void git_stores_open(struct git_repository *repository, int folder)
{
    OWNED_GIT_FILES struct git_files times = {0};
    struct error ignored;
    if (git_files_load(&times, folder, TIMES, &ignored) && times.count == 2) {
        repository->times.checked = times.items[0].mode;
        repository->times.copied = times.items[1].mode;
    }
}

static bool save_times(const struct git_repository *repository, struct error *error)
{
    OWNED_GIT_FILES struct git_files times = {0};
    git_files_add(&times, "checked", "", 0)->mode = repository->times.checked;
    git_files_add(&times, "copied", "", 0)->mode = repository->times.copied;
    OWNED_FD int folder = folder_ensure(AT_FDCWD, repository->folder, 0700, error);
    return folder >= 0 && git_files_save(&times, folder, TIMES, error);
}

void git_add_mentions(struct buffer *lines, const char *text, size_t hash_size)
{
    while (*text) {
        size_t length = strspn(text, "0123456789abcdef");
        if (git_is_object_name(text, length, hash_size))
            buffer_format(lines, "%.*s\n", (int)length, text);
        text += length ?: 1;
    }
}

void git_add_exclusions(struct buffer *lines, const struct git_files *state,
                        const struct git_files *changes)
{
    for (const struct git_files *const *keys =
             (const struct git_files *const[]){state, changes, NULL};
         *keys; keys++) {
        list_each (ref, *keys) {
            const char *value = ref->content.data;
            if (ref->content.size >= 2 * GIT_SHA1_SIZE &&
                !value[strspn(value, "0123456789abcdef")] &&
                git_kind_of_key(ref->path) == GIT_KIND_REF &&
                ref == git_files_find_changed(state, changes, ref->path))
                buffer_format(lines, "^%s\n", value);
        }
    }
}

bool git_repository_is_partial(const struct git_repository *repository)
{
    list_each (setting, &repository->config.given) {
        if (fnmatch("@(remote.*.promisor|extensions.partialclone)", setting->path, FNM_EXTMATCH) ==
            0)
            return true;
    }
    return false;
}

int git_stores_make(const struct git_repository *repository, const char *path,
                    const struct buffer *shallow, struct error *error)
{
    const struct git_side *side = repository->host.exists ? &repository->host : &repository->draft;
    OWNED_MEMORY char *config = text_format(
        "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = %s\n%s",
        side->layout.hash_size == GIT_SHA256_SIZE ? "sha256" : "sha1",
        git_repository_is_partial(repository) ? "\tpartialclone = origin\n" : "");
    OWNED_MEMORY char *objects = path_join(repository->host.layout.folder, "objects");
    const char *const files[][2] = {
        {"HEAD", GIT_SYMBOLIC "refs/heads/none\n"},
        {"config", config},
        {"refs/.empty", ""},
        {"info/attributes", "* !diff\n"},
        {"objects/info/alternates", repository->host.exists ? objects : ""},
        {"shallow", buffer_text(shallow)}};
    OWNED_FD int store = folder_ensure(AT_FDCWD, path, 0700, error);
    for (size_t i = 0; store >= 0 && i < COUNT_OF(files); i++) {
        OWNED_MEMORY char *lock = text_format("%s.lock", files[i][0]);
        unlinkat(store, lock, 0);
        if (!git_text_put(store, files[i][0], files[i][1], error))
            return -1;
    }
    if (!shallow->size)
        unlinkat(store, "shallow", 0);
    return take_fd(&store);
}

static bool borrows(const struct git_repository *repository)
{
    return git_files_content(&repository->host.files, "objects/info/alternates")->size > 0;
}

/* Of the objects that the host borrows from another repository, only those in use go in. */
static int pack_borrowed(const struct git_repository *repository, struct error *error)
{
    OWNED_MEMORY char *path = path_join(repository->folder, BORROWED);
    OWNED_BUFFER struct buffer asked = {0};
    OWNED_BUFFER struct buffer listed = {0};
    OWNED_GIT_FILES struct git_files packed = {0};
    OWNED_GIT_FILES struct git_files news = {0};
    const struct git_side *host = &repository->host;
    struct git_call call = {repository->site->program, path, true};
    OWNED_FD int store = git_stores_make(repository, path,
                                         git_files_content(&host->files, "shallow"), error);
    if (store < 0 || !git_files_load(&packed, store, PACKED, error))
        return -1;
    git_files_difference(&packed, &host->state, &news);
    list_each (change, &news)
        git_add_mentions(&asked, change->content.data, host->layout.hash_size);
    if (!asked.size)
        return take_fd(&store);
    git_add_exclusions(&asked, &packed, &(struct git_files){0});
    bool done = git_run(&call,
                        WORDS("rev-list", "--objects", "--ignore-missing", "--missing=allow-any",
                              "--stdin"),
                        &asked, &listed, error) &&
                git_run(&call, WORDS("pack-objects", "--quiet", "--non-empty", "objects/pack/pack"),
                        &listed, NULL, error) &&
                git_files_save(&host->state, store, PACKED, error);
    return done ? take_fd(&store) : -1;
}

static int64_t copy(struct git_repository *repository, bool all, struct error *error)
{
    OWNED_FD int host = git_side_open(repository, &repository->host);
    OWNED_FD int draft = git_side_open(repository, &repository->draft);
    OWNED_FD int borrowed = borrows(repository) ? pack_borrowed(repository, error) : -1;
    int64_t start = clock_now();
    struct object_transfer transfer = {host, draft, -1,
                                       all ? 0 : repository->times.copied - COARSEST_TIME};
    if ((borrows(repository) && borrowed < 0) || !objects_copy(&transfer, error))
        return -1;
    transfer.from = borrowed;
    if (!objects_copy(&transfer, error))
        return -1;
    repository->times.copied = start;
    repository->lacks_objects = false;
    return !transfer.copied || save_times(repository, error) ? transfer.copied : -1;
}

/* After `git gc` on the host, the draft would have everything twice. */
bool git_stores_prune(struct git_repository *repository, struct error *error)
{
    OWNED_FD int host = git_side_open(repository, &repository->host);
    OWNED_FD int draft = git_side_open(repository, &repository->draft);
    struct stat status;
    if (fstatat(host, "objects/pack", &status, 0) < 0 || borrows(repository))
        return true;
    uint64_t packs = fingerprint_add(status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    if (packs == repository->packs)
        return true;
    repository->packs = packs;
    return copy(repository, true, error) >= 0 && objects_prune(draft, host, error);
}

bool git_stores_copy(struct git_repository *repository, bool all, struct error *error)
{
    return copy(repository, all, error) >= 0;
}

bool git_stores_remove_changed(const struct git_repository *repository, struct error *error)
{
    OWNED_FD int draft = git_side_open(repository, &repository->draft);
    return draft < 0 || fchmod(draft, 0755) < 0 ||
           objects_remove_changed(draft, repository->times.checked, error);
}

bool git_stores_refill(struct git_repository *repository, struct error *error)
{
    int64_t copied = copy(repository, true, error);
    if (copied <= 0)
        return copied == 0;
    repository->times.checked = clock_fence();
    return save_times(repository, error);
}
