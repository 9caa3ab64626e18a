/* Settings files as they are about to be. Nothing is written until every change has been made. */
#pragma once

#include "engine/adapters/json_edit.h"

struct draft {
    char *path;
    struct buffer before;
    struct buffer after;
};

/* Starts zeroed, but for from_nothing. */
struct drafts {
    struct draft *items;
    size_t count;
    bool from_nothing; /* as if no file were there, which shows just what would be added */
    bool failed;       /* then `failure` tells of the first failure, and later changes do nothing */
    struct error failure;
};

#define OWNED_DRAFTS OWNED(drafts_free)

void drafts_free(struct drafts *drafts);

/*
 * The text to change, until the next call; NULL after a failure. A relative path must not lead out
 * of the current folder, since a project's links are not the user's own.
 */
struct buffer *drafts_text(struct drafts *drafts, const char *path);
/* Takes the edit's value. */
void drafts_edit_json(struct drafts *drafts, const char *path, struct json_edit edit);
/* Records that `failure` is set, and for which file. */
void drafts_fail(struct drafts *drafts, const char *path);

bool draft_is_changed(const struct draft *draft);
/* Keeps the file's mode, and a link to it. */
bool draft_save(const struct draft *draft, struct error *error);

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})
