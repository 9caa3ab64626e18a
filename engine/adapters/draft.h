/* Settings files as they are about to be. Nothing is written until every change has been made. */
#pragma once

#include "engine/adapters/setup/json_edit.h"
#include "engine/adapters/setup/toml_edit.h"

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
 * These take the edit's value. A relative path must not lead out of the current folder, since a
 * project's links are not the user's own.
 */
void drafts_edit_json(struct drafts *drafts, const char *path, struct json_edit edit);
void drafts_edit_toml(struct drafts *drafts, const char *path, struct toml_edit edit);

bool draft_is_changed(const struct draft *draft);
/* Keeps the file's mode, and a link to it. A new file at an absolute path is private. */
bool draft_save(const struct draft *draft, struct error *error);

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})
