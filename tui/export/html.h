/* Markup in which nothing that is filled in can be more than text. */
#pragma once

#include "tui/export/account.h"

/* Adds the template as it is, and each argument rendered and escaped. Only %s is understood. */
void html(struct buffer *out, const char *template, ...) PRINTF_LIKE(2);
/* In UTC, to the second. */
void html_time(struct buffer *out, int64_t time);
/* An item of a list, with all its facts. */
void html_step(struct buffer *out, const struct step *step);
