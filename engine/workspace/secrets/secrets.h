/* Which files are secrets: the built-in rules, as --hide and --show adjust them. */
#pragma once

#include "engine/base/bundle/bundle.h"
#include "engine/base/tree.h"
#include "engine/workspace/workspace.h"

/* How a file is treated. A folder's zone also bears on what it holds. */
enum secret_zone {
    ZONE_OPEN,
    ZONE_PACKAGES, /* installed packages, whose keys and sample credentials are public */
    ZONE_SHOWN,    /* by --show */
    ZONE_SCREENED, /* a secret folder, open only as far as --show names a way into it */
    ZONE_HIDDEN,
    ZONE_CONCEALED, /* signoff's own, or the home folder */
};

enum { SECRETS_READ_LIMIT = 1 << 20 }; /* no larger file's content is looked at */

/* A file to judge. Its content is `bytes`, in `node`, in `entry` of `bundle`, or unknown. */
struct secret_candidate {
    const char *path;
    enum file_type type;
    int64_t size;
    const struct tree_node *node;
    const struct bundle_entry *entry;
    int bundle;
    const struct buffer *bytes; /* which may be only as much as has been written so far */
};

struct secret_candidate secrets_candidate(const struct tree_node *node);
/* `above` is the zone of the folder that holds it. */
enum secret_zone secrets_judge(const struct workspace_settings *settings, enum secret_zone above,
                               const struct secret_candidate *candidate);
/* The same, where that zone has to be worked out from the names in the path. */
enum secret_zone secrets_judge_alone(const struct workspace_settings *settings,
                                     const struct secret_candidate *candidate);
/* Must it stay read-only even where it is shown? */
bool secrets_read_only(const char *path);
bool secrets_is_template(const char *path);
/* Can this file's coming or going change the zone of its folder? */
bool secrets_rezones(const char *path);
