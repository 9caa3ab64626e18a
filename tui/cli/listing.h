/* Untrusted text of many lines, each behind a margin so that none can pass for our own words. */
#pragma once

#include "engine/model/flag.h"

/* With line numbers, and each flag under its line. */
void print_script(const struct buffer *script, const struct flags *flags);
void print_quoted(const struct buffer *text);
