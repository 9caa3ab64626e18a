/*
 * Requests from the pipe. They are taken in order, except that a large proposal is parsed and
 * prepared in a task and holds up only later requests about the same id.
 */
#pragma once

#include "engine/gate/decide.h"
#include "engine/gate/proposers.h"

struct intake;

struct intake *intake_new(struct queue *queue, struct proposers *proposers,
                          struct decisions *decisions);
void intake_free(struct intake *intake);

/* Opens the named pipe, to `group` too unless that is -1. */
bool intake_listen(struct intake *intake, gid_t group, struct error *error);
/* The pipe's path, once it is open. */
const char *intake_path(const struct intake *intake);
