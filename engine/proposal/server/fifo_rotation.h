/*
 * The named pipe behind the inbox. A pipe has one end-of-file for all its writers, so one who
 * stalls would hold up the rest. When a writer lingers, a fresh pipe therefore takes over the name,
 * and the old one stays open for that writer alone.
 */
#pragma once

#include "engine/proposal/server/framer.h"

struct fifo_rotation;

struct fifo_rotation_setup {
    int folder; /* borrowed for as long as the rotation lives */
    mode_t mode;
    gid_t group; /* or -1 */
    frame_handler *handler;
    void *context;
};

struct fifo_rotation *fifo_rotation_open(struct loop *loop, const struct fifo_rotation_setup *setup,
                                         struct error *error);
/* The inbox stays, so that a plain writer waits for the next engine and loses nothing. */
void fifo_rotation_close(struct fifo_rotation *rotation);

/* Puts a new named pipe in the place of `name`, and returns its reading end, or -1. */
int fifo_replace(int folder, const char *name, mode_t mode, struct error *error);
