/* The folders that an overlay is stacked from, and the marks by which one hides what is below. */
#pragma once

#include "engine/base/bundle/bundle.h"
#include "engine/sandbox/job.h"

/* Open folders, top first. */
struct layers {
    int *items;
    size_t count;
};

/* Opens a job's host folder. `hidden` gets the folder's own and any `concealed` in it. */
int job_folder_open(const struct job_folder *folder, const struct strings *concealed,
                    struct strings *hidden, struct error *error);
void layers_free(struct layers *layers);
/* What the stack shows at a plain path. False if nothing. */
bool layers_find(const struct layers *layers, const char *path, struct stat *status);
/* Is that a regular file with this content? */
bool layers_hold(const struct layers *layers, const char *path, const struct buffer *content);

/* Makes the folders of a plain path in `layer`, like those `below`, and opens the last. */
int layer_mirror(int layer, const struct layers *below, const char *path, struct error *error);
/* Adds a whiteout for a path, if the folder that holds it is there `below`. */
bool layer_hide(int layer, const struct layers *below, const char *path, struct error *error);

/* Adds the entries that do to the stack `below` what laying this folder over it does. */
bool layer_bundle(int layer, const struct layers *below, struct bundle_writer *writer,
                  struct error *error);
/* Adds all of a folder, less the `hidden` paths, which are never read. */
bool bundle_add_visible(struct bundle_writer *writer, int folder, const struct strings *hidden,
                        struct error *error);
bool bundle_add_removal(struct bundle_writer *writer, const char *path, struct error *error);

/* Gives `name` in `folder` the mode and times in `status`. */
bool copy_attributes(int folder, const char *name, const struct stat *status);
