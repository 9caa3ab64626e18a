/* A result as a model is told it: plain words first, and small enough for its context. */
#pragma once

#include "engine/model/result.h"

enum mcp_stream { MCP_STREAM_NONE, MCP_STREAM_OUT, MCP_STREAM_ERR, MCP_STREAM_EDIT };

/* The arguments of wait_for_result and withdraw. */
struct mcp_query {
    char *id;
    char *file; /* a file or stream to read a part of, in place of the whole result */
    enum mcp_stream stream;
    int64_t offset;
};

extern const struct schema mcp_query_schema;

/* `files` is a bundle or -1. */
json_t *mcp_report(const struct result *result, int files, struct error *error);
json_t *mcp_report_part(const struct result *result, int files, const struct mcp_query *query,
                        struct error *error);
/* `id` is NULL unless the proposal may still stand. */
json_t *mcp_report_failure(const char *id, const char *cause);

/* Does the report tell of something that did not go as the model meant? */
bool mcp_is_setback(const struct result *result, const json_t *report);
/* For a notification: adds the output, or if it is long its two ends. */
void mcp_add_excerpt(struct buffer *out, const char *data, size_t size);
