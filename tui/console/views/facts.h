/* Lines about a proposal that head several views. */
#pragma once

#include "engine/gate/control/protocol.h"
#include "tui/console/widgets/document.h"

/* What has become of it, with any alerts; nothing while it waits for approval. */
void facts_add_state(struct document *document, const struct story *story);
/* Who asks, why, and all beside the script that an approval covers. `whole` abridges nothing. */
void facts_add_request(struct document *document, const struct story *story,
                       const struct summary *summary, bool whole);
/* The hosts and the higher limits that it asks for, or was given. */
void facts_add_grants(struct document *document, const struct story *story,
                      const struct summary *summary);
/* Ends the heading, with a caption for what follows or NULL. */
void facts_end(struct document *document, const char *caption);
