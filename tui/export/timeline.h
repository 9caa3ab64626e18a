/*
 * A story in words, a step for each record: what `signoff log ID` prints and the export page shows.
 * All its text is untrusted until it has been rendered.
 */
#pragma once

#include "engine/audit/reader.h"
#include "engine/base/u64_map.h"
#include "tui/description.h"

struct timeline_step {
    int64_t seq;
    int64_t time;
    char *event;
    char *headline;
    struct description facts;
};

struct timeline {
    int log;
    const struct story_index *index; /* of that log */

    struct titles titles;
    struct story story;
    struct {
        struct timeline_step *items;
        size_t count;
    } steps;
};

#define OWNED_TIMELINE OWNED(timeline_free)

void timeline_free(struct timeline *timeline);
/*
 * Fills the rest of a timeline from the records at these offsets: one story's, and before each the
 * "started" record that was then in force. A lone record about the gate makes a timeline too.
 */
bool timeline_read(struct timeline *timeline, struct blobs *blobs, const struct offsets *offsets,
                   struct error *error);

/* Each in a few words, which the caller frees: one record, and how a story has turned out. */
char *timeline_headline(const json_t *record);
char *timeline_outcome(const struct story *story);
/* Its name, or how it starts where the proposer gave none. The caller frees it. */
char *timeline_title(const struct proposed *proposed);

bool timeline_starts_story(const struct record *record);

/* The offsets that timeline_read takes, for each of several stories. */
struct story_offsets {
    struct offsets offsets;
    int64_t started;
};

struct story_index {
    struct story_offsets *items;
    size_t count;
    struct u64_map commands; /* by id, 1 + the offset at which a session's command was proposed */
};

#define OWNED_STORY_INDEX OWNED(story_index_free)

void story_index_free(struct story_index *stories);
/* Reads to the end, gathering each story from the first of its records that is `wanted`. */
typedef bool record_test(void *context, const struct record *record);
bool story_index_build(struct story_index *stories, struct reader *reader, record_test *wanted,
                       void *context, struct error *error);
