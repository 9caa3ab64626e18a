#include "engine/workspace/apply/check.h"

#include <errno.h>
#include <fcntl.h>

#include "engine/base/file.h"
#include "engine/workspace/changes/content.h"
#include "engine/workspace/git/index_file.h"
#include "engine/workspace/node.h"
#include "engine/workspace/path_set.h"

struct look {
    const struct plan *plan;
    bool to_side;
    bool trusting;
    struct strings *differences;
};

static const struct file_version *expected(const struct look *look, const struct delta *delta)
{
    return (look->to_side ? plan_to : plan_from)(look->plan, delta);
}

static bool has_mode(const struct tree_node *node, const struct file_version *side)
{
    return mode_without_set_id(node->status.st_mode) == mode_without_set_id(side->state.mode);
}

/* `git status` rewrites the index with the same entries, and that is no edit. */
static bool compare_git_index(const struct plan *plan, const struct tree_node *node,
                              const struct file_version *side, bool *same, struct error *error)
{
    OWNED_BUFFER struct buffer index = {0};
    struct hash digest;
    if (!file_read(node->folder, node->name, INT32_MAX, &index, error))
        return false;
    *same = index.size > 0 && index_file_digest(&index, plan->set.git_hash_size, &digest, error) &&
            text_equal(digest.hex, side->state.sha256);
    return true;
}

/* A file that we may not read can be known only by its size and time. */
static bool compare_node(const struct look *look, const struct delta *delta,
                         const struct tree_node *node, bool *same, struct error *error)
{
    const struct file_version *side = expected(look, delta);
    enum file_type type = tree_node_type(node);
    if (type == FILE_REGULAR && side->state.type == type && delta_is_git_index(delta))
        return compare_git_index(look->plan, node, side, same, error);
    bool same_time = file_version_has_time(side, node->status.st_mtim);
    *same = type == side->state.type &&
            (type != FILE_REGULAR ||
             (node->status.st_size == side->state.size && has_mode(node, side)));
    if (!*same || type == FILE_NONE || type == FILE_FOLDER ||
        (type == FILE_REGULAR && same_time && look->trusting))
        return true;
    struct file_state state = {0};
    bool known = content_describe_node(node, &state, error);
    *same = known ? content_equal(&state, &side->state) : same_time;
    schema_free(&file_state_schema, &state);
    return known || error->number == EACCES;
}

/* What a folder holds that the transaction does not know of. */
static bool find_strangers(const struct look *look, const struct delta *delta,
                           const struct tree_node *node, struct strings *strangers,
                           struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int folder = node_open(node);
    if (folder < 0)
        return (errno == EACCES && look->trusting) ||
               error_system(error, "cannot open %s", delta->path);
    if (!folder_list(folder, &names, error))
        return error->number == EACCES && look->trusting;
    list_each (name, &names) {
        OWNED_MEMORY char *path = path_join(delta->path, *name);
        if (!plan_takes(look->plan, deltas_find(&look->plan->set.deltas, path)))
            strings_add_owned(strangers, take(path));
    }
    return true;
}

static bool check_delta(const struct look *look, const struct delta *delta, const char *path,
                        struct error *error)
{
    OWNED_NODE(node);
    bool same;
    if (!plan_find(look->plan, path, &node, error) ||
        !compare_node(look, delta, &node, &same, error))
        return false;
    if (!same)
        strings_add(look->differences, delta->path);
    return !same || tree_node_type(&node) != FILE_FOLDER ||
           find_strangers(look, delta, &node, look->differences, error);
}

bool check_unit(const struct plan *plan, const struct delta *unit, enum unit_location where,
                bool to_side, struct strings *differences, struct error *error)
{
    struct look look = {plan, to_side, false, differences};
    for (const struct delta *delta = unit, *end = plan_end_of(plan, unit); delta < end; delta++) {
        bool present = expected(&look, delta)->state.type != FILE_NONE;
        if (!plan_takes(plan, delta) || (!present && delta != unit))
            continue;
        OWNED_MEMORY char *path = plan_path(plan, unit, delta, where);
        if (!check_delta(&look, delta, path, error))
            return false;
    }
    return true;
}

static void leave_out(const struct plan *plan, const struct delta *delta)
{
    *plan_mark(plan, delta) = plan_undoes(plan) ? MARK_KEPT : MARK_NOT_KEPT;
}

/* A folder that was to go stays for what others have put in it, where that loses nothing. */
static bool fit_leaving_folder(const struct look *look, const struct baseline *baseline,
                               const struct delta *delta, const struct tree_node *node,
                               struct error *error)
{
    const struct plan *plan = look->plan;
    OWNED_STRINGS struct strings strangers = {0};
    if (!find_strangers(look, delta, node, &strangers, error))
        return false;
    bool can_stay = plan_to(plan, delta)->state.type == FILE_NONE;
    list_each (path, &strangers) {
        bool expected_here = plan_undoes(plan) || change_rules_is_hidden(baseline, *path) ||
                             deltas_find(&plan->set.deltas, *path);
        if (can_stay && expected_here)
            leave_out(plan, delta);
        else
            strings_add(look->differences, *path);
    }
    return true;
}

static bool fit_folder(const struct look *look, const struct baseline *baseline,
                       const struct delta *delta, const struct tree_node *node, struct error *error)
{
    const struct file_version *from = plan_from(look->plan, delta);
    const struct file_version *to = plan_to(look->plan, delta);
    bool ours = geteuid() == 0 || node->status.st_uid == geteuid();
    if (from->state.type == FILE_NONE) {
        leave_out(look->plan, delta);
        return true;
    }
    if (!ours && (to->state.type == FILE_FOLDER || !node_allows(node, R_OK | W_OK | X_OK)))
        return error_set(error, "the folder %s belongs to %s", delta->path,
                         user_label(node->status.st_uid).text);
    if (to->state.type != FILE_FOLDER)
        return fit_leaving_folder(look, baseline, delta, node, error);
    if (!has_mode(node, from))
        strings_add(look->differences, delta->path);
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
    if (path_below(GIT_OBJECTS, delta->path) &&
        (plan_undoes(plan) || tree_node_type(node) != FILE_NONE))
        leave_out(plan, delta);
    return is_unlocked(node) ||
           error_set(error, "Git is at work in the repository, since %s.lock exists", delta->path);
}

/* Two runs may well make the same folder. */
static bool fit_delta(const struct look *look, const struct baseline *baseline,
                      const struct delta *delta, struct error *error)
{
    const struct plan *plan = look->plan;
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
    if (!plan_takes(plan, delta))
        return true;
    if (!compare_node(look, delta, &node, &same, error))
        return false;
    bool made = from == FILE_NONE && to == FILE_FOLDER && tree_node_type(&node) == FILE_FOLDER;
    bool homeless = node.folder < 0 && !plan_swaps(plan, delta->parent);
    bool barred = !plan_undoes(plan) &&
                  ((delta->disturbed && !made) ||
                   (!delta->repository && change_rules_is_hidden(baseline, delta->path)));
    if (barred || homeless || !(same || made)) {
        strings_add(look->differences, delta->path);
        return true;
    }
    return tree_node_type(&node) != FILE_FOLDER || fit_folder(look, baseline, delta, &node, error);
}

/* Folders below one that we cannot enter are taken to be as the transaction expects. */
static void note_lock(struct plan *plan, const struct delta *delta)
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

static void note_locks(struct plan *plan)
{
    const struct deltas *deltas = &plan->set.deltas;
    OWNED_MEMORY bool *entered = must_allocate(deltas->count, sizeof(*entered));
    for (size_t i = deltas->count; i-- > 0;) {
        const struct delta *delta = &deltas->items[i];
        entered[i] |= plan_takes(plan, delta) && plan_from(plan, delta)->state.type == FILE_FOLDER;
        if (delta->parent && (entered[i] || plan_takes(plan, delta)))
            entered[delta->parent - deltas->items] = true;
    }
    for (size_t i = 0; i < deltas->count; i++) {
        if (entered[i] && geteuid() != 0)
            note_lock(plan, &deltas->items[i]);
    }
}

/* Upwards, since a folder that stays makes the one above it stay too. */
bool check_plan(struct plan *plan, const struct baseline *baseline, struct strings *conflicts,
                struct error *error)
{
    OWNED_STRINGS struct strings found = {0};
    struct look look = {plan, false, true, &found};
    for (size_t i = plan->set.deltas.count; i-- > 0;) {
        const struct delta *delta = &plan->set.deltas.items[i];
        bool guards = delta->repository && delta->before.state.type != FILE_FOLDER &&
                      !plan_undoes(plan);
        if (plan_takes(plan, delta) && (!delta->quiet || guards) &&
            !fit_delta(&look, baseline, delta, error))
            return false;
    }
    for (size_t i = found.count; i-- > 0;)
        strings_add(conflicts, found.items[i]);
    note_locks(plan);
    return true;
}
