#include "engine/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The arguments may point into the error itself, so the text is put together elsewhere. */
__attribute__((format(printf, 3, 0))) static void compose(struct error *error, const char *cause,
                                                          const char *format, va_list arguments)
{
    char text[sizeof(error->text)];
    int length = vsnprintf(text, sizeof(text), format, arguments);
    if (*cause) {
        /* A long path gives way to the cause. */
        size_t needed = strnlen(cause, sizeof(text) * 3 / 4) + sizeof(": ");
        size_t at = length < 0 ? 0 : (size_t)length;
        at = at > sizeof(text) - needed ? sizeof(text) - needed : at;
        snprintf(text + at, sizeof(text) - at, ": %s", cause);
    }
    memcpy(error->text, text, strlen(text) + 1);
}

void error_format(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(error, "", format, arguments);
    va_end(arguments);
    error->number = 0;
}

void error_format_errno(struct error *error, const char *format, ...)
{
    int number = errno;
    va_list arguments;
    va_start(arguments, format);
    compose(error, strerror(number), format, arguments);
    va_end(arguments);
    error->number = number;
}

void error_prefix(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(error, error->text, format, arguments);
    va_end(arguments);
}
