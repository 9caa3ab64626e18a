/* Init's answers to the script's watched calls. Most are noted and let through. */
#pragma once

#include "engine/sandbox/init/child.h"
#include "engine/sandbox/init/observe/observer.h"
#include "engine/sandbox/init/rename_fixup.h"

/* A debugger's call, which waits until init has let go of the thread that it wants. */
struct detach_request {
    pid_t thread;
    uint64_t call;
    pid_t caller;
};

struct notify {
    const struct child *child;
    const struct limits *limits;
    struct observer observer;
    struct rename_fixup fixup;
    bool made_memory_files;
    /* In a session, sees each call first. Returns SYSCALL_CONTINUE, or the call's result. */
    int (*screen)(void *context, const struct syscall_args *call);
    void *context;
    struct {
        struct detach_request *items;
        size_t count;
    } detaches;
};

void notify_start(struct notify *notify);
void notify_free(struct notify *notify);
/* When the script's listener is readable. */
void notify_receive(struct notify *notify);
/* For each status that waitpid reports. A thread that has stopped goes on. */
void notify_wait_status(struct notify *notify, pid_t thread, int status);
/* Does a debugger of this command wait for that thread? Then its status belongs here. */
bool notify_awaits(const struct notify *notify, pid_t thread);
