/*
 * Each waiting set has a step at each path that it changes. A new set begins where the last step
 * ends, and a step that is kept becomes the base. The steps are stored here as well as in held/,
 * since a set that is discarded is gone from there before it is taken out of the draft.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "engine/base/file.h"
#include "engine/workspace/changes/blocks.h"
#include "engine/workspace/draft/mirror.h"
#include "engine/workspace/node.h"

#define SETS "sets"
#define EARLIER "earlier" /* in the staging folder: files as waiting sets leave them */
#define NEXT_SET "set"    /* likewise */

enum { MOST_AUTHORS = 16 };

struct stored_step {
    char *path;
    struct file_state after;
    struct strings authors;
};

struct waiting_set {
    char *id;
    int64_t number; /* its place in the order */
    struct {
        struct stored_step *items;
        size_t count;
    } steps; /* in tree order */

    /* Not stored. */
    bool is_released;
    bool is_stale;         /* as it is stored */
    struct changeset held; /* loaded where a step's file is needed */
};

static const struct schema step_schema = SCHEMA(stored_step,
    FIELD(stored_step, path, FIELD_STRING, .required = true),
    FIELD(stored_step, after, FIELD_OBJECT, .schema = &file_state_schema),
    FIELD(stored_step, authors, FIELD_STRINGS));

static const struct schema set_schema = SCHEMA(waiting_set,
    FIELD(waiting_set, id, FIELD_STRING, .required = true),
    FIELD(waiting_set, number, FIELD_NUMBER),
    FIELD(waiting_set, steps, FIELD_LIST, .schema = &step_schema));

/* The latest last. Where there are too many, the oldest go. */
void authors_add(struct strings *authors, const char *author)
{
    size_t at = 0;
    while (at < authors->count && !text_equal(authors->items[at], author))
        at++;
    if (at == MOST_AUTHORS)
        at = 0;
    if (at < authors->count) {
        free(authors->items[at]);
        list_remove(authors, at);
    }
    strings_add(authors, author);
}

static struct waiting_set *set_new(void)
{
    struct waiting_set *set = NEW(struct waiting_set);
    set->held.bundle = -1;
    return set;
}

static void set_free(struct waiting_set *set)
{
    changeset_free(&set->held);
    schema_free(&set_schema, set);
    free(set);
}

/* Not synced. If a power cut takes it, the set's changes count as in no set until they are kept. */
static bool set_write(const struct mirror *mirror, const struct waiting_set *set,
                      struct error *error)
{
    OWNED_MEMORY char *path = path_join(SETS, set->id);
    OWNED_JSON json_t *json = schema_to_json(&set_schema, set);
    OWNED_BUFFER struct buffer text = {0};
    json_write(&text, json);
    OWNED_FD int file = openat(mirror->staging, NEXT_SET, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                               0600);
    if (file >= 0 && !fd_write_all(file, text.data, text.size, error))
        return error_wrap(error, "%s", path);
    return (file >= 0 && renameat(mirror->staging, NEXT_SET, mirror->folder, path) == 0) ||
           error_system(error, "cannot write %s", path);
}

static void attach_steps(struct mirror *mirror, struct waiting_set *set)
{
    list_each (stored, &set->steps) {
        struct draft_entry *entry = index_find(&mirror->index, stored->path, true);
        if (!entry)
            continue;
        struct draft_step *step = NEW(struct draft_step);
        *step = (struct draft_step){entry->steps, set, version_of_state(&stored->after)};
        entry->steps = step;
        entry_mark(entry, MARK_LOOK_AT_WORKSPACE);
    }
}

/* Returns the link to the set's step at a path, and its entry; or NULL. */
static struct draft_step **find_step(const struct mirror *mirror, const struct waiting_set *set,
                                     const char *path, struct draft_entry **entry)
{
    *entry = index_find(&mirror->index, path, false);
    struct draft_step **link = *entry ? &(*entry)->steps : NULL;
    while (link && *link && (*link)->set != set)
        link = &(*link)->earlier;
    return link && *link ? link : NULL;
}

static void detach_step(struct draft_step **link)
{
    OWNED_MEMORY struct draft_step *step = *link;
    *link = step->earlier;
}

static int by_number(const void *left, const void *right)
{
    int64_t first = (*(struct waiting_set *const *)left)->number;
    int64_t second = (*(struct waiting_set *const *)right)->number;
    return (first > second) - (first < second);
}

static bool load_set(struct mirror *mirror, int folder, const char *name, struct error *error)
{
    OWNED_BUFFER struct buffer text = {0};
    if (!file_read(folder, name, INT32_MAX, &text, error))
        return false;
    OWNED_JSON json_t *json = json_parse_object(text.data, text.size, error);
    if (!json)
        return folder_remove(folder, name, error);
    struct waiting_set *set = *list_add(&mirror->sets) = set_new();
    return schema_from_json(&set_schema, json, set, error) || error_wrap(error, SETS "/%s", name);
}

bool sets_load(struct mirror *mirror, struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int folder = folder_ensure(mirror->folder, SETS, 0700, error);
    bool loaded = folder >= 0 && folder_list(folder, &names, error);
    list_each (name, &names)
        loaded = loaded && load_set(mirror, folder, *name, error);
    if (mirror->sets.count > 1)
        qsort(mirror->sets.items, mirror->sets.count, sizeof(struct waiting_set *), by_number);
    list_each (set, &mirror->sets) {
        if (loaded)
            attach_steps(mirror, *set);
    }
    return loaded;
}

void sets_list(const struct mirror *mirror, struct strings *ids)
{
    list_each (set, &mirror->sets)
        strings_add(ids, (*set)->id);
}

static bool is_among(const struct strings *sorted, const char *path)
{
    size_t at = path_position(sorted->items, sorted->count, sizeof(char *), path);
    return at < sorted->count && text_equal(sorted->items[at], path);
}

/* With no workspace, what is kept goes to the folder that is followed instead. */
static bool keep_in_inputs(struct mirror *mirror, const struct waiting_set *set,
                           const struct strings *kept, struct error *error)
{
    OWNED_FD int inputs = folder_ensure(mirror->folder, DRAFT_INPUTS, 0700, error);
    OWNED_FD int bundle = inputs < 0 ? -1 : held_kept_bundle(mirror->held, set->id, error);
    if (bundle < 0)
        return false;
    list_each (step, &set->steps) {
        OWNED_NODE(node);
        if (is_among(kept, step->path) && step->after.type != FILE_FOLDER &&
            !(node_find(inputs, step->path, &node, error) &&
              (node.folder < 0 || folder_remove(node.folder, node.name, error))))
            return false;
    }
    return bundle_unpack(bundle, inputs, error);
}

/* If the workspace hides the file now, as it does a new .env, the draft still has its own. */
static void advance_step(struct mirror *mirror, const struct waiting_set *set, const char *path)
{
    struct draft_entry *entry;
    struct draft_step **link = find_step(mirror, set, path, &entry);
    if (!link)
        return;
    entry->base = (*link)->after;
    entry->base_stamps[IN_DRAFT] = entry->base_stamps[IN_WORKSPACE] = 0;
    entry->is_own = entry->base.type != FILE_NONE;
    while (*link)
        detach_step(link);
    index_save(&mirror->index, entry);
    entry_mark(entry, MARK_LOOK_AT_WORKSPACE);
}

/* The new bases are stored before the steps go, and nothing is followed between the two. */
static bool advance(struct mirror *mirror, struct waiting_set *set, struct error *error)
{
    OWNED_STRINGS struct strings kept = {0};
    bool is_news = false;
    if (!held_list_kept(mirror->held, set->id, &kept, error))
        return false;
    for (size_t i = 0; kept.count > 0 && i < set->steps.count; i++)
        is_news |= is_among(&kept, set->steps.items[i].path);
    if (is_news && !mirror->setup->workspace.path && !keep_in_inputs(mirror, set, &kept, error))
        return false;
    size_t left = 0;
    for (size_t i = 0; is_news && i < set->steps.count; i++) {
        struct stored_step step = take(set->steps.items[i]);
        if (is_among(&kept, step.path)) {
            advance_step(mirror, set, step.path);
            schema_free(&step_schema, &step);
        } else {
            set->steps.items[left++] = step;
        }
    }
    if (is_news)
        set->steps.count = left;
    set->is_stale |= is_news;
    if (set->is_stale && !(index_flush(&mirror->index, error) && set_write(mirror, set, error)))
        return false;
    set->is_stale = false;
    return true;
}

bool sets_advance(struct mirror *mirror, struct error *error)
{
    list_each (set, &mirror->sets) {
        if (!(*set)->is_released && !advance(mirror, *set, error))
            return false;
    }
    return true;
}

static void give_authors_back(struct mirror *mirror, struct draft_entry *entry,
                              const struct strings *authors)
{
    OWNED_STRINGS struct strings later = take(entry->authors);
    list_each (author, authors)
        authors_add(&entry->authors, *author);
    list_each (author, &later)
        authors_add(&entry->authors, *author);
    index_save(&mirror->index, entry);
}

/* A file that a script makes where the workspace hides one can never be kept, and stays its own. */
static void release_step(struct mirror *mirror, const struct waiting_set *set,
                         const struct stored_step *stored, bool stays)
{
    struct draft_entry *entry;
    struct draft_step **link = find_step(mirror, set, stored->path, &entry);
    if (!link)
        return;
    struct draft_version after = (*link)->after;
    bool is_last = link == &entry->steps;
    detach_step(link);
    entry_mark(entry, MARK_LOOK_AT_WORKSPACE);
    if (!is_last || entry->class != CLASS_ORDINARY)
        return;
    if (stays || !side_equals(mirror, entry, IN_DRAFT, &after)) {
        give_authors_back(mirror, entry, &stored->authors);
    } else if (entry->is_hidden && (entry->is_own || entry->base.type == FILE_NONE)) {
        entry->base = after;
        entry->base_stamps[IN_DRAFT] = entry->base_stamps[IN_WORKSPACE] = 0;
        entry->is_own = true;
        index_save(&mirror->index, entry);
    } else {
        entry_mark(entry, MARK_TAKE_OUT);
    }
}

void sets_release(struct mirror *mirror, const char *id, bool stays)
{
    list_each (at, &mirror->sets) {
        struct waiting_set *set = *at;
        if (!text_equal(set->id, id))
            continue;
        list_each (step, &set->steps)
            release_step(mirror, set, step, stays);
        set->is_released = true;
    }
}

bool sets_sweep(struct mirror *mirror, struct error *error)
{
    if (!index_flush(&mirror->index, error))
        return false;
    for (size_t i = mirror->sets.count; i-- > 0;) {
        struct waiting_set *set = mirror->sets.items[i];
        changeset_free(&set->held);
        if (!set->is_released)
            continue;
        OWNED_MEMORY char *path = path_join(SETS, set->id);
        if (unlinkat(mirror->folder, path, 0) < 0 && errno != ENOENT)
            return error_system(error, "cannot remove %s", path);
        set_free(set);
        list_remove(&mirror->sets, i);
    }
    return folder_remove(mirror->staging, EARLIER, error);
}

static bool make_step_file(const struct mirror *mirror, const struct changeset *held,
                           const struct delta *delta, const struct tree_node *node,
                           struct error *error)
{
    const struct file_state *state = &delta->after.state;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, file_version_time(&delta->after)};
    if (state->type != FILE_SYMLINK && state->type != FILE_FOLDER && !delta->after.content)
        return error_set(error, "the waiting changes have no copy of it");
    OWNED_FD int file = -1;
    int made = state->type == FILE_SYMLINK ? symlinkat(state->target, node->folder, node->name)
               : state->type == FILE_FOLDER
                   ? mkdirat(node->folder, node->name, S_IRWXU)
                   : (file = openat(node->folder, node->name, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (made < 0)
        return error_system(error, "cannot copy it from the waiting changes");
    if (file >= 0 &&
        !blocks_rebuild(held, delta, SIDE_AFTER, mirror->sides[IN_WORKSPACE].top, file, error)) {
        unlinkat(node->folder, node->name, 0);
        return false;
    }
    utimensat(node->folder, node->name, times, AT_SYMLINK_NOFOLLOW);
    return true;
}

bool sets_lack_step(const struct error *failure)
{
    return failure->number == 0 || failure->number == ESTALE;
}

/* The file stays until the sweep. Its node has the mode and the owner that a keep would give it. */
bool sets_find_step(struct mirror *mirror, struct draft_entry *entry, struct tree_node *node,
                    struct error *error)
{
    struct waiting_set *set = entry->steps->set;
    OWNED_MEMORY char *path = entry_path(entry);
    *node = (struct tree_node){.folder = -1};
    if (entry->steps->after.type == FILE_NONE)
        return true;
    if (set->held.bundle < 0 && !held_load(mirror->held, set->id, &set->held, error))
        return false;
    const struct delta *delta = deltas_find(&set->held.deltas, path);
    if (!delta)
        return error_set(error, "the changes of %s lack it", set->id);
    snprintf(mirror->step_name, sizeof(mirror->step_name), "%lld-%td", (long long)set->number,
             delta - set->held.deltas.items);
    node->name = node->path = mirror->step_name;
    node->folder = folder_ensure(mirror->staging, EARLIER, 0700, error);
    if (node->folder < 0 ||
        (fstatat(node->folder, node->name, &node->status, AT_SYMLINK_NOFOLLOW) < 0 &&
         !make_step_file(mirror, &set->held, delta, node, error)))
        return false;
    if (fstatat(node->folder, node->name, &node->status, AT_SYMLINK_NOFOLLOW) < 0)
        return error_system(error, "cannot copy it from the waiting changes");
    const struct delta *origin = delta_origin(&set->held.deltas, delta);
    struct stat owner = {.st_uid = origin->owner, .st_gid = origin->group};
    if (origin->before.state.type != FILE_NONE ||
        (geteuid() == 0 && fstat(mirror->sides[IN_WORKSPACE].top, &owner) == 0)) {
        node->status.st_uid = owner.st_uid;
        node->status.st_gid = owner.st_gid;
    }
    if (!S_ISLNK(node->status.st_mode))
        node->status.st_mode = (node->status.st_mode & S_IFMT) | delta->after.state.mode;
    return true;
}

/* The steps are read back from the set, since the draft may have moved on while it was stored. */
bool sets_add(struct mirror *mirror, const char *id, struct error *error)
{
    struct waiting_set *set = set_new();
    set->id = text_copy(id);
    set->number = mirror->sets.count ? mirror->sets.items[mirror->sets.count - 1]->number + 1 : 1;
    bool loaded = held_load(mirror->held, id, &set->held, error);
    list_each (delta, &set->held.deltas) {
        const struct draft_entry *entry = index_find(&mirror->index, delta->path, false);
        if (delta->quiet || delta->repository || !entry ||
            !(entry->class == CLASS_ORDINARY || entry->is_chosen))
            continue;
        struct stored_step step = {delta->path, delta->after.state, entry->authors};
        schema_copy(&step_schema, list_add(&set->steps), &step);
    }
    if (!loaded || !set_write(mirror, set, error)) {
        set_free(set);
        return false;
    }
    *list_add(&mirror->sets) = set;
    attach_steps(mirror, set);
    return true;
}
