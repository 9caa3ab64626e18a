/*
 * Each waiting set has a step at each path that it changes. A new set begins where the last step
 * ends, and a step that is kept becomes the base. The steps are stored here as well as in held/,
 * since a set that is discarded is gone from there before it is taken out of the draft.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>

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

/* The making of one set. */
struct set_packing {
    struct mirror *mirror;
    const struct draft_request *request;
    struct bundle_writer writer;
    struct strings removed;
    struct list_size size;
    bool has_failed;
    struct error *error;
};

/*
 * A folder that an earlier set makes is made by this one too, so that either can be kept without
 * the other. Only the first lists it.
 */
static bool is_shared_folder(const struct draft_entry *entry)
{
    return entry->steps && entry->steps->after.type == FILE_FOLDER &&
           entry->base.type == FILE_NONE &&
           versions_equal(&entry->steps->after, &entry->now[IN_DRAFT].version);
}

static bool begins_at_step(const struct draft_entry *entry)
{
    return entry && entry->steps && !is_shared_folder(entry);
}

/* If the earlier set has just been discarded, the workspace's file is found, which is a conflict.
 */
static bool find_prior(void *context, const char *path, struct tree_node *node, struct error *error)
{
    struct mirror *mirror = context;
    struct draft_entry *entry = index_find(&mirror->index, path, false);
    node_close(node);
    if (begins_at_step(entry) && sets_find_step(mirror, entry, node, error)) {
        node->path = path;
        return true;
    }
    if (begins_at_step(entry) && !sets_lack_step(error))
        return false;
    return node_find(mirror->sides[IN_WORKSPACE].top, path, node, error);
}

static bool is_in_workspace(void *context, const char *path)
{
    return !begins_at_step(index_find(&((struct mirror *)context)->index, path, false));
}

static bool is_disturbed(void *context, const char *path, const struct file_state *found)
{
    const struct mirror *mirror = context;
    const struct draft_entry *entry = index_find(&mirror->index, path, false);
    struct draft_version version = version_of_state(found);
    if (!entry)
        return found->type != FILE_NONE;
    return entry->class == CLASS_ORDINARY &&
           !versions_equal(&version, begins_at_step(entry) ? &entry->steps->after : &entry->base);
}

static bool is_left_in_scratch(void *context, const char *path)
{
    const struct mirror *mirror = context;
    const struct draft_entry *entry = index_find(&mirror->index, path, false);
    return entry && entry->class == CLASS_SCRATCH && !entry->is_chosen;
}

static bool is_asked_for(const struct draft_request *request, const struct strings *authors)
{
    return !request->only_authors ||
           (authors->count == 1 && text_equal(authors->items[0], request->author));
}

static bool is_wanted(const struct set_packing *packing, const struct draft_entry *entry)
{
    const struct draft_request *request = packing->request;
    if (entry->class == CLASS_SCRATCH)
        return entry->is_chosen;
    if (!entry->is_unheld || request->fetch.count > 0)
        return false;
    return is_asked_for(request, &entry->authors);
}

/* A file that goes or shrinks meanwhile waits for the next set. */
static bool pack_file(struct set_packing *packing, struct draft_entry *entry, const char *path)
{
    struct bundle_writer *writer = &packing->writer;
    struct error *error = packing->error;
    struct tree_node node;
    int64_t size = writer->size;
    if ((entry_type(entry, IN_DRAFT) == FILE_REGULAR &&
         !side_unlock(packing->mirror, entry, S_IRUSR, error)) ||
        !side_find(packing->mirror, entry, IN_DRAFT, &node, error))
        return false;
    if (tree_node_type(&node) != entry_type(entry, IN_DRAFT))
        return true;
    if (bundle_add_file(writer, node.folder, node.name, path, error))
        return !entry->is_unlocked || bundle_set_mode(writer, size, entry->locked_mode, error);
    writer->size = size;
    return (error->number == 0 || tree_is_absent(error->number)) &&
           lseek(writer->fd, size, SEEK_SET) == size && ftruncate(writer->fd, size) == 0;
}

static bool pack_entry(struct set_packing *packing, struct draft_entry *entry)
{
    const struct draft_version *now = &entry->now[IN_DRAFT].version;
    OWNED_MEMORY char *path = entry_path(entry);
    if (!list_size_add(&packing->size, &(struct delta){path}, packing->error))
        return error_set(packing->error,
                         "%s; do it in parts, or put generated files under --scratch",
                         packing->error->text);
    if (entry->is_too_deep)
        return error_set(packing->error, "%.200s lies too deep", path);
    if (now->type == FILE_NONE)
        strings_add(&packing->removed, path);
    if (now->type == FILE_NONE || now->type == FILE_FOLDER)
        return bundle_add(&packing->writer, &(struct bundle_entry){path, now->type, now->mode},
                          NULL, packing->error);
    return pack_file(packing, entry, path);
}

/* A new folder that is not wanted for itself still comes with its own mode. */
static bool pack_with_folders(struct set_packing *packing, struct draft_entry *entry)
{
    struct draft_entry *folder = entry->parent;
    if (folder->parent && folder->base.type != FILE_FOLDER && !folder->is_packed &&
        entry_type(folder, IN_DRAFT) == FILE_FOLDER && !pack_with_folders(packing, folder))
        return false;
    entry->is_packed = true;
    return pack_entry(packing, entry);
}

static bool pack_if_wanted(void *context, struct draft_entry *entry)
{
    struct set_packing *packing = context;
    entry->is_packed = false;
    if (!packing->has_failed && is_wanted(packing, entry))
        packing->has_failed = !pack_with_folders(packing, entry);
    return entry->totals.unheld > 0 || entry->is_chosen;
}

/* The copy that is made here is copied once more, into the set. */
static bool pack(struct set_packing *packing, int bundle)
{
    struct statvfs disk;
    packing->writer = (struct bundle_writer){bundle, INT64_MAX};
    if (fstatvfs(bundle, &disk) == 0 && disk.f_blocks > 0)
        packing->writer.limit = (int64_t)(disk.f_bavail * disk.f_frsize / 2);
    entry_each(packing->mirror->index.top, pack_if_wanted, packing);
    if (packing->has_failed && packing->error->number == EFBIG)
        return error_set(packing->error,
                         "copies of the files would take over half of the %s that "
                         "the state folder's disk has free",
                         size_label(2 * packing->writer.limit).text);
    return !packing->has_failed;
}

/* Edits are told by content, in is_disturbed. */
static struct run_view *enter_workspace(struct mirror *mirror, struct error *error)
{
    struct run_view *view = workspace_enter(mirror->workspace, NULL, NULL, error);
    if (!view)
        return NULL;
    view->edits.local_clock = false;
    list_each (path, &mirror->withheld)
        path_set_add(&view->hidden, *path);
    return view;
}

static bool collect(struct mirror *mirror, const struct draft_request *request,
                    struct git_changes *git_changes, struct changes *changes, struct error *error)
{
    struct set_packing packing = {mirror, request, .error = error};
    OWNED_FD int bundle = openat(mirror->staging, "written", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC,
                                 0600);
    if (bundle < 0 || unlinkat(mirror->staging, "written", 0) < 0)
        return error_system(error, "cannot copy the changes");
    struct run_view *view = pack(&packing, bundle) ? enter_workspace(mirror, error) : NULL;
    OWNED_STRINGS struct strings removed = packing.removed;
    struct prior_tree prior = {mirror->sides[IN_WORKSPACE].top,
                               &removed,
                               find_prior,
                               is_in_workspace,
                               is_disturbed,
                               is_left_in_scratch,
                               mirror};
    struct finished_run run = {request->id, bundle, -1, view, &prior, .git_changes = git_changes};
    bool collected = view && held_collect(mirror->held, &run, changes, error);
    workspace_leave(mirror->workspace, view);
    return collected;
}

static void add_named(const struct strings *authors, struct strings *made_by)
{
    list_each (author, authors) {
        if (**author)
            authors_add(made_by, *author);
    }
}

static void add_authors(const struct mirror *mirror, const char *path, struct strings *made_by)
{
    const struct draft_entry *entry = path ? index_find(&mirror->index, path, false) : NULL;
    if (entry)
        add_named(&entry->authors, made_by);
}

static int publish(const struct mirror *mirror, struct changes *changes, struct error *error)
{
    size_t listed = 0;
    list_each (change, changes) {
        const struct draft_entry *entry = index_find(&mirror->index, change->path, false);
        if (change->group)
            add_named(&mirror->git_authors, &change->made_by);
        add_authors(mirror, change->from, &change->made_by);
        add_authors(mirror, change->path, &change->made_by);
        if (entry && is_shared_folder(entry))
            schema_free(&change_schema, change);
        else
            changes->items[listed++] = take(*change);
    }
    changes->count = listed;
    OWNED_JSON json_t *json = schema_to_json(&draft_changes_schema,
                                             &(struct draft_changes){*changes});
    OWNED_BUFFER struct buffer text = {0};
    json_write(&text, json);
    return fd_from_bytes(text.data, text.size, error);
}

/* The steps are read back from the set, since the draft may have moved on while it was stored. */
static bool add_set(struct mirror *mirror, const char *id, struct error *error)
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

static bool check_unused(const struct mirror *mirror, const char *id, struct error *error)
{
    OWNED_STRINGS struct strings kept = {0};
    return held_list_kept(mirror->held, id, &kept, error) &&
           (kept.count == 0 ||
            error_set(error, "some of the changes of %s have been kept, so they cannot be replaced",
                      id));
}

/* Where the repositories cannot be kept, the files still can. */
static bool collect_git(struct mirror *mirror, const char *id, struct git_changes *git_changes)
{
    struct error why;
    if (!mirror->repositories)
        return false;
    if (repositories_collect(mirror->repositories, id, git_changes, &mirror->notes, &why))
        return git_changes->deltas.count > 0;
    git_changes_free(git_changes);
    strings_add_owned(
        &mirror->notes,
        text_format("What it did to the Git repository cannot be kept: %s.", why.text));
    return false;
}

bool sets_store(struct mirror *mirror, const struct draft_request *request,
                struct draft_reply *reply, struct error *error)
{
    struct error ignored;
    struct changes changes = {0};
    if (!check_unused(mirror, request->id, error))
        return false;
    OWNED_GIT_CHANGES(git_changes);
    bool has_git = request->fetch.count == 0 &&
                   (!mirror->git_authors.count || is_asked_for(request, &mirror->git_authors)) &&
                   collect_git(mirror, request->id, &git_changes);
    bool has_any = mirror->index.top->totals.unheld > 0 || mirror->index.top->is_chosen || has_git;
    bool stored = !has_any || collect(mirror, request, mirror->repositories ? &git_changes : NULL,
                                      &changes, error);
    if (stored && changes.count > 0)
        stored = (reply->changes = publish(mirror, &changes, error)) >= 0 &&
                 (changes.count == 0 || add_set(mirror, request->id, error));
    reply->stored = stored ? (int64_t)changes.count : 0;
    if (reply->stored == 0) {
        fd_close(&reply->changes);
        held_drop(mirror->held, request->id, &ignored);
        if (has_git)
            repositories_settle(mirror->repositories, request->id, true, &mirror->notes, &ignored);
    }
    schema_free_list(&change_schema, &changes);
    return stored;
}
