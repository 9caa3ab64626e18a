/* cmocka, and what many unit tests need. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "engine/base/loop.h"
#include "engine/base/text.h"

/* For calls that take &error. */
#define assert_works(call)                                                                         \
    do {                                                                                           \
        if (!(call))                                                                               \
            stop_test(#call, error.text);                                                          \
    } while (0)
#define assert_fails(call, words)                                                                  \
    do {                                                                                           \
        if (call)                                                                                  \
            stop_test(#call, "it did not fail");                                                   \
        assert_contains(error.text, words);                                                        \
    } while (0)

void stop_test(const char *what, const char *why) __attribute__((noreturn));
void assert_contains(const char *text, const char *words);

/* A fresh folder that is removed when it goes out of scope. */
struct scratch {
    char *path;
    int fd;
};

#define OWNED_SCRATCH OWNED(scratch_remove)

struct scratch scratch_new(void);
void scratch_remove(struct scratch *scratch);
/* Makes the file, and the folders above it. */
void scratch_write(const struct scratch *scratch, const char *path, const char *text);

/* Runs the loop until something stops it, and fails the test if nothing does for a minute. */
void run_loop(struct loop *loop);

/* A seeded number below `bound`. */
uint32_t random_below(uint64_t *seed, uint32_t bound);
