/* What a script sees of the file system, apart from its folder: the mount plan, as data. */
#pragma once

#include "engine/sandbox/launcher/identity.h"
#include "engine/sandbox/message.h"

struct view {
    struct places shared;     /* made once, and copied with the mount namespace */
    struct places own;        /* made for each sandbox */
    struct strings concealed; /* real paths, with each that a second mount gives them */
};

/* Reads the host, and changes nothing. Free the view either way. */
bool view_plan(const struct setup *setup, const struct identity *identity, struct view *view,
               struct error *error);
void view_free(struct view *view);
