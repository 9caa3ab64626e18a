/* Where a gate's folders are, and what it tells proposers about itself. */
#pragma once

#include "engine/model/run.h"

/* gate/info.json */
struct gate_info {
    char *version;
    char *workspace;          /* or NULL */
    struct strings languages; /* those that have an interpreter */
    struct limits limits;
    bool sessions;
    struct limits session_limits; /* all but the time are for all that a session runs */
    bool changes_gather;          /* as under --changes later */
};

/* What those two mean to a proposer. */
#define SESSION_MEANING                                                                            \
    "scripts with the same session share one sandbox that stays up, with its background "          \
    "processes, ports, /tmp, HOME, folder and exported variables, and one draft (a private copy) " \
    "of the files"
#define GATHERING_MEANING                                                                          \
    "a session's changes gather in its draft, where its later scripts see them, and reach the "    \
    "workspace once a person keeps them"

extern const struct schema gate_info_schema;

/* Where state folders are unless --dir says otherwise. The caller frees it. */
char *address_states_folder(void);

/* The state folder for a new gate: `dir`, else $SIGNOFF_DIR, else the workspace's own. */
char *address_for_gate(const char *dir, const char *workspace);

/*
 * The state folder of an existing gate: `dir`, else $SIGNOFF_DIR, else the gate whose workspace
 * holds `cwd` (NULL for the current folder), else the one with no workspace. A running gate comes
 * before a stopped one. Failure says which gates there are, or how to start one.
 */
char *address_find(const char *dir, const char *cwd, struct error *error);

/* The names in a proposers' folder, which is GATE_FOLDER in the state folder unless moved. */
#define GATE_FOLDER "gate"
#define GATE_INBOX "inbox"
#define GATE_INFO "info.json"
#define GATE_LIVENESS_FIFO "alive"

#define HOW_TO_START "start one in another terminal with `signoff` or `signoff serve`"

#define OWNED_GATE_INFO OWNED(gate_info_free)

void gate_info_free(struct gate_info *info);
/* Fills a zeroed info from a proposers' folder. */
bool gate_info_read(const char *folder, struct gate_info *info, struct error *error);

/*
 * A descriptor that polls as POLLERR once the engine behind a proposers' folder has ended. Returns
 * -1 with errno set: ENXIO or ENOENT if none is running.
 */
int liveness_fifo_open(const char *folder);
