/* Where a gate's folders are, and what it tells proposers about itself. */
#pragma once

#include "engine/base/run.h"

/* gate/info.json */
struct gate_card {
    char *version;
    char *workspace;          /* or NULL */
    struct strings languages; /* those that have an interpreter */
    struct limits limits;
};

extern const struct schema gate_card_schema;

/* The state folder for a new gate: `dir`, else $SIGNOFF_DIR, else the workspace's own. */
char *address_for_gate(const char *dir, const char *workspace);

/*
 * The state folder of an existing gate: `dir`, else $SIGNOFF_DIR, else the gate whose workspace
 * holds `cwd` (NULL for the current folder), else the one with no workspace. A running gate comes
 * before a stopped one. Failure says which gates there are, or how to start one.
 */
char *address_find(const char *dir, const char *cwd, struct error *error);
