/* Time, in milliseconds. */
#pragma once

#include <time.h>

#include "engine/base/text.h"

int64_t clock_now(void);    /* since 1970, UTC */
int64_t clock_steady(void); /* since some moment; never steps */
int64_t clock_milliseconds(struct timespec time);
/* Files changed so far are stamped before this time, and later ones not. Takes a kernel tick. */
int64_t clock_fence(void);

/* As in 2030-01-31T09:05:00.250Z. */
struct label clock_label(int64_t time);
bool clock_parse(const char *label, int64_t *time);
