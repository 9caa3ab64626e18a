/* The proposer's end of the named pipe, behind `submit`, `wait`, `withdraw` and every adapter. */
#pragma once

#include "engine/proposal/server/inbox.h"

struct client {
    char *address; /* the absolute path that names this gate as --dir */
    char *folder;  /* the proposers' folder */
};

struct exchange; /* one request, and the replies to it */

/*
 * Finds a gate as address_find does; `dir` may also be a proposers' folder itself. Fails at once,
 * saying how to start one, if none is running. SIGPIPE must be ignored.
 */
struct client *client_open(const char *dir, const char *cwd, struct error *error);
void client_close(struct client *client);
bool client_read_info(const struct client *client, struct gate_info *info, struct error *error);

/* Results and files are borrowed. Called from the loop. */
struct exchange_events {
    /* The status changed and there is more to come. May be NULL. */
    void (*on_update)(void *context, const struct result *result);
    /*
     * Called once, and the exchange is gone: a result and a bundle (or -1), or else a failure. That
     * is the gate's refusal, or ECONNRESET if the gate stopped and the proposal may still stand.
     */
    void (*on_end)(void *context, const struct result *result, int files,
                   const struct error *failure);
    void *context;
    /* May be NULL. A result holds all the output, including what was told here. */
    void (*on_progress)(void *context, const struct progress *progress);
};

/*
 * Sends the request's proposal, inputs and what else an envelope holds, and keeps none of them. The
 * exchange may outlive the client.
 */
struct exchange *client_send(struct client *client, struct loop *loop,
                             const struct request *request, const struct exchange_events *events,
                             struct error *error);
/* Stops listening. If this exchange proposed and was not detached, the gate withdraws the proposal.
 */
void exchange_abandon(struct exchange *exchange);
