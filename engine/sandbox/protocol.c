#include "engine/sandbox/protocol.h"

const struct schema launcher_setup_schema = SCHEMA(launcher_setup,
    FIELD(launcher_setup, plan, FIELD_OBJECT, .schema = &sandbox_plan_schema),
    FIELD(launcher_setup, shortcuts, FIELD_LIST, .schema = &shortcut_schema),
    FIELD(launcher_setup, home, FIELD_STRING));

const struct schema build_request_schema = SCHEMA(build_request,
    FIELD(build_request, limits, FIELD_INLINE, .schema = &limits_schema),
    FIELD(build_request, needs_host, FIELD_BOOL),
    FIELD(build_request, is_session, FIELD_BOOL),
    FIELD(build_request, has_own_root, FIELD_BOOL),
    FIELD(build_request, stamp, FIELD_NUMBER),
    FIELD(build_request, serial, FIELD_NUMBER));

const struct schema expose_request_schema = SCHEMA(expose_request,
    FIELD(expose_request, path, FIELD_STRING, .required = true),
    FIELD(expose_request, mount_point, FIELD_STRING));

const struct schema exec_request_schema = SCHEMA(exec_request,
    FIELD(exec_request, command, FIELD_INLINE, .schema = &command_spec_schema),
    FIELD(exec_request, argv, FIELD_STRINGS),
    FIELD(exec_request, limits, FIELD_OBJECT, .schema = &limits_schema));

const struct schema session_notice_schema = SCHEMA(session_notice,
    FIELD(session_notice, number, FIELD_NUMBER),
    FIELD(session_notice, text, FIELD_STRING));

const struct schema mount_entry_schema = SCHEMA(mount_entry,
    FIELD(mount_entry, kind, FIELD_CHOICE, .choices = mount_kind_names),
    FIELD(mount_entry, path, FIELD_STRING),
    FIELD(mount_entry, source, FIELD_STRING));

const struct schema sandbox_features_schema = SCHEMA(sandbox_features,
    FIELD(sandbox_features, other_uid, FIELD_BOOL),
    FIELD(sandbox_features, cgroup, FIELD_BOOL),
    FIELD(sandbox_features, overlay, FIELD_BOOL),
    FIELD(sandbox_features, upper_in_memory, FIELD_BOOL),
    FIELD(sandbox_features, idmap, FIELD_BOOL),
    FIELD(sandbox_features, traced, FIELD_BOOL),
    FIELD(sandbox_features, listener, FIELD_BOOL),
    FIELD(sandbox_features, mounts, FIELD_LIST, .schema = &mount_entry_schema));

void exec_request_free(struct exec_request *request)
{
    schema_free(&exec_request_schema, request);
}
