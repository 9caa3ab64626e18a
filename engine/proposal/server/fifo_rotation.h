/*
 * The named pipe behind the inbox. A pipe has one end-of-file for all its writers, so one who
 * stalls would hold up the rest. When a writer lingers, a fresh pipe therefore takes over the name,
 * and the old one stays open as that writer's own lane.
 */
#pragma once

#include "engine/proposal/server/framer.h"

struct lanes;

struct lanes_setup {
    int folder; /* borrowed for as long as the lanes live */
    mode_t mode;
    gid_t group; /* or -1 */
    frame_handler *handler;
    void *context;
};

struct lanes *lanes_open(struct loop *loop, const struct lanes_setup *setup, struct error *error);
/* The inbox stays, so that a plain writer waits for the next engine and loses nothing. */
void lanes_close(struct lanes *lanes);
