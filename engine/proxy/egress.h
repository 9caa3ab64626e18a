/*
 * A sandbox's one way out: an HTTP proxy that listens inside its network namespace and connects,
 * from outside, to granted hosts only. SIGPIPE must be ignored.
 */
#pragma once

#include "engine/base/loop.h"
#include "engine/model/run.h"

/* The sandbox listens here, on 127.0.0.1, if the job has hosts. This is not worth observing. */
enum { EGRESS_PORT = 61080 };

struct egress;

/* Takes the listening socket and copies the grants. The report must outlive the proxy. */
struct egress *egress_start(struct loop *loop, int listener, const struct strings *hosts,
                            struct run_report *report);
/*
 * Ends every connection, after which the report is whole, and adds plain words on what was refused
 * to `notes` (or NULL). Stopping NULL does nothing.
 */
void egress_stop(struct egress *egress, struct strings *notes);

/* Adds the NAME=VALUE variables that lead programs to the proxy. */
void egress_add_environment(const struct strings *hosts, struct strings *environment);
