/* The files that travel with a proposal, less any secrets. Their paths go to `withheld`. */
#pragma once

#include "engine/model/change.h"
#include "engine/workspace/workspace.h"

/* The proposer's side: a bundle of the named files and folders, of at most `limit` bytes. */
int inputs_pack(const struct strings *paths, int64_t limit, struct strings *withheld,
                struct error *error);

/*
 * The gate's side, and slow: copies an untrusted bundle, which may change meanwhile, to a new one.
 * `files` lists what that holds, each as an added change.
 */
int inputs_admit(const struct workspace *workspace, int bundle, int64_t limit,
                 struct changes *files, struct strings *withheld, struct error *error);

/*
 * The proposer's side: unpacks kept files, but never over or into a secret that the folder has, nor
 * over what was changed or made there `since` (see clock_fence). Such a file stays, and the kept
 * one gets a name beside it. `notes` gets a sentence on each.
 */
bool inputs_deliver(int bundle, int folder, int64_t since, struct strings *notes,
                    struct error *error);
