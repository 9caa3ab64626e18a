/* A verdict in words, for `log verify` and the export page. */
#pragma once

#include "engine/audit/verify.h"

/* The first sentence is the verdict itself. `expected` may be NULL. */
struct strings verdict_explain(const struct verdict *verdict, const struct checkpoint *expected);

/* As in "1 record" and "2 records". */
struct label count_label(int64_t count, const char *noun);
