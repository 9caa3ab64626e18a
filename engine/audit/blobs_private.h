/* What the files of the blob store share. */
#pragma once

#include "engine/audit/blobs.h"

enum { CHUNK = 64 << 10 };

struct blobs {
    int state_folder;
    bool settled; /* the entry for blobs/ has been synced */
};
