/* From what came down the pipe to a request. Whatever fails, the request holds what was read. */
#pragma once

#include "engine/proposal/server/framer.h"

/* A JSON proposal or a raw script. */
bool request_read_plain(struct frame *frame, struct request *request, struct error *error);

/*
 * Opens the reply pipe that an announcement names, and sets the request's uid to its owner. Fails
 * with ENXIO if the client has gone already.
 */
int request_open_reply(int folder, const char *token, struct request *request, struct error *error);
/* The rest of that request, from its announcement. Its files must have the same owner. */
bool request_read_announced(int folder, const struct buffer *line, struct request *request,
                            struct error *error);
/* Removes the body and inputs of a request that was not read to its end. */
void request_remove_files(int folder, const char *token);
/* The name of one of the files with this token, which need not end with a NUL. */
struct label request_file(const char *token, const char *ending);
