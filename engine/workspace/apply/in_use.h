/*
 * Finds files that another process is using. A transaction puts a new file in the place of the old,
 * so whatever that process went on to write would be lost, and its lock would guard nothing.
 */
#pragma once

#include "engine/workspace/apply/plan.h"

/*
 * Are there any? Its conflicts are the files that the transaction displaces, here or aside, and
 * that are open for writing, mapped for writing or locked; and side files, such as X-wal, whose
 * database is.
 */
bool in_use_find(const struct plan *plan, enum unit_location where, struct applied *applied);
