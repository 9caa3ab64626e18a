/* The few Git settings that a script gets: none holds a credential or names a program. */
#pragma once

#include "engine/workspace/git/config.h"
#include "engine/workspace/git/stand_in/repository.h"

struct git_settings {
    struct buffer config; /* the text of a config file */
    char *ignore_file;    /* the operator's own list of files to ignore */
    bool has_includes;
};

#define OWNED_GIT_SETTINGS OWNED(git_settings_free)

void git_settings_free(struct git_settings *settings);
bool git_settings_read(const struct repository *repository, struct git_settings *settings,
                       struct error *error);
/* The same, from a copy in the open folder while Git's own files are unchanged. */
bool git_settings_recall(const struct repository *repository, int folder,
                         struct git_settings *settings, struct error *error);
