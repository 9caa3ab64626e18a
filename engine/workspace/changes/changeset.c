#include "engine/workspace/changes/changeset.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "engine/workspace/paths.h"

static const struct schema imprint_schema = SCHEMA(imprint,
    FIELD(imprint, state, FIELD_INLINE, .schema = &file_state_schema),
    FIELD(imprint, seconds, FIELD_NUMBER),
    FIELD(imprint, nanoseconds, FIELD_NUMBER),
    FIELD(imprint, content, FIELD_NUMBER));

const struct schema step_schema = SCHEMA(step,
    FIELD(step, path, FIELD_STRING, .required = true),
    FIELD(step, before, FIELD_OBJECT, .schema = &imprint_schema),
    FIELD(step, after, FIELD_OBJECT, .schema = &imprint_schema),
    FIELD(step, owner, FIELD_NUMBER),
    FIELD(step, group, FIELD_NUMBER),
    FIELD(step, partner, FIELD_NUMBER),
    FIELD(step, quiet, FIELD_BOOL),
    FIELD(step, disturbed, FIELD_BOOL),
    FIELD(step, repository, FIELD_BOOL),
    FIELD(step, skipped, FIELD_STRING));

static const struct schema changeset_schema = SCHEMA(changeset,
    FIELD(changeset, format, FIELD_NUMBER),
    FIELD(changeset, workspace, FIELD_STRING),
    FIELD(changeset, workspace_birth, FIELD_NUMBER),
    FIELD(changeset, git_folder, FIELD_STRING),
    FIELD(changeset, git_hash_size, FIELD_NUMBER),
    FIELD(changeset, steps, FIELD_LIST, .schema = &step_schema));

void changeset_free(struct changeset *set)
{
    schema_free(&changeset_schema, set);
    bundle_entries_free(&set->entries);
    fd_close(&set->bundle);
}

char *changeset_file_name(const char *id)
{
    return text_format("%s.changes", id);
}

bool held_check_format(const json_t *stored, struct error *error)
{
    long long format = json_integer_value(json_object_get(stored, "format"));
    return format == HELD_FORMAT ||
           error_set(error, "it has format %lld, and this signoff reads format %d", format,
                     HELD_FORMAT);
}

static bool side_is_sound(const struct changeset *set, const struct step *step,
                          const struct imprint *side)
{
    bool needs_content = side->state.type == FILE_REGULAR && !step->quiet && !step->skipped;
    return side->content >= needs_content && side->content < (int64_t)set->entries.count &&
           (side->state.type != FILE_SYMLINK || side->state.target || step->skipped);
}

static bool check_steps(const struct changeset *set, struct error *error)
{
    list_each (step, &set->steps) {
        if (!side_is_sound(set, step, &step->before) || !side_is_sound(set, step, &step->after) ||
            step->partner < 0 || step->partner > (int64_t)set->steps.count)
            return error_set(error, "the record of %s is damaged", step->path);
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
    return manifest && held_check_format(manifest, error) &&
           schema_from_json(&changeset_schema, manifest, set, error) && check_steps(set, error);
}

bool changeset_load(int folder, const char *id, struct changeset *set, struct error *error)
{
    OWNED_MEMORY char *name = changeset_file_name(id);
    set->bundle = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (set->bundle < 0 && errno == ENOENT)
        return error_set(error, "no changes of %s are stored", id);
    if (set->bundle < 0)
        return error_system(error, "cannot open held/%s", name);
    if (!read_manifest(set, error))
        return error_wrap(error, "held/%s", name);
    steps_link(&set->steps);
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
                                             const struct imprint *side)
{
    return side->content ? &set->entries.items[side->content - 1] : NULL;
}

bool list_size_add(struct list_size *size, const struct step *step, struct error *error)
{
    enum { COUNT_LIMIT = 100000, BYTES_LIMIT = 16 << 20 };
    size->bytes += (int64_t)strlen(step->path);
    if (step->written && step->written->target)
        size->bytes += step->written->size;
    if (++size->count > COUNT_LIMIT)
        return error_set(error, "there are over %d files and folders", COUNT_LIMIT);
    return size->bytes <= BYTES_LIMIT ||
           error_set(error, "the paths add up to over %s", size_label(BYTES_LIMIT).text);
}

static int by_path(const void *left, const void *right)
{
    return path_compare(((const struct step *)left)->path, ((const struct step *)right)->path);
}

void steps_sort(struct steps *steps)
{
    if (steps->count)
        qsort(steps->items, steps->count, sizeof(struct step), by_path);
    steps_link(steps);
}

void steps_link(struct steps *steps)
{
    struct step *above = NULL;
    list_each (step, steps) {
        while (above && !path_below(above->path, step->path))
            above = above->parent;
        step->parent = above;
        above = step;
    }
}

struct step *steps_find(const struct steps *steps, const char *path)
{
    struct step key = {(char *)path};
    return steps->count ? bsearch(&key, steps->items, steps->count, sizeof(key), by_path) : NULL;
}

const struct step *step_origin(const struct steps *steps, const struct step *step)
{
    bool arrives = step->partner && step->before.state.type == FILE_NONE;
    return arrives ? &steps->items[step->partner - 1] : step;
}

bool step_is_listed(const struct step *step)
{
    if (step->repository)
        return !step->parent;
    return !step->quiet && !(step->partner && step->after.state.type == FILE_NONE);
}

bool step_is_git_index(const struct step *step)
{
    return step->repository &&
           (fnmatch(GIT_NAME "/worktrees/*/index", step->path, FNM_PATHNAME) == 0 ||
            text_equal(step->path, GIT_NAME "/index"));
}

void imprint_set_time(struct imprint *imprint, struct timespec time)
{
    imprint->seconds = time.tv_sec;
    imprint->nanoseconds = time.tv_nsec;
}

struct timespec imprint_time(const struct imprint *imprint)
{
    return (struct timespec){imprint->seconds, imprint->nanoseconds};
}

bool imprint_has_time(const struct imprint *imprint, struct timespec time)
{
    return imprint->seconds == time.tv_sec && imprint->nanoseconds == time.tv_nsec;
}
