/* The life of one command in a session's init. */
#pragma once

#include "engine/sandbox/init/session/session_init.h"

/* Each of these two adds a spare. A failure shows when a request needs one. */
void command_adopt_first(struct session_init *session);
void command_add_spare(struct session_init *session);
/* Takes a RUN message's request and descriptors. */
void command_request(struct session_init *session, struct message *message);
void command_free(struct session_command *command);

/* When its child's socket, or its own to the engine, is readable. */
void command_hear_child(struct session_command *command);
void command_hear_engine(struct session_command *command);
/* For the status that ended its first process. */
void command_note_end(struct session_command *command, int status, const struct rusage *usage);
/* Ends all its processes. The reason is its outcome's, if that is yet to be sent. */
void command_kill(struct session_command *command, enum stop_reason reason);
/* Moves it on as far as time and its processes allow. Returns whether its outcome is due. */
bool command_advance(struct session_command *command);
void command_answer(struct session_command *command);

/* The command that a process or thread belongs to, or NULL. */
struct session_command *command_of(struct session_init *session, pid_t thread);
struct session_command *command_spare(struct session_init *session);
