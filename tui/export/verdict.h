/* A verdict in words, for `log verify` and the export page. */
#pragma once

#include "engine/audit/verify.h"

/* The first sentence is the verdict itself. `expected` may be NULL. */
struct strings verdict_explain(const struct verdict *verdict, const struct checkpoint *expected);
