/*
 * Gives a running session its overlays. Its init has left the host and its power over mounts, so a
 * child of the launcher makes them, and then joins the session's mount namespace to attach them.
 */
#pragma once

#include "engine/base/message.h"
#include "engine/sandbox/launcher/identity.h"

/* In a session: a folder that no script can enter. */
#define SANDBOX_PINS "/run/pins"

/* Takes a MESSAGE_OVERLAY, in a mount namespace of its own. */
void remount_main(const struct identity *identity, const struct message *message)
    __attribute__((noreturn));
