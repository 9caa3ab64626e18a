/*
 * Finds a story's records without reading the log. audit.index is only a cache: it is never synced,
 * every part of it is checked before use, and whatever is missing or wrong is rebuilt from the log.
 */
#pragma once

#include "engine/audit/reader.h"

#define INDEX_FILE "audit.index"

/* How many of the last records that closed a story are sure to be remembered. */
enum { INDEX_RECENT = 1024 };

struct index;

/* Where the log's whole lines end. */
struct log_head {
    struct checkpoint checkpoint;
    int64_t last; /* the offset of the last one */
    int64_t end;
};

/* Borrows both descriptors, and reads as much of the log as the cache lacks. */
struct index *index_open(int state_folder, int log, struct error *error);
void index_close(struct index *index);

const struct log_head *index_head(const struct index *index);
/* Takes note of the record that was just appended. */
void index_add(struct index *index, const struct record *record);

/* Fills an empty list with where this id's records start. The caller checks the id in each. */
bool index_find(struct index *index, struct span id, struct offsets *found, struct error *error);
/* Adds a record of each open story. */
void index_open_stories(const struct index *index, struct offsets *found);
/* Adds a record of each of the `count` stories that closed last. */
void index_recent_stories(const struct index *index, size_t count, struct offsets *found);
