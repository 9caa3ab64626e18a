/*
 * The system calls that a script may make. The launcher takes on an allow-list once, which every
 * sandbox inherits. A script adds a short filter that takes away what only building a sandbox needs
 * and reports the calls that are watched.
 */
#pragma once

#include "engine/base/buffer.h"

bool filter_confine_launcher(struct error *error);
bool filter_compile_script(struct buffer *program, struct error *error);
/* Returns the descriptor that hears of watched calls, or -1. */
int filter_confine_script(const struct buffer *program, struct error *error);
