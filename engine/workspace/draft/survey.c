/*
 * A later start walks both the workspace and the draft. A thread does the draft's walk meanwhile,
 * touching nothing but the watcher, and the first pass takes its findings in place of system calls.
 */
#include <fcntl.h>
#include <pthread.h>

#include "engine/workspace/changes/changeset.h"
#include "engine/workspace/draft/mirror.h"
#include "engine/workspace/node.h"

struct surveyed_name {
    char *name;
    size_t depth;
    struct stat status;
    bool is_listed; /* a folder that is watched, and whose names follow */
};

struct survey {
    struct surveyed_name *items; /* in tree order */
    size_t count;
    struct mirror *mirror;
    pthread_t thread;
    size_t depth;
    bool is_whole;
};

static void survey_free(struct survey *survey)
{
    if (!survey)
        return;
    list_each (found, survey)
        free(found->name);
    free(survey->items);
    free(survey);
}

/* A folder that takes more than opening is left to the pass. */
static enum tree_step enter(void *context, const struct tree_node *node, UNUSED struct error *error)
{
    struct survey *survey = context;
    bool is_entered = S_ISDIR(node->status.st_mode) && !text_equal(node->name, GIT_NAME) &&
                      survey->depth + 1 < DRAFT_DEPTH_LIMIT &&
                      (node->status.st_mode & (S_IRUSR | S_IXUSR)) == (S_IRUSR | S_IXUSR);
    OWNED_FD int folder = is_entered ? node_open(node) : -1;
    *list_add(survey) = (struct surveyed_name){text_copy(node->name), survey->depth, node->status,
                                               folder >= 0};
    if (folder < 0)
        return TREE_SKIP;
    side_watch(survey->mirror, folder, node->path);
    survey->depth++;
    return TREE_CONTINUE;
}

static enum tree_step leave(void *survey, UNUSED const struct tree_node *node,
                            UNUSED struct error *error)
{
    ((struct survey *)survey)->depth--;
    return TREE_CONTINUE;
}

static void *walk(void *context)
{
    struct survey *survey = context;
    struct error ignored;
    int top = survey->mirror->sides[IN_DRAFT].top;
    side_watch(survey->mirror, top, "");
    survey->is_whole = tree_walk(top, enter, leave, survey, &ignored);
    return NULL;
}

void survey_begin(struct mirror *mirror)
{
    mirror->survey = NEW(struct survey);
    mirror->survey->mirror = mirror;
    if (pthread_create(&mirror->survey->thread, NULL, walk, mirror->survey) != 0)
        survey_forget(mirror);
}

void survey_finish(struct mirror *mirror)
{
    struct survey *survey = mirror->survey;
    if (survey)
        pthread_join(survey->thread, NULL);
    if (!survey || !survey->is_whole) {
        survey_forget(mirror);
        return;
    }
    struct draft_entry *last = mirror->index.top;
    list_each (found, survey) {
        while (last->depth > found->depth)
            last = last->parent;
        last = entry_child(last, found->name, strlen(found->name), true);
        last->surveyed = found - survey->items + 1;
    }
}

void survey_forget(struct mirror *mirror)
{
    survey_free(take(mirror->survey));
}

static const struct surveyed_name *find(const struct mirror *mirror,
                                        const struct draft_entry *entry)
{
    bool is_plain = entry->surveyed && !entry->overlay && !entry->parent->is_merged;
    return mirror->survey && is_plain ? &mirror->survey->items[entry->surveyed - 1] : NULL;
}

const struct stat *survey_status(const struct mirror *mirror, const struct draft_entry *entry)
{
    const struct surveyed_name *found = find(mirror, entry);
    return found && entry_type(entry->parent, IN_DRAFT) == FILE_FOLDER ? &found->status : NULL;
}

bool survey_has_listed(const struct mirror *mirror, const struct draft_entry *folder)
{
    const struct surveyed_name *found = find(mirror, folder);
    return found && found->is_listed && found->status.st_ino == folder->now[IN_DRAFT].inode;
}
