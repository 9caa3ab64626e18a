/*
 * What Git ignores, for --scratch-ignored, with or without --git. Only the workspace's own rules
 * count, never the draft's. Files are read as they are first needed. Paths are relative to the
 * workspace.
 */
#pragma once

#include <stdbool.h>

struct git_ignores;

/* They last as long as the process. */
struct git_ignores *git_ignores_open(const char *workspace);
/* Also true below an ignored folder. Never for a tracked file, or a folder that holds one. */
bool git_ignores_match(struct git_ignores *ignores, const char *path, bool is_folder);
/* Tells of a name that has come or changed in the workspace, or of any if it is NULL. */
void git_ignores_notice(struct git_ignores *ignores, const char *path);
/* May answers differ from those given so far? */
bool git_ignores_refresh(struct git_ignores *ignores);
