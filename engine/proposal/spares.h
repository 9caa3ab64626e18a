/*
 * Reply pipes that are used again. A new inode can cost more than all the rest of a call: ext4
 * takes a millisecond over it for some seconds after many files were deleted. Only a folder that is
 * not shared has spares, as their names can be guessed.
 */
#pragma once

#include <stdbool.h>

/* The engine's side. spare_return moves a pipe that it is done with, if there is room for it. */
void spares_stock(int folder);
bool spare_return(int folder, const char *name);

/* The client's side: moves an idle spare to `path` and returns its reading end, or -1 for none. */
int spare_claim(const char *folder, const char *path);
