#include "engine/workspace/apply/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/apply/in_use.h"
#include "engine/workspace/changes/content.h"
#include "engine/workspace/git/index_file.h"
#include "engine/workspace/node.h"

static const char *const state_names[] = {"", "waiting", "kept", "undone", NULL};

static const struct schema readonly_folder_schema = SCHEMA(readonly_folder,
    FIELD_NAMED("step", readonly_folder, delta, FIELD_NUMBER),
    FIELD(readonly_folder, mode, FIELD_NUMBER));

const struct schema journal_schema = SCHEMA(journal,
    FIELD(journal, format, FIELD_NUMBER),
    FIELD(journal, id, FIELD_STRING, .required = true),
    FIELD(journal, token, FIELD_STRING, .required = true),
    FIELD(journal, state, FIELD_CHOICE, .choices = state_names, .required = true),
    FIELD(journal, marks, FIELD_STRING, .required = true),
    FIELD_NAMED("locks", journal, readonly, FIELD_LIST, .schema = &readonly_folder_schema));

void journal_free(struct journal *journal)
{
    schema_free(&journal_schema, journal);
}

void plan_free(struct plan *plan)
{
    changeset_free(&plan->set);
    journal_free(&plan->journal);
    fd_close(&plan->top);
}

bool plan_load(struct plan *plan, int folder, struct error *error)
{
    struct journal *journal = &plan->journal;
    if (!changeset_load(folder, journal->id, &plan->set, error))
        return false;
    size_t count = plan->set.deltas.count;
    if (!journal->marks)
        journal->marks = memset(must_allocate(count + 1, 1), MARK_NOT_KEPT, count);
    bool sound = strlen(journal->marks) == count;
    list_each (readonly, &journal->readonly)
        sound = sound && (size_t)readonly->delta < count;
    return sound || error_set(error, "the record of what was kept of %s is damaged", journal->id);
}

bool plan_open_workspace(struct plan *plan, struct error *error)
{
    return (plan->top = node_open_top(plan->set.workspace, error)) >= 0;
}

bool plan_find(const struct plan *plan, const char *path, struct tree_node *node,
               struct error *error)
{
    list_each (git, &plan->set.git_folders) {
        const char *below = path_below(git->path, path);
        if (!below || !*below)
            continue;
        OWNED_FD int folder = node_open_top(git->folder, error);
        return folder >= 0 && node_find(folder, below, node, error);
    }
    return node_find(plan->top, path, node, error);
}

char *plan_mark(const struct plan *plan, const struct delta *delta)
{
    return &plan->journal.marks[delta - plan->set.deltas.items];
}

bool plan_includes(const struct plan *plan, const struct delta *delta)
{
    return delta && *plan_mark(plan, delta) == MARK_PLANNED;
}

bool plan_undoes(const struct plan *plan)
{
    return plan->journal.state == HELD_UNDONE;
}

const struct file_version *plan_from(const struct plan *plan, const struct delta *delta)
{
    return plan_undoes(plan) ? &delta->after : &delta->before;
}

const struct file_version *plan_to(const struct plan *plan, const struct delta *delta)
{
    return plan_undoes(plan) ? &delta->before : &delta->after;
}

bool plan_swaps(const struct plan *plan, const struct delta *delta)
{
    return plan_includes(plan, delta) && !delta->quiet &&
           (delta->before.state.type != FILE_FOLDER || delta->after.state.type != FILE_FOLDER);
}

bool plan_starts_unit(const struct plan *plan, const struct delta *delta)
{
    return plan_swaps(plan, delta) && !plan_swaps(plan, delta->parent);
}

char *plan_path(const struct plan *plan, const struct delta *unit, const struct delta *delta,
                enum unit_location where)
{
    if (where == IN_PLACE)
        return text_copy(delta->path);
    return text_format("%.*s" STAGED_PREFIX "%s-%td%s", (int)(path_name(unit->path) - unit->path),
                       unit->path, plan->journal.token, unit - plan->set.deltas.items,
                       delta->path + strlen(unit->path));
}

static void include(const struct plan *plan, const struct delta *delta)
{
    if (!delta->skipped && *plan_mark(plan, delta) == MARK_NOT_KEPT)
        *plan_mark(plan, delta) = MARK_PLANNED;
}

/* All that was done to repositories goes together. */
static void include_repositories(const struct plan *plan)
{
    list_each (delta, &plan->set.deltas) {
        if (delta->repository)
            include(plan, delta);
    }
}

static void include_all(const struct plan *plan, struct deltas deltas)
{
    list_each (delta, &deltas) {
        if (delta->leads_repositories)
            include_repositories(plan);
        if (!delta->quiet && !delta->repository)
            include(plan, delta);
        if (delta->partner)
            include(plan, &plan->set.deltas.items[delta->partner - 1]);
    }
}

/* A new folder comes with its file, but never at the cost of a file that nobody chose to lose. */
static bool include_parent(const struct plan *plan, const struct delta *delta, struct error *error)
{
    const struct delta *folder = delta->parent;
    if (!folder || !plan_includes(plan, delta) || folder->before.state.type == FILE_FOLDER ||
        *plan_mark(plan, folder) != MARK_NOT_KEPT)
        return true;
    include(plan, folder);
    return folder->before.state.type == FILE_NONE ||
           error_set(error, "%s can be kept only with %s, a folder that replaces a file",
                     delta->path, folder->path);
}

/* New times alone come only with all the rest: else they could make stale output check fresh. */
static void include_times(const struct plan *plan)
{
    list_each (delta, &plan->set.deltas) {
        if (!delta->quiet && !delta->skipped && *plan_mark(plan, delta) == MARK_NOT_KEPT)
            return;
    }
    list_each (delta, &plan->set.deltas) {
        if (delta->quiet && !delta->repository && delta->after.state.type == FILE_REGULAR)
            include(plan, delta);
    }
}

bool plan_choose(const struct plan *plan, const struct strings *chosen, struct error *error)
{
    const struct deltas *deltas = &plan->set.deltas;
    if (!chosen)
        include_all(plan, *deltas);
    for (size_t i = 0; chosen && i < chosen->count; i++) {
        const struct delta *delta = deltas_find(deltas, chosen->items[i]);
        if (!delta || (delta->repository && !delta->leads_repositories))
            return error_set(error, "%s is not among the changes", chosen->items[i]);
        include_all(plan, deltas_subtree(deltas, delta));
    }
    for (size_t i = deltas->count; i-- > 0;) {
        if (!include_parent(plan, &deltas->items[i], error))
            return false;
    }
    include_times(plan);
    return true;
}

/* One comparison of a plan with the files. */
struct plan_check {
    const struct plan *plan;
    struct strings *differences;
    bool to_side;  /* expects plan_to, not plan_from */
    bool is_quick; /* trusts sizes and times, and passes over folders that it may not read */
    struct baseline baseline; /* only in a quick one */
};

static const struct file_version *expected(const struct plan_check *check,
                                           const struct delta *delta)
{
    return (check->to_side ? plan_to : plan_from)(check->plan, delta);
}

static bool has_mode(const struct tree_node *node, const struct file_version *side)
{
    return mode_without_set_id(node->status.st_mode) == mode_without_set_id(side->state.mode);
}

/* `git status` rewrites the index with the same entries, and that is no edit. */
static bool compare_git_index(const struct delta *delta, const struct tree_node *node,
                              const struct file_version *side, bool *same, struct error *error)
{
    OWNED_BUFFER struct buffer index = {0};
    struct hash digest;
    if (!file_read(node->folder, node->name, INT32_MAX, &index, error))
        return false;
    *same = index.size > 0 && index_file_digest(&index, delta->git_index, &digest, error) &&
            text_equal(digest.hex, side->state.sha256);
    return true;
}

/* A file that we may not read can be known only by its size and time. */
static bool compare_node(const struct plan_check *check, const struct delta *delta,
                         const struct tree_node *node, bool *same, struct error *error)
{
    const struct file_version *side = expected(check, delta);
    enum file_type type = tree_node_type(node);
    if (type == FILE_REGULAR && side->state.type == type && delta->git_index)
        return compare_git_index(delta, node, side, same, error);
    bool same_time = file_version_has_time(side, node->status.st_mtim);
    *same = type == side->state.type &&
            (type != FILE_REGULAR ||
             (node->status.st_size == side->state.size && has_mode(node, side)));
    if (!*same || type == FILE_NONE || type == FILE_FOLDER ||
        (type == FILE_REGULAR && same_time && check->is_quick))
        return true;
    struct file_state state = {0};
    bool known = content_describe_node(node, &state, error);
    *same = known ? content_equal(&state, &side->state) : same_time;
    schema_free(&file_state_schema, &state);
    return known || error->number == EACCES;
}

/* Adds the paths in a folder that the plan does not include. */
static bool find_unplanned(const struct plan_check *check, const struct delta *delta,
                           const struct tree_node *node, struct strings *unplanned,
                           struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int folder = node_open(node);
    if (folder < 0)
        return (errno == EACCES && check->is_quick) ||
               error_system(error, "cannot open %s", delta->path);
    if (!folder_list(folder, &names, error))
        return error->number == EACCES && check->is_quick;
    list_each (name, &names) {
        OWNED_MEMORY char *path = path_join(delta->path, *name);
        if (!plan_includes(check->plan, deltas_find(&check->plan->set.deltas, path)))
            strings_add_owned(unplanned, take(path));
    }
    return true;
}

bool plan_check_unit(const struct plan *plan, const struct delta *unit, enum unit_location where,
                     bool to_side, struct strings *differences, struct error *error)
{
    struct plan_check check = {.plan = plan, .differences = differences, .to_side = to_side};
    struct deltas subtree = deltas_subtree(&plan->set.deltas, unit);
    list_each (delta, &subtree) {
        bool present = expected(&check, delta)->state.type != FILE_NONE;
        if (!plan_includes(plan, delta) || (!present && delta != unit))
            continue;
        OWNED_MEMORY char *path = plan_path(plan, unit, delta, where);
        OWNED_NODE(node);
        bool same;
        if (!plan_find(plan, path, &node, error) ||
            !compare_node(&check, delta, &node, &same, error))
            return false;
        if (!same)
            strings_add(differences, delta->path);
        else if (tree_node_type(&node) == FILE_FOLDER &&
                 !find_unplanned(&check, delta, &node, differences, error))
            return false;
    }
    return true;
}

static void leave_out(const struct plan *plan, const struct delta *delta)
{
    *plan_mark(plan, delta) = plan_undoes(plan) ? MARK_KEPT : MARK_NOT_KEPT;
}

/* A folder that was to go stays for what others have put in it, where that loses nothing. */
static bool fit_removed_folder(const struct plan_check *check, const struct delta *delta,
                               const struct tree_node *node, struct error *error)
{
    const struct plan *plan = check->plan;
    OWNED_STRINGS struct strings unplanned = {0};
    if (!find_unplanned(check, delta, node, &unplanned, error))
        return false;
    bool can_stay = plan_to(plan, delta)->state.type == FILE_NONE;
    list_each (path, &unplanned) {
        bool expected_here = plan_undoes(plan) || delta->repository ||
                             change_rules_is_hidden(&check->baseline, *path) ||
                             deltas_find(&plan->set.deltas, *path);
        if (can_stay && expected_here)
            leave_out(plan, delta);
        else
            strings_add(check->differences, *path);
    }
    return true;
}

static bool fit_folder(const struct plan_check *check, const struct delta *delta,
                       const struct tree_node *node, struct error *error)
{
    const struct file_version *from = plan_from(check->plan, delta);
    const struct file_version *to = plan_to(check->plan, delta);
    bool ours = geteuid() == 0 || node->status.st_uid == geteuid();
    if (from->state.type == FILE_NONE) {
        leave_out(check->plan, delta);
        return true;
    }
    if (!ours && (to->state.type == FILE_FOLDER || !node_allows(node, R_OK | W_OK | X_OK)))
        return error_set(error, "the folder %s belongs to %s", delta->path,
                         user_label(node->status.st_uid).text);
    if (to->state.type != FILE_FOLDER)
        return fit_removed_folder(check, delta, node, error);
    if (!has_mode(node, from))
        strings_add(check->differences, delta->path);
    return true;
}

/* An editor's `git status` holds a lock for a moment, which is worth waiting out. */
static bool is_unlocked(const struct tree_node *node)
{
    enum { TRIES = 50, PAUSE_MICROSECONDS = 20000 };
    OWNED_MEMORY char *lock = text_format("%s.lock", node->name);
    for (int i = 0; i < TRIES; i++) {
        if (faccessat(node->folder, lock, F_OK, 0) < 0)
            return true;
        usleep(PAUSE_MICROSECONDS);
    }
    return false;
}

/* An object is the same whoever wrote it, and later commits may need it, so none is removed. */
static bool fit_git_delta(const struct plan *plan, const struct delta *delta,
                          const struct tree_node *node, struct error *error)
{
    if (delta->git_object && (plan_undoes(plan) || tree_node_type(node) != FILE_NONE))
        leave_out(plan, delta);
    return is_unlocked(node) ||
           error_set(error, "Git is at work in the repository, since %s.lock exists", delta->path);
}

static bool fit_delta(const struct plan_check *check, const struct delta *delta,
                      struct error *error)
{
    const struct plan *plan = check->plan;
    enum file_type from = plan_from(plan, delta)->state.type;
    enum file_type to = plan_to(plan, delta)->state.type;
    OWNED_NODE(node);
    bool same;
    if (!plan_find(plan, delta->path, &node, error))
        return error->number == EACCES;
    /* Git may have replaced the file while its lock was awaited. */
    if (delta->repository &&
        !(fit_git_delta(plan, delta, &node, error) && plan_find(plan, delta->path, &node, error)))
        return false;
    if (!plan_includes(plan, delta))
        return true;
    if (!compare_node(check, delta, &node, &same, error))
        return false;
    /* Two runs may well make the same folder. */
    bool made = from == FILE_NONE && to == FILE_FOLDER && tree_node_type(&node) == FILE_FOLDER;
    bool lacks_parent = node.folder < 0 && !plan_swaps(plan, delta->parent);
    bool refused = !plan_undoes(plan) &&
                   ((delta->disturbed && !made) ||
                    (!delta->repository && change_rules_is_hidden(&check->baseline, delta->path)));
    if (refused || lacks_parent || !(same || made)) {
        strings_add(check->differences, delta->path);
        return true;
    }
    return tree_node_type(&node) != FILE_FOLDER || fit_folder(check, delta, &node, error);
}

/* Folders below one that we cannot enter are taken to be as the plan expects. */
static void note_if_readonly(struct plan *plan, const struct delta *delta)
{
    struct error error;
    OWNED_NODE(node);
    const struct file_state *from = &plan_from(plan, delta)->state;
    bool found = plan_find(plan, delta->path, &node, &error);
    int64_t mode = found ? node.status.st_mode & ALLPERMS : from->mode;
    bool folder = (found ? tree_node_type(&node) : from->type) == FILE_FOLDER;
    if (folder && (mode & S_IRWXU) != S_IRWXU && (!found || node.status.st_uid == geteuid()))
        *list_add(&plan->journal.readonly) = (struct readonly_folder){
            delta - plan->set.deltas.items, mode};
}

static void list_readonly(struct plan *plan)
{
    const struct deltas *deltas = &plan->set.deltas;
    OWNED_MEMORY bool *entered = must_allocate(deltas->count, sizeof(*entered));
    for (size_t i = deltas->count; i-- > 0;) {
        const struct delta *delta = &deltas->items[i];
        entered[i] |= plan_includes(plan, delta) &&
                      plan_from(plan, delta)->state.type == FILE_FOLDER;
        if (delta->parent && (entered[i] || plan_includes(plan, delta)))
            entered[delta->parent - deltas->items] = true;
    }
    for (size_t i = 0; i < deltas->count; i++) {
        if (entered[i] && geteuid() != 0)
            note_if_readonly(plan, &deltas->items[i]);
    }
}

/* What cannot be reached is left to the check of contents, which fails on it. */
static bool is_in_use(struct in_use *in_use, const struct plan *plan, const char *path)
{
    struct error ignored;
    OWNED_NODE(node);
    return plan_find(plan, path, &node, &ignored) && tree_node_type(&node) == FILE_REGULAR &&
           in_use_check(in_use, &node);
}

/*
 * A swap puts a new file in the place of the old, so whatever another process went on to write
 * would be lost, and its lock would guard nothing. A database's side files count as part of it.
 */
static bool find_in_use(const struct plan *plan, enum unit_location where, struct applied *applied)
{
    struct in_use in_use = {0};
    list_each (delta, &plan->set.deltas) {
        if (!plan_swaps(plan, delta))
            continue;
        const struct delta *unit = delta;
        while (!plan_starts_unit(plan, unit))
            unit = unit->parent;
        OWNED_MEMORY char *path = plan_path(plan, unit, delta, where);
        OWNED_MEMORY char *database = in_use_database_of(delta->path);
        bool displaces = plan_from(plan, delta)->state.type == FILE_REGULAR;
        bool database_stays = database &&
                              !plan_swaps(plan, deltas_find(&plan->set.deltas, database));
        if ((displaces && is_in_use(&in_use, plan, path)) ||
            (database_stays && is_in_use(&in_use, plan, database)))
            strings_add(&applied->conflicts, delta->path);
    }
    u64_map_free(&in_use.written);
    applied->in_use = applied->conflicts.count > 0;
    return applied->in_use;
}

bool plan_check_before(struct plan *plan, const struct workspace *workspace,
                       struct applied *applied, struct error *error)
{
    OWNED_STRINGS struct strings found = {0};
    struct plan_check check = {.plan = plan,
                               .differences = &found,
                               .is_quick = true,
                               .baseline = {.workspace = workspace, .top = plan->top}};
    /* Bottom up, since a folder that stays makes the one above it stay too. */
    for (size_t i = plan->set.deltas.count; i-- > 0;) {
        const struct delta *delta = &plan->set.deltas.items[i];
        bool guards = delta->repository && delta->before.state.type != FILE_FOLDER &&
                      !plan_undoes(plan);
        if (plan_includes(plan, delta) && (!delta->quiet || guards) &&
            !fit_delta(&check, delta, error))
            return false;
    }
    for (size_t i = found.count; i-- > 0;)
        strings_add(&applied->conflicts, found.items[i]);
    if (!found.count && !find_in_use(plan, IN_PLACE, applied))
        list_readonly(plan);
    return true;
}

/* Writers first: in the other order, one could write and close between the two checks. */
bool plan_check_after(const struct plan *plan, struct applied *applied, struct error *error)
{
    if (find_in_use(plan, STAGED, applied))
        return true;
    list_each (delta, &plan->set.deltas) {
        if (plan_starts_unit(plan, delta) &&
            !plan_check_unit(plan, delta, STAGED, false, &applied->conflicts, error))
            return false;
    }
    return true;
}
