/* From the host's files as they are and as they are to be, to deltas. */
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <time.h>

#include "engine/base/path.h"
#include "engine/workspace/changes/content.h"
#include "engine/workspace/git/export.h"
#include "engine/workspace/git/objects.h"

struct git_delta_builder {
    const struct git_export *export;
    struct git_changes *git_changes;
    char *name;         /* of the common folder, in the deltas */
    struct stat common; /* whose owner and mode new files follow */
    struct timespec now;
    struct bundle_writer writer;
    struct deltas deltas;
    struct git_files paths[2]; /* of all files, by enum side */
};

static void builder_free(struct git_delta_builder *builder)
{
    free(builder->name);
    schema_free_list(&delta_schema, &builder->deltas);
    git_files_free(&builder->paths[SIDE_BEFORE]);
    git_files_free(&builder->paths[SIDE_AFTER]);
}

void git_changes_free(struct git_changes *git_changes)
{
    schema_free_list(&delta_schema, &git_changes->deltas);
    schema_free_list(&git_folder_schema, &git_changes->folders);
    fd_close(&git_changes->contents);
    free(git_changes->description);
    strings_free(&git_changes->run_by_git);
    git_files_free(&git_changes->restored);
    buffer_free(&git_changes->title);
    buffer_free(&git_changes->details);
    *git_changes = (struct git_changes){.contents = -1};
}

/* NULL for a path from the top that lies outside the workspace. */
static const char *from_workspace(const struct git_site *site, const char *path)
{
    const char *inner = path_below(site->top, site->workspace);
    return *inner ? path_below(inner, path) : path;
}

/* A common folder outside the workspace is named after the `.git` that leads to it. */
static char *name_common_folder(const struct git_repository *repository,
                                struct git_folders *folders)
{
    const struct git_site *site = repository->site;
    const char *folder = repository->host.layout.folder;
    const struct git_repository *outermost = repository;
    bool has_own = false;
    if (path_below(site->workspace, folder))
        return text_copy(path_below(site->workspace, folder));
    list_each (other, &site->repositories) {
        if (path_below((*other)->host.layout.folder, outermost->host.layout.folder))
            outermost = *other;
        has_own |= text_equal(from_workspace(site, (*other)->path), GIT_NAME);
    }
    const char *name = from_workspace(site, outermost->path) ?: has_own ? "." GIT_NAME : GIT_NAME;
    const char *below = path_below(outermost->host.layout.folder, folder);
    *list_add(folders) = (struct git_folder){text_copy(name),
                                             text_copy(outermost->host.layout.folder)};
    return *below ? path_join(name, below) : text_copy(name);
}

/* NULL for the link of a worktree that is above the workspace. */
static char *delta_path(const struct git_delta_builder *builder, const char *name)
{
    if (!text_starts(name, KEY_LINK))
        return path_join(builder->name, name);
    return text_copy(from_workspace(builder->export->repository->site, name + strlen(KEY_LINK)));
}

static struct delta *add_delta(struct git_delta_builder *builder, char *path)
{
    struct delta *delta = list_add(&builder->deltas);
    *delta = (struct delta){.path = path,
                            .owner = builder->common.st_uid,
                            .group = builder->common.st_gid,
                            .repository = true};
    return delta;
}

static bool set_file(struct git_delta_builder *builder, const struct delta *delta,
                     const struct git_file *file, struct file_version *side, struct error *error)
{
    struct hash digest = hash_bytes(file->content.data, file->content.size);
    if (delta->git_index && !index_file_digest(&file->content, delta->git_index, &digest, error))
        return false;
    side->state = (struct file_state){FILE_REGULAR,
                                      file->mode ?: builder->common.st_mode & DEFFILEMODE,
                                      (int64_t)file->content.size, text_copy(digest.hex)};
    file_version_set_time(side, file->modified.tv_sec ? file->modified : builder->now);
    if (delta->quiet)
        return true;
    side->content = ++builder->git_changes->entries;
    struct bundle_entry entry = {"content", FILE_REGULAR, .size = side->state.size};
    return bundle_add(&builder->writer, &entry, file->content.data, error);
}

/* A file that does not change is a guard: a keep conflicts unless it is still so. */
static bool add_file(struct git_delta_builder *builder, const char *name, struct error *error)
{
    const struct git_export *export = builder->export;
    const struct git_file *before = git_files_find(&export->original, name);
    const struct git_file *after = git_files_find(&export->kept, name);
    char *path = delta_path(builder, name);
    if (!path)
        return error_set(error, "%s is outside the workspace", name + strlen(KEY_LINK));
    struct delta *delta = add_delta(builder, path);
    delta->quiet = git_file_equal(before, after);
    delta->disturbed = export->in_conflict && !delta->quiet;
    delta->git_index = text_equal(git_after_own(name), "index") ? (int64_t) export->hash_size : 0;
    return (!before || set_file(builder, delta, before, &delta->before, error)) &&
           (!after || set_file(builder, delta, after, &delta->after, error));
}

static bool add_files(struct git_delta_builder *builder, struct error *error)
{
    const struct git_export *export = builder->export;
    OWNED_GIT_FILES struct git_files names = {0};
    git_files_difference(&export->original, &export->kept, &names);
    size_t changed = names.count;
    for (size_t i = 0; export->repository->host.exists && i < changed; i++) {
        const char *name = names.items[i].path;
        const char *rest = git_after_own(name);
        OWNED_MEMORY char *head = git_belongs_to_worktree(rest)
                                      ? text_format("%.*sHEAD", (int)(rest - name), name)
                                      : text_format("%sHEAD", export->repository->primary);
        git_files_add(&names, head, "", 0);
        git_files_add(&names, "packed-refs", "", 0);
    }
    git_files_sort(&names);
    bool added = true;
    list_each (name, &names)
        added = added && add_file(builder, name->path, error);
    return added;
}

static enum tree_step add_object(void *context, const struct tree_node *node, struct error *error)
{
    struct git_delta_builder *builder = context;
    struct delta *delta = add_delta(builder, path_join(builder->name, node->path));
    struct file_version *after = &delta->after;
    delta->git_object = builder->export->repository->host.exists || builder->export->held.count;
    after->content = ++builder->git_changes->entries;
    file_version_set_time(after, builder->now);
    bool added = content_describe_node(node, &after->state, error) &&
                 bundle_add_file(&builder->writer, node->folder, node->name, "content", error);
    after->state.mode = builder->common.st_mode &
                        (objects_is_lfs(node->path) ? DEFFILEMODE : S_IRUSR | S_IRGRP | S_IROTH);
    return added ? TREE_CONTINUE : TREE_FAIL;
}

static void list_paths(struct git_delta_builder *builder, const struct git_files *files,
                       enum side side)
{
    list_each (file, files) {
        OWNED_MEMORY char *path = delta_path(builder, file->path);
        if (path)
            git_files_add(&builder->paths[side], path, "", 0);
    }
    git_files_sort(&builder->paths[side]);
}

static bool find_on_host(const struct git_delta_builder *builder, const char *path,
                         struct stat *status)
{
    const char *folder = builder->export->repository->site->workspace;
    list_each (outside, &builder->git_changes->folders) {
        if (path_below(outside->path, path)) {
            folder = outside->folder;
            path = path_below(outside->path, path);
            break;
        }
    }
    OWNED_MEMORY char *real = path_join(folder, path);
    return lstat(real, status) == 0 && S_ISDIR(status->st_mode);
}

/* Git takes a rebase to be under way while its folder exists, so emptied folders go. */
static void shape_folder(const struct git_delta_builder *builder, struct delta *delta)
{
    struct stat status;
    struct file_state folder = {FILE_FOLDER, builder->common.st_mode & ALLPERMS};
    bool held_files = git_files_have_below(&builder->paths[SIDE_BEFORE], delta->path);
    bool is_there = find_on_host(builder, delta->path, &status);
    bool is_file = delta->before.state.type == FILE_REGULAR ||
                   delta->after.state.type == FILE_REGULAR;
    const char *below = path_below(builder->name, delta->path);
    bool may_go = below && fnmatch("refs/*", below, FNM_PATHNAME) != 0;
    OWNED_MEMORY char *parts = text_format("/%s/", delta->path);
    folder.mode = is_there ? status.st_mode & ALLPERMS : folder.mode;
    if (delta->before.state.type == FILE_NONE && (held_files || is_there))
        delta->before.state = folder;
    if (delta->after.state.type == FILE_NONE &&
        (git_files_have_below(&builder->paths[SIDE_AFTER], delta->path) ||
         !(is_file || (held_files && may_go))))
        delta->after.state = folder;
    if (!is_file)
        delta->quiet = delta->before.state.type == delta->after.state.type;
    delta->repository = is_file || strstr(parts, "/" GIT_NAME "/") ||
                        text_starts(parts, "/." GIT_NAME "/");
}

static void add_folders(struct git_delta_builder *builder)
{
    struct deltas *deltas = &builder->deltas;
    OWNED_GIT_FILES struct git_files folders = {0};
    list_paths(builder, &builder->export->original, SIDE_BEFORE);
    list_paths(builder, &builder->export->kept, SIDE_AFTER);
    for (const char *const *fixture =
             WORDS("objects/info", "objects/pack", "refs/heads", "refs/tags");
         !builder->export->repository->host.exists && !builder->export->held.count && *fixture;
         fixture++)
        add_delta(builder, path_join(builder->name, *fixture));
    deltas_sort(deltas);
    list_each (delta, deltas) {
        for (const char *slash = strchr(delta->path, '/'); slash; slash = strchr(slash + 1, '/')) {
            OWNED_MEMORY char *path = text_slice(delta->path, slash - delta->path);
            git_files_add(&folders, path, "", 0);
        }
    }
    git_files_sort(&folders);
    size_t files = deltas->count;
    list_each (folder, &folders) {
        if (!deltas_find(&(struct deltas){deltas->items, files}, folder->path))
            add_delta(builder, text_copy(folder->path));
    }
    list_each (delta, deltas) {
        if (!delta->quiet)
            shape_folder(builder, delta);
    }
}

static void add_restored(const struct git_export *export, struct git_files *restored)
{
    list_each (change, &export->changes) {
        OWNED_MEMORY char *file = git_kind_of_key(change->path) == GIT_KIND_ENTRY
                                      ? git_side_file_of(export->repository, change->path)
                                      : NULL;
        const char *path = file ? from_workspace(export->repository->site, file) : NULL;
        if (path)
            git_files_add_change(restored, path, change);
    }
}

static void add_words(struct git_changes *git_changes, const struct git_export *export)
{
    const struct git_repository *repository = export->repository;
    const struct git_worktrees *worktrees = &repository->draft.layout.worktrees;
    const char *link = repository->path;
    list_each (worktree, worktrees)
        link = text_equal(worktree->own, repository->primary) ? worktree->link : link;
    OWNED_MEMORY char *folder = path_parent(from_workspace(repository->site, link) ?: "");
    const char *in = *folder ? "in " : "";
    bool is_first = !git_changes->title.size;
    buffer_format(&git_changes->title, "%s%s%s%s%s", is_first ? "git: " : "; ", in, folder,
                  *folder ? ", " : "", export->title.data);
    if (*folder && export->details.size)
        buffer_format(&git_changes->details, "%sIn %s:\n", is_first ? "" : "\n", folder);
    buffer_add_text(&git_changes->details, buffer_text(&export->details));
    git_changes->warning = git_changes->warning ?: export->warning;
    git_changes->routine = (is_first || git_changes->routine) && export->routine;
}

bool git_changes_add(struct git_changes *git_changes, const struct git_export *export,
                     struct error *error)
{
    const struct git_repository *repository = export->repository;
    if (git_changes->contents < 0 &&
        (git_changes->contents = git_spool(repository->site->folder, error)) < 0)
        return false;
    OWNED(builder_free)
    struct git_delta_builder builder = {export, git_changes,
                                        name_common_folder(repository, &git_changes->folders),
                                        .writer = {git_changes->contents, INT64_MAX}};
    const char *model = repository->host.exists ? repository->host.layout.folder
                                                : repository->site->workspace;
    if (stat(model, &builder.common) < 0)
        return error_system(error, "cannot examine %s", model);
    clock_gettime(CLOCK_REALTIME, &builder.now);
    if (!add_files(&builder, error) || !objects_walk(export->checked, add_object, &builder, error))
        return false;
    add_folders(&builder);
    list_each (delta, &builder.deltas)
        *list_add(&git_changes->deltas) = take(*delta);
    if (export->aborts)
        add_restored(export, &git_changes->restored);
    add_words(git_changes, export);
    return true;
}

/* Repositories that lie in each other share folders, which stay if either needs them. */
void git_changes_finish(struct git_changes *git_changes)
{
    struct deltas *deltas = &git_changes->deltas;
    size_t kept = 0;
    deltas_sort(deltas);
    list_each (delta, deltas) {
        struct delta *last = kept ? &deltas->items[kept - 1] : NULL;
        if (!last || !text_equal(last->path, delta->path)) {
            deltas->items[kept++] = *delta;
            continue;
        }
        last->after.state = last->after.state.type == FILE_NONE ? take(delta->after.state)
                                                                : last->after.state;
        last->quiet = last->before.state.type == last->after.state.type;
        schema_free(&delta_schema, delta);
    }
    deltas->count = kept;
    deltas_link(deltas);
    git_files_sort(&git_changes->restored);
    if (kept)
        git_changes->description = text_format("%s\n%s", git_changes->title.data,
                                               buffer_text(&git_changes->details));
}

bool git_changes_restore(const struct git_changes *git_changes, const struct delta *delta,
                         int bundle)
{
    enum { SIZE_LIMIT = 64 << 20 };
    const struct file_state *after = &delta->after.state;
    const struct git_file *value = git_files_find(&git_changes->restored, delta->path);
    const char *lines = value ? value->content.data : "";
    OWNED_BUFFER struct buffer content = {0};
    struct index_file_entry entry;
    struct error unreadable;
    if (!git_state_take_entry(&lines, &entry))
        return after->type == FILE_NONE || after->type == FILE_FOLDER
                   ? value || git_files_have_below(&git_changes->restored, delta->path)
                   : false;
    if (after->type == FILE_SYMLINK && entry.mode == S_IFLNK)
        buffer_add_text(&content, after->target);
    else if (after->type != FILE_REGULAR ||
             entry.mode != (S_IFREG | (after->mode & S_IXUSR ? 0755U : 0644U)) || !delta->written ||
             !bundle_read(bundle, delta->written, SIZE_LIMIT, &content, &unreadable))
        return false;
    OWNED_MEMORY char *header = text_format("blob %zu", content.size);
    struct git_hasher hasher;
    git_hasher_start(&hasher, strlen(entry.object.hex) / 2);
    git_hasher_add(&hasher, header, strlen(header) + 1);
    git_hasher_add(&hasher, buffer_text(&content), content.size);
    return text_equal(git_hasher_finish(&hasher).hex, entry.object.hex);
}
