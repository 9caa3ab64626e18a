/* From what came down the pipe to a request. Whatever fails, the request holds what was read. */
#pragma once

#include "engine/proposal/server/framer.h"

/* A JSON proposal or a raw script. */
bool request_read_plain(const struct frame *frame, struct request *request, struct error *error);

/*
 * Opens the reply pipe that an announcement names, and sets the request's uid to its owner. Fails
 * with ENXIO if the client has gone already.
 */
int request_open_reply(int folder, const struct frame *frame, struct request *request,
                       struct error *error);
/* The rest of that call. Its files must have the same owner. */
bool request_read_call(int folder, const struct frame *frame, struct request *request,
                       struct error *error);
/* Removes the body and inputs of a call that was not read to its end. */
void request_remove_files(int folder, const struct frame *frame);
/* The name of one of an announced call's files. */
struct label request_file(const struct frame *frame, const char *ending);
