/* Copies the record out of a state folder, in which an engine may be at work. */
#pragma once

#include "engine/base/error.h"

/* Puts the log and the blobs, as they are and whatever is wrong with them, in an empty folder. */
bool audit_copy(int from, int to, struct error *error);
