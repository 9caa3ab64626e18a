/* A growing run of bytes. A zeroed buffer is empty; once it has data, a NUL follows the last byte.
 */
#pragma once

#include <stddef.h>

#include "engine/base/memory.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

#define OWNED_BUFFER OWNED(buffer_free)

void buffer_free(struct buffer *buffer);
void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_add_byte(struct buffer *buffer, char byte);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* Room for `size` more bytes. After filling some, call buffer_resize with the new total. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_resize(struct buffer *buffer, size_t size);
void buffer_drop_front(struct buffer *buffer, size_t size);

/* The bytes, never NULL. */
const char *buffer_text(const struct buffer *buffer);
/* The bytes as a string that the caller frees, never NULL. The buffer is left empty. */
char *buffer_take(struct buffer *buffer);
