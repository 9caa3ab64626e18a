/* Scripts, output and files, stored by hash. Small content stays in the log line that names it. */
#pragma once

#include "engine/model/content.h"

#define BLOBS_FOLDER "blobs"
#define TRASH_FOLDER "blobs.old" /* pruned blobs, until their room has been freed */

struct blobs;

/* Opens blobs/ in the open state folder; it is made when first written to. */
struct blobs *blobs_open(int state_folder, struct error *error);
void blobs_close(struct blobs *blobs);

/* These replace `content`. If it is not inline, it is on disk on return. They work in a task. */
bool blobs_put(struct blobs *blobs, const void *data, size_t size, struct content *content,
               struct error *error);
/* The same, for what cannot be had again: on a full disk it draws on the reserve. */
bool blobs_put_urgently(struct blobs *blobs, const void *data, size_t size, struct content *content,
                        struct error *error);
/* Copies a whole regular file, of at most `limit` bytes, and hashes the copy. */
bool blobs_put_file(struct blobs *blobs, int file, int64_t limit, struct content *content,
                    struct error *error);

/* Both check the hash and the size (unless it is -1), and say so (with ENOENT) if it was pruned. */
bool blobs_read(struct blobs *blobs, const struct content *content, struct buffer *out,
                struct error *error);
int blobs_open_file(struct blobs *blobs, const struct content *content, struct error *error);
/* Without reading it, for content that blobs_open_file has just passed in a task. */
int blobs_open_verified(struct blobs *blobs, const struct content *content, struct error *error);

/* Opens blobs/, or sets errno. Whoever stores or copies takes flock on it shared; a prune, alone.
 */
int blobs_open_folder(int state_folder);
/* Visits each stored blob, in no order. `folder` is blobs/. */
typedef bool blob_visitor(void *context, int folder, const char *sha256, struct error *error);
bool blobs_each(int state_folder, blob_visitor *visit, void *context, struct error *error);
/* Removes what processes that have died left half stored. */
bool blobs_sweep_temp_files(struct blobs *blobs, struct error *error);
/* For the holder of the state folder's lock: removes what a crash left half stored or pruned. */
bool blobs_sweep(int state_folder, struct error *error);
