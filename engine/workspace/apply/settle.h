/* What comes before a transaction's files are staged, and after it is decided. Both can be
 * repeated. */
#pragma once

#include "engine/workspace/apply/flush.h"
#include "engine/workspace/apply/plan.h"

bool settle_unlock(const struct plan *plan, struct error *error);
/*
 * Removes what lies aside and locks folders again; if the transaction took effect, also sets its
 * modes of folders and its times. Carries on past a failure. `flush` may be NULL.
 */
bool settle_round(const struct plan *plan, bool took_effect, struct flush *flush,
                  struct error *error);
