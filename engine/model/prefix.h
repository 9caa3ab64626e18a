/* Standing approvals for the start of a shell command. These functions have no side effects. */
#pragma once

#include "engine/gate/control/protocol.h"

enum { PREFIX_SCRIPT_LIMIT = 4096 };

/* The prefixes, spelled as a shell would read them, that this script still needs to be covered. */
void prefix_offers(const struct standings *standing, const struct proposed *proposed,
                   const struct buffer *code, struct strings *offers);

/* The approval for its first command, if every one of its commands and flags is covered. */
const struct standing *prefix_covering(const struct standings *standing,
                                       const struct proposed *proposed, const struct buffer *code);
