#include "engine/workspace/survey.h"

#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/paths.h"
#include "engine/workspace/place.h"

/* One walk, of the whole tree or of what an event names. */
struct pass {
    struct survey *survey;
    const char *prefix;
    bool whole;
    struct {
        enum zone *items;
        size_t count;
    } zones; /* of the folders that the walk is in */
};

static void pass_free(struct pass *pass)
{
    free(pass->zones.items);
}

static void forget_paths(struct survey *survey)
{
    strings_free(&survey->hidden);
    strings_free(&survey->read_only);
    strings_free(&survey->foreign);
}

void survey_free(struct survey *survey)
{
    forget_paths(survey);
    strings_free(&survey->sighted);
    strings_free(&survey->aliased);
    index_free(&survey->inodes);
    free(take(survey->unwatchable));
}

/* Package stores link all empty files together. */
static bool can_leak(const struct tree_node *node)
{
    return S_ISREG(node->status.st_mode) && node->status.st_size > 0;
}

/* Where .env is a link to config/production, the secret is the latter. */
static void note_alias(struct survey *survey, const struct tree_node *link)
{
    OWNED_MEMORY char *path = path_join(survey->settings->path, link->path);
    OWNED_MEMORY char *real = realpath(path, NULL);
    const char *target = real ? path_below(survey->settings->path, real) : NULL;
    if (!target || !*target || path_within(target, link->path) || secrets_is_template(target) ||
        cover_holds(&survey->aliased, target))
        return;
    cover_add(&survey->aliased, target);
    survey->stale = true;
}

static void note_secret(struct survey *survey, const struct tree_node *node)
{
    cover_add(&survey->hidden, node->path);
    cover_add(&survey->sighted, node->path);
    if (S_ISLNK(node->status.st_mode))
        note_alias(survey, node);
    if (can_leak(node)) {
        index_set(&survey->inodes, fingerprint_inode(&node->status), 1);
        survey->stale |= node->status.st_nlink > 1;
    }
}

/* Between whole walks a known inode may since have gone to another file. */
static bool is_other_name(struct pass *pass, const struct tree_node *node)
{
    struct survey *survey = pass->survey;
    if (cover_holds(&survey->aliased, node->path))
        return true;
    bool linked = can_leak(node) && node->status.st_nlink > 1 &&
                  index_get(&survey->inodes, fingerprint_inode(&node->status));
    survey->stale |= linked && !pass->whole;
    return linked && pass->whole;
}

static enum zone judge(struct pass *pass, const struct tree_node *node, enum zone above)
{
    const struct workspace_settings *settings = pass->survey->settings;
    struct suspect suspect = suspect_on_disk(node);
    enum zone zone = secrets_judge(settings, above, &suspect);
    bool exposed = zone < ZONE_HIDDEN && zone != ZONE_SHOWN && is_other_name(pass, node);
    return exposed ? ZONE_HIDDEN : zone;
}

static bool is_foreign(const struct survey *survey, const struct tree_node *node)
{
    return node->status.st_uid != survey->top_status.st_uid ||
           node->status.st_gid != survey->top_status.st_gid;
}

static void watch(struct survey *survey, const struct tree_node *folder, enum zone zone)
{
    struct error error;
    if (survey->watcher && !survey->unwatchable &&
        !watcher_add(survey->watcher, folder, zone, &error))
        survey->unwatchable = text_copy(error.text);
}

/* Git's object stores are large, and git-annex and LFS link working files to them. */
static bool is_object_store(const struct tree_node *node)
{
    return text_equal(node->name, "objects") &&
           (path_within(".git", node->path) || strstr(node->path, "/.git/"));
}

/* Hidden folders are entered too, for the inodes in them. */
static enum tree_step examine(struct pass *pass, const struct tree_node *node)
{
    struct survey *survey = pass->survey;
    enum zone above = pass->zones.items[pass->zones.count - 1];
    bool folder = S_ISDIR(node->status.st_mode);
    /* A script could open by name what we cannot list. */
    bool closed = folder && !place_allows(node, R_OK | X_OK);
    enum zone zone = closed ? ZONE_HIDDEN : judge(pass, node, above);
    if (zone >= ZONE_HIDDEN)
        note_secret(survey, node);
    else if (secrets_read_only(node->path))
        cover_add(&survey->read_only, node->path);
    if (zone < ZONE_HIDDEN && is_foreign(survey, node))
        cover_add(&survey->foreign, node->path);
    if (survey->census)
        index_set(survey->census, fingerprint_path(node->path), fingerprint_status(&node->status));
    if (!folder || closed || above == ZONE_CONCEALED || is_object_store(node))
        return TREE_SKIP;
    if (zone != ZONE_CONCEALED)
        watch(survey, node, zone);
    *list_add(&pass->zones) = zone;
    return TREE_CONTINUE;
}

static enum tree_step enter(void *context, const struct tree_node *found,
                            UNUSED struct error *error)
{
    struct pass *pass = context;
    OWNED_MEMORY char *path = pass->whole ? NULL : path_join(pass->prefix, found->path);
    struct tree_node node = *found;
    node.path = path ? path : found->path;
    return text_starts(node.name, STAGED_PREFIX) ? TREE_SKIP : examine(pass, &node);
}

static enum tree_step leave(void *context, UNUSED const struct tree_node *node,
                            UNUSED struct error *error)
{
    ((struct pass *)context)->zones.count--;
    return TREE_CONTINUE;
}

static bool walk_whole(struct survey *survey, struct error *error)
{
    OWNED(pass_free) struct pass pass = {survey, .whole = true};
    struct tree_node top = {survey->top, ".", ""};
    if (fstat(survey->top, &top.status) < 0)
        return error_system(error, "cannot examine it");
    survey->top_status = top.status;
    *list_add(&pass.zones) = ZONE_OPEN;
    forget_paths(survey);
    watch(survey, &top, ZONE_OPEN);
    return tree_walk(survey->top, enter, leave, &pass, error);
}

/* A secret's other names may come before it, so finding that it has some takes a second walk. */
bool survey_all(struct survey *survey, struct error *error)
{
    strings_free(&survey->aliased);
    index_free(&survey->inodes);
    survey->stale = false;
    bool walked = walk_whole(survey, error) && (!survey->stale || walk_whole(survey, error));
    survey->stale = !walked;
    return walked;
}

/* A secret that came and went may still have been read. */
static void note_vanished(struct survey *survey, const struct file_event *event)
{
    struct suspect suspect = {event->path, event->is_folder ? FILE_FOLDER : FILE_REGULAR};
    if (event->trace == TRACE_ARRIVED &&
        secrets_judge(survey->settings, event->above, &suspect) >= ZONE_HIDDEN)
        cover_add(&survey->sighted, event->path);
}

/* Then a folder's new time or mode calls for no walk of it. */
static bool stays_ordinary(const struct survey *survey, const struct tree_node *folder)
{
    return !cover_holds(&survey->hidden, folder->path) && place_allows(folder, R_OK | X_OK) &&
           cover_holds(&survey->foreign, folder->path) == is_foreign(survey, folder);
}

static bool look_again(struct survey *survey, const struct file_event *event, struct error *error)
{
    OWNED(pass_free) struct pass pass = {survey, event->path};
    OWNED_PLACE(place);
    if (!place_find(survey->top, event->path, &place, error))
        return false;
    if (event->is_folder && event->trace == TRACE_EDITED && stays_ordinary(survey, &place))
        return true;
    cover_remove(&survey->hidden, event->path);
    cover_remove(&survey->read_only, event->path);
    cover_remove(&survey->foreign, event->path);
    *list_add(&pass.zones) = event->above;
    if (place_type(&place) == FILE_NONE)
        note_vanished(survey, event);
    if (place_type(&place) == FILE_NONE || examine(&pass, &place) == TREE_SKIP)
        return true;
    OWNED_FD int folder = place_open(&place);
    return folder >= 0 && tree_walk(folder, enter, leave, &pass, error);
}

void survey_event(struct survey *survey, const struct file_event *event)
{
    struct error ignored;
    bool rezones = event->trace != TRACE_EDITED && secrets_rezones(event->path);
    bool unlinks = event->trace == TRACE_REMOVED && event->above < ZONE_HIDDEN &&
                   survey->aliased.count > 0 && cover_holds(&survey->hidden, event->path);
    if (!look_again(survey, event, &ignored) || rezones || unlinks)
        survey->stale = true;
}
