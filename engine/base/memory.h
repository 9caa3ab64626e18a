/* Allocation that exits on failure, ownership tied to scope, and growing lists. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/base/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define UNUSED __attribute__((unused))

/* The exit status for "signoff itself failed", as with timeout(1). */
enum { EXIT_BROKEN = 125 };

void *must_exist(void *allocation) __attribute__((returns_nonnull));
void *must_allocate(size_t count, size_t size) __attribute__((returns_nonnull)); /* zeroed */
void *must_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
#define NEW(type) ((type *)must_allocate(1, sizeof(type)))

#define OWNED(release) __attribute__((cleanup(release), unused))
#define OWNED_MEMORY OWNED(memory_release)
#define OWNED_FD OWNED(fd_close)

static inline void memory_release(void *pointer_variable)
{
    free(*(void **)pointer_variable);
}

/* Closes *fd unless it is negative, sets it to -1 and leaves errno alone. */
void fd_close(int *fd);

/* Hand ownership over: the value moves out and the variable is left empty. */
#define take(variable)                                                                             \
    ({                                                                                             \
        __typeof__(variable) *place_ = &(variable);                                                \
        __typeof__(variable) taken_ = *place_;                                                     \
        *place_ = (__typeof__(variable)){0};                                                       \
        taken_;                                                                                    \
    })

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/*
 * A list is any struct that starts with `TYPE *items; size_t count;` and grows only by list_add,
 * which returns the new, zeroed item and may move the others. A zeroed item follows the last.
 */
void *list_grow(void *items, size_t count, size_t item_size) __attribute__((returns_nonnull));
void list_close_gap(void *items, size_t count, size_t item_size, size_t index);

#define list_add(list)                                                                             \
    ({                                                                                             \
        __auto_type list_ = (list);                                                                \
        list_->items = list_grow(list_->items, list_->count, sizeof(__typeof__(*list_->items)));   \
        &list_->items[list_->count++];                                                             \
    })
#define list_remove(list, index)                                                                   \
    list_close_gap((list)->items, (list)->count--, sizeof(__typeof__(*(list)->items)), index)
#define list_each(item, list)                                                                      \
    for (__auto_type item = (list)->items; item && item < (list)->items + (list)->count; item++)
