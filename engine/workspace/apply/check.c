#include "engine/workspace/apply/check.h"

#include <errno.h>
#include <fcntl.h>

#include "engine/base/file.h"
#include "engine/workspace/changes/content.h"
#include "engine/workspace/git/index_file.h"
#include "engine/workspace/paths.h"
#include "engine/workspace/place.h"

struct look {
    const struct plan *plan;
    bool to_side;
    bool trusting;
    struct strings *differences;
};

static const struct imprint *expected(const struct look *look, const struct step *step)
{
    return (look->to_side ? plan_to : plan_from)(look->plan, step);
}

static bool has_mode(const struct tree_node *place, const struct imprint *side)
{
    return mode_without_set_id(place->status.st_mode) == mode_without_set_id(side->state.mode);
}

/* `git status` rewrites the index with the same entries, and that is no edit. */
static bool compare_git_index(const struct plan *plan, const struct tree_node *place,
                              const struct imprint *side, bool *same, struct error *error)
{
    OWNED_BUFFER struct buffer index = {0};
    struct hash digest;
    if (!file_read(place->folder, place->name, INT32_MAX, &index, error))
        return false;
    *same = index.size > 0 && staged_digest(&index, plan->set.git_hash_size, &digest, error) &&
            text_equal(digest.hex, side->state.sha256);
    return true;
}

/* A file that we may not read can be known only by its size and time. */
static bool compare_place(const struct look *look, const struct step *step,
                          const struct tree_node *place, bool *same, struct error *error)
{
    const struct imprint *side = expected(look, step);
    enum file_type type = tree_node_type(place);
    if (type == FILE_REGULAR && side->state.type == type && step_is_git_index(step))
        return compare_git_index(look->plan, place, side, same, error);
    bool same_time = imprint_has_time(side, place->status.st_mtim);
    *same = type == side->state.type &&
            (type != FILE_REGULAR ||
             (place->status.st_size == side->state.size && has_mode(place, side)));
    if (!*same || type == FILE_NONE || type == FILE_FOLDER ||
        (type == FILE_REGULAR && same_time && look->trusting))
        return true;
    struct file_state state = {0};
    bool known = content_describe_place(place, &state, error);
    *same = known ? content_equal(&state, &side->state) : same_time;
    schema_free(&file_state_schema, &state);
    return known || error->number == EACCES;
}

/* What a folder holds that the round does not know of. */
static bool find_strangers(const struct look *look, const struct step *step,
                           const struct tree_node *place, struct strings *strangers,
                           struct error *error)
{
    OWNED_STRINGS struct strings names = {0};
    OWNED_FD int folder = place_open(place);
    if (folder < 0)
        return (errno == EACCES && look->trusting) ||
               error_system(error, "cannot open %s", step->path);
    if (!folder_list(folder, &names, error))
        return error->number == EACCES && look->trusting;
    list_each (name, &names) {
        OWNED_MEMORY char *path = path_join(step->path, *name);
        if (!plan_takes(look->plan, steps_find(&look->plan->set.steps, path)))
            strings_add_owned(strangers, take(path));
    }
    return true;
}

static bool check_step(const struct look *look, const struct step *step, const char *path,
                       struct error *error)
{
    OWNED_PLACE(place);
    bool same;
    if (!plan_find(look->plan, path, &place, error) ||
        !compare_place(look, step, &place, &same, error))
        return false;
    if (!same)
        strings_add(look->differences, step->path);
    return !same || tree_node_type(&place) != FILE_FOLDER ||
           find_strangers(look, step, &place, look->differences, error);
}

bool check_unit(const struct plan *plan, const struct step *unit, enum where where, bool to_side,
                struct strings *differences, struct error *error)
{
    struct look look = {plan, to_side, false, differences};
    for (const struct step *step = unit, *end = plan_end_of(plan, unit); step < end; step++) {
        bool present = expected(&look, step)->state.type != FILE_NONE;
        if (!plan_takes(plan, step) || (!present && step != unit))
            continue;
        OWNED_MEMORY char *path = plan_path(plan, unit, step, where);
        if (!check_step(&look, step, path, error))
            return false;
    }
    return true;
}

static void leave_out(const struct plan *plan, const struct step *step)
{
    *plan_mark(plan, step) = plan_undoes(plan) ? MARK_KEPT : MARK_NOT_KEPT;
}

/* A folder that was to go stays for what others have put in it, where that loses nothing. */
static bool fit_leaving_folder(const struct look *look, const struct ground *ground,
                               const struct step *step, const struct tree_node *place,
                               struct error *error)
{
    const struct plan *plan = look->plan;
    OWNED_STRINGS struct strings strangers = {0};
    if (!find_strangers(look, step, place, &strangers, error))
        return false;
    bool can_stay = plan_to(plan, step)->state.type == FILE_NONE;
    list_each (path, &strangers) {
        bool expected_here = plan_undoes(plan) || keepable_is_hidden(ground, *path) ||
                             steps_find(&plan->set.steps, *path);
        if (can_stay && expected_here)
            leave_out(plan, step);
        else
            strings_add(look->differences, *path);
    }
    return true;
}

static bool fit_folder(const struct look *look, const struct ground *ground,
                       const struct step *step, const struct tree_node *place, struct error *error)
{
    const struct imprint *from = plan_from(look->plan, step);
    const struct imprint *to = plan_to(look->plan, step);
    bool ours = geteuid() == 0 || place->status.st_uid == geteuid();
    if (from->state.type == FILE_NONE) {
        leave_out(look->plan, step);
        return true;
    }
    if (!ours && (to->state.type == FILE_FOLDER || !place_allows(place, R_OK | W_OK | X_OK)))
        return error_set(error, "the folder %s belongs to %s", step->path,
                         user_label(place->status.st_uid).text);
    if (to->state.type != FILE_FOLDER)
        return fit_leaving_folder(look, ground, step, place, error);
    if (!has_mode(place, from))
        strings_add(look->differences, step->path);
    return true;
}

/* An editor's `git status` holds a lock for a moment, which is worth waiting out. */
static bool is_unlocked(const struct tree_node *place)
{
    enum { TRIES = 50, PAUSE_MICROSECONDS = 20000 };
    OWNED_MEMORY char *lock = text_format("%s.lock", place->name);
    for (int i = 0; i < TRIES; i++) {
        if (faccessat(place->folder, lock, F_OK, 0) < 0)
            return true;
        usleep(PAUSE_MICROSECONDS);
    }
    return false;
}

/* An object is the same whoever wrote it, and later commits may need it, so none is removed. */
static bool fit_git_step(const struct plan *plan, const struct step *step,
                         const struct tree_node *place, struct error *error)
{
    if (path_below(GIT_OBJECTS, step->path) &&
        (plan_undoes(plan) || tree_node_type(place) != FILE_NONE))
        leave_out(plan, step);
    return is_unlocked(place) ||
           error_set(error, "Git is at work in the repository, since %s.lock exists", step->path);
}

/* Two runs may well make the same folder. */
static bool fit_step(const struct look *look, const struct ground *ground, const struct step *step,
                     struct error *error)
{
    const struct plan *plan = look->plan;
    enum file_type from = plan_from(plan, step)->state.type;
    enum file_type to = plan_to(plan, step)->state.type;
    OWNED_PLACE(place);
    bool same;
    if (!plan_find(plan, step->path, &place, error))
        return error->number == EACCES;
    /* Git may have replaced the file while its lock was awaited. */
    if (step->repository &&
        !(fit_git_step(plan, step, &place, error) && plan_find(plan, step->path, &place, error)))
        return false;
    if (!plan_takes(plan, step))
        return true;
    if (!compare_place(look, step, &place, &same, error))
        return false;
    bool made = from == FILE_NONE && to == FILE_FOLDER && tree_node_type(&place) == FILE_FOLDER;
    bool homeless = place.folder < 0 && !plan_swaps(plan, step->parent);
    bool barred = !plan_undoes(plan) &&
                  ((step->disturbed && !made) ||
                   (!step->repository && keepable_is_hidden(ground, step->path)));
    if (barred || homeless || !(same || made)) {
        strings_add(look->differences, step->path);
        return true;
    }
    return tree_node_type(&place) != FILE_FOLDER || fit_folder(look, ground, step, &place, error);
}

/* Folders below one that we cannot enter are taken to be as the round expects. */
static void note_lock(struct plan *plan, const struct step *step)
{
    struct error error;
    OWNED_PLACE(place);
    const struct file_state *from = &plan_from(plan, step)->state;
    bool found = plan_find(plan, step->path, &place, &error);
    int64_t mode = found ? place.status.st_mode & ALLPERMS : from->mode;
    bool folder = (found ? tree_node_type(&place) : from->type) == FILE_FOLDER;
    if (folder && (mode & S_IRWXU) != S_IRWXU && (!found || place.status.st_uid == geteuid()))
        *list_add(&plan->round.locks) = (struct lock){step - plan->set.steps.items, mode};
}

static void note_locks(struct plan *plan)
{
    const struct steps *steps = &plan->set.steps;
    OWNED_MEMORY bool *entered = must_allocate(steps->count, sizeof(*entered));
    for (size_t i = steps->count; i-- > 0;) {
        const struct step *step = &steps->items[i];
        entered[i] |= plan_takes(plan, step) && plan_from(plan, step)->state.type == FILE_FOLDER;
        if (step->parent && (entered[i] || plan_takes(plan, step)))
            entered[step->parent - steps->items] = true;
    }
    for (size_t i = 0; i < steps->count; i++) {
        if (entered[i] && geteuid() != 0)
            note_lock(plan, &steps->items[i]);
    }
}

/* Upwards, since a folder that stays makes the one above it stay too. */
bool check_plan(struct plan *plan, const struct ground *ground, struct strings *conflicts,
                struct error *error)
{
    OWNED_STRINGS struct strings found = {0};
    struct look look = {plan, false, true, &found};
    for (size_t i = plan->set.steps.count; i-- > 0;) {
        const struct step *step = &plan->set.steps.items[i];
        bool guards = step->repository && step->before.state.type != FILE_FOLDER &&
                      !plan_undoes(plan);
        if (plan_takes(plan, step) && (!step->quiet || guards) &&
            !fit_step(&look, ground, step, error))
            return false;
    }
    for (size_t i = found.count; i-- > 0;)
        strings_add(conflicts, found.items[i]);
    note_locks(plan);
    return true;
}
