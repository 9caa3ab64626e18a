/*
 * Git's settings: the format of their files, which of the operator's go into a draft, and which of
 * a script's come out. A list of settings has each key as a path, and its values each with a NUL.
 */
#pragma once

#include "engine/workspace/git/command.h"
#include "engine/workspace/git/files.h"

/* Reads one file's text. What it includes is not read. */
bool config_parse(const struct buffer *text, struct git_files *settings, struct error *error);
/* Makes the changes in a file's text, and leaves the rest of it as it is. */
bool config_edit(struct buffer *text, const struct git_files *changes, struct error *error);
/* The last value, or NULL. */
const char *config_get(const struct git_files *settings, const char *key);
void config_set(struct git_files *settings, const char *key, const char *value);
size_t config_hash_size(const struct git_files *settings);

struct host_config {
    struct git_files given; /* what a script may see: no credential, alias or signing key */
    /* Each is absolute, or relative to the worktree. */
    char *hooks; /* or NULL */
    char *ignore_file;
    char *attributes_file;
    struct strings files; /* that were read or would be, includes too */
};

/*
 * Asks the host's git for the settings in effect. Unless it is `trusted`, the repository's own
 * file can name nothing outside it to be shown.
 */
bool host_config_read(struct host_config *config, const struct git_call *call, bool trusted,
                      struct error *error);
void host_config_free(struct host_config *config);
/* Adds those of one file's settings that a script may see. */
void config_give(const struct git_files *settings, struct git_files *given);

/* What a script's settings are judged by. */
struct config_surroundings {
    const struct strings *remotes;      /* those that will have a URL */
    const struct strings *repositories; /* the absolute paths of the worktrees in the draft */
};

/* May this change of a script's reach the host? */
bool config_is_harmless(const char *key, const struct git_file *change,
                        const struct config_surroundings *surroundings);
/* Adds the text, less the user names, passwords and queries of the URLs in it. */
void git_add_scrubbed(struct buffer *out, const char *text, size_t size);
