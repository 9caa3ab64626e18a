/* From what was sent to what the operator is shown: stored, scanned and digested. Slow if large. */
#pragma once

#include "engine/gate/parts.h"
#include "engine/proposal/server/inbox.h"

/* These fill a zeroed part, which the caller frees. An edit's actor is set beforehand. */
bool prepare_proposal(const struct parts *parts, const struct request *request,
                      enum language language, struct proposed *proposed, struct error *error);
/* The inputs must be loaded. */
bool prepare_edit(const struct parts *parts, const struct proposed *proposed,
                  const struct buffer *code, struct edited *edited, struct error *error);
/* Scans a stored script again, for its command prefixes alone. */
bool prepare_prefixes(const struct parts *parts, const struct story *story,
                      struct strings *prefixes, struct error *error);
