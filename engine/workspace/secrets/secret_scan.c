#include "engine/workspace/secrets/secret_scan.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/paths.h"
#include "engine/workspace/place.h"

/* One walk, of the whole tree or of what an event names. */
struct pass {
    struct survey *survey;
    char *prefix;
    bool whole;
    bool is_second;
    struct tree_walk *walk;
    struct {
        enum zone *items;
        size_t count;
    } zones; /* of the folders that the walk is in */
};

static void end_pass(struct survey *survey)
{
    OWNED_MEMORY struct pass *pass = take(survey->pass);
    if (!pass)
        return;
    tree_walk_free(pass->walk);
    free(pass->prefix);
    free(pass->zones.items);
}

/* Without a prefix it is of the whole tree. */
static struct pass *begin_pass(struct survey *survey, const char *prefix, enum zone above)
{
    end_pass(survey);
    survey->pass = NEW(struct pass);
    *survey->pass = (struct pass){survey, text_copy(prefix), !prefix};
    *list_add(&survey->pass->zones) = above;
    return survey->pass;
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
    end_pass(survey);
    mounts_free(&survey->mounts);
    strings_free(&survey->doubted);
    strings_free(&survey->sighted);
    strings_free(&survey->aliased);
    u64_map_free(&survey->inodes);
    free(take(survey->unwatchable));
}

/* Package stores link all empty files together. */
static bool can_leak(const struct tree_node *node)
{
    return S_ISREG(node->status.st_mode) && node->status.st_size > 0;
}

static void note_alias(struct survey *survey, const char *real)
{
    const char *path = path_below(survey->settings->path, real);
    if (!path || !*path || cover_holds(&survey->aliased, path))
        return;
    cover_add(&survey->aliased, path);
    survey->stale = true;
}

/* Where .env is a link to config/production, the secret is the latter. */
static void note_target(struct survey *survey, const struct tree_node *link)
{
    OWNED_MEMORY char *path = path_join(survey->settings->path, link->path);
    OWNED_MEMORY char *real = realpath(path, NULL);
    if (real && real[1] && !path_below(real, path) && !secrets_is_template(real))
        note_alias(survey, real);
}

static void note_second_mounts(struct survey *survey, const char *secret)
{
    OWNED_MEMORY char *path = path_join(survey->settings->path, secret);
    OWNED_STRINGS struct strings others = {0};
    aliases_add_paths(&survey->mounts, path, &others);
    list_each (other, &others)
        note_alias(survey, *other);
}

/* Programs keep their credentials in the home folder's dot files, under any name. */
static void note_mounts_from_home(struct survey *survey)
{
    OWNED_MEMORY char *home = realpath(path_home(), NULL);
    OWNED_ALIASES struct aliases aliases = {0};
    if (home && home[1])
        aliases_find(&survey->mounts, home, &aliases);
    list_each (alias, &aliases) {
        struct tree_node node = {AT_FDCWD, alias->path, path_below(home, alias->original)};
        if (path_below(survey->settings->path, alias->original) ||
            !path_below(survey->settings->path, alias->path) ||
            lstat(alias->path, &node.status) < 0)
            continue;
        struct suspect suspect = suspect_on_disk(&node);
        if (!*node.path || *node.path == '.' ||
            secrets_judge_alone(&(struct workspace_settings){0}, &suspect) >= ZONE_HIDDEN)
            note_alias(survey, alias->path);
    }
}

/* Content was seen at a secret path, which is told as the hidden one that it lies in. */
static void note_sighted(struct survey *survey, const char *path)
{
    const struct strings *hidden = &survey->hidden;
    size_t at = path_position(hidden->items, hidden->count, sizeof(char *), path);
    bool lies_in_one = at > 0 && path_below(hidden->items[at - 1], path);
    cover_add(&survey->sighted, lies_in_one ? hidden->items[at - 1] : path);
}

/* Only content is a secret. A folder that is not entered may hold some. */
static void note_secret(struct survey *survey, const struct tree_node *node, bool is_entered)
{
    if (survey->mounts.count > 0 && !cover_holds(&survey->hidden, node->path))
        note_second_mounts(survey, node->path);
    cover_add(&survey->hidden, node->path);
    if (S_ISDIR(node->status.st_mode) ? !is_entered : node->status.st_size > 0)
        note_sighted(survey, node->path);
    if (S_ISLNK(node->status.st_mode))
        note_target(survey, node);
    if (can_leak(node)) {
        u64_map_set(&survey->inodes, fingerprint_inode(&node->status), 1);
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
                  u64_map_get(&survey->inodes, fingerprint_inode(&node->status));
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
           (path_below(".git", node->path) || strstr(node->path, "/.git/"));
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
    bool is_entered = folder && !closed && above != ZONE_CONCEALED && !is_object_store(node);
    if (zone >= ZONE_HIDDEN)
        note_secret(survey, node, is_entered);
    else if (secrets_read_only(node->path))
        cover_add(&survey->read_only, node->path);
    if (zone < ZONE_HIDDEN && is_foreign(survey, node))
        cover_add(&survey->foreign, node->path);
    if (survey->census)
        u64_map_set(survey->census, fingerprint_path(node->path),
                    fingerprint_status(&node->status));
    if (!is_entered)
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

static bool begin_whole(struct survey *survey, bool is_second, struct error *error)
{
    struct pass *pass = begin_pass(survey, NULL, ZONE_OPEN);
    struct tree_node top = {survey->top, ".", ""};
    pass->is_second = is_second;
    if (fstat(survey->top, &top.status) < 0)
        return error_system(error, "cannot examine it");
    survey->top_status = top.status;
    forget_paths(survey);
    watch(survey, &top, ZONE_OPEN);
    pass->walk = tree_walk_begin(survey->top, enter, leave, pass, error);
    return pass->walk != NULL;
}

static bool give_up(struct survey *survey)
{
    end_pass(survey);
    survey->stale = true;
    return false;
}

bool survey_begin(struct survey *survey, struct error *error)
{
    strings_free(&survey->aliased);
    u64_map_free(&survey->inodes);
    mounts_free(&survey->mounts);
    if (!mounts_read(&survey->mounts, error))
        return give_up(survey);
    if (mounts_any_below(&survey->mounts, survey->settings->path))
        note_mounts_from_home(survey);
    else
        mounts_free(&survey->mounts);
    survey->stale = false;
    return begin_whole(survey, false, error) || give_up(survey);
}

/* A secret's other names may come before it, so finding that it has some takes a second walk. */
bool survey_step(struct survey *survey, struct error *error)
{
    struct pass *pass = survey->pass;
    bool whole = pass->whole;
    if (!tree_walk_is_over(pass->walk))
        return tree_walk_step(pass->walk, error) || give_up(survey) || !whole;
    if (whole && survey->stale && !pass->is_second)
        return begin_whole(survey, true, error) || give_up(survey);
    survey->stale &= !whole;
    end_pass(survey);
    return true;
}

bool survey_all(struct survey *survey, struct error *error)
{
    bool going = survey_begin(survey, error);
    while (going && survey->pass)
        going = survey_step(survey, error);
    return going;
}

/*
 * A secret that came and went may still have been read, so the events must tell if it had content.
 * A file that is made and removed without a writer closing it was a link.
 */
static void note_passing(struct survey *survey, const struct file_event *event, bool is_gone)
{
    struct suspect suspect = {event->path, event->is_folder ? FILE_FOLDER : FILE_REGULAR};
    bool was_link = event->trace == TRACE_REMOVED && cover_holds(&survey->doubted, event->path);
    bool was_filled = (event->filling == FILLING_WRITTEN && !event->is_folder) ||
                      (event->filling == FILLING_MOVED_IN && is_gone);
    bool is_in_doubt = event->filling == FILLING_CREATED && !event->is_folder && is_gone;
    if (was_link)
        cover_remove(&survey->doubted, event->path);
    if ((was_link || was_filled || is_in_doubt) &&
        secrets_judge(survey->settings, event->above, &suspect) >= ZONE_HIDDEN) {
        if (is_in_doubt)
            cover_add(&survey->doubted, event->path);
        else
            note_sighted(survey, event->path);
    }
}

/* Then a folder's new time or mode calls for no walk of it. */
static bool stays_ordinary(const struct survey *survey, const struct tree_node *folder)
{
    return !cover_holds(&survey->hidden, folder->path) && place_allows(folder, R_OK | X_OK) &&
           cover_holds(&survey->foreign, folder->path) == is_foreign(survey, folder);
}

static bool look_again(struct survey *survey, const struct file_event *event, struct error *error)
{
    OWNED_PLACE(place);
    if (!place_find(survey->top, event->path, &place, error))
        return false;
    if (event->is_folder && event->trace == TRACE_EDITED && stays_ordinary(survey, &place))
        return true;
    cover_remove(&survey->hidden, event->path);
    cover_remove(&survey->read_only, event->path);
    cover_remove(&survey->foreign, event->path);
    enum file_type type = tree_node_type(&place);
    struct pass *pass = begin_pass(survey, event->path, event->above);
    bool is_entered = type != FILE_NONE && examine(pass, &place) != TREE_SKIP;
    if (type != FILE_REGULAR || place.status.st_size == 0)
        note_passing(survey, event, type == FILE_NONE);
    OWNED_FD int folder = is_entered ? place_open(&place) : -1;
    if (folder >= 0)
        return (pass->walk = tree_walk_begin(folder, enter, leave, pass, error)) != NULL;
    bool is_complete = !is_entered || tree_is_absent(errno);
    end_pass(survey);
    return is_complete;
}

void survey_event(struct survey *survey, const struct file_event *event)
{
    if (event->filling == FILLING_CLOSED) {
        cover_remove(&survey->doubted, event->path);
        return;
    }
    struct error ignored;
    bool rezones = event->trace != TRACE_EDITED && secrets_rezones(event->path);
    bool unlinks = event->trace == TRACE_REMOVED && event->above < ZONE_HIDDEN &&
                   survey->aliased.count > 0 && cover_holds(&survey->hidden, event->path);
    survey->stale |= rezones || unlinks;
    if (!look_again(survey, event, &ignored))
        give_up(survey);
}
