/*
 * The system calls that init hears of, and how to read their arguments. A script can change an
 * argument after it was read, so nothing that is read here decides what the script may do.
 */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "engine/base/buffer.h"

enum call_purpose {
    CALL_EXEC,
    CALL_OPEN,     /* for writing; the flags follow the name */
    CALL_OPEN_HOW, /* the same, with the flags in a struct */
    CALL_WRITE,    /* to a file, through any link */
    CALL_NAME,     /* makes or removes a name */
    CALL_MAKE_FOLDER,
    CALL_RENAME,
    CALL_LINK,
    CALL_CHANGE_FOLDER,
    CALL_CONNECT, /* the address's size follows it */
    CALL_LISTEN,
    CALL_MEMORY_FILE,
    CALL_AFFINITY,
    CALL_MACHINE,
    CALL_TRACE,
};

/* In place of a result, which is 0 or a negative errno: the kernel is to make the call. */
enum { CALL_GO_ON = 1 };

/* Which arguments name a file. */
struct operand {
    int folder; /* or -1 for the current one */
    int name;
};

struct watched_call {
    int number;
    enum call_purpose purpose;
    struct operand subject;
    struct operand destination; /* of a rename or a link */
};

extern const struct watched_call watched_calls[];
extern const size_t watched_call_count;

struct call {
    const struct watched_call *watched;
    pid_t thread;
    uint64_t arguments[6];
};

const struct watched_call *call_find(long number);

/* Reads what an argument points to, and returns how many bytes there were. */
size_t call_read(const struct call *call, int argument, void *data, size_t size);
bool call_write(const struct call *call, int argument, void *data, size_t size);
/* The operand's absolute path, by spelling, without "." and ".."; or NULL. The caller frees it. */
char *call_path(const struct call *call, struct operand operand);
/* Replaces such a path with where its links lead. Returns whether it had any. */
bool path_follow_links(char **path, bool also_last);
/* Opens the operand with O_PATH, or returns -1. */
int call_open(const struct call *call, struct operand operand);
/* The same for the folder that holds it, if it ends in a plain name, which goes into `last`. */
int call_open_parent(const struct call *call, struct operand operand, char last[PATH_MAX]);
/* Opens the caller's current folder if that lies in `top`, or returns -1. */
int call_folder_within(const struct call *call, const char *top);
/* Is the operand below `current`, the caller's current folder, with no link on the way? */
bool call_stays_below(const struct call *call, struct operand operand, int current);
/* A copy of the descriptor in the first argument, or -1. */
int call_borrow(const struct call *call);
/* Closes such a copy, and does not wait for it whatever the script has done to it. */
void call_give_back(int *borrowed);
#define BORROWED_FD OWNED(call_give_back)
/* Can the call itself be waiting, as for the other end of a named pipe? */
bool call_can_block(const struct call *call);
