/* The proxy's own process, one for each run that has hosts, and what it and the engine say. */
#pragma once

#include "engine/base/schema.h"

#define PROXY_PROCESS "signoff-proxy"

enum { PROXY_SLOTS = 64 }; /* connections at a time; more wait their turn */

/* A slot is in use from PROXY_REQUEST to PROXY_CLOSED. At end-of-file the proxy closes them all. */
enum proxy_message_kind {
    PROXY_LISTEN,  /* from the engine, first: the listening socket */
    PROXY_REQUEST, /* to the engine: `target`, or the `problem` with a malformed request */
    PROXY_ANSWER,  /* from the engine: `status`, with a connected socket or the `problem` */
    PROXY_CLOSED,  /* to the engine: the bytes `sent` and `received` */
};

enum proxy_status { PROXY_CONNECTED, PROXY_MALFORMED, PROXY_FORBIDDEN, PROXY_UNREACHABLE };

struct proxy_message {
    int64_t slot;
    char *target;
    char *problem;
    enum proxy_status status;
    int64_t sent;
    int64_t received;
};

extern const struct schema proxy_message_schema;

int proxy_main(void);
