/*
 * Edits to other programs' JSON and TOML settings. An edit changes one value and no other byte:
 * comments and layout stay. Nothing is written until every edit has been made.
 */
#pragma once

#include "engine/base/json.h"

enum json_edit_kind {
    JSON_EDIT_SET,
    JSON_EDIT_DEFAULT, /* only where there is no value yet */
    JSON_EDIT_ITEM,    /* into a list, unless it is there */
};

struct json_edit {
    enum json_edit_kind kind;
    const char *const *keys; /* from the top, ending with NULL; missing objects are made */
    json_t *value;
    bool (*replaces)(const json_t *item); /* which item this one stands in for; or NULL */
};

/* Blank text counts as an empty object. On failure the text is as it was. */
bool json_edit(struct buffer *text, const struct json_edit *edit, struct error *error);

struct toml_edit {
    const char *table; /* a dotted name; it is made at the end if it is missing */
    const char *key;
    json_t *value; /* a string, a number or a list of them, which TOML spells as JSON does */
    bool is_item;  /* the value goes into the key's list, unless it is there */
};

/* Fails where the file defines the table in another style than by a header of its own. */
bool toml_edit(struct buffer *text, const struct toml_edit *edit, struct error *error);

struct config_file {
    char *path;
    struct buffer before;
    struct buffer after;
};

/* Starts zeroed, but for from_nothing. */
struct config_files {
    struct config_file *items;
    size_t count;
    bool from_nothing; /* as if no file were there, which shows just what would be added */
    bool failed;       /* then `failure` tells of the first failure, and later changes do nothing */
    struct error failure;
};

#define OWNED_CONFIG_FILES OWNED(config_files_free)

void config_files_free(struct config_files *configs);

/*
 * These take the edit's value. A relative path must not lead out of the current folder, since a
 * project's links are not the user's own.
 */
void config_files_edit_json(struct config_files *configs, const char *path, struct json_edit edit);
void config_files_edit_toml(struct config_files *configs, const char *path, struct toml_edit edit);

bool config_file_is_changed(const struct config_file *config);
/* Keeps the file's mode, and a link to it. A new file at an absolute path is private. */
bool config_file_save(const struct config_file *config, struct error *error);
