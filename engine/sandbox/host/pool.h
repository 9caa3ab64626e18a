/* The engine's end of the launcher: sandboxes that are built ahead of need and used once. */
#pragma once

#include "engine/sandbox/protocol.h"
#include "engine/sandbox/session.h"

/* The longest that the launcher or an init may take to build a sandbox, and to obey a request. */
enum { BUILD_MS = 30000, GRACE_MS = 5000 };
/* To copy the largest workspace in, or the largest changes out, on a slow disk. */
enum { COPY_MS = 10 * 60 * 1000 };

/* A sandbox, perhaps still being built. It ends when its socket is closed. */
struct init_link {
    int socket;
    int64_t serial;
};

struct pool;

/* Takes the setup's contents, starts the launcher and fills `facts` from a trial sandbox. */
struct pool *pool_open(struct loop *loop, const struct launcher_setup *setup,
                       struct sandbox_features *features, struct error *error);
/* Returns when no process of any sandbox is left. */
void pool_close(struct pool *pool);

/* Gives a sandbox that suits the spec, and has been sent it. */
bool pool_take(struct pool *pool, const struct sandbox_spec *spec, struct init_link *init,
               struct error *error);
/* The same for a session. It is built for the occasion, and to the setup unless is_one_off. */
bool pool_take_session(struct pool *pool, const struct launcher_setup *setup,
                       const struct session_spec *spec, struct init_link *init,
                       struct error *error);
/* Adds a host path for the sandboxes that pool_take gives from now on. */
void pool_expose(struct pool *pool, const char *path);
/* Has the launcher mount one in a session's mount namespace, and waits for that. */
bool pool_expose_in(struct pool *pool, int namespace, const struct expose_request *request,
                    struct error *error);
/* Has a session, by its mount namespace, soon see what was installed on the host since it looked.
 */
void pool_refresh(struct pool *pool, int namespace);
/* As session_overlay. */
bool pool_overlay(struct pool *pool, const struct init_link *init,
                  const struct session_overlays *overlays, struct error *error);
/* Has the launcher kill a sandbox that does not answer, whose socket then closes. */
void pool_kill(struct pool *pool, const struct init_link *init);
/* Kills a launcher that does not answer, and all its sandboxes. The next job starts another. */
void pool_kill_launcher(struct pool *pool);
/* Takes a used sandbox. It is torn down and replaced once the result is on its way. */
void pool_retire(struct pool *pool, struct init_link *init);
