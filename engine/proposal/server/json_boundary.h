/* The outline of JSON that may be broken or unfinished: where a proposal starts and ends. */
#pragma once

#include "engine/model/proposal.h"

enum opening { OPENING_UNSURE, OPENING_JSON, OPENING_SCRIPT };

/* Is text that starts so meant as JSON? Never unsure if it is `whole`. */
enum opening outline_opening(const char *text, size_t size, bool whole);

/* A pass over one message, a byte at a time. Starts zeroed. */
struct outline {
    size_t depth;
    size_t open_lists;
    char last; /* the last byte outside strings that was not blank */
    bool in_string;
    bool escaped;
    bool closed; /* its outermost bracket has closed */
    bool torn;   /* a line ended inside a string */
    bool broken; /* it is torn, or more follows the closing bracket */
    bool has_id; /* `member` is the outermost object's "id", and stays so */
    size_t member_size;
    char member[6 * ID_LIMIT + 32]; /* room for an id with every letter escaped */
};

void outline_step(struct outline *outline, char byte);
/* The value of the outermost object's "id", if one has passed and is sound; else NULL. */
json_t *outline_id(const struct outline *outline);
/* Would a "{" here be no part of this message? */
bool outline_is_over(const struct outline *outline, bool at_line_start);

/* Where the JSON object starts that the line ends with, or NULL. It is matched, not parsed. */
const char *outline_last_object(const char *line, size_t size);
/* The valid "id" that broken JSON seems to hold, or NULL. The caller frees it. */
char *outline_find_id(const char *text, size_t size);
