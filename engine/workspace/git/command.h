/* Runs the host's git and waits for it, within limits of time, memory and output. */
#pragma once

#include "engine/base/text.h"

struct git_call {
    const char *program;
    const char *git_dir;
    bool sealed;    /* only this program has written `git_dir`, and no other settings are read */
    int64_t cut_at; /* where output ends without an error; 0 for nowhere */
};

/* The first on the PATH that no script could have written. The caller frees it. */
char *git_find_program(const char *workspace, struct error *error);
/* `input` and the result are files with their offsets at 0. If the one is -1, so is the other. */
int git_pipe(const struct git_call *call, const char *const *words, int input, struct error *error);
/* The same with bytes in memory. `input` and `output` may be NULL. */
bool git_run(const struct git_call *call, const char *const *words, const struct buffer *input,
             struct buffer *output, struct error *error);
/* A nameless file on the disk of a folder, for what may not fit in memory. */
int git_spool(const char *folder, struct error *error);
