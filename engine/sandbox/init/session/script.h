/*
 * A session's scripts lie in SANDBOX_SCRIPTS, which only init can change. Each still runs as if it
 * lay in its starting folder: it finds its modules and its data there, and says that it is there.
 *
 *     N/script/NAME   the script
 *     N/start         a link to its starting folder
 *     N/loader        what its interpreter is given first, where the language needs that
 */
#pragma once

#include "engine/sandbox/protocol.h"

/* `scripts` is the writable side of SANDBOX_SCRIPTS. Rewrites the request's argv and start. */
bool script_place(int scripts, int number, struct exec_request *request, struct error *error);
void script_remove(int scripts, int number);
