#include "engine/sandbox/protocol.h"

const struct schema setup_schema = SCHEMA(setup,
    FIELD(setup, plan, FIELD_OBJECT, .schema = &sandbox_plan_schema),
    FIELD(setup, shortcuts, FIELD_LIST, .schema = &shortcut_schema),
    FIELD(setup, home, FIELD_STRING));

const struct schema request_schema = SCHEMA(request,
    FIELD(request, limits, FIELD_INLINE, .schema = &limits_schema),
    FIELD(request, unsealed, FIELD_BOOL),
    FIELD(request, stamp, FIELD_NUMBER),
    FIELD(request, serial, FIELD_NUMBER));

const struct schema launch_schema = SCHEMA(launch,
    FIELD(launch, argv, FIELD_STRINGS),
    FIELD(launch, environment, FIELD_STRINGS),
    FIELD(launch, start, FIELD_STRING));

const struct schema order_schema = SCHEMA(order,
    FIELD(order, job, FIELD_OBJECT, .schema = &job_schema),
    FIELD(order, launch, FIELD_OBJECT, .schema = &launch_schema));

const struct schema place_schema = SCHEMA(place,
    FIELD(place, kind, FIELD_CHOICE, .choices = place_kind_names),
    FIELD(place, path, FIELD_STRING),
    FIELD(place, source, FIELD_STRING));

const struct schema facts_schema = SCHEMA(facts,
    FIELD(facts, other_uid, FIELD_BOOL),
    FIELD(facts, cgroup, FIELD_BOOL),
    FIELD(facts, overlay, FIELD_BOOL),
    FIELD(facts, upper_in_memory, FIELD_BOOL),
    FIELD(facts, idmap, FIELD_BOOL),
    FIELD(facts, shield, FIELD_BOOL),
    FIELD(facts, listener, FIELD_BOOL),
    FIELD(facts, places, FIELD_LIST, .schema = &place_schema));
