/*
 * One table describes a plain struct, and gives it JSON both ways, copying, freeing and, with help
 * texts, command-line options.
 *
 * Bytes that are not UTF-8 survive: "key" holds a readable version and "key_base64" the bytes. In
 * a list of strings such an item is {"base64": "..."}.
 */
#pragma once

#include <stddef.h>

#include "engine/base/json.h"

enum field_type {
    FIELD_BOOL,     /* bool */
    FIELD_NUMBER,   /* int64_t */
    FIELD_SIZE,     /* int64_t bytes; also read from "2G" */
    FIELD_DURATION, /* int64_t milliseconds; seconds in JSON; also read from "5m" */
    FIELD_CHOICE,   /* an enum, named by .choices */
    FIELD_SPELLED,  /* a value that owns nothing, as one string: see .spelling */
    FIELD_STRING,   /* char *, owned, or NULL */
    FIELD_BYTES,    /* struct buffer */
    FIELD_STRINGS,  /* struct strings; also read from one string, or an object as NAME=VALUE */
    FIELD_OBJECT,   /* a struct, described by .schema */
    FIELD_INLINE,   /* the same, with its keys in the enclosing object */
    FIELD_LIST,     /* a list (see memory.h) of structs, described by .schema */
};

struct spelling {
    char *(*write)(const void *value); /* NULL for an empty value */
    bool (*read)(const char *text, void *value, struct error *error);
};

struct field {
    const char *name;
    size_t offset;
    enum field_type type;
    bool required;              /* reading fails without it */
    bool always;                /* written even when zero or empty */
    bool nullable;              /* a number that is always written, with null for -1 */
    bool erasable;              /* it can hold a proposer's or a script's content */
    char letter;                /* the short option */
    const char *const *choices; /* ends with NULL; a choice named "" is not written */
    const struct schema *schema;
    const struct spelling *spelling;
    const char *value_name; /* as in --timeout SECONDS */
    const char *help;       /* a field is an option only if it has this */
};

struct schema {
    size_t size;
    const struct field *fields; /* ends with a field that has no name */
};

#define FIELD_NAMED(key, owner, member, field_type, ...)                                           \
    {                                                                                              \
        .name = key, .offset = offsetof(struct owner, member), .type = field_type, __VA_ARGS__     \
    }
#define FIELD(owner, member, ...) FIELD_NAMED(#member, owner, member, __VA_ARGS__)

/* const struct schema point_schema = SCHEMA(point, FIELD(point, x, FIELD_NUMBER), ...); */
#define SCHEMA(owner, ...)                                                                         \
    {                                                                                              \
        sizeof(struct owner), (const struct field[]){__VA_ARGS__, {0}},                            \
    }

/* The field with this key, also in an inline struct; or NULL. */
const struct field *schema_find(const struct schema *schema, const char *key);

/* In the body of a log record, the keys after this one hold content that may one day be erased. */
#define ERASABLE_KEY "erasable"

json_t *schema_to_json(const struct schema *schema, const void *value);
/* The same, with the .erasable fields last, after an ERASABLE_KEY whose value is null. */
json_t *schema_to_record(const struct schema *schema, const void *value);
/*
 * Reads over what `value` holds: missing and null keys change nothing, lists grow, unknown keys are
 * ignored, and an error names the key. Free the value whether or not this fails.
 */
bool schema_from_json(const struct schema *schema, const json_t *object, void *value,
                      struct error *error);
/* Fails, naming the key, if the object has one that the schema lacks, at any depth. */
bool schema_check_keys(const struct schema *schema, const json_t *object, struct error *error);
/* Reads one field of `value` from its spelling on a command line. */
bool field_from_text(const struct field *field, const char *text, void *value, struct error *error);

/* `to` is overwritten, not freed. Members that the schema does not describe are copied as is. */
void schema_copy(const struct schema *schema, void *to, const void *from);
/* Frees what the value owns and zeroes those members. */
void schema_free(const struct schema *schema, void *value);
/* The same for a whole list of such values. schema_copy_list adds to `to`. */
void schema_copy_list(const struct schema *schema, void *to, const void *from);
void schema_free_list(const struct schema *schema, void *list);
/* Adds a zeroed item to such a list. */
void *schema_add_item(const struct schema *schema, void *list);
size_t schema_list_count(const void *list);
