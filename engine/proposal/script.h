/* A script's text as people save and paste it. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/base/language.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* script_tidy, which also gives the language that a Markdown fence named, if any. */
bool script_unwrap(struct buffer *code, enum language *fenced, struct error *error);
