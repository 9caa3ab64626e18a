/* The few Git settings that a script gets: none holds a credential or names a program. */
#pragma once

#include "engine/workspace/git/repository.h"

/* Adds the text of a config file, and the operator's own list of files to ignore. */
bool git_settings_read(const struct repository *repository, struct buffer *config,
                       struct buffer *ignored, struct error *error);
/* Adds the text, less the user names, passwords and queries of the URLs in it. */
void git_add_scrubbed(struct buffer *out, const char *text, size_t size);
