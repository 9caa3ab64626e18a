/* A twin is an equal of a file or a folder, made under a fresh name to take its place. */
#pragma once

#include <stdbool.h>

/* Asked now and then, as making a twin may take long. Returns whether to go on. */
struct pacer {
    bool (*go_on)(void *context);
    void *context;
};

/*
 * Makes a twin of `name` in the folder `to`, and returns its name, which the caller frees. Files
 * are linked, or copied where `to` is on another mount. Gives NULL and leaves nothing if there is a
 * mount in it, or a file to be copied is special or open for writing.
 */
char *twin_make(int from, const char *name, int to, const struct pacer *pacer);
