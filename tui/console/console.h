/* The review screen. */
#pragma once

#include "engine/base/error.h"

/*
 * Takes a control socket and runs until the operator leaves, then restores the terminal and prints
 * the log's checkpoint. Fails if there is no usable terminal or the engine is lost.
 */
bool console_run(int socket, struct error *error);
