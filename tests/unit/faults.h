/* Runs a function in a child process and steps in before each call that would change a file. */
#pragma once

#include <stdbool.h>

enum { FAULT_CRASH = -1 };

struct fault_call {
    int count; /* of such calls before this one */
    const char *name;
    unsigned long last_argument; /* the fifth, which holds the flags of renameat2 */
};

/* Returns 0 to let the call go ahead, an errno to fail it, or FAULT_CRASH. Runs in the child. */
typedef int fault_chooser(void *context, const struct fault_call *call);

struct fault_report {
    bool crashed;
    bool worked;
    int calls;
    int syncs;
};

struct fault_report run_with_faults(bool (*work)(void *context), fault_chooser *choose,
                                    void *context);
/* The same for the rest of this process's life. */
void begin_faults(fault_chooser *choose, void *context);
