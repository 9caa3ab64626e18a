/* The messages between the engine, the launcher and a sandbox. No script holds either end. */
#pragma once

#include "engine/base/message.h"
#include "engine/sandbox/interpreters/interpreter.h"
#include "engine/sandbox/protections.h"

enum message_kind {
    MESSAGE_SETUP,    /* to the launcher: struct setup */
    MESSAGE_BUILD,    /* to the launcher: struct request; the sandbox's socket, stdout and stderr */
    MESSAGE_KILL,     /* to the launcher: struct request, with the serial of a sandbox */
    MESSAGE_PROBE,    /* to a sandbox, in place of a job */
    MESSAGE_JOB,      /* to a sandbox: struct order; the bundles of inputs and /tmp */
    MESSAGE_BEGIN,    /* to a sandbox that has its job */
    MESSAGE_CANCEL,   /* to a sandbox */
    MESSAGE_READY,    /* struct facts, in answer to a probe */
    MESSAGE_LISTENER, /* a listening descriptor: the proxy's or the syscall filter's */
    MESSAGE_PREPARING,  /* it has its job, and files to bring in */
    MESSAGE_RUNNING,    /* the script's time has begun */
    MESSAGE_COLLECTING, /* no process of the script is left */
    MESSAGE_ENDED,      /* struct outcome; the bundles of what was written and /tmp */
};

struct setup {
    struct sandbox_plan plan; /* with the interpreters' folders among the exposed */
    struct shortcuts shortcuts;
    char *home; /* the operator's */
};

struct request {
    struct limits limits;
    bool unsealed; /* keep the host in reach until the job has named its folder and inputs */
    int64_t stamp; /* changes when the view of the host must be made anew */
    int64_t serial;
};

struct launch {
    struct strings argv;
    struct strings environment;
    char *start;
};

struct order {
    struct job job;
    struct launch launch;
};

extern const struct schema setup_schema;
extern const struct schema request_schema;
extern const struct schema launch_schema;
extern const struct schema order_schema;
extern const struct schema place_schema;
extern const struct schema facts_schema;
