/*
 * Who a sandbox runs as. The launcher is privileged over mounts and namespaces: as root, or in a
 * user namespace of its own. The script gets a further one, which owns nothing.
 */
#pragma once

#include <sys/stat.h>

#include "engine/base/memory.h"

struct owner {
    uid_t uid;
    gid_t gid;
};

/* A user namespace through which one owner's files become the script's. */
struct idmap {
    struct owner owner;
    int fd;
};

struct identity {
    bool is_root;
    struct owner host;   /* the script, as the host sees it */
    struct owner inside; /* and as it sees itself */
    struct {
        struct idmap *items;
        size_t count;
    } idmaps;
};

/* In the launcher: enters a mount namespace that it may change. `workspace` may be NULL. */
bool identity_establish(struct identity *identity, const char *workspace, struct error *error);
/* The idmap for a folder's owner, or -1. */
int identity_idmap(const struct identity *identity, const struct stat *folder);
bool identity_owns(const struct identity *identity, const struct stat *folder);

/* In a task: lets it past the modes of this user's own files, where user namespaces allow. */
void identity_reach_own_files(void);

/* In a sandbox's init: takes the script's host uid, but keeps its capabilities. */
bool identity_assume(const struct identity *identity, struct error *error);
/* In init's first child: writes the maps of its new user namespace. */
bool identity_map_child(const struct identity *identity, struct error *error);
bool identity_drop_capabilities(struct error *error);
