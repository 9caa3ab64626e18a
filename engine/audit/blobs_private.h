/* What the files of the blob store share. */
#pragma once

#include "engine/audit/blobs.h"

/* Pruned blobs lie here until their room has been freed. */
#define TRASH_FOLDER "blobs.old"

enum { CHUNK = 64 << 10 };

struct blobs {
    int state_folder;
    bool settled; /* the entry for blobs/ has been synced */
};
