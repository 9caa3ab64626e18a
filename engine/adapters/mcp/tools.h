/* What a model reads about the tools. */
#pragma once

#include "engine/base/json.h"

/* By enum request_kind. */
extern const char *const mcp_tool_names[];

/* The list for tools/list, with the particulars of the gate at `dir` if it is running. */
json_t *mcp_describe_tools(const char *dir);
