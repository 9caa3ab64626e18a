/* Thin wrappers for the kernel's interfaces that the sandbox is built from. */
#pragma once

#include <linux/mount.h>
#include <linux/openat2.h>
#include <sys/types.h>

#include "engine/base/text.h"

#define MOUNT_HARMLESS (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

/* Called now and then during long work, so that init keeps the limits. Says whether to go on. */
struct progress_hook {
    bool (*go_on)(void *context);
    void *context;
};

/* As fork(), with new namespaces, and into a cgroup unless that is -1. */
pid_t kernel_fork(uint64_t namespaces, int cgroup);

/* Whether a child ended in time. It is not reaped. */
bool kernel_await_exit(pid_t process, int milliseconds);
/* Blocks SIGCHLD, and opens a signalfd for it that does not block. */
int kernel_watch_children(struct error *error);

/* For files in /proc and cgroups. Reading gives NULL on failure, else a text to free. */
char *kernel_read(int folder, const char *path);
bool kernel_write(int folder, const char *path, const char *text, struct error *error);
/* The number after the first `key` in such a text (or NULL), or -1. */
int64_t kernel_number(const char *text, const char *key);

/* openat2 with O_PATH and these RESOLVE_ flags. */
int kernel_open_path(int folder, const char *name, uint64_t resolve);
/* A name for an open descriptor, for calls that take only paths. */
struct label fd_path(int fd);

/* A socket of this type on a loopback address. A stream socket listens. */
int kernel_bind(int type, const char *host, int port, struct error *error);

bool mount_new(const char *type, const char *target, unsigned long flags, const char *options,
               struct error *error);
/* Shows `source` in `folder` ("" for itself), with the mounts below it, at the open `target`. */
bool mount_bind(int folder, const char *source, int target, uint64_t attributes,
                struct error *error);
/* Shows the open `source` alone, with its owners mapped by a user namespace. */
bool mount_idmapped(int source, int target, int user_namespace, uint64_t attributes,
                    struct error *error);
/* Each opens a copy that is mounted nowhere: read-only, or with the mounts below it as they are. */
int mount_clone(int folder, const char *path, struct error *error);
int mount_clone_writable(const char *path, struct error *error);
/* The same without the mounts below it. */
int mount_clone_alone(int source, struct error *error);
/* Mounts such a copy at the open `target`. */
bool mount_attach(int clone, int target, struct error *error);
bool mount_restrict(const char *path, uint64_t attributes, struct error *error);
/* Lets the host's mounts and unmounts reach this namespace, and none go back. */
bool mount_stop_sharing(struct error *error);
bool mount_detach(const char *path);
/* Every mount that is stacked on a name, following no link. Changes the current folder. */
void mount_detach_all(int folder, const char *name);
/* Makes a mount the root and lets go of the old one. */
bool mount_pivot(const char *path, struct error *error);
/* Which mount `name` in `folder` ("" for itself) is on, following no link; 0 if it is missing. */
uint64_t mount_id(int folder, const char *name);
