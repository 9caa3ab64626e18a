#include "engine/model/change.h"

const char *const change_kind_names[] = {"added", "modified", "deleted", "renamed", NULL};
const char *const file_type_names[] = {"", "file", "folder", "symlink", "special", NULL};

const struct schema file_state_schema = SCHEMA(file_state,
    FIELD(file_state, type, FIELD_CHOICE, .choices = file_type_names),
    FIELD(file_state, mode, FIELD_NUMBER),
    FIELD(file_state, size, FIELD_NUMBER),
    FIELD(file_state, sha256, FIELD_STRING),
    FIELD(file_state, target, FIELD_STRING),
    FIELD(file_state, binary, FIELD_BOOL));

const struct schema change_schema = SCHEMA(change,
    FIELD(change, path, FIELD_STRING, .required = true),
    FIELD(change, kind, FIELD_CHOICE, .choices = change_kind_names),
    FIELD(change, from, FIELD_STRING),
    FIELD(change, before, FIELD_OBJECT, .schema = &file_state_schema),
    FIELD(change, after, FIELD_OBJECT, .schema = &file_state_schema),
    FIELD(change, warning, FIELD_STRING),
    FIELD(change, skipped, FIELD_STRING),
    FIELD(change, routine, FIELD_BOOL),
    FIELD(change, group, FIELD_STRING),
    FIELD(change, made_by, FIELD_STRINGS));
