/* A private folder for a sandbox that has no state folder to use: a worker's, or the doctor's. */
#pragma once

#include "engine/base/error.h"

struct spool {
    char *path; /* NULL until it is open */
    int folder;
};

/* Makes one under $TMPDIR or /var/tmp, and removes those that killed processes left there. */
bool spool_open(struct spool *spool, struct error *error);
/* Makes a folder in it, and returns its path for the caller to free. */
char *spool_add(const struct spool *spool, const char *name, struct error *error);
/* Removes it with all that it holds, if it is open. */
void spool_close(struct spool *spool);
