/*
 * The engine's end of the named pipe. All that arrives is untrusted. No writer can stall the loop
 * or harm a request from our own client, which also names its sender and waits for replies.
 */
#pragma once

#include <sys/types.h>

#include "engine/base/loop.h"
#include "engine/model/proposal.h"
#include "engine/model/result.h"
#include "engine/proposal/address.h"

struct inbox;
struct requester; /* a client that waits for replies */

/* A deferred proposal gets an id, and nothing else happens until a wait claims it. */
enum request_kind {
    REQUEST_PROPOSE,
    REQUEST_WAIT,
    REQUEST_WITHDRAW,
    REQUEST_DEFER,
    REQUEST_INPUT, /* its `code` is for the running command to read; none is the end */
    REQUEST_INTERRUPT,
};

/* What a client's own standard input is: at its end, an empty pipe, or a terminal or data. */
enum stdin_state { STDIN_ENDED, STDIN_IDLE, STDIN_LIVE };

struct request {
    enum request_kind kind;
    enum route route;
    int64_t uid;              /* -1 where a shared pipe names no sender */
    struct proposal proposal; /* only its id, unless proposing; not yet prepared */
    int inputs;               /* an untrusted bundle, or -1 */
    bool detached;            /* answer once; the proposal then stands without its requester */
    bool wants_files;
    bool claims; /* a wait that proposes what its sender deferred under this id */
    bool wants_progress;
    bool relays; /* a wait that is the command's terminal: its leaving counts as Ctrl-C */
    enum stdin_state stdin_state; /* with `claims` */
    int64_t sent_at;        /* when its sender began to read its inputs, or else when it arrived */
    struct buffer unparsed; /* large JSON, of which only the id has been read */
    struct requester *requester; /* NULL unless the route is ROUTE_CLIENT */
    const char *malformed;       /* if set, the cause; the other members hold what could be read */
};

void request_free(struct request *request);
/* Reads what is `unparsed`, which is too slow for the loop. On failure it holds what was read. */
bool request_parse(struct request *request, struct error *error);

struct inbox_setup {
    const char *folder; /* the proposers' folder */
    gid_t group;        /* whose members may propose too, or -1 */
    const char *alias;  /* its usual path, to be made a link if it stands elsewhere; or NULL */
    const struct gate_info *info;
    /*
     * The request is borrowed; take() what you need. Its requester is yours until you end it, which
     * for a malformed request must be at once.
     */
    void (*on_request)(void *context, struct request *request);
    /* A requester that you had not ended went away. It is freed after this. */
    void (*on_gone)(void *context, struct requester *requester);
    void *context;
};

struct inbox *inbox_open(struct loop *loop, const struct inbox_setup *setup, struct error *error);
/* Also drops every requester, without on_gone. */
void inbox_close(struct inbox *inbox);

/* None of these blocks or calls on_gone. */
void requester_send_progress(struct requester *requester, const struct progress *progress);
/* Has its client taken all that it was sent? If not, the handler is called once that is so. */
bool requester_is_ready(struct requester *requester, loop_handler *handler, void *context);
/* These two end the requester. */
void requester_finish(struct requester *requester, const struct result *result);
void requester_refuse(struct requester *requester, const char *reason);
/* A reply as a file, which a task can make and several requesters can be sent. */
int requester_encode(const struct result *result, bool is_last, struct error *error);
/* Borrows that file, and `files`, a bundle or -1. The last reply ends the requester. */
void requester_send_encoded(struct requester *requester, int encoded, int files, bool is_last);
