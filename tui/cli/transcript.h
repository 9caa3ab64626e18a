/*
 * What `submit` and `wait` print of a run: its two streams, each byte once, whether it comes as
 * progress or with the result, and remarks on what holds the run up.
 */
#pragma once

#include "engine/base/loop.h"
#include "engine/model/result.h"

struct transcript;

struct transcript *transcript_new(struct loop *loop);
void transcript_free(struct transcript *transcript);

void transcript_follow(struct transcript *transcript, const struct progress *progress);
/* Prints the rest. Only the first call does anything. */
void transcript_complete(struct transcript *transcript, const struct result *result);
/* No result will come. Ends stderr's line. */
void transcript_break_off(struct transcript *transcript);
/* On a line of its own, on stderr. */
void transcript_remark(struct transcript *transcript, const char *format, ...) PRINTF_LIKE(2);
/* Fails if some of the output could not be written. */
bool transcript_check(const struct transcript *transcript, struct error *error);
