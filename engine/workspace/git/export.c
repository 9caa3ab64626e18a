#include "engine/workspace/git/export.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/git/objects.h"

enum { LOOSE_LIMIT = 200 };

void git_export_free(struct git_export *export)
{
    git_files_free(&export->held);
    git_files_free(&export->changes);
    git_files_free(&export->original);
    git_files_free(&export->kept);
    struct error ignored;
    if (export->checked_path)
        folder_remove(AT_FDCWD, export->checked_path, &ignored);
    free(export->checked_path);
    fd_close(&export->checked);
    buffer_free(&export->reached);
    buffer_free(&export->title);
    buffer_free(&export->details);
}

const char *git_export_from(const struct git_export *export, const char *key)
{
    const struct git_file *value = git_files_find_changed(&export->repository->host.state,
                                                          &export->held, key);
    return value ? value->content.data : NULL;
}

const char *git_export_to(const struct git_export *export, const char *key)
{
    const struct git_file *change = git_files_find(&export->changes, key);
    return !change                         ? git_export_from(export, key)
           : change->mode == GIT_FILE_GONE ? NULL
                                           : change->content.data;
}

static bool is_object(const struct git_export *export, const char *text)
{
    return text && git_is_object_name(text, strlen(text), export->hash_size);
}

/* A ref or a tracked file cannot also be a folder of them. */
static bool clashes(const struct git_export *export, const char *key)
{
    const struct git_files *state = &export->repository->draft.state;
    OWNED_MEMORY char *above = text_copy(key);
    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';
        const struct git_file *value = git_files_find(state, above);
        if (value &&
            (git_kind_of_key(key) == GIT_KIND_REF || text_ends(value->content.data, " 0\n")))
            return true;
    }
    const struct git_file *value = git_files_find(state, key);
    const struct git_file *next = value + 1;
    return next < state->items + state->count && path_below(key, next->path) &&
           (git_kind_of_key(key) == GIT_KIND_REF || text_ends(next->content.data, " 0\n"));
}

static bool check_ref(struct git_export *export, const struct git_file *change,
                      struct buffer *needed, struct error *error)
{
    const char *name = git_after_own(change->path);
    const char *to = change->content.data;
    bool is_head = text_equal(name, "HEAD");
    if (!is_head && !git_is_ref_name(name))
        return error_set(error, "%.200s is not a ref to keep", change->path);
    if (change->mode == GIT_FILE_GONE)
        return true;
    bool is_symbolic = text_starts(to, GIT_SYMBOLIC);
    if (clashes(export, change->path) || strlen(to) < change->content.size ||
        !(is_symbolic ? git_is_ref_name(to + strlen(GIT_SYMBOLIC)) : is_object(export, to)))
        return error_set(error, "%.200s is damaged", change->path);
    if (!is_symbolic)
        buffer_format(needed, "%s%s\n", to,
                      is_head || text_starts(name, "refs/heads/") ? "^{commit}" : "");
    return true;
}

/* Git checks a path as it enters an index, and trusts it from then on. */
static bool is_safe_entry(const char *path, unsigned mode)
{
    OWNED_MEMORY char *parts = text_format("/%s%s", path, mode == S_IFDIR ? "" : "/");
    OWNED_MEMORY char *plain = text_slice(path, strlen(path) - (mode == S_IFDIR && *path));
    bool has_mode = mode == (S_IFREG | 0644) || mode == (S_IFREG | 0755) || mode == S_IFLNK ||
                    mode == GIT_MODE_SUBMODULE || (mode == S_IFDIR && text_ends(path, "/"));
    return has_mode && tree_path_is_plain(plain) &&
           fnmatch("*[/\\\\]@(.git|git~1)*([. ])[/\\\\:]*", parts, FNM_EXTMATCH | FNM_CASEFOLD) !=
               0 &&
           !(mode == S_IFLNK && strcasecmp(path_name(path), ".gitmodules") == 0);
}

/* A partial clone may lack what its index names. */
static bool check_entries(struct git_export *export, const struct git_file *change,
                          struct buffer *needed, struct error *error)
{
    const char *path = strchr(git_after_own(change->path), '/') + 1;
    struct index_file_entry entry;
    for (const char *lines = change->content.data; git_state_take_entry(&lines, &entry);) {
        if (!is_safe_entry(path, entry.mode) || !is_object(export, entry.object.hex) ||
            (entry.stage == 0 && clashes(export, change->path)))
            return error_set(error, "the index's entry for %.200s is damaged", path);
        if (entry.mode == GIT_MODE_SUBMODULE)
            continue;
        if (git_repository_is_partial(export->repository))
            buffer_format(&export->reached, "%s\n", entry.object.hex);
        else
            buffer_format(needed, "%s^{%s}\n", entry.object.hex,
                          entry.mode == S_IFDIR ? "tree" : "blob");
    }
    return true;
}

/* The logs of remote branches are many and seldom change, so they are not read with the rest. */
static const struct git_file *find_log(const struct git_export *export, struct git_files *files,
                                       const char *name)
{
    OWNED_MEMORY char *path = path_join(export->repository->host.layout.folder, name);
    OWNED_BUFFER struct buffer text = {0};
    struct error missing;
    struct stat status;
    if (text_starts(name, "logs/refs/remotes/") && !git_files_find(files, name) &&
        lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        file_read(AT_FDCWD, path, INT32_MAX, &text, &missing)) {
        struct git_file *log = git_files_set(files, name, text.data, text.size);
        log->mode = status.st_mode & ACCESSPERMS;
        log->modified = status.st_mtim;
    }
    return git_files_find(files, name);
}

/* One step from the host's files to what they become. */
struct git_export_step {
    struct git_export *export;
    const struct git_files *earlier; /* changes to the base that the draft had before these */
    struct git_files *files;
    struct git_files writes;
    struct buffer *mentions;
};

/* The lines that a script adds go after the real log, whose credentials it did not see. */
static void write_log(struct git_export_step *step, const struct git_file *change)
{
    const struct git_file *seen = git_files_find_changed(&step->export->repository->base,
                                                         step->earlier, change->path);
    const struct git_file *real = find_log(step->export, step->files, change->path);
    const char *known = seen ? seen->content.data : "";
    if (change->mode == GIT_FILE_GONE)
        return;
    struct buffer *log = &git_files_add(&step->writes, change->path, "", 0)->content;
    if (!text_starts(change->content.data, known)) {
        buffer_add_text(log, change->content.data);
        git_add_mentions(step->mentions, log->data, step->export->hash_size);
        step->export->warning = "it rewrites a reflog, which is how lost commits are found again";
        return;
    }
    buffer_add(log, real ? real->content.data : "", real ? real->content.size : 0);
    size_t size = log->size;
    git_log_extend(log, change->content.data + strlen(known), "");
    git_add_mentions(step->mentions, log->data + size, step->export->hash_size);
}

/* Outside a sparse checkout, an entry without its flag would look deleted. */
static void write_flags(struct git_export_step *step, const char *key)
{
    const struct git_repository *repository = step->export->repository;
    const char *rest = git_after_own(key);
    int own = (int)(rest - key);
    OWNED_MEMORY char *config = text_format(KEY_SHOWN "%.*sconfig.worktree", own, key);
    if (!text_equal(config_get(&repository->config.given, "core.sparsecheckout"), "true") &&
        !strstr(git_files_content(&repository->host.state, config)->data, "sparsecheckout = true"))
        return;
    OWNED_MEMORY char *flags = text_format("%.*sflags%s", own, key, strchr(rest, '/'));
    bool is_skipped = strchr(git_files_content(&repository->draft.state, flags)->data, 's') != NULL;
    if (!git_side_lacks_file(repository, key) || !git_files_find(&repository->host.state, key))
        git_files_add(&step->writes, flags, "s", is_skipped);
}

static void write_change(struct git_export_step *step, const struct git_file *change)
{
    enum git_kind kind = git_kind_of_key(change->path);
    const char *rest = git_after_own(change->path);
    if (kind == GIT_KIND_LOG) {
        write_log(step, change);
        return;
    }
    git_files_add_change(&step->writes, change->path, change);
    if (kind == GIT_KIND_ENTRY) {
        write_flags(step, change->path);
    } else if (kind == GIT_KIND_REF && change->mode == GIT_FILE_GONE) {
        OWNED_MEMORY char *log = text_format("%.*slogs/%s", (int)(rest - change->path),
                                             change->path, rest);
        git_files_add_change(&step->writes, log, NULL);
    } else if (kind == GIT_KIND_PSEUDOREF || kind >= GIT_KIND_STATE) {
        git_add_mentions(step->mentions, change->content.data, step->export->hash_size);
    }
}

static void write_skeleton(const struct git_export *export, struct git_files *writes)
{
    bool is_long = export->hash_size == GIT_SHA256_SIZE;
    const char *const settings[][2] = {
        {KEY_CONFIG "core.repositoryformatversion", is_long ? "1" : "0"},
        {KEY_CONFIG "core.filemode", "true"},
        {KEY_CONFIG "core.bare", "false"},
        {KEY_CONFIG "core.logallrefupdates", "true"},
        {KEY_CONFIG "extensions.objectformat", "sha256"}};
    for (size_t i = 0; i < COUNT_OF(settings) - !is_long; i++)
        git_files_add(writes, settings[i][0], settings[i][1], strlen(settings[i][1]) + 1);
}

static bool write_changes(struct git_export_step *step, const struct git_files *changes,
                          struct error *error)
{
    const struct git_side *host = &step->export->repository->host;
    struct git_layout layout = host->layout;
    layout.hash_size = step->export->hash_size;
    if (!changes->count)
        return true;
    list_each (change, changes)
        write_change(step, change);
    if (!host->exists && !git_files_find(step->files, "config"))
        write_skeleton(step->export, &step->writes);
    git_files_sort(&step->writes);
    bool written = git_state_write(step->files, &layout, &step->writes,
                                   &(struct git_index_model){&host->files}, error);
    git_files_free(&step->writes);
    return written;
}

static bool work_out_files(struct git_export *export, struct error *error)
{
    OWNED_BUFFER struct buffer earlier = {0};
    git_files_copy(&export->original, &export->repository->host.files);
    for (const struct git_files *const *changes =
             (const struct git_files *const[]){&export->held, &export->changes, NULL};
         *changes; changes++) {
        list_each (change, *changes) {
            OWNED_MEMORY char *log = text_format(
                "%s%s", text_starts(change->path, "refs/") ? "logs/" : "", change->path);
            find_log(export, &export->original, log);
        }
    }
    if (!write_changes(&(struct git_export_step){export, &(struct git_files){0}, &export->original,
                                                 .mentions = &earlier},
                       &export->held, error))
        return false;
    export->warning = NULL;
    git_files_copy(&export->kept, &export->original);
    return write_changes(&(struct git_export_step){export, &export->held, &export->kept,
                                                   .mentions = &export->reached},
                         &export->changes, error);
}

/* So that making or switching a branch starts no process. */
static void drop_known(const struct git_export *export, struct buffer *lines)
{
    OWNED_BUFFER struct buffer all = take(*lines);
    OWNED_MAP struct map commits = {0};
    list_each (ref, &export->repository->host.state) {
        if (text_starts(ref->path, "refs/heads/") || text_starts(ref->path, "refs/remotes/") ||
            text_equal(git_after_own(ref->path), "HEAD"))
            map_set(&commits, ref->content.data, &commits);
    }
    for (char *rest = all.data, *line; (line = strsep(&rest, "\n")) && *line;) {
        OWNED_MEMORY char *object = text_slice(line, strcspn(line, "^"));
        if (!map_get(&commits, object) || text_ends(line, "^{blob}"))
            buffer_format(lines, "%s\n", line);
    }
}

static bool hash_file(int folder, const char *path, struct hash *hash, struct error *error)
{
    OWNED_FD int file = openat(folder, path, O_RDONLY | O_CLOEXEC);
    struct hasher hasher;
    char chunk[64 << 10];
    ssize_t size;
    hasher_start(&hasher);
    while ((size = read(file, chunk, sizeof(chunk))) > 0)
        hasher_add(&hasher, chunk, size);
    *hash = hasher_finish(&hasher);
    return size == 0 || error_system(error, "cannot read %s", path);
}

/* Those that the new pointers name, by their hashes. */
static bool check_lfs_objects(const struct git_export *export, int written,
                              const struct buffer *asked, struct error *error)
{
    static const char mark[] = "\noid sha256:";
    OWNED_BUFFER struct buffer small = {0};
    OWNED_BUFFER struct buffer texts = {0};
    if (faccessat(written, "lfs", F_OK, 0) < 0)
        return true;
    if (!git_run(&export->call,
                 WORDS("rev-list", "--objects", "--no-object-names", "--filter=blob:limit=1k",
                       "--ignore-missing", "--missing=allow-any", "--stdin"),
                 asked, &small, error) ||
        !git_run(&export->call, WORDS("cat-file", "--batch"), &small, &texts, error))
        return false;
    const char *end = texts.data + texts.size;
    for (const char *at = texts.data; (at = memmem(at, end - at, mark, strlen(mark)));) {
        at += strlen(mark);
        OWNED_MEMORY char *path = text_format("lfs/objects/%.2s/%.2s/%.64s", at,
                                              at + strnlen(at, 2), at);
        struct hash hash;
        const char *name;
        if (!hash_is_valid(path_name(path)) || faccessat(written, path, F_OK, 0) < 0)
            continue;
        if (!hash_file(written, path, &hash, error))
            return false;
        if (!text_equal(hash.hex, path_name(path)))
            return error_set(error, "%s is not what its name says", path);
        OWNED_FD int folder = tree_open_parent(export->checked, path, true, &name, error);
        if (folder < 0 || (linkat(written, path, folder, name, 0) < 0 && errno != EEXIST))
            return error_system(error, "cannot set %s aside", path);
    }
    return true;
}

static bool unpack(const struct git_export *export, int pack, struct error *error)
{
    uint32_t header[3] = {0};
    if (pack < 0 || pread(pack, header, sizeof(header), 0) < 0)
        return false;
    uint32_t count = be32toh(header[2]);
    const char *const *words = git_repository_is_partial(export->repository)
                                   ? WORDS("index-pack", "--stdin", "--fsck-objects")
                               : count > LOOSE_LIMIT ? WORDS("index-pack", "--stdin", "--strict")
                                                     : WORDS("unpack-objects", "--strict", "-q");
    OWNED_FD int said = count ? git_pipe(&export->call, words, pack, error) : -1;
    return !count || said >= 0;
}

/*
 * An object file can lie about its name or its form. So the objects in use pass through a pack, as
 * in a push: unpacking works out each name afresh and checks each object. Git never sees the draft,
 * where links could lead anywhere, but copies of the files that the host lacks.
 */
static bool check_objects(struct git_export *export, const struct buffer *needed, int64_t since,
                          struct error *error)
{
    struct git_repository *repository = export->repository;
    OWNED_MEMORY char *path = path_join(repository->folder, "written");
    OWNED_FD int written = git_stores_make(repository, path,
                                           git_files_content(&export->kept, "shallow"), error);
    OWNED_FD int draft = git_side_open(repository, &repository->draft);
    OWNED_FD int host = repository->host.exists ? git_side_open(repository, &repository->host) : -1;
    if (written < 0 || !objects_copy(&(struct object_transfer){draft, written, host, since}, error))
        return false;
    OWNED_BUFFER struct buffer asked = {0};
    OWNED_BUFFER struct buffer whole = {0};
    buffer_add_text(&asked, export->reached.data);
    buffer_add_text(&whole, buffer_text(needed));
    git_add_exclusions(&asked, &repository->host.state, &(struct git_files){0});
    buffer_add_text(&whole, asked.data + export->reached.size);
    struct git_call untrusted = {export->call.program, path, true};
    OWNED_FD int input = fd_from_bytes(asked.data, asked.size, error);
    OWNED_FD int listed = git_pipe(
        &untrusted,
        WORDS("rev-list", "--objects", "--ignore-missing", "--missing=allow-any", "--stdin"), input,
        error);
    OWNED_FD int pack = git_pipe(
        &untrusted, WORDS("pack-objects", "--local", "--stdout", "--quiet", "--window=0"), listed,
        error);
    const char *missing = git_repository_is_partial(repository) ? "--missing=allow-promisor"
                                                                : "--missing=error";
    bool checked = unpack(export, pack, error) &&
                   git_run(&export->call,
                           WORDS("rev-list", "--objects", "--quiet", missing, "--stdin"), &whole,
                           NULL, error) &&
                   check_lfs_objects(export, written, &asked, error);
    struct error ignored;
    if (!checked)
        folder_remove(AT_FDCWD, path, &ignored);
    return checked;
}

/* A branch that was moved on both sides may be kept once the draft's includes the host's. */
static bool find_conflicts(struct git_export *export, struct error *error)
{
    const struct git_repository *repository = export->repository;
    bool is_joined = false;
    bool replaces_entries = false;
    list_each (change, &export->changes) {
        enum git_kind kind = git_kind_of_key(change->path);
        const struct git_file *theirs = git_files_find_changed(&repository->host.state,
                                                               &export->held, change->path);
        if (kind < GIT_KIND_REF || git_file_equal(theirs, change) ||
            git_file_equal(theirs,
                           git_files_find_changed(&repository->base, &export->held, change->path)))
            continue;
        replaces_entries |= kind == GIT_KIND_ENTRY;
        if (kind == GIT_KIND_ENTRY)
            continue;
        OWNED_BUFFER struct buffer asked = {0};
        OWNED_BUFFER struct buffer left_out = {0};
        if (kind == GIT_KIND_REF && theirs && is_object(export, theirs->content.data) &&
            is_object(export, change->content.data))
            buffer_format(&asked, "%s\n^%s\n", theirs->content.data, change->content.data);
        if (asked.size &&
            !git_run(&export->call, WORDS("rev-list", "-1", "--stdin"), &asked, &left_out, error))
            return false;
        is_joined = true;
        export->in_conflict |= !asked.size || left_out.size;
    }
    export->in_conflict |= replaces_entries && !is_joined;
    if (replaces_entries && !export->in_conflict)
        export->warning = "it replaces entries of the index that you changed meanwhile";
    return true;
}

static bool check(struct git_export *export, struct error *error)
{
    struct git_repository *repository = export->repository;
    OWNED_BUFFER struct buffer needed = {0};
    bool checked = true;
    list_each (change, &export->changes) {
        enum git_kind kind = git_kind_of_key(change->path);
        checked = checked && (kind != GIT_KIND_REF || check_ref(export, change, &needed, error)) &&
                  (kind != GIT_KIND_ENTRY || check_entries(export, change, &needed, error));
    }
    if (!checked || !work_out_files(export, error))
        return false;
    git_add_mentions(&export->reached, buffer_text(&needed), export->hash_size);
    drop_known(export, &needed);
    drop_known(export, &export->reached);
    export->checked_path = path_join(repository->folder, "checked");
    export->call = (struct git_call){repository->site->program, export->checked_path, true};
    if (!folder_remove(AT_FDCWD, export->checked_path, error))
        return false;
    export->checked = git_stores_make(repository, export->checked_path,
                                      git_files_content(&export->kept, "shallow"), error);
    if (export->checked < 0)
        return false;
    if (!export->reached.size)
        return !needed.size || error_set(error, "the index is damaged");
    /* The host may have pruned an object that the draft was given long ago. */
    return check_objects(export, &needed, repository->times.checked, error) ||
           (repository->times.checked && check_objects(export, &needed, 0, error));
}

bool git_export(struct git_export *export, struct git_repository *repository, const char *id,
                struct error *error)
{
    const struct git_side *host = &repository->host;
    export->repository = repository;
    if (repository->draft.failure)
        return error_set(error, "%s", repository->draft.failure);
    git_repository_held(repository, id, &export->held);
    if (!git_repository_outgoing(repository, &export->held, &export->changes)) {
        git_files_free(&export->changes);
        return true;
    }
    if (git_side_refresh(repository, &repository->host))
        repository->unmerged = repository->lacks_objects = true;
    export->hash_size = (host->exists ? host : &repository->draft)->layout.hash_size;
    if (host->failure)
        return error_set(error, "in the workspace, %s", host->failure);
    if (!host->exists && (repository->base.count || *repository->primary))
        return error_set(error, "it is gone from the workspace");
    if (repository->draft.exists && repository->draft.layout.hash_size != export->hash_size)
        return error_set(error, "its object format has changed");
    return check(export, error) && find_conflicts(export, error);
}
