#include "engine/sandbox/host/pool.h"

#include <errno.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "engine/base/clock.h"
#include "engine/base/confine.h"
#include "engine/base/mounts.h"
#include "engine/sandbox/cgroup.h"
#include "engine/sandbox/kernel.h"
#include "engine/sandbox/launcher/mount_plan.h"

enum { RECYCLE_AFTER_MS = 2, UNDER_LOAD_MS = 10 };

struct sandboxes {
    struct init_link *items;
    size_t count;
};

struct pool {
    struct launcher_setup setup;
    pid_t launcher;
    int socket;
    int mounts; /* from mounts_watch */
    uint64_t mount_changes;
    int shared_folders;         /* inotify on those of mount_plan_shared_folders, or -1 */
    struct build_request usual; /* what the spares were built to */
    struct sandboxes spares;
    struct sandboxes used;
    struct timer *recycle;
    int64_t built;
    int64_t last_start;
    bool under_load; /* jobs come faster than one spare can be replaced */
};

static void sandboxes_close(struct sandboxes *sandboxes)
{
    list_each (init, sandboxes)
        fd_close(&init->socket);
    free(take(*sandboxes).items);
}

static bool is_readable_within(int fd, int milliseconds)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, POLLIN}, 1, milliseconds)) > 0;
}

static bool await_answer(int socket, struct message *answer, struct error *error)
{
    return is_readable_within(socket, BUILD_MS)
               ? message_receive(socket, SIZE_MAX, answer, error)
               : error_set(error, "setting one up took more than %s",
                           duration_label(BUILD_MS).text);
}

/* One that waits for a dead file system may outlast even SIGKILL, and is then left behind. */
static void reap_launcher(pid_t launcher)
{
    if (!kernel_await_exit(launcher, GRACE_MS)) {
        kill(launcher, SIGKILL);
        kernel_await_exit(launcher, GRACE_MS);
    }
    waitpid(launcher, NULL, WNOHANG);
}

static void stop_launcher(struct pool *pool)
{
    /* Closing is not enough: a forked task may hold the socket too. */
    shutdown(pool->socket, SHUT_RDWR);
    fd_close(&pool->socket);
    if (pool->launcher > 0)
        reap_launcher(take(pool->launcher));
}

static bool start_launcher(struct pool *pool, struct error *error)
{
    stop_launcher(pool);
    pool->launcher = confine_start(SANDBOX_LAUNCHER, &pool->socket, error);
    if (pool->launcher < 0)
        return false;
    setsockopt(pool->socket, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){GRACE_MS / 1000},
               sizeof(struct timeval));
    cgroup_request_scope(pool->launcher);
    OWNED_MESSAGE struct message answer = {.fds = {-1, -1, -1}};
    return message_send(pool->socket, MESSAGE_SETUP, &launcher_setup_schema, &pool->setup, NULL,
                        error) &&
           await_answer(pool->socket, &answer, error);
}

static bool build(struct pool *pool, struct build_request request, struct init_link *init,
                  struct error *error)
{
    int pair[2];
    if (!message_pair(pair, error))
        return false;
    OWNED_FD int near = pair[0];
    OWNED_FD int far = pair[1];
    request.serial = pool->built++;
    if (!message_send(pool->socket, MESSAGE_BUILD, &build_request_schema, &request,
                      FDS(far, -1, -1), error))
        return false;
    *init = (struct init_link){.socket = take_fd(&near), .serial = request.serial};
    return true;
}

/* A failure shows when the sandbox is opened. */
static void refill(struct pool *pool)
{
    struct init_link init;
    struct error ignored;
    size_t wanted = pool->under_load ? 2 : 1;
    while (pool->spares.count < wanted && build(pool, pool->usual, &init, &ignored))
        *list_add(&pool->spares) = init;
}

static void on_recycle(void *context)
{
    struct pool *pool = context;
    list_each (init, &pool->used)
        shutdown(init->socket, SHUT_RDWR);
    sandboxes_close(&pool->used);
    refill(pool);
}

static uint64_t stamp_path(uint64_t stamp, const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    uint64_t parts[] = {status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        stamp = (stamp ^ parts[i]) * UINT64_C(0x100000001b3);
    return stamp;
}

/* Installing a package, remaking an exposed folder or mounting anything changes this. */
static int64_t host_stamp(struct pool *pool)
{
    const struct sandbox_plan *plan = &pool->setup.plan;
    OWNED_MEMORY char *etc = text_format("%s/etc", plan->rootfs ?: "");
    pool->mount_changes += mounts_changed(pool->mounts);
    uint64_t stamp = stamp_path(pool->mount_changes, etc);
    if (plan->rootfs)
        stamp = stamp_path(stamp, plan->rootfs);
    list_each (path, &plan->exposed)
        stamp = stamp_path(stamp, *path);
    return (int64_t)(stamp >> 16);
}

static int watch_shared_folders(const struct sandbox_plan *plan)
{
    OWNED_FD int watcher = inotify_init1(IN_CLOEXEC);
    OWNED_STRINGS struct strings folders = {0};
    if (!plan->rootfs)
        mount_plan_shared_folders(&folders);
    list_each (folder, &folders) {
        uint32_t names = IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF;
        if (inotify_add_watch(watcher, *folder, names) < 0)
            return -1;
    }
    return take_fd(&watcher);
}

/* A change outdates the spares. What cannot be watched counts as changed. */
static void follow_host(struct pool *pool)
{
    struct pollfd names = {pool->shared_folders, POLLIN};
    pool->mount_changes += names.fd < 0 || poll(&names, 1, 0) != 0;
    if (host_stamp(pool) == pool->usual.stamp)
        return;
    sandboxes_close(&pool->spares);
    fd_close(&pool->shared_folders);
    pool->shared_folders = watch_shared_folders(&pool->setup.plan);
    pool->usual.stamp = host_stamp(pool);
}

static bool run_trial(struct pool *pool, struct sandbox_features *features, struct error *error)
{
    struct build_request request = pool->usual;
    request.needs_host = false;
    struct init_link init;
    if (!build(pool, request, &init, error))
        return false;
    OWNED_FD int socket = init.socket;
    OWNED_MESSAGE struct message answer = {.fds = {-1, -1, -1}};
    return message_send(socket, MESSAGE_PROBE, NULL, NULL, NULL, error) &&
           await_answer(socket, &answer, error) &&
           message_read(&answer, &sandbox_features_schema, features, error);
}

struct pool *pool_open(struct loop *loop, const struct launcher_setup *setup,
                       struct sandbox_features *features, struct error *error)
{
    struct pool *pool = NEW(struct pool);
    *pool = (struct pool){
        .setup = *setup, .socket = -1, .shared_folders = -1, .mounts = mounts_watch()};
    const struct sandbox_plan *plan = &pool->setup.plan;
    pool->usual = (struct build_request){
        .limits = plan->limits, .needs_host = plan->workspace != NULL, .stamp = -1};
    follow_host(pool);
    pool->recycle = timer_new(loop, on_recycle, pool);
    if (!start_launcher(pool, error) || !run_trial(pool, features, error)) {
        pool_close(pool);
        return NULL;
    }
    refill(pool);
    return pool;
}

void pool_close(struct pool *pool)
{
    sandboxes_close(&pool->spares);
    sandboxes_close(&pool->used);
    stop_launcher(pool);
    fd_close(&pool->mounts);
    fd_close(&pool->shared_folders);
    timer_free(pool->recycle);
    schema_free(&launcher_setup_schema, &pool->setup);
    free(pool);
}

static bool suits(const struct build_request *built, const struct build_request *needed)
{
    return (built->needs_host || !needed->needs_host) &&
           built->limits.disk == needed->limits.disk &&
           built->limits.memory == needed->limits.memory &&
           built->limits.cpus == needed->limits.cpus &&
           built->limits.processes == needed->limits.processes;
}

static bool send_open(struct pool *pool, const struct sandbox_spec *spec, struct init_link *init,
                      struct error *error)
{
    struct build_request request = {
        .limits = spec->limits,
        .needs_host = spec->folder.path || spec->inputs >= 0,
        .stamp = pool->usual.stamp,
    };
    if (pool->spares.count > 0 && suits(&pool->usual, &request)) {
        *init = pool->spares.items[0];
        list_remove(&pool->spares, 0);
    } else if (!build(pool, request, init, error)) {
        return false;
    }
    if (message_send(init->socket, MESSAGE_OPEN, &sandbox_spec_schema, spec,
                     FDS(spec->inputs, -1, -1), error))
        return true;
    fd_close(&init->socket);
    return false;
}

/* The launcher says nothing after its setup, so any event on its socket is its end. */
static bool launcher_is_gone(const struct pool *pool)
{
    return pool->socket < 0 || is_readable_within(pool->socket, 0);
}

bool pool_take(struct pool *pool, const struct sandbox_spec *spec, struct init_link *init,
               struct error *error)
{
    follow_host(pool);
    int64_t now = clock_steady();
    pool->under_load = now - pool->last_start < UNDER_LOAD_MS;
    pool->last_start = now;
    timer_start(pool->recycle, RECYCLE_AFTER_MS);
    if (send_open(pool, spec, init, error))
        return true;
    /* The spare was dead, and the others or the launcher may be too. */
    sandboxes_close(&pool->spares);
    return (!launcher_is_gone(pool) || start_launcher(pool, error)) &&
           send_open(pool, spec, init, error);
}

bool pool_take_session(struct pool *pool, const struct launcher_setup *setup,
                       const struct session_spec *spec, struct init_link *init, struct error *error)
{
    follow_host(pool);
    struct build_request request = {.limits = spec->limits,
                                    .is_session = true,
                                    .has_own_root = !spec->is_one_off,
                                    .stamp = pool->usual.stamp};
    /* For the child that waits for the next command. */
    request.limits.processes += !spec->is_one_off;
    if ((launcher_is_gone(pool) && !start_launcher(pool, error)) ||
        !build(pool, request, init, error))
        return false;
    if ((!request.has_own_root ||
         message_send(init->socket, MESSAGE_SETUP, &launcher_setup_schema, setup, NULL, error)) &&
        message_send(init->socket, MESSAGE_OPEN, &session_spec_schema, spec, NULL, error))
        return true;
    fd_close(&init->socket);
    return false;
}

/* A launcher that does not hear of it is gone, and the next one is given the whole setup. */
void pool_expose(struct pool *pool, const char *path)
{
    struct error ignored;
    strings_add(&pool->setup.plan.exposed, path);
    pool->mount_changes++;
    message_send(pool->socket, MESSAGE_EXPOSE, &expose_request_schema,
                 &(struct expose_request){(char *)path}, NULL, &ignored);
}

bool pool_expose_in(struct pool *pool, int namespace, const struct expose_request *request,
                    struct error *error)
{
    int pair[2];
    if (!message_pair(pair, error))
        return false;
    OWNED_FD int near = pair[0];
    bool is_sent = message_send(pool->socket, MESSAGE_EXPOSE, &expose_request_schema, request,
                                FDS(namespace, pair[1], -1), error);
    close(pair[1]);
    OWNED_MESSAGE struct message answer = {.fds = {-1, -1, -1}};
    return is_sent && await_answer(near, &answer, error);
}

void pool_refresh(struct pool *pool, int namespace)
{
    struct error ignored;
    message_send(pool->socket, MESSAGE_REFRESH, NULL, NULL, FDS(namespace, -1, -1), &ignored);
}

bool pool_overlay(struct pool *pool, const struct init_link *init,
                  const struct session_overlays *overlays, struct error *error)
{
    int pair[2];
    if (!message_pair(pair, error))
        return false;
    OWNED_FD int launchers = pair[0];
    OWNED_FD int inits = pair[1];
    return message_send(pool->socket, MESSAGE_OVERLAY, &session_overlays_schema, overlays,
                        FDS(launchers, -1, -1), error) &&
           message_send(init->socket, MESSAGE_OVERLAY, NULL, NULL, FDS(inits, -1, -1), error);
}

void pool_kill(struct pool *pool, const struct init_link *init)
{
    struct build_request request = pool->usual;
    struct error ignored;
    request.serial = init->serial;
    message_send(pool->socket, MESSAGE_KILL, &build_request_schema, &request, NULL, &ignored);
}

void pool_kill_launcher(struct pool *pool)
{
    if (pool->launcher > 0)
        kill(pool->launcher, SIGKILL);
    sandboxes_close(&pool->spares);
    stop_launcher(pool);
}

void pool_retire(struct pool *pool, struct init_link *init)
{
    *list_add(&pool->used) = *init;
    init->socket = -1;
    /* Under load there is no idle moment to wait for. */
    timer_start(pool->recycle, pool->under_load && pool->spares.count == 0 ? 0 : RECYCLE_AFTER_MS);
}
