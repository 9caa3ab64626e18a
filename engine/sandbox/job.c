#include "engine/sandbox/job.h"

const struct schema sandbox_plan_schema = SCHEMA(sandbox_plan,
    FIELD(sandbox_plan, rootfs, FIELD_STRING),
    FIELD(sandbox_plan, workspace, FIELD_STRING),
    FIELD(sandbox_plan, spool, FIELD_STRING),
    FIELD(sandbox_plan, git_objects, FIELD_STRING),
    FIELD(sandbox_plan, exposed, FIELD_STRINGS),
    FIELD(sandbox_plan, concealed, FIELD_STRINGS),
    FIELD(sandbox_plan, environment, FIELD_STRINGS),
    FIELD(sandbox_plan, interpreters, FIELD_STRINGS),
    FIELD(sandbox_plan, toolchains, FIELD_STRINGS),
    FIELD(sandbox_plan, limits, FIELD_OBJECT, .schema = &limits_schema));

static const struct schema job_folder_schema = SCHEMA(job_folder,
    FIELD(job_folder, path, FIELD_STRING),
    FIELD(job_folder, source, FIELD_STRING),
    FIELD(job_folder, layers, FIELD_STRINGS),
    FIELD(job_folder, hidden, FIELD_STRINGS),
    FIELD(job_folder, read_only, FIELD_STRINGS),
    FIELD(job_folder, mixed_owners, FIELD_BOOL));

const struct schema job_schema = SCHEMA(job,
    FIELD(job, name, FIELD_STRING, .required = true),
    FIELD(job, language, FIELD_CHOICE, .choices = language_names),
    FIELD(job, script, FIELD_BYTES),
    FIELD(job, arguments, FIELD_STRINGS),
    FIELD(job, environment, FIELD_STRINGS),
    FIELD(job, hosts, FIELD_STRINGS),
    FIELD(job, limits, FIELD_OBJECT, .schema = &limits_schema),
    FIELD(job, folder, FIELD_OBJECT, .schema = &job_folder_schema),
    FIELD(job, start, FIELD_STRING),
    FIELD(job, return_tmp, FIELD_BOOL),
    FIELD(job, save_state, FIELD_BOOL));

const struct schema outcome_schema = SCHEMA(outcome,
    FIELD(outcome, report, FIELD_OBJECT, .schema = &run_report_schema),
    FIELD(outcome, out, FIELD_BYTES),
    FIELD(outcome, err, FIELD_BYTES),
    FIELD(outcome, notes, FIELD_STRINGS));
