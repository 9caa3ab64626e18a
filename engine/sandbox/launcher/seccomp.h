/*
 * The system calls that a script may make. The launcher takes on an allow-list once, which every
 * sandbox inherits. A script adds a short filter that takes away what only building a sandbox needs
 * and reports the calls that are watched.
 */
#pragma once

#include "engine/base/buffer.h"
#include "engine/sandbox/launcher/identity.h"

/* How init learns of a script's calls. A process can have only one seccomp listener. */
enum interception {
    INTERCEPT_NOTIFY, /* of every watched call */
    INTERCEPT_PTRACE, /* of those that it must help with; nothing is observed */
    INTERCEPT_NONE,
};

struct seccomp_filter {
    enum interception interception;
    struct buffer one_off;
    struct buffer session;
};

/* Each of the two that confine sets no_new_privs first. */
bool seccomp_confine_launcher(struct error *error);
/* For the best interception that this process can have, and a script that sees itself as `owner`.
 */
bool seccomp_compile_child(struct seccomp_filter *filter, struct owner owner, struct error *error);
/* `listener` gets the seccomp notification descriptor, or -1 with any other interception. */
bool seccomp_confine_child(const struct seccomp_filter *filter, bool in_session, int *listener,
                           struct error *error);
