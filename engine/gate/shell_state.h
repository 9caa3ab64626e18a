/*
 * What a session's commands pass on, as in one shell: the current folder and exported variables.
 * The state is fixed when a proposal arrives, so that it can be shown and covered by its statement.
 */
#pragma once

#include "engine/model/story.h"

/* The session's own shell and, by name, each of its subagents'. */
struct shell_states {
    struct shell_state *items;
    size_t count;
};

void shell_states_free(struct shell_states *shells);
/* Gives a proposal, which so far starts in its proposer's folder, the state of its shell. */
void shell_state_resume(const struct shell_states *shells, bool keeps_folder,
                        struct proposed *proposed);
/* Takes over those parts of the state that a run changed. */
void shell_state_update(struct shell_states *shells, const struct proposed *proposed,
                        const struct carried *left);
