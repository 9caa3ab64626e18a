/* A script's text as people save and paste it. */
#pragma once

#include "engine/base/text.h"
#include "engine/model/language.h"

/* script_tidy, which also gives the language that a Markdown fence named, if any. */
bool script_unwrap(struct buffer *code, enum language *fenced, struct error *error);
/* Is a tidied script, but for comments at its top, really a proposal's JSON? */
bool script_is_json(const struct buffer *code);

/* The language that a label's first word names: "Python 3", " sh title=a". */
enum language language_from_label(const char *label);
/* Where that JSON would start: after any comments. */
const char *script_json_start(const struct buffer *code);
