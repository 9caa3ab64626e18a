/*
 * Privilege separation. Code that parses hostile bytes runs in a fresh copy of this program, which
 * inherits no memory, environment or descriptor but one socket, and confines itself before it reads
 * from that socket. The table in tui/main.c leads from a process's name to its main function.
 */
#pragma once

#include <stdint.h>
#include <sys/syscall.h>
#include <sys/types.h>

#include "engine/base/memory.h"

/* In the child: its end of the SOCK_SEQPACKET pair that joins it to its parent. */
enum { CONFINE_PARENT_FD = 0 };

/* Starts the child and gives the parent's end of the pair. Returns the id to reap, or -1. */
pid_t confine_start(const char *name, int *socket, struct error *error);

/* In a child that needs files, and so is not confined. False if the parent has gone already. */
bool confine_die_with_parent(void);

/* Holds if the low 32 bits of an argument, masked, have this value. A zeroed one always holds. */
struct confine_condition {
    unsigned argument;
    uint32_t mask;
    uint32_t value;
};

/* clang-format off */
#define CONFINE_EQUALS(argument, value) {argument, UINT32_MAX, value}
#define CONFINE_LACKS(argument, flags) {argument, flags, 0}
/* clang-format on */

/* Allows a system call when both conditions hold. A call may have several rules. */
struct confine_rule {
    int number;
    struct confine_condition when[2];
};

struct confinement {
    const char *name;
    /* Beyond confine.c's own: memory, the time, exit, and using the descriptors that it holds. */
    const struct confine_rule *rules;
    size_t rule_count;
    uint64_t memory_limit;     /* bytes of address space */
    uint64_t descriptor_limit; /* open at once */
    uint64_t file_size_limit;  /* of a file that it is handed and writes to */
};

/*
 * In the child, for good. Any other system call then fails with EPERM. After a failure the process
 * may be half confined, and must exit. Leave by _exit, since exit handlers may need other calls.
 */
bool confine_self(const struct confinement *confinement, struct error *error);
