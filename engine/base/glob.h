/*
 * Globs for relative paths, as in .gitignore: fnmatch(3) within a part, "**" for any number of
 * parts, and at any depth unless a "/" comes before the glob's last part.
 */
#pragma once

#include "engine/base/text.h"

/* Does the path, or a folder above it, match? */
bool globs_match(const struct strings *globs, const char *path);
/* The same, but a folder above the path does not count. */
bool globs_match_exactly(const struct strings *globs, const char *path);
/* Does one of the globs spell out a way into this folder? */
bool globs_lead_into(const struct strings *globs, const char *folder);

/*
 * As globs_match_exactly, for a built-in table that ends with NULL. Each glob matches at any depth,
 * and in any case unless it has a capital.
 */
bool glob_table_matches(const char *const *globs, const char *path);
