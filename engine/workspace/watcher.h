/* Watches folders through inotify, and names each event by its path. */
#pragma once

#include "engine/workspace/secrets/secrets.h"

struct watcher;

/* What an event tells of a file's content, which may be gone by the time that we look. */
enum content_event {
    CONTENT_UNCHANGED,
    CONTENT_CREATED, /* empty, unless it is a link */
    CONTENT_CLOSED,  /* by a writer, so it is no link; this counts as no edit */
    CONTENT_WRITTEN,
    CONTENT_MOVED_IN,
};

struct file_event {
    const char *path;
    enum secret_zone above; /* of the folder that holds it */
    enum edit_kind kind;
    bool is_folder;
    enum content_event content;
};

typedef void event_handler(void *context, const struct file_event *event);

/* `top` is borrowed. */
struct watcher *watcher_new(int top, struct error *error);
void watcher_free(struct watcher *watcher);
/* Readable when there are events. */
int watcher_descriptor(const struct watcher *watcher);

/* Fails where changes to this folder could go unseen. The top is the node "." with the path "". */
bool watcher_add(struct watcher *watcher, const struct tree_node *folder, enum secret_zone zone,
                 struct error *error);
/* Takes every event up to now, once the earlier ones are handed over. False if some were lost. */
bool watcher_fetch(struct watcher *watcher);
/* Does a little work, such as handing over one event. False if there was none left. */
bool watcher_step(struct watcher *watcher, event_handler *handler, void *context);
/* Has anything been mounted since the last call? A mount gives no event. */
bool watcher_saw_mount(struct watcher *watcher);
/* Is it on a file system that others can change without an event here? */
bool watcher_is_shared(const char *path);
