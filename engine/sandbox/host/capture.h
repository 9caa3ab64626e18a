/* One of a script's output streams. Past the limit, its beginning and its end are kept. */
#pragma once

#include <stdint.h>

#include "engine/base/buffer.h"

struct capture {
    size_t limit;
    int64_t total;
    struct buffer kept;
};

/* Returns how many of these bytes came before the limit was reached. */
size_t capture_add(struct capture *capture, const char *data, size_t size);
/* Leaves at most `limit` bytes in `kept`, and returns how many were dropped from the middle. */
int64_t capture_finish(struct capture *capture);
/* How many of the kept bytes come before the cut. */
size_t capture_head_size(const struct capture *capture);
