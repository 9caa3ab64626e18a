/* Whole-file reads and writes, and folders. A `folder` is a descriptor or AT_FDCWD. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "engine/base/path.h"

/* Adds everything up to end-of-file to `out`. Past `limit` bytes it fails with EFBIG. */
bool fd_read_all(int fd, size_t limit, struct buffer *out, struct error *error);
/* Reads `size` bytes at an offset, or fewer at the end of the file. Returns how many, or -1. */
int64_t fd_read_at(int fd, int64_t offset, void *data, size_t size, struct error *error);
/* Waits where the descriptor would block. */
bool fd_write_all(int fd, const void *data, size_t size, struct error *error);
/* Copies up to `size` bytes between the descriptors' offsets. Returns how many, or -1. */
int64_t fd_copy(int from, int to, int64_t size, struct error *error);
void fd_set_nonblocking(int fd);
/* fd_close for a file that may be large and have no name: freeing that can take a while. */
void fd_discard(int *fd);
/* A nameless file in memory that holds the bytes, with its offset at 0. */
int fd_from_bytes(const void *data, size_t size, struct error *error);

bool file_read(int folder, const char *path, size_t limit, struct buffer *out, struct error *error);
#define TEMPORARY_PREFIX ".new-" /* of a name that is about to be renamed */
/* Write, sync, rename, sync the folder. `name` is a plain name in the open `folder`. */
bool file_replace(int folder, const char *name, const void *data, size_t size, mode_t mode,
                  struct error *error);
/* Fails if anyone but this user and root could change the open file or folder. */
bool file_check_private(int fd, const char *path, struct error *error);

/* Opens a folder, first making it and its parents with `mode` where they are missing. */
int folder_ensure(int folder, const char *path, mode_t mode, struct error *error);
/* Adds the names in an open folder, sorted by byte, without "." and "..". */
bool folder_list(int folder, struct strings *names, struct error *error);
/* Removes a name and all below it, at any depth, following no link. A missing name is no error. */
bool folder_remove(int folder, const char *name, struct error *error);

/* A user's name, or the number where there is none. */
struct label user_label(uid_t uid);
