/*
 * What the engine says to the launcher and to a sandbox's init. No script holds either end. Init
 * takes requests in order, so the engine need not wait between them:
 *
 *     OPEN      [COPYING]
 *     RUN       [LISTENER] RUNNING EXITED      CANCEL hastens EXITED, and is ignored after it
 *     COLLECT   COLLECTED
 *
 * A failure takes the place of any answer, and is init's last message.
 */
#pragma once

#include "engine/base/message.h"
#include "engine/sandbox/interpreters/interpreter.h"
#include "engine/sandbox/protections.h"

enum sandbox_message {
    /* To the launcher. */
    MESSAGE_SETUP,   /* struct launcher_setup; answered by READY */
    MESSAGE_BUILD,   /* struct build_request; the new sandbox's socket */
    MESSAGE_KILL,    /* struct build_request, with the serial of a sandbox */
    MESSAGE_EXPOSE,  /* struct expose_request; with a session's, its mount namespace and a socket
                        for the answer, READY */
    MESSAGE_REFRESH, /* a session's mount namespace; see mount_apply_refresh */
    /* To init. */
    MESSAGE_PROBE, /* in place of OPEN; answered by READY, with struct sandbox_features */
    MESSAGE_OPEN,  /* struct sandbox_spec; the bundle of inputs */
    MESSAGE_RUN,   /* struct exec_request */
    MESSAGE_CANCEL,
    MESSAGE_INTERRUPT,
    MESSAGE_COLLECT,
    /*
     * To a session's init. There OPEN has a struct session_spec, and is answered
     * by READY with a pidfd of init and its mount namespace. RUN brings a socket, which carries all
     * else of that command, and its inputs.
     */
    MESSAGE_INSPECT, /* answered by INSPECTED */
    MESSAGE_STOP,    /* struct session_notice, with a pid */
    MESSAGE_DIAL,    /* struct session_notice, with a port; answered by DIALLED */
    /*
     * To the launcher, with struct session_overlays, and to a session's init. Each gets one end of
     * a socket, on which init then lends its mount namespace and awaits READY.
     */
    MESSAGE_OVERLAY,
    /* To the engine. */
    MESSAGE_READY,
    MESSAGE_COPYING,   /* it has files to bring in, which may take long */
    MESSAGE_LISTENER,  /* the proxy's socket; or, from a child to init, the seccomp listener */
    MESSAGE_RUNNING,   /* the command's time has begun; its stdout, stderr and stdin */
    MESSAGE_EXITED,    /* struct outcome */
    MESSAGE_COLLECTED, /* struct outcome; the bundle of what was written */
    MESSAGE_STATUS,    /* struct session_status */
    MESSAGE_INSPECTED, /* the same */
    MESSAGE_NOTE,      /* struct session_notice, with a text */
    MESSAGE_DIALLED,   /* a socket that is connecting, or none */
};

struct launcher_setup {
    struct sandbox_plan plan; /* with the interpreters' folders among the exposed */
    struct shortcuts shortcuts;
    char *home; /* the operator's */
};

struct build_request {
    struct limits limits;
    bool needs_host; /* put off pivot_root until OPEN has named the folder and the inputs */
    bool is_session;
    bool has_own_root; /* a SETUP comes before its OPEN */
    int64_t stamp;     /* changes when the mount plan must be made anew */
    int64_t serial;
};

struct expose_request {
    char *path;
    char *mount_point; /* of a session's folder, which must not be covered */
};

struct exec_request {
    struct command_spec command; /* with the whole environment */
    struct strings argv;
    struct limits limits; /* in a session */
};

struct session_notice {
    int64_t number;
    char *text;
};

extern const struct schema launcher_setup_schema;
extern const struct schema build_request_schema;
extern const struct schema expose_request_schema;
extern const struct schema exec_request_schema;
extern const struct schema session_notice_schema;
extern const struct schema mount_entry_schema;
extern const struct schema sandbox_features_schema;

void exec_request_free(struct exec_request *request);
