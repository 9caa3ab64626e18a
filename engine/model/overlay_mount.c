#include "engine/model/overlay_mount.h"

const struct schema overlay_mount_schema = SCHEMA(overlay_mount,
    FIELD(overlay_mount, path, FIELD_STRING, .required = true),
    FIELD(overlay_mount, upper, FIELD_STRING),
    FIELD(overlay_mount, is_file, FIELD_BOOL));
