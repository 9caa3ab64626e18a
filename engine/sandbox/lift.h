/*
 * A rootless overlay refuses to rename a folder that has a part in a lower layer, and gives the
 * names of a lower file different inodes once it is linked. Just before the script tries either,
 * init puts an equal that lies wholly in the upper layer in its place.
 */
#pragma once

#include "engine/sandbox/call.h"
#include "engine/sandbox/folder.h"

/* Called for each file, as lifting may take long. Returns whether to go on. */
typedef bool lift_pacer(void *context);

/* Where lifting fails, the call goes on as it would have. */
void lift_for_call(const struct run_folder *folder, const struct call *call, lift_pacer *pace,
                   void *context);
