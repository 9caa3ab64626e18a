/* Finds the secrets in a tree, by name and by inode, and keeps that knowledge up to date. */
#pragma once

#include "engine/base/mounts.h"
#include "engine/workspace/watcher.h"

struct survey {
    const struct workspace_settings *settings;
    int top;
    struct watcher *watcher; /* is given each folder that is walked; or NULL */
    struct u64_map *census;  /* is given each visible path with its fingerprint_status; or NULL */

    struct strings hidden;    /* a cover (see paths.h) */
    struct strings read_only; /* likewise */
    struct strings sighted;   /* likewise: each secret met with content; the owner empties it */
    struct strings aliased;   /* likewise: where links and second mounts show a secret */
    struct strings doubted; /* likewise: new secret names, gone unseen, that may have been links */
    struct strings foreign; /* likewise: visible, with another owner or group than the top */
    struct stat top_status;
    struct u64_map inodes; /* of secret files */
    bool stale;            /* only a whole walk can tell what is hidden now */
    struct mounts mounts;  /* empty if none lies in the tree */
    struct pass *pass;     /* the walk under way, or NULL */
    char *unwatchable;     /* why the watcher failed, or NULL */
};

#define OWNED_SURVEY OWNED(survey_free)

/* Frees what the survey found. The first four members are borrowed. */
void survey_free(struct survey *survey);
bool survey_all(struct survey *survey, struct error *error);

/*
 * These begin a walk, or may. While `pass` is set, the findings are incomplete, and nothing but
 * survey_step may be called.
 */
bool survey_begin(struct survey *survey, struct error *error);
/* Looks again at the path of one event. If that is not enough, the survey becomes stale. */
void survey_event(struct survey *survey, const struct file_event *event);
/* Looks at one name. Only a whole walk fails; any failure leaves the survey stale. */
bool survey_step(struct survey *survey, struct error *error);
