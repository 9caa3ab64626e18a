#include "engine/workspace/draft/protocol.h"

static const char *const operation_names[] = {"follow", "collect", "settle",
                                              "clean",  "reset",   NULL};

static const struct schema workspace_settings_schema = SCHEMA(workspace_settings,
    FIELD(workspace_settings, path, FIELD_STRING),
    FIELD(workspace_settings, hide, FIELD_STRINGS),
    FIELD(workspace_settings, show, FIELD_STRINGS),
    FIELD(workspace_settings, concealed, FIELD_STRINGS));

static const struct schema setup_schema = SCHEMA(draft_setup,
    FIELD(draft_setup, state_path, FIELD_STRING, .required = true),
    FIELD(draft_setup, folder, FIELD_STRING, .required = true),
    FIELD(draft_setup, workspace, FIELD_OBJECT, .schema = &workspace_settings_schema),
    FIELD(draft_setup, git, FIELD_BOOL),
    FIELD(draft_setup, scratch, FIELD_STRINGS),
    FIELD(draft_setup, scratch_ignored, FIELD_BOOL),
    FIELD(draft_setup, scratch_size, FIELD_NUMBER),
    FIELD(draft_setup, copy_limit, FIELD_NUMBER),
    FIELD(draft_setup, seed, FIELD_STRING),
    FIELD(draft_setup, waiting, FIELD_STRINGS));

const struct schema draft_start_schema = SCHEMA(draft_start,
    FIELD(draft_start, setup, FIELD_INLINE, .schema = &setup_schema),
    FIELD(draft_start, environment, FIELD_STRINGS));

const struct schema draft_request_schema = SCHEMA(draft_request,
    FIELD(draft_request, operation, FIELD_CHOICE, .choices = operation_names),
    FIELD(draft_request, id, FIELD_STRING),
    FIELD(draft_request, author, FIELD_STRING),
    FIELD(draft_request, only_authors, FIELD_BOOL),
    FIELD(draft_request, fetch, FIELD_STRINGS),
    FIELD(draft_request, distrusted, FIELD_BOOL),
    FIELD(draft_request, exposed_since, FIELD_NUMBER),
    FIELD(draft_request, stays, FIELD_BOOL));

const struct schema draft_reply_schema = SCHEMA(draft_reply,
    FIELD(draft_reply, root, FIELD_STRING),
    FIELD(draft_reply, mount_point, FIELD_STRING),
    FIELD(draft_reply, has_leftovers, FIELD_BOOL),
    FIELD(draft_reply, overlays, FIELD_LIST, .schema = &overlay_mount_schema),
    FIELD(draft_reply, overlays_version, FIELD_NUMBER),
    FIELD(draft_reply, withheld, FIELD_STRINGS),
    FIELD(draft_reply, unkept, FIELD_NUMBER),
    FIELD(draft_reply, unheld, FIELD_NUMBER),
    FIELD(draft_reply, version, FIELD_NUMBER),
    FIELD(draft_reply, stored, FIELD_NUMBER),
    FIELD(draft_reply, scratch, FIELD_STRINGS),
    FIELD(draft_reply, notes, FIELD_STRINGS),
    FIELD(draft_reply, refusal, FIELD_STRING));

const struct schema draft_answer_schema = SCHEMA(draft_answer,
    FIELD(draft_answer, reply, FIELD_INLINE, .schema = &draft_reply_schema),
    FIELD(draft_answer, failure, FIELD_STRING),
    FIELD(draft_answer, error_number, FIELD_NUMBER));

const struct schema draft_progress_schema = SCHEMA(draft_progress,
    FIELD(draft_progress, files, FIELD_NUMBER),
    FIELD(draft_progress, bytes, FIELD_NUMBER));

const struct schema draft_changes_schema = SCHEMA(draft_changes,
    FIELD(draft_changes, changes, FIELD_LIST, .schema = &change_schema));
