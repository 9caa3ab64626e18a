/*
 * One pass over the marked entries, top down. At each, both sides are compared with the base:
 *
 *   draft      workspace
 *   as it was  changed    the draft is given the workspace's
 *   changed    as it was  a difference, for a change set
 *   changed    changed    the new base if they agree; else a conflict, or in scratch the newer one
 */
#include <errno.h>

#include "engine/base/file.h"
#include "engine/base/glob.h"
#include "engine/workspace/changes/change_rules.h"
#include "engine/workspace/draft/mirror.h"
#include "engine/workspace/node.h"

enum { SAMPLE_SIZE = 10 };

static void path_sample_add(struct path_sample *sample, const struct draft_entry *entry)
{
    if (sample->count++ < SAMPLE_SIZE)
        strings_add_owned(&sample->first, entry_path(entry));
}

/* A module that looks after some paths by itself claims them here, as CLASS_FOREIGN. */
enum path_class reconcile_classify(struct mirror *mirror, const struct draft_entry *entry,
                                   bool is_folder)
{
    if (entry->parent->class != CLASS_ORDINARY)
        return entry->parent->class;
    if (mirror->setup->git && text_equal(entry->name, GIT_NAME))
        return CLASS_FOREIGN;
    OWNED_MEMORY char *path = entry_path(entry);
    if (!text_equal(path, GIT_NAME) &&
        (globs_match_exactly(&mirror->setup->scratch, path) ||
         (mirror->ignores && git_ignores_match(mirror->ignores, path, is_folder))))
        return CLASS_SCRATCH;
    return change_rules_is_ignored(entry->name) ? CLASS_TRANSIENT : CLASS_ORDINARY;
}

/* An entry during its visit. */
struct entry_visit {
    struct mirror *mirror;
    struct draft_entry *entry;
    unsigned marks;
    unsigned for_children;
    bool draft_moved;
    bool is_blocked; /* what the workspace has cannot be given */
};

/* It is tried again in the next pass. By then a script may have written there. */
static void postpone(struct entry_visit *visit)
{
    unsigned marks = visit->marks | MARK_LOOK_AT_WORKSPACE | MARK_VISIT;
    if (marks & MARK_OVERWRITE)
        marks |= MARK_TAKE_OUT;
    visit->entry->marks |= marks & (MARK_VISIT | MARK_LOOK_AT_WORKSPACE | MARK_TAKE_OUT);
}

static void fail(struct entry_visit *visit, struct error *error)
{
    struct mirror *mirror = visit->mirror;
    OWNED_MEMORY char *path = entry_path(visit->entry);
    postpone(visit);
    visit->entry->marks |= visit->marks & (MARK_LIST | MARK_SEARCH_WORKSPACE);
    if (!mirror->has_failed) {
        error_prefix(error, "%.300s", *path ? path : ".");
        mirror->failure = *error;
        mirror->has_failed = true;
    }
}

static bool look_at_draft(struct entry_visit *visit, struct error *error)
{
    struct draft_entry *entry = visit->entry;
    if (visit->marks & MARK_WRITTEN) {
        entry->now[IN_DRAFT].stamp &= ~(uint64_t)STAMP_SURE;
        entry->base_stamps[IN_DRAFT] &= ~(uint64_t)STAMP_SURE;
    }
    bool is_known_empty = visit->mirror->is_new && entry_type(entry, IN_DRAFT) == FILE_NONE;
    if (!is_known_empty && !side_look(visit->mirror, entry, IN_DRAFT, &visit->draft_moved, error))
        return false;
    if (visit->draft_moved) {
        visit->marks &= ~MARK_TAKE_OUT;
        visit->for_children |= MARK_LIST;
    }
    visit->draft_moved |= visit->marks & MARK_WRITTEN &&
                          entry_type(entry, IN_DRAFT) == FILE_REGULAR;
    entry->is_written |= visit->draft_moved && !visit->mirror->is_resumed && !visit->mirror->is_new;
    return true;
}

static bool look_at_workspace(struct entry_visit *visit, bool *moved, struct error *error)
{
    struct draft_entry *entry = visit->entry;
    struct sighting before = entry->now[IN_WORKSPACE];
    bool was_hidden = entry->is_hidden;
    if (!side_look(visit->mirror, entry, IN_WORKSPACE, moved, error))
        return false;
    overlays_notice(visit->mirror, entry, &before, was_hidden);
    return true;
}

/* The workspace's side of a difference is always looked at, since some edits give no event. */
static bool look(struct entry_visit *visit, struct error *error)
{
    struct draft_entry *entry = visit->entry;
    enum path_class class = entry->class;
    bool is_marked = visit->marks & (MARK_LOOK_AT_WORKSPACE | MARK_SEARCH_WORKSPACE |
                                     MARK_TAKE_OUT | MARK_OVERWRITE);
    bool moved = false;
    bool is_bare;
    if (!overlays_find(visit->mirror, entry, &is_bare, error) ||
        (is_bare && (is_marked || !entry->is_lower) && !look_at_workspace(visit, &moved, error)))
        return false;
    if (!(is_bare && overlays_show_through(visit->mirror, entry)) && !look_at_draft(visit, error))
        return false;
    if (!is_bare && (is_marked || (visit->draft_moved && entry->parent->class == CLASS_ORDINARY)) &&
        !look_at_workspace(visit, &moved, error))
        return false;
    if (moved)
        visit->for_children |= MARK_SEARCH_WORKSPACE;
    if (!class || moved || visit->draft_moved || visit->marks & MARK_SEARCH_WORKSPACE)
        entry->class = reconcile_classify(visit->mirror, entry,
                                          entry_type(entry, IN_DRAFT) == FILE_FOLDER ||
                                              entry_type(entry, IN_WORKSPACE) == FILE_FOLDER);
    if (class && class != entry->class)
        visit->for_children |= MARK_SEARCH_WORKSPACE | MARK_LIST;
    return true;
}

static bool workspace_is_changed(struct mirror *mirror, struct draft_entry *entry)
{
    return !(entry->is_own && entry->is_hidden) && side_is_changed(mirror, entry, IN_WORKSPACE);
}

static void take_workspace_as_base(struct mirror *mirror, struct draft_entry *entry,
                                   bool draft_agrees)
{
    entry->base = entry->now[IN_WORKSPACE].version;
    entry->base_stamps[IN_WORKSPACE] = entry->now[IN_WORKSPACE].stamp;
    entry->base_stamps[IN_DRAFT] = draft_agrees ? entry->now[IN_DRAFT].stamp : 0;
    entry->is_own = false;
    index_save(&mirror->index, entry);
}

static bool is_taken_out(const struct entry_visit *visit)
{
    return visit->marks & (MARK_TAKE_OUT | MARK_OVERWRITE);
}

/* What an earlier set makes of the path is what the draft goes back to. */
static bool goes_back_to_step(const struct entry_visit *visit)
{
    return visit->marks & MARK_TAKE_OUT && visit->entry->steps;
}

static bool is_newer_in_workspace(const struct draft_entry *entry)
{
    const struct sighting *now = entry->now;
    return now[IN_WORKSPACE].version.type == FILE_NONE || now[IN_DRAFT].version.type == FILE_NONE ||
           now[IN_WORKSPACE].changed >= now[IN_DRAFT].changed;
}

static bool should_give(struct entry_visit *visit)
{
    struct mirror *mirror = visit->mirror;
    struct draft_entry *entry = visit->entry;
    if (goes_back_to_step(visit))
        return !side_equals(mirror, entry, IN_DRAFT, &entry->steps->after);
    bool ours = side_is_changed(mirror, entry, IN_DRAFT);
    bool theirs = workspace_is_changed(mirror, entry);
    if ((entry->is_own || (ours && theirs)) && sides_agree(mirror, entry)) {
        take_workspace_as_base(mirror, entry, true);
        return false;
    }
    if (entry->is_own && !entry->is_hidden && !theirs) {
        entry->is_own = false;
        index_save(&mirror->index, entry);
    }
    if (is_taken_out(visit))
        return ours || theirs || entry->is_own;
    if (ours && entry->class == CLASS_ORDINARY)
        side_learn_base(mirror, entry);
    if (!theirs)
        return false;
    /* Both made the same folder, perhaps under different umasks. */
    if (entry_type(entry, IN_DRAFT) == FILE_FOLDER &&
        entry_type(entry, IN_WORKSPACE) == FILE_FOLDER && entry->base.type != FILE_FOLDER)
        return true;
    if (entry->class == CLASS_ORDINARY)
        return !ours && !entry->steps;
    if (!ours || is_newer_in_workspace(entry))
        return true;
    take_workspace_as_base(mirror, entry, false);
    return false;
}

static enum file_type type_to_give(const struct entry_visit *visit)
{
    return goes_back_to_step(visit) ? visit->entry->steps->after.type
                                    : entry_type(visit->entry, IN_WORKSPACE);
}

/* One file of a folder of packages is no use without the rest. */
static void restore_scratch_above(struct mirror *mirror, struct draft_entry *entry)
{
    while (entry_type(entry->parent, IN_DRAFT) != FILE_FOLDER)
        entry = entry->parent;
    if (entry->class == CLASS_SCRATCH && entry_type(entry, IN_DRAFT) == FILE_NONE) {
        entry_mark(entry, MARK_OVERWRITE);
        mirror->wants_another = true;
    }
}

/* Its next write would be lost with the file. */
static bool is_in_use_inside(struct entry_visit *visit)
{
    struct error ignored;
    struct tree_node node;
    struct mirror *mirror = visit->mirror;
    return visit->entry->class == CLASS_ORDINARY && !is_taken_out(visit) &&
           entry_type(visit->entry, IN_DRAFT) == FILE_REGULAR &&
           side_find(mirror, visit->entry, IN_DRAFT, &node, &ignored) &&
           tree_node_type(&node) == FILE_REGULAR && in_use_check(&mirror->in_use, &node);
}

static bool holds_unkept(const struct draft_entry *folder)
{
    list_each (child, &folder->children) {
        if ((*child)->totals.unkept > 0 || (*child)->steps || (*child)->marks)
            return true;
    }
    return false;
}

static bool find_foreign(void *found, struct draft_entry *entry)
{
    *(bool *)found |= entry->class == CLASS_FOREIGN && entry_type(entry, IN_DRAFT) != FILE_NONE;
    return entry->class == CLASS_ORDINARY;
}

/* A folder stays for the scratch in it, unless a file is to have its place. */
static bool goes_whole(const struct entry_visit *visit)
{
    struct draft_entry *folder = visit->entry;
    enum file_type type = type_to_give(visit);
    bool holds_repository = false;
    if (folder->is_too_deep)
        return is_taken_out(visit);
    if (type == FILE_NONE || type == FILE_FOLDER || holds_unkept(folder))
        return false;
    entry_each(folder, find_foreign, &holds_repository);
    return is_taken_out(visit) || !holds_repository;
}

static enum transfer_result copy(struct entry_visit *visit, struct error *error)
{
    struct mirror *mirror = visit->mirror;
    struct draft_entry *entry = visit->entry;
    OWNED_NODE(step);
    if (entry_type(entry->parent, IN_DRAFT) != FILE_FOLDER) {
        restore_scratch_above(mirror, entry);
        return TRANSFER_IN_THE_WAY;
    }
    if (is_in_use_inside(visit))
        return TRANSFER_IN_THE_WAY;
    if (goes_back_to_step(visit) && sets_find_step(mirror, entry, &step, error))
        return transfer_from_node(mirror, entry, &step, error);
    if (goes_back_to_step(visit) && !sets_lack_step(error))
        return TRANSFER_FAILED;
    bool is_folder = entry_type(entry, IN_DRAFT) == FILE_FOLDER;
    return transfer_from_workspace(mirror, entry, is_folder && goes_whole(visit), error);
}

/* Is it in the way only because its folder, or something in it, has been postponed? */
static bool waits_for_another(const struct draft_entry *entry)
{
    list_each (child, &entry->children) {
        if ((*child)->marks & MARK_TAKE_OUT)
            return true;
    }
    return entry_type(entry->parent, IN_DRAFT) != FILE_FOLDER &&
           entry->parent->marks & MARK_LOOK_AT_WORKSPACE;
}

static enum transfer_result transfer(struct entry_visit *visit, struct error *error)
{
    struct mirror *mirror = visit->mirror;
    struct draft_entry *entry = visit->entry;
    bool was_folder = entry_type(entry, IN_DRAFT) == FILE_FOLDER;
    bool is_done;
    if (overlays_can_uncover(entry, visit->marks & MARK_OVERWRITE) && !is_in_use_inside(visit))
        return !overlays_uncover(mirror, entry, &is_done, error) ? TRANSFER_FAILED
               : is_done                                         ? TRANSFER_DONE
                                                                 : TRANSFER_LATER;
    overlays_open_place(mirror, entry);
    enum transfer_result result = copy(visit, error);
    return overlays_cover_place(mirror, entry, was_folder, error) ? result : TRANSFER_FAILED;
}

static void give(struct entry_visit *visit)
{
    struct mirror *mirror = visit->mirror;
    struct draft_entry *entry = visit->entry;
    struct error error;
    bool was_folder = entry_type(entry, IN_DRAFT) == FILE_FOLDER;
    bool was_unkept = entry->is_unkept;
    enum transfer_result result = transfer(visit, &error);
    if (result == TRANSFER_FAILED) {
        fail(visit, &error);
    } else if (result == TRANSFER_LATER ||
               (result == TRANSFER_IN_THE_WAY && waits_for_another(entry))) {
        postpone(visit);
        mirror->wants_another = true;
    } else if (result == TRANSFER_IN_THE_WAY) {
        entry->is_leftover = was_folder && type_to_give(visit) == FILE_NONE && !holds_unkept(entry);
        if (entry->is_leftover)
            take_workspace_as_base(mirror, entry, false);
        else
            visit->is_blocked = true;
    } else {
        if (was_unkept && visit->marks & MARK_TAKE_OUT)
            path_sample_add(&mirror->taken_out, entry);
        if (!was_folder && entry_type(entry, IN_DRAFT) == FILE_FOLDER)
            visit->for_children |= MARK_LIST | MARK_SEARCH_WORKSPACE;
        entry->is_written = false;
        entry->is_too_deep &= entry_type(entry, IN_DRAFT) == FILE_FOLDER;
        mirror->on_progress(mirror->context);
    }
}

/* Watched before it is listed, so that no name falls between the two. */
static bool list_folder(struct mirror *mirror, struct draft_entry *folder, struct error *error)
{
    if (survey_has_listed(mirror, folder))
        return true;
    OWNED_STRINGS struct strings names = {0};
    OWNED_MEMORY char *path = entry_path(folder);
    int opened = side_folder(mirror, folder, IN_DRAFT, S_IRUSR, error);
    if (opened < 0)
        return tree_is_absent(error->number);
    side_watch(mirror, opened, path);
    if (!folder_list(opened, &names, error))
        return tree_is_absent(error->number);
    folder->is_too_deep = false;
    list_each (name, &names)
        folder->is_too_deep |= !entry_child(folder, *name, strlen(*name), true);
    return true;
}

static bool is_needless(const struct draft_entry *entry)
{
    return entry->base.type == FILE_NONE && entry_type(entry, IN_DRAFT) == FILE_NONE &&
           entry_type(entry, IN_WORKSPACE) == FILE_NONE && !entry->vouched_inode && !entry->steps &&
           !entry->children.count && !entry->marks && !entry->is_unlocked && !entry->is_own &&
           !entry->overlay;
}

static void visit_entry(struct mirror *mirror, struct draft_entry *entry, unsigned inherited);

/* What only goes with a folder comes and goes with it. */
static unsigned marks_from_folder(const struct entry_visit *visit, const struct draft_entry *child,
                                  bool comes_or_goes)
{
    unsigned marks = (visit->marks | visit->for_children) & MARKS_INHERITED;
    bool is_gone = entry_type(child, IN_DRAFT) == FILE_NONE;
    if (child->class == CLASS_SCRATCH)
        marks &= ~MARK_LIST_UNLESS_SCRATCH;
    if (comes_or_goes &&
        (visit->entry->class != CLASS_ORDINARY || child->class == CLASS_TRANSIENT ||
         (child->class == CLASS_SCRATCH && is_gone)))
        marks |= MARK_OVERWRITE;
    return marks;
}

static void visit_children(struct entry_visit *visit, bool comes_or_goes)
{
    struct mirror *mirror = visit->mirror;
    struct draft_entry *folder = visit->entry;
    struct error error;
    bool is_news = false;
    if (folder->parent && !overlays_enter(mirror, folder, &is_news, &error)) {
        visit->marks |= MARK_LIST;
        fail(visit, &error);
        return;
    }
    visit->for_children |= is_news ? MARK_LIST : 0;
    if ((visit->marks | visit->for_children) & (MARK_LIST | MARK_LIST_UNLESS_SCRATCH) &&
        entry_type(folder, IN_DRAFT) == FILE_FOLDER && !folder->is_lower && !mirror->is_new &&
        !list_folder(mirror, folder, &error)) {
        visit->marks |= MARK_LIST;
        fail(visit, &error);
    }
    size_t kept = 0;
    list_each (child, &folder->children) {
        unsigned marks = marks_from_folder(visit, *child, comes_or_goes);
        if (marks || (*child)->marks)
            visit_entry(mirror, *child, marks);
    }
    list_each (child, &folder->children) {
        if (is_needless(*child)) {
            side_forget_folders(mirror);
            entry_free(*child);
        } else {
            folder->children.items[kept++] = *child;
        }
    }
    folder->children.count = kept;
}

static bool holds_anything(const struct draft_entry *folder)
{
    list_each (child, &folder->children) {
        if (entry_type(*child, IN_DRAFT) != FILE_NONE)
            return true;
    }
    return false;
}

static void add_up_children(struct draft_entry *folder)
{
    struct draft_totals sum = {0};
    list_each (at, &folder->children) {
        const struct draft_entry *child = *at;
        sum.unkept += child->totals.unkept;
        sum.unheld += child->totals.unheld;
        sum.written += child->totals.written;
        sum.own += child->totals.own;
        sum.transient += child->totals.transient;
        sum.scratch_bytes += child->totals.scratch_bytes;
        if (child->marks)
            folder->marks |= MARK_VISIT;
    }
    folder->totals = sum;
}

/* A server's socket is no change, and neither is a new folder with only such things in it. */
static bool is_incidental(const struct draft_entry *entry)
{
    enum file_type type = entry_type(entry, IN_DRAFT);
    return entry->base.type == FILE_NONE &&
           (type == FILE_SPECIAL ||
            (entry->totals.unkept == 0 && !entry->steps && holds_anything(entry)));
}

static void note_conflict(struct entry_visit *visit)
{
    struct draft_entry *entry = visit->entry;
    bool is_conflict = entry->class == CLASS_ORDINARY &&
                       (entry->is_changed || entry->steps || visit->is_blocked) &&
                       workspace_is_changed(visit->mirror, entry);
    if (is_conflict && !entry->is_conflict)
        path_sample_add(&visit->mirror->conflicts, entry);
    if (is_conflict != entry->is_conflict)
        visit->mirror->version++;
    if (is_conflict)
        entry->marks |= MARK_VISIT | MARK_LOOK_AT_WORKSPACE;
    entry->is_conflict = is_conflict;
}

static void count(struct entry_visit *visit)
{
    struct mirror *mirror = visit->mirror;
    struct draft_entry *entry = visit->entry;
    add_up_children(entry);
    bool is_ordinary = entry->class == CLASS_ORDINARY;
    bool was_unkept = entry->is_unkept;
    entry->is_changed = side_is_changed(mirror, entry, IN_DRAFT);
    bool is_aside = entry->class == CLASS_TRANSIENT || is_incidental(entry);
    entry->is_unkept = is_ordinary && entry->is_changed && !is_aside;
    entry->is_unheld = is_ordinary && entry->steps
                           ? !side_equals(mirror, entry, IN_DRAFT, &entry->steps->after)
                           : entry->is_unkept;
    if (was_unkept != entry->is_unkept || (entry->is_unkept && visit->draft_moved))
        mirror->version++;
    if (!entry->is_unheld && entry->authors.count) {
        strings_free(&entry->authors);
        index_save(&mirror->index, entry);
    }
    if (entry->is_unheld && mirror->is_resumed && !entry->authors.count)
        authors_add(&entry->authors, "");
    note_conflict(visit);
    entry->totals.unkept += entry->is_unkept;
    entry->totals.unheld += entry->is_unheld;
    entry->totals.written += entry->is_written;
    entry->totals.own += is_ordinary && entry->is_own;
    entry->totals.transient += entry->class != CLASS_SCRATCH &&
                               (entry->is_own || (is_aside && entry->is_changed));
    if (entry->class == CLASS_SCRATCH && entry->is_changed && entry_type(entry, IN_DRAFT))
        entry->totals.scratch_bytes += entry->disk_size;
}

/* A folder is made before what it holds, and removed after. */
static void visit_entry(struct mirror *mirror, struct draft_entry *entry, unsigned inherited)
{
    struct entry_visit visit = {mirror, entry, take(entry->marks) | inherited};
    struct error error;
    if (!look(&visit, &error)) {
        fail(&visit, &error);
        return;
    }
    if (entry->class == CLASS_FOREIGN) {
        OWNED_MEMORY char *path = entry_path(entry);
        if (!strings_contain(&mirror->met, path))
            strings_add_owned(&mirror->met, take(path));
        return;
    }
    bool gives = !entry->is_lower &&
                 (should_give(&visit) ||
                  (visit.marks & MARK_OVERWRITE && overlays_can_uncover(entry, true))) &&
                 !overlays_defer(mirror, entry);
    bool is_folder = entry_type(entry, IN_DRAFT) == FILE_FOLDER;
    bool gives_folder = gives && type_to_give(&visit) == FILE_FOLDER;
    if (gives_folder)
        give(&visit);
    else if (gives && is_folder)
        visit.for_children |= MARK_LIST;
    visit_children(&visit, gives && is_folder != gives_folder);
    entry->is_leftover &= !visit.draft_moved && entry->base.type == FILE_NONE && !entry->is_unkept;
    if ((gives && !gives_folder) || (entry->is_leftover && !holds_anything(entry)))
        give(&visit);
    if (is_folder != (entry_type(entry, IN_DRAFT) == FILE_FOLDER))
        side_forget_folders(mirror);
    count(&visit);
}

void reconcile(struct mirror *mirror)
{
    struct draft_entry *top = mirror->index.top;
    struct entry_visit visit = {mirror, top, take(top->marks)};
    if (visit.marks) {
        visit_children(&visit, false);
        add_up_children(top);
    }
    side_forget_folders(mirror);
    u64_map_free(&mirror->in_use.written);
    mirror->in_use.listed = false;
}
