/*
 * Connects to granted hosts and to nothing else, never blocking. A name is looked up once, off the
 * loop, and the addresses that are checked are the ones that are used.
 */
#pragma once

#include "engine/base/loop.h"
#include "engine/proxy/http.h"

struct dialer;

enum dial_result { DIAL_CONNECTED, DIAL_REFUSED /* by the grants */, DIAL_FAILED };

/* Called once, from the loop, with a socket to keep or else with plain words. */
typedef void dial_handler(void *context, enum dial_result result, int socket, const char *why);

/* A malformed grant allows nothing. */
struct dialer *dialer_new(struct loop *loop, const struct strings *grants);
/* Drops the calls under way, without their handlers. Not from within a handler. */
void dialer_free(struct dialer *dialer);
/* Says whether the target is granted; a name's addresses may yet be refused. */
bool dialer_call(struct dialer *dialer, const struct endpoint *target, dial_handler *handler,
                 void *context);
