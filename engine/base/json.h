/* JSON at the edges, on jansson. */
#pragma once

#include <jansson.h>

#include "engine/base/text.h"

#define OWNED_JSON OWNED(json_decrefp)
#define JSON_BLANKS " \t\r\n"

enum { JSON_DEPTH_LIMIT = 32 };

/*
 * Parses one object, after any byte order mark. Duplicate keys and nesting past JSON_DEPTH_LIMIT
 * are refused; an error names the line and column.
 */
json_t *json_parse_object(const char *data, size_t size, struct error *error);
json_t *json_read_object(int folder, const char *path, struct error *error);
/* Adds the value on one line, without a newline. */
void json_write(struct buffer *out, const json_t *value);
/* The same in one fixed spelling, fit for hashing: in ASCII, with sorted keys. */
void json_write_canonical(struct buffer *out, const json_t *value);

/* A string from any bytes, with U+FFFD for those that are not UTF-8. */
json_t *json_text(const char *text);
json_t *json_text_sized(const char *data, size_t size);
/* The member if it is a string, else NULL. */
const char *json_member_text(const json_t *object, const char *key);

/*
 * Follows the strings and brackets of one object or list, a byte at a time and in fixed memory: for
 * JSON that is unfinished, broken or too large to parse. Starts zeroed.
 */
struct json_scan {
    size_t depth;
    size_t open_lists;
    char last; /* the last byte outside strings that was not blank */
    bool in_string;
    bool escaped;
    bool closed; /* its outermost bracket has closed */
    bool broken; /* a line ended inside a string, or more follows the closing bracket */
    bool has_id; /* `member` is the outermost object's "id", and stays so */
    size_t member_size;
    char member[800]; /* room for an id of 128 letters, each of them escaped */
};

void json_scan_step(struct json_scan *scan, char byte);
/* The value of the outermost object's "id", if one has passed and is sound; else NULL. */
json_t *json_scan_id(const struct json_scan *scan);
