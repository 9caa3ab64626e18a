/* A change set as a patch in Git's form, which both patch(1) and git apply read. */
#pragma once

#include "engine/workspace/changes/changeset.h"

/* Binary and very large files are only named. Folders, and what is never applied, are left out. */
bool patch_write(struct buffer *out, const struct changeset *set, struct error *error);
