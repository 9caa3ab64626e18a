/* The proposers' folder, as the engine lays it out. */
#pragma once

#include "engine/proposal/inbox.h"

/*
 * Makes or opens the folder, clears it of earlier calls and writes the card. A group may make files
 * in it and use those that it can name, but can neither list it nor touch another's files.
 */
int gate_folder_open(const struct inbox_setup *setup, struct error *error);
