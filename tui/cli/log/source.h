/* What the log subcommands share: the state folder or export that they read, and times. */
#pragma once

#include "engine/audit/blobs.h"
#include "engine/audit/reader.h"
#include "tui/cli/command.h"

struct log_source {
    char *path;
    int folder;
    struct blobs *blobs;
    int log;
};

#define OWNED_SOURCE OWNED(log_source_free)
#define NO_SOURCE ((struct log_source){.folder = -1, .log = -1})

/* `dir` may be NULL, as for address_find. No engine need be running. */
bool log_source_open(struct log_source *source, const char *dir, struct error *error);
void log_source_free(struct log_source *source);

/* A date and perhaps a time (local unless it says), "today", "yesterday", or an age such as 2h. */
bool log_parse_time(const char *text, int64_t *time, struct error *error);
