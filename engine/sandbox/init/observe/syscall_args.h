/*
 * The system calls that init watches, and how to read their arguments. A script can change an
 * argument after it was read, so nothing that is read here decides what the script may do.
 */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "engine/base/buffer.h"

enum syscall_purpose {
    SYSCALL_EXEC,
    SYSCALL_OPEN,     /* for writing; the flags follow the name */
    SYSCALL_OPEN_HOW, /* the same, with the flags in a struct */
    SYSCALL_WRITE,    /* to a file, through any link */
    SYSCALL_NAME,     /* makes or removes a name */
    SYSCALL_MAKE_FOLDER,
    SYSCALL_RENAME,
    SYSCALL_LINK,
    SYSCALL_CHANGE_FOLDER,
    SYSCALL_CONNECT, /* the address's size follows it */
    SYSCALL_LISTEN,
    SYSCALL_MEMFD,
    SYSCALL_ALLOCATE,
    SYSCALL_SET_AFFINITY,
    SYSCALL_SYSINFO,
    SYSCALL_PTRACE,
};

/* In place of a result, which is 0 or a negative errno: the kernel is to make the call. */
enum { SYSCALL_CONTINUE = 1 };

/* Which arguments name a file. */
struct path_operand {
    int folder; /* or -1 for the current one */
    int name;
};

struct watched_syscall {
    int number;
    enum syscall_purpose purpose;
    struct path_operand subject;
    struct path_operand destination; /* of a rename or a link */
};

extern const struct watched_syscall watched_syscalls[];
extern const size_t watched_syscall_count;

struct syscall_args {
    const struct watched_syscall *watched;
    pid_t thread;
    uint64_t arguments[6];
};

const struct watched_syscall *syscall_find(long number);

/* Reads what an argument points to, and returns how many bytes there were. */
size_t syscall_read(const struct syscall_args *call, int argument, void *data, size_t size);
bool syscall_write(const struct syscall_args *call, int argument, void *data, size_t size);
/* The operand's absolute path, by spelling, without "." and ".."; or NULL. The caller frees it. */
char *syscall_path(const struct syscall_args *call, struct path_operand operand);
/* Replaces such a path with where its links lead. Returns whether it had any. */
bool path_follow_links(char **path, bool also_last);
/* Opens the operand with O_PATH, or returns -1. */
int syscall_open(const struct syscall_args *call, struct path_operand operand);
/* The same for the folder that holds it, if it ends in a plain name, which goes into `last`. */
int syscall_open_parent(const struct syscall_args *call, struct path_operand operand,
                        char last[PATH_MAX]);
/* Opens the caller's current folder if that lies in `top`, or returns -1. */
int syscall_folder_within(const struct syscall_args *call, const char *top);
/* Is the operand below `current`, the caller's current folder, with no link on the way? */
bool syscall_stays_below(const struct syscall_args *call, struct path_operand operand, int current);
/* A copy of the descriptor in the first argument, or -1. */
int syscall_borrow_fd(const struct syscall_args *call);
/* Closes such a copy, and does not wait for it whatever the script has done to it. */
void syscall_close_borrowed(int *borrowed);
#define BORROWED_FD OWNED(syscall_close_borrowed)
/* Can the call itself be waiting, as for the other end of a named pipe? */
bool syscall_can_block(const struct syscall_args *call);
