/* Runs the host's git and waits for it, within limits of time, memory and output. */
#pragma once

#include "engine/workspace/git/stand_in/repository.h"

struct stand_in_call {
    const struct repository *repository;
    const char *folder;  /* a run's; NULL for the real repository, with the operator's settings */
    const char *objects; /* names in that folder */
    const char *index;
    int64_t cut_at; /* where output ends without an error; 0 for nowhere */
};

/* `input` and the result are files with their offsets at 0. If the one is -1, so is the other. */
int stand_in_pipe(const struct stand_in_call *call, const char *const *words, int input,
                  struct error *error);
/* The same with bytes in memory. `input` and `output` may be NULL. */
bool stand_in_run(const struct stand_in_call *call, const char *const *words,
                  const struct buffer *input, struct buffer *output, struct error *error);
