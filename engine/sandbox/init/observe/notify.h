/* Init's answers to the script's watched calls. Most are noted and let through. */
#pragma once

#include "engine/sandbox/init/child.h"
#include "engine/sandbox/init/observe/observer.h"
#include "engine/sandbox/init/rename_fixup.h"

/* A debugger's call, which waits until init has let go of the thread that it wants. */
struct handover {
    pid_t thread;
    uint64_t call;
    pid_t caller;
};

struct service {
    const struct script *script;
    const struct limits *limits;
    struct observer observer;
    struct lifter lifter;
    bool made_memory_files;
    struct {
        struct handover *items;
        size_t count;
    } handovers;
};

void service_start(struct service *service);
/* When the script's listener is readable. */
void service_hear_call(struct service *service);
/* For each status that waitpid reports. A thread that has stopped goes on. */
void service_note_thread(struct service *service, pid_t thread, int status);
