/*
 * Kept files as content: {"path", "size"} with "content", or "content_base64" if it is not text.
 * A part also has "offset" and, unless it is the last, "next_offset".
 */
#pragma once

#include "engine/base/json.h"

/* Adds "files": as many as fit the budget, each whole or else without content. */
bool mcp_add_files(json_t *report, int bundle, size_t budget, struct strings *sentences,
                   struct error *error);
/* `bundle` may be -1. */
json_t *mcp_file_part(int bundle, const char *path, int64_t offset, size_t budget,
                      struct error *error);
json_t *mcp_bytes_part(const struct buffer *bytes, int64_t offset, size_t budget);
