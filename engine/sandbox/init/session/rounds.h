/* A session's init looks at all its processes now and then, for the limits and for the status. */
#pragma once

#include "engine/sandbox/init/session/session_init.h"

bool rounds_open(struct session_init *session, struct error *error);
/* A command has begun or ended, so the limits may differ, and a round is due soon. */
void rounds_expect_change(struct session_init *session);
void rounds_look_soon(struct session_init *session);
/* Ends the offender if a limit has been passed. Fails if the session cannot be brought within it.
 */
bool rounds_make(struct session_init *session, struct error *error);
/* A command that ended by itself may have passed a limit on the way: then false, and it is killed.
 */
bool rounds_judge_end(struct session_command *command);

/* Sends STATUS if that has changed, or INSPECTED. */
void rounds_tell(struct session_init *session, enum sandbox_message kind);
