/*
 * The one error convention. A function that can fail takes a struct error last and returns false,
 * NULL or -1. Its callers add context on the way up; the text names the cause and, if any, the
 * cure.
 */
#pragma once

#include <stdbool.h>

struct error {
    int number; /* the errno behind the failure, or 0 */
    char text[1024];
};

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

void error_format(struct error *error, const char *format, ...) PRINTF_LIKE(2);
void error_format_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2);
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2);

static inline bool error_failed(void)
{
    return false;
}

/* Each of these is false, so that `return error_set(...)` both explains and fails. */
#define error_set(...) (error_format(__VA_ARGS__), error_failed())
/* Adds ": " and the text of errno. */
#define error_system(...) (error_format_errno(__VA_ARGS__), error_failed())
/* Puts context and ": " before the text that is there. */
#define error_wrap(...) (error_prefix(__VA_ARGS__), error_failed())
