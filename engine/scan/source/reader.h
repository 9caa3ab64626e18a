/* Matches the imports, calls and paths of a script in Python, JavaScript, Perl or Ruby. */
#pragma once

#include "engine/scan/match/fragment.h"

/* Fills the fragment's marks, and reads its imports. */
struct source_reader *source_reader_new(struct fragment *fragment);
/* Reads on until nested code is queued in the fragment. False once there is nothing left to read.
 */
bool source_reader_advance(struct source_reader *reader);
void source_reader_free(struct source_reader *reader);
