/*
 * The system calls that a script may make. The launcher takes on an allow-list once, which every
 * sandbox inherits. A script adds a short filter that takes away what only building a sandbox needs
 * and reports the calls that are watched.
 */
#pragma once

#include "engine/base/buffer.h"
#include "engine/sandbox/launcher/identity.h"

/* How init learns of a script's calls. A process can have only one seccomp listener. */
enum hearing {
    HEARING_LISTENER, /* of every watched call */
    HEARING_TRACER,   /* of those that it must help with; nothing is observed */
    HEARING_NONE,
};

struct script_filter {
    enum hearing hearing;
    struct buffer program;
};

bool filter_confine_launcher(struct error *error);
/* For the best hearing that this process can have, and a script that sees itself as `owner`. */
bool filter_compile_script(struct script_filter *filter, struct owner owner, struct error *error);
/* `listener` gets the descriptor that hears of watched calls, or -1 with any other hearing. */
bool filter_confine_script(const struct script_filter *filter, int *listener, struct error *error);
