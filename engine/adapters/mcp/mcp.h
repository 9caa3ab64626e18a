/* A Model Context Protocol server whose tools propose, wait and withdraw. None can decide. */
#pragma once

#include <stdint.h>

#include "engine/base/error.h"

extern const char *const mcp_tool_names[]; /* by enum request_kind */

struct mcp_setup {
    const char *dir;  /* as for client_open; the gate may come and go */
    int64_t patience; /* milliseconds that a tool call waits before it says "not yet" */
    int input;        /* both are taken */
    int output;
};

/* Serves until the input ends, and so withdraws whatever it proposed that is not over. */
bool mcp_serve(const struct mcp_setup *setup, struct error *error);
