#include "engine/workspace/changes/changeset.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

#include "engine/base/path.h"

static const struct schema file_version_schema = SCHEMA(file_version,
    FIELD(file_version, state, FIELD_INLINE, .schema = &file_state_schema),
    FIELD(file_version, seconds, FIELD_NUMBER),
    FIELD(file_version, nanoseconds, FIELD_NUMBER),
    FIELD(file_version, content, FIELD_NUMBER));

static const struct schema shared_run_schema = SCHEMA(shared_run,
    FIELD(shared_run, before, FIELD_NUMBER),
    FIELD(shared_run, after, FIELD_NUMBER),
    FIELD(shared_run, size, FIELD_NUMBER));

const struct schema delta_schema = SCHEMA(delta,
    FIELD(delta, path, FIELD_STRING, .required = true),
    FIELD(delta, before, FIELD_OBJECT, .schema = &file_version_schema),
    FIELD(delta, after, FIELD_OBJECT, .schema = &file_version_schema),
    FIELD(delta, owner, FIELD_NUMBER),
    FIELD(delta, group, FIELD_NUMBER),
    FIELD(delta, partner, FIELD_NUMBER),
    FIELD(delta, quiet, FIELD_BOOL),
    FIELD(delta, disturbed, FIELD_BOOL),
    FIELD(delta, repository, FIELD_BOOL),
    FIELD(delta, git_object, FIELD_BOOL),
    FIELD(delta, git_index, FIELD_NUMBER),
    FIELD(delta, skipped, FIELD_STRING),
    FIELD(delta, shared, FIELD_LIST, .schema = &shared_run_schema));

const struct schema git_folder_schema = SCHEMA(git_folder,
    FIELD(git_folder, path, FIELD_STRING, .required = true),
    FIELD(git_folder, folder, FIELD_STRING, .required = true));

static const struct schema changeset_schema = SCHEMA(changeset,
    FIELD(changeset, format, FIELD_NUMBER),
    FIELD(changeset, workspace, FIELD_STRING),
    FIELD(changeset, workspace_birth, FIELD_NUMBER),
    FIELD(changeset, git_folders, FIELD_LIST, .schema = &git_folder_schema),
    FIELD(changeset, git_folder, FIELD_STRING),
    FIELD(changeset, git_hash_size, FIELD_NUMBER),
    FIELD_NAMED("steps", changeset, deltas, FIELD_LIST, .schema = &delta_schema));

void changeset_free(struct changeset *set)
{
    schema_free(&changeset_schema, set);
    bundle_entries_free(&set->entries);
    fd_close(&set->bundle);
}

bool changeset_check_format(const json_t *stored, struct error *error)
{
    long long format = json_integer_value(json_object_get(stored, "format"));
    return (format >= 1 && format <= HELD_FORMAT) ||
           error_set(error, "it has format %lld, and this signoff reads formats 1 to %d", format,
                     HELD_FORMAT);
}

static bool side_is_sound(const struct changeset *set, const struct delta *delta,
                          const struct file_version *side)
{
    bool needs_content = side->state.type == FILE_REGULAR && !delta->quiet && !delta->skipped;
    return side->content >= needs_content && side->content < (int64_t)set->entries.count &&
           (side->state.type != FILE_SYMLINK || side->state.target || delta->skipped);
}

/* Runs rise, and lie within each side that is a file. */
static bool runs_are_sound(const struct changeset *set, const struct delta *delta)
{
    int64_t size = MAX(delta->before.state.size, delta->after.state.size);
    struct shared_run end = {0};
    list_each (run, &delta->shared) {
        if (!set->workspace || run->before < end.before || run->after < end.after ||
            run->size <= 0 ||
            run->size > (delta->partner ? size : delta->before.state.size) - run->before ||
            run->size > (delta->partner ? size : delta->after.state.size) - run->after)
            return false;
        end = (struct shared_run){run->before + run->size, run->after + run->size};
    }
    return true;
}

static bool check_deltas(const struct changeset *set, struct error *error)
{
    list_each (delta, &set->deltas) {
        if (!side_is_sound(set, delta, &delta->before) ||
            !side_is_sound(set, delta, &delta->after) || !runs_are_sound(set, delta) ||
            delta->partner < 0 || delta->partner > (int64_t)set->deltas.count)
            return error_set(error, "the record of %s is damaged", delta->path);
    }
    return true;
}

static bool read_manifest(struct changeset *set, struct error *error)
{
    OWNED_BUFFER struct buffer text = {0};
    if (!bundle_list(set->bundle, &set->entries, error))
        return false;
    if (set->entries.count == 0)
        return error_set(error, "the file is empty");
    if (!bundle_read(set->bundle, &set->entries.items[set->entries.count - 1], INT32_MAX, &text,
                     error))
        return false;
    OWNED_JSON json_t *manifest = json_parse_object(text.data, text.size, error);
    return manifest && changeset_check_format(manifest, error) &&
           schema_from_json(&changeset_schema, manifest, set, error) && check_deltas(set, error);
}

/* Says which are objects and indexes, where there is one repository and its name is `.git`. */
static void deltas_mark_git_files(struct deltas *deltas, int64_t hash_size)
{
    list_each (delta, deltas) {
        bool is_index = fnmatch(GIT_NAME "/worktrees/*/index", delta->path, FNM_PATHNAME) == 0 ||
                        text_equal(delta->path, GIT_NAME "/index");
        delta->git_index = delta->repository && is_index ? hash_size : 0;
        delta->git_object = delta->repository && path_below(GIT_NAME "/objects", delta->path);
    }
}

bool changeset_load(int folder, const char *id, struct changeset *set, struct error *error)
{
    OWNED_MEMORY char *name = text_format(CHANGESET_NAME, id);
    set->bundle = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (set->bundle < 0 && errno == ENOENT)
        return error_set(error, "no changes of %s are stored", id);
    if (set->bundle < 0)
        return error_system(error, "cannot open held/%s", name);
    if (!read_manifest(set, error))
        return error_wrap(error, "held/%s", name);
    if (set->git_folder) {
        *list_add(&set->git_folders) = (struct git_folder){text_copy(GIT_NAME),
                                                           take(set->git_folder)};
        deltas_mark_git_files(&set->deltas, set->git_hash_size);
    }
    deltas_link(&set->deltas);
    return true;
}

bool changeset_add_manifest(struct bundle_writer *writer, const struct changeset *set,
                            struct error *error)
{
    OWNED_JSON json_t *manifest = schema_to_json(&changeset_schema, set);
    OWNED_BUFFER struct buffer text = {0};
    json_write(&text, manifest);
    struct bundle_entry entry = {"manifest", FILE_REGULAR, 0600, .size = (int64_t)text.size};
    return bundle_add(writer, &entry, text.data, error);
}

const struct bundle_entry *changeset_content(const struct changeset *set,
                                             const struct file_version *side)
{
    return side->content ? &set->entries.items[side->content - 1] : NULL;
}

bool list_size_add(struct list_size *size, const struct delta *delta, struct error *error)
{
    enum { COUNT_LIMIT = 100000, BYTES_LIMIT = 16 << 20 };
    size->bytes += (int64_t)strlen(delta->path);
    if (delta->written && delta->written->target)
        size->bytes += delta->written->size;
    if (++size->count > COUNT_LIMIT)
        return error_set(error, "there are over %d files and folders", COUNT_LIMIT);
    return size->bytes <= BYTES_LIMIT ||
           error_set(error, "the paths add up to over %s", size_label(BYTES_LIMIT).text);
}

static int by_path(const void *left, const void *right)
{
    return path_compare(((const struct delta *)left)->path, ((const struct delta *)right)->path);
}

void deltas_sort(struct deltas *deltas)
{
    if (deltas->count)
        qsort(deltas->items, deltas->count, sizeof(struct delta), by_path);
    deltas_link(deltas);
}

void deltas_link(struct deltas *deltas)
{
    struct delta *above = NULL;
    bool has_repository = false;
    list_each (delta, deltas) {
        delta->leads_repositories = delta->repository && !has_repository;
        has_repository |= delta->repository;
        while (above && !path_below(above->path, delta->path))
            above = above->parent;
        delta->parent = above;
        above = delta;
    }
}

struct delta *deltas_find(const struct deltas *deltas, const char *path)
{
    struct delta key = {(char *)path};
    return deltas->count ? bsearch(&key, deltas->items, deltas->count, sizeof(key), by_path) : NULL;
}

struct deltas deltas_subtree(const struct deltas *deltas, const struct delta *top)
{
    size_t first = top - deltas->items;
    size_t end = first + 1;
    while (end < deltas->count && path_below(top->path, deltas->items[end].path))
        end++;
    return (struct deltas){deltas->items + first, end - first};
}

const struct delta *delta_origin(const struct deltas *deltas, const struct delta *delta)
{
    bool arrives = delta->partner && delta->before.state.type == FILE_NONE;
    return arrives ? &deltas->items[delta->partner - 1] : delta;
}

const struct file_version *delta_side(const struct delta *delta, enum side side)
{
    return side == SIDE_BEFORE ? &delta->before : &delta->after;
}

bool delta_is_listed(const struct delta *delta)
{
    if (delta->repository)
        return delta->leads_repositories;
    return !delta->quiet && !(delta->partner && delta->after.state.type == FILE_NONE);
}

void file_version_set_time(struct file_version *version, struct timespec time)
{
    version->seconds = time.tv_sec;
    version->nanoseconds = time.tv_nsec;
}

struct timespec file_version_time(const struct file_version *version)
{
    return (struct timespec){version->seconds, version->nanoseconds};
}

bool file_version_has_time(const struct file_version *version, struct timespec time)
{
    return version->seconds == time.tv_sec && version->nanoseconds == time.tv_nsec;
}

/* One long path implies a folder for each of its parts, whose paths add up to its square. */
enum { IMPLIED_PATHS_LIMIT = 64 << 20 };

struct flattening {
    const struct bundle_entries *entries;
    struct deltas *deltas;
    size_t implied_size;
    struct {
        size_t *items;
        size_t count;
    } above; /* the deltas that lead to the path in hand */
};

static int by_path_then_order(const void *left, const void *right, void *entries)
{
    size_t first = *(const size_t *)left;
    size_t second = *(const size_t *)right;
    const struct bundle_entry *items = entries;
    int order = path_compare(items[first].path, items[second].path);
    return order ? order : (first > second) - (first < second);
}

static struct delta *innermost(const struct flattening *flattening)
{
    size_t count = flattening->above.count;
    return count ? &flattening->deltas->items[flattening->above.items[count - 1]] : NULL;
}

static struct delta *add_delta(struct flattening *flattening, char *path)
{
    size_t cleared = flattening->above.count ? innermost(flattening)->cleared : 0;
    *list_add(&flattening->above) = flattening->deltas->count;
    struct delta *delta = list_add(flattening->deltas);
    *delta = (struct delta){.path = path, .after.state.type = FILE_FOLDER, .cleared = cleared};
    return delta;
}

static bool imply_folders(struct flattening *flattening, const char *path, struct error *error)
{
    struct delta *above = innermost(flattening);
    if (above && above->after.state.type == FILE_NONE) {
        above->after.state.type = FILE_FOLDER;
        above->written = NULL;
    }
    if (above && above->after.state.type != FILE_FOLDER)
        return error_set(error, "%.200s lies in something that is not a folder", path);
    const char *rest = above ? path + strlen(above->path) + 1 : path;
    for (const char *slash = strchr(rest, '/'); slash; slash = strchr(slash + 1, '/')) {
        flattening->implied_size += slash - path;
        if (flattening->implied_size > IMPLIED_PATHS_LIMIT)
            return error_set(error, "%.200s lies too deep", path);
        add_delta(flattening, text_slice(path, slash - path));
    }
    return true;
}

static bool add_entry(struct flattening *flattening, size_t number, struct error *error)
{
    const struct bundle_entry *entry = &flattening->entries->items[number];
    while (flattening->above.count && !path_below(innermost(flattening)->path, entry->path))
        flattening->above.count--;
    struct delta *delta = innermost(flattening);
    if (delta && number < delta->cleared)
        return true;
    if (!delta || !text_equal(delta->path, entry->path)) {
        if (delta && delta->after.state.type != FILE_FOLDER && entry->type == FILE_NONE)
            return true;
        if (!imply_folders(flattening, entry->path, error))
            return false;
        delta = add_delta(flattening, text_copy(entry->path));
    }
    delta->written = entry;
    delta->after.state.type = entry->type;
    if (entry->type != FILE_FOLDER)
        delta->cleared = number + 1;
    return true;
}

bool changeset_from_bundle(int bundle, struct changeset *set, struct error *error)
{
    set->bundle = fcntl(bundle, F_DUPFD_CLOEXEC, 0);
    if (!bundle_list(set->bundle, &set->entries, error))
        return false;
    size_t count = set->entries.count;
    struct flattening flattening = {&set->entries, &set->deltas};
    OWNED_MEMORY size_t *order = must_allocate(count, sizeof(*order));
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof(*order), by_path_then_order, set->entries.items);
    size_t done = 0;
    while (done < count && add_entry(&flattening, order[done], error))
        done++;
    free(flattening.above.items);
    deltas_link(&set->deltas);
    return done == count;
}
