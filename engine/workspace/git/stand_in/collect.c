/* Reads what a run left in its stand-in for .git, and works out what the real files become. */
#include "engine/workspace/git/stand_in/collect.h"

#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"

/* Below a run's own folder. */
#define WRITTEN_OBJECTS "written"
#define NEW_INDEX "index"

enum { STATE_LIMIT = 512 << 20, NAMED_LIMIT = 5 };

void git_collection_free(struct git_collection *collection)
{
    fd_close(&collection->folder);
    git_files_free(&collection->original);
    git_files_free(&collection->shown);
    git_files_free(&collection->left);
    git_files_free(&collection->kept);
    git_files_free(&collection->refs);
    list_each (move, &collection->moves) {
        free(move->name);
        free(move->from);
        free(move->to);
    }
    free(collection->moves.items);
    buffer_free(&collection->needed);
    buffer_free(&collection->reached);
    strings_free(&collection->staged);
}

static bool write_file(const struct git_collection *collection, const char *path, int *file,
                       struct error *error)
{
    const char *name;
    OWNED_FD int folder = tree_open_parent(collection->folder, path, true, &name, error);
    if (folder < 0)
        return false;
    *file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return *file >= 0 || error_system(error, "cannot write %s", path);
}

/* The reading of one run's bundle. */
struct git_bundle_reader {
    struct git_collection *collection;
    int bundle;
    size_t room;
    struct strings refused;
};

/* Git writes its settings again, unchanged, when it deletes a branch. */
static void refuse(struct git_bundle_reader *reader, const struct delta *delta,
                   const struct buffer *content)
{
    struct error missing;
    OWNED_MEMORY char *path = path_join(GIT_LAYER, delta->path);
    OWNED_BUFFER struct buffer given = {0};
    bool same = file_read(reader->collection->folder, path, content->size, &given, &missing) &&
                text_equal(given.data, buffer_text(content));
    if (!same && reader->refused.count < NAMED_LIMIT)
        strings_add(&reader->refused, delta->path);
}

static bool extract_object(const struct git_bundle_reader *reader, const struct delta *delta,
                           struct error *error)
{
    OWNED_MEMORY char *path = path_join(WRITTEN_OBJECTS, path_below(GIT_OBJECTS, delta->path));
    OWNED_FD int file = -1;
    return write_file(reader->collection, path, &file, error) &&
           bundle_extract(reader->bundle, delta->written, file, error);
}

static bool read_delta(struct git_bundle_reader *reader, const struct delta *delta,
                       struct error *error)
{
    struct git_files *left = &reader->collection->left;
    const char *path = path_below(GIT_NAME, delta->path);
    enum file_type type = delta->after.state.type;
    enum git_role role = git_role_of(path);
    OWNED_BUFFER struct buffer content = {0};
    if (delta->cleared && *path)
        git_files_remove(left, path);
    else if (delta->cleared)
        git_files_free(left);
    if (type == FILE_NONE || type == FILE_FOLDER || role == GIT_IGNORED)
        return true;
    if (type != FILE_REGULAR && role > GIT_SHOWN)
        return error_set(error, "%.200s is not a regular file", delta->path);
    if (role == GIT_OBJECT)
        return extract_object(reader, delta, error);
    if (!bundle_read(reader->bundle, delta->written, reader->room, &content, error))
        return false;
    reader->room -= content.size;
    if (role <= GIT_SHOWN)
        refuse(reader, delta, &content);
    else
        git_files_set(left, path, content.data, content.size);
    return true;
}

static bool read_written(struct git_collection *collection, const struct changeset *run,
                         struct strings *notes, struct error *error)
{
    struct git_bundle_reader reader = {collection, run->bundle, STATE_LIMIT};
    bool read = true;
    git_files_copy(&collection->shown, &collection->original);
    git_files_present(&collection->shown);
    git_files_copy(&collection->left, &collection->shown);
    list_each (delta, &run->deltas) {
        if (path_below(GIT_NAME, delta->path))
            read = read && read_delta(&reader, delta, error);
    }
    OWNED_MEMORY char *refused = strings_join(&reader.refused, ", ");
    if (*refused)
        strings_add_owned(
            notes, text_format("Git's settings, hooks and the like are never kept: %s.", refused));
    strings_free(&reader.refused);
    return read;
}

static void note_mentions(struct git_collection *collection, const char *text)
{
    while (*text) {
        size_t length = strspn(text, "0123456789abcdef");
        if (refs_is_object_name(collection, text, length))
            buffer_format(&collection->reached, "%.*s\n", (int)length, text);
        text += length ? length : 1;
    }
}

/* The lines that a run adds go after the real log, whose credentials it did not see. */
static void keep_text(struct git_collection *collection, const char *path)
{
    const struct buffer *seen = git_files_content(&collection->shown, path);
    const struct git_file *left = git_files_find(&collection->left, path);
    const struct buffer *real = git_files_content(&collection->original, path);
    bool is_log = git_role_of(path) == GIT_LOG;
    bool appends = is_log && left->content.size >= seen->size &&
                   memcmp(left->content.data, seen->data, seen->size) == 0;
    size_t known = appends ? seen->size : 0;
    struct git_file *kept = git_files_set(&collection->kept, path, real->data,
                                          appends ? real->size : 0);
    buffer_add(&kept->content, left->content.data + known, left->content.size - known);
    note_mentions(collection, left->content.data + known);
    if (is_log && !appends && !text_equal(path, "logs/refs/stash"))
        collection->warning = "it rewrites a reflog, which is how lost commits are found again";
    if (git_role_of(path) == GIT_SEQUENCER)
        collection->warning = "Git runs what an unfinished rebase lists, when that is continued";
}

/* Says whether any of these files is worth a second look by itself. */
static bool collect_texts(struct git_collection *collection)
{
    OWNED_STRINGS struct strings paths = {0};
    bool matters = false;
    git_files_compare(&collection->shown, &collection->left, &paths);
    list_each (path, &paths) {
        enum git_role role = git_role_of(*path);
        if (role < GIT_LOG)
            continue;
        matters |= role >= GIT_STATE || text_equal(*path, "logs/refs/stash");
        if (git_files_find(&collection->left, *path))
            keep_text(collection, *path);
        else
            git_files_remove(&collection->kept, *path);
    }
    return matters;
}

static bool compare_index(struct git_collection *collection, struct buffer *index_info,
                          struct error *error)
{
    OWNED_INDEX_FILE struct index_file old = {0};
    OWNED_INDEX_FILE struct index_file new = {0};
    size_t hash_size = collection->call.repository->hash_size;
    if (!index_file_parse(git_files_content(&collection->original, "index"), hash_size, &old,
                          error) ||
        !index_file_parse(git_files_content(&collection->left, "index"), hash_size, &new, error))
        return false;
    index_file_difference(&old, &new, index_info, &collection->staged, &collection->needed);
    return true;
}

/*
 * The run's own index is never kept: its cached trees and flags could hide what a later commit
 * holds. The new one has the old one's time, so that Git still doubts the files that it doubted.
 */
static bool rebuild_index(struct git_collection *collection, const struct buffer *index_info,
                          struct error *error)
{
    const struct git_file *old = git_files_find(&collection->original, "index");
    OWNED_FD int file = -1;
    if (old && !(write_file(collection, NEW_INDEX, &file, error) &&
                 fd_write_all(file, old->content.data, old->content.size, error)))
        return false;
    collection->call.index = NEW_INDEX;
    struct git_file *new = git_files_set(&collection->kept, "index", "", 0);
    if (old)
        new->modified = old->modified;
    return stand_in_run(&collection->call,
                        WORDS("update-index", "--add", "--replace", "-z", "--index-info"),
                        index_info, NULL, error) &&
           file_read(collection->folder, NEW_INDEX, INT32_MAX, &new->content, error);
}

/* An object folder that borrows the real objects. */
static bool make_store(const struct git_collection *collection, const char *alternates,
                       struct error *error)
{
    const char *real = collection->call.repository->objects;
    OWNED_FD int file = -1;
    return write_file(collection, alternates, &file, error) &&
           fd_write_all(file, real, strlen(real), error);
}

/*
 * An object file can lie about its name or its form. So the objects in use pass through a pack, as
 * in a push: unpacking works out each name afresh and checks each object.
 */
static bool check_objects(const struct git_collection *collection, struct error *error)
{
    if (!make_store(collection, WRITTEN_OBJECTS "/info/alternates", error) ||
        !make_store(collection, GIT_CHECKED_OBJECTS "/info/alternates", error))
        return false;
    struct stand_in_call written = collection->call;
    written.objects = WRITTEN_OBJECTS;
    OWNED_FD int asked = fd_from_bytes(collection->reached.data, collection->reached.size, error);
    OWNED_FD int listed = stand_in_pipe(
        &written, WORDS("rev-list", "--objects", "--ignore-missing", "--stdin", "--not", "--all"),
        asked, error);
    OWNED_FD int pack = stand_in_pipe(
        &written, WORDS("pack-objects", "--local", "--stdout", "--quiet", "--window=0"), listed,
        error);
    OWNED_FD int said = stand_in_pipe(&collection->call, WORDS("unpack-objects", "--strict", "-q"),
                                      pack, error);
    return said >= 0 &&
           stand_in_run(&collection->call,
                        WORDS("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"),
                        &collection->needed, NULL, error);
}

static bool check_and_rebuild(struct git_collection *collection, struct git_changes *git_changes,
                              struct error *error)
{
    OWNED_BUFFER struct buffer index_info = {0};
    OWNED_BUFFER struct buffer description = {0};
    git_files_copy(&collection->kept, &collection->original);
    if (!refs_collect(collection, error) || !compare_index(collection, &index_info, error))
        return false;
    buffer_add_text(&collection->reached, buffer_text(&collection->needed));
    if (!collect_texts(collection) && !collection->moves.count && !index_info.size)
        return true;
    /* Objects first: the index and the description may read only those that were checked. */
    if (!check_objects(collection, error) ||
        (index_info.size && !rebuild_index(collection, &index_info, error)) ||
        !describe_git_changes(collection, &description, error))
        return false;
    git_changes->description = buffer_take(&description);
    return git_changes_build(collection, git_changes, error);
}

bool repository_collect(const struct repository *repository, const char *folder, int written,
                        struct git_changes *git_changes, struct strings *notes, struct error *error)
{
    OWNED_CHANGESET(run);
    OWNED(git_collection_free)
    struct git_collection collection = {{repository, folder, GIT_CHECKED_OBJECTS}, -1};
    if (!changeset_from_bundle(written, &run, error))
        return false;
    if (!deltas_find(&run.deltas, GIT_NAME))
        return true;
    collection.folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    OWNED_FD int original = openat(collection.folder, GIT_ORIGINAL, O_RDONLY | O_CLOEXEC);
    if (original < 0)
        return error_system(error, "cannot read %s", folder);
    return git_files_read(&collection.original, original, error) &&
           read_written(&collection, &run, notes, error) &&
           check_and_rebuild(&collection, git_changes, error);
}
