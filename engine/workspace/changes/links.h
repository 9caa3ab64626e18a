/* Where a symbolic link that a run made would lead on the host. */
#pragma once

#include "engine/workspace/changes/change_rules.h"

/* Follows both the run's links and those that are there, since only some changes may be kept. */
bool link_leads_out(const struct baseline *baseline, const struct deltas *deltas,
                    const struct delta *link);
