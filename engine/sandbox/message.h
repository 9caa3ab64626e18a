/*
 * What the engine, the launcher and a sandbox say to each other: one packet a message, with a value
 * that a schema describes and a few descriptors. No script holds either end.
 */
#pragma once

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
    MESSAGE_FAILED,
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

enum { MESSAGE_FDS = 3 };

struct message {
    enum message_kind kind;
    struct buffer body;
    int fds[MESSAGE_FDS];
};

#define OWNED_MESSAGE OWNED(message_free)
#define FDS(first, second, third) ((const int[MESSAGE_FDS]){first, second, third})

bool message_pair(int sockets[2], struct error *error);
/* `schema` and `fds` may be NULL, and a descriptor -1. */
bool message_send(int socket, enum message_kind kind, const struct schema *schema,
                  const void *value, const int *fds, struct error *error);
void message_send_failure(int socket, const struct error *failure);

/*
 * Waits for a message. A MESSAGE_FAILED is a failure with its text; a peer that is gone gives
 * EPIPE. Free the message either way.
 */
bool message_receive(int socket, struct message *message, struct error *error);
bool message_read(const struct message *message, const struct schema *schema, void *value,
                  struct error *error);
void message_free(struct message *message);
