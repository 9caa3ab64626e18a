/*
 * A sandbox's one way out, as the engine sees it. A confined process (proxy.c) serves HTTP on a
 * listener inside the sandbox's network namespace, and asks the engine for each connection. The
 * engine trusts nothing that it says: it checks the grants, looks the name up, connects, and keeps
 * the record itself. Only the byte counts and the words for a malformed request are the proxy's.
 */
#pragma once

#include "engine/base/loop.h"
#include "engine/model/run.h"

/* A command with hosts gets the first free port from here on, on the sandbox's 127.0.0.1. */
enum { EGRESS_PORT = 61080 };

struct egress;

/*
 * Takes the listening socket and copies the grants. The report must outlive the proxy. If the proxy
 * cannot start, or dies, connections are reset or refused and a note says so.
 */
struct egress *egress_start(struct loop *loop, int listener, const struct strings *hosts,
                            struct run_report *report);
/*
 * Ends every connection, after which the report is whole, and adds plain words on what was refused
 * to `notes`. Stopping NULL does nothing.
 */
void egress_stop(struct egress *egress, struct strings *notes);

/* Adds the NAME=VALUE variables that lead programs to the proxy. */
void egress_add_environment(const struct strings *hosts, int port, struct strings *environment);
