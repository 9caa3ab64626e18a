/* Finds the secrets in a tree, by name and by inode, and keeps that knowledge up to date. */
#pragma once

#include "engine/base/mounts.h"
#include "engine/workspace/watcher.h"

/* What it is told holds once the refresh has ended, unless the path is hidden by then. */
struct scan_listener {
    void (*on_event)(void *context, const struct file_event *event);
    void (*on_node)(void *context, const struct tree_node *node, enum secret_zone zone);
    /* A whole walk begins or ends. What it does not come upon is gone. */
    void (*on_walk)(void *context, bool ends);
    void *context;
};

struct secret_scan {
    const struct workspace_settings *settings;
    int top;
    struct watcher *watcher;  /* is given each folder that is walked; or NULL */
    struct u64_map *snapshot; /* is given each visible path with its fingerprint_status; or NULL */
    const struct scan_listener *listener; /* or NULL */

    /* Path sets (see base/path.h). */
    struct strings hidden;
    struct strings read_only;
    struct strings exposed;     /* each secret met with content; the owner empties it */
    struct strings aliased;     /* where links and second mounts show a secret */
    struct strings maybe_links; /* new secret names that were gone before we looked */
    struct strings foreign;     /* visible, with another owner or group than the top */

    struct stat top_status;
    struct u64_map inodes;    /* of secret files */
    bool stale;               /* only a whole walk can tell what is hidden now */
    struct mounts mounts;     /* empty if none lies in the tree */
    struct secret_pass *pass; /* the walk under way, or NULL */
    char *unwatchable;        /* why the watcher failed, or NULL */
};

#define OWNED_SECRET_SCAN OWNED(secret_scan_free)

/* Frees what the scan found. The first five members are borrowed. */
void secret_scan_free(struct secret_scan *scan);
bool secret_scan_all(struct secret_scan *scan, struct error *error);

/*
 * These begin a walk, or may. While `pass` is set, the findings are incomplete, and nothing but
 * secret_scan_step may be called.
 */
bool secret_scan_begin(struct secret_scan *scan, struct error *error);
/* Looks again at the path of one event. If that is not enough, the scan becomes stale. */
void secret_scan_event(struct secret_scan *scan, const struct file_event *event);
/* Looks at one name. Only a whole walk fails; any failure leaves the scan stale. */
bool secret_scan_step(struct secret_scan *scan, struct error *error);
