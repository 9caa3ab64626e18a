/*
 * The one renderer for untrusted text. Control, bidi and invisible characters and stray bytes
 * become visible escapes; nothing is dropped. Outside UTF-8 locales all but ASCII is escaped.
 */
#pragma once

#include <stdio.h>

#include "engine/base/json.h"

/* Adds text that stays on one line. */
void render_line(struct buffer *out, const char *text, size_t size);
/* Adds text whose newlines and tabs stay what they are. */
void render_block(struct buffer *out, const char *text, size_t size);

/* printf for one line: all of it goes through render_line, and a newline follows. */
void print_line(FILE *stream, const char *format, ...) PRINTF_LIKE(2);
void print_block(FILE *stream, const char *text, size_t size);
/* One line of JSON on stdout, with \u escapes for what a terminal would act on. Takes the value. */
void print_json(json_t *value);
