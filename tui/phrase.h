/* Short wordings that the console, the subcommands and the export share. */
#pragma once

#include "engine/gate/control/protocol.h"

/* As printf, for a few words. */
struct label phrase(const char *format, ...) PRINTF_LIKE(1);
/* "1 file", "2 files". */
struct label phrase_count(size_t count, const char *noun);
/* "12 bytes", "1.5K". */
struct label phrase_size(int64_t bytes);
/* A measured time, to about three digits. */
struct label phrase_duration(int64_t milliseconds);
/* The time of day, or the date once that is not today. Unlike an age, it needs no timer. */
struct label phrase_time(int64_t time);
/* To the second, in the local zone. */
struct label phrase_date(int64_t time);
/* A word or two on where a proposal stands: "3 files", "exit 1", "rejected". */
struct label phrase_outcome(const struct row *row);
/* Why a run ended: "exited with status 1", "stopped at the time limit". */
struct label phrase_ending(const struct run_report *report);
/* What a session is doing, and what its draft holds. The caller frees it. */
char *phrase_session(const struct session_row *session);
/* With ~ for the home folder. The caller frees it. */
char *phrase_path(const char *path);
