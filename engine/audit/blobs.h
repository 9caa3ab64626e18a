/* Scripts, output and files, stored by hash. Small content stays in the log line that names it. */
#pragma once

#include "engine/base/schema.h"

struct blobs;

/* In JSON: {"sha256", "size"}, and "text" if it is inline. With no sha256 it stands for nothing. */
struct content {
    char *sha256;
    int64_t size;
    struct buffer text;
};

extern const struct schema content_schema;

/* Opens blobs/ in the open state folder; it is made when first written to. */
struct blobs *blobs_open(int state_folder, struct error *error);
void blobs_close(struct blobs *blobs);

/* Content that is not inline is on disk when these return. They also work in a task. */
bool blobs_put(struct blobs *blobs, const void *data, size_t size, struct content *content,
               struct error *error);
/* Copies a whole regular file, of at most `limit` bytes, and hashes the copy. */
bool blobs_put_file(struct blobs *blobs, int file, int64_t limit, struct content *content,
                    struct error *error);

/* Both check the hash, and say so (with ENOENT) if the blob was pruned. */
bool blobs_read(struct blobs *blobs, const struct content *content, struct buffer *out,
                struct error *error);
int blobs_open_file(struct blobs *blobs, const struct content *content, struct error *error);
