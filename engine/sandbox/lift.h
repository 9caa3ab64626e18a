/*
 * A rootless overlay refuses to rename a folder that has a part in a lower layer. Just before the
 * script tries, init puts in its place an equal folder that lies wholly in the upper one.
 */
#pragma once

#include <stdbool.h>

/* Called for each file, as lifting may take long. Returns whether to go on. */
typedef bool lift_pacer(void *context);

struct lifting {
    const char *top_path;
    int top; /* the overlay */
    int upper;
    lift_pacer *pace;
    void *context;
};

/* Lifts what `route` names if it is such a folder. On failure the rename fails as it would have. */
void lift_folder(const struct lifting *lifting, const char *route);
