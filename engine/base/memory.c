#include "engine/base/memory.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

void *must_exist(void *allocation)
{
    if (!allocation) {
        fputs("signoff: out of memory\n", stderr);
        _exit(EXIT_BROKEN);
    }
    return allocation;
}

void *must_allocate(size_t count, size_t size)
{
    return must_exist(calloc(count ? count : 1, size ? size : 1));
}

void *must_resize(void *memory, size_t count, size_t size)
{
    return must_exist(reallocarray(memory, count ? count : 1, size ? size : 1));
}

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(take_fd(fd));
    errno = saved;
}

/* The capacity is not stored: it doubles whenever the count reaches a power of two. */
void *list_grow(void *items, size_t count, size_t item_size)
{
    if ((count & (count - 1)) == 0)
        items = must_resize(items, 2 * count + 2, item_size);
    memset((char *)items + count * item_size, 0, 2 * item_size);
    return items;
}

void list_close_gap(void *items, size_t count, size_t item_size, size_t index)
{
    char *gap = (char *)items + index * item_size;
    memmove(gap, gap + item_size, (count - index) * item_size);
}
