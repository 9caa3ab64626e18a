/* `signoff log ID`. */
#pragma once

#include "tui/cli/log_source.h"

/* The id that is, or alone starts with, this text. The caller frees it. */
char *log_find_id(const struct log_source *source, const char *start, struct error *error);
bool log_print_story(const struct log_source *source, const char *id, struct error *error);
