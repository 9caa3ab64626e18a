/* Telling contents apart, in time that follows a file's data and not its holes. */
#pragma once

#include "engine/base/bundle/bundle.h"
#include "engine/model/change.h"

/*
 * These fill a zeroed state. Its sha256 leaves out blocks that are all zero. It is then still good
 * for comparing, but not the file's SHA-256, so file_state_publish drops it.
 */
bool content_describe_node(const struct tree_node *node, struct file_state *state,
                           struct error *error);
bool content_describe_entry(int bundle, const struct bundle_entry *entry, struct file_state *state,
                            struct error *error);
void file_state_publish(struct file_state *to, const struct file_state *from);

/* Has a file of the expected size the expected bytes too? */
bool content_check(int file, const struct file_state *expected, bool *same, struct error *error);
/* The same type, and the same bytes or target. */
bool content_equal(const struct file_state *left, const struct file_state *right);
/* The bits of a mode that a script can change. */
int64_t mode_without_set_id(int64_t mode);

/* Opens a regular file, and fills an empty list that borrows the descriptor. */
int content_open_node(const struct tree_node *node, struct extents *content, struct error *error);
