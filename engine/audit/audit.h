/* The writer of audit.jsonl, whose lines record.h describes. */
#pragma once

#include "engine/audit/blobs.h"
#include "engine/audit/record.h"

struct audit;

/* The caller holds the state folder's lock. A torn last line is set aside, and that is logged. */
struct audit *audit_open(int state_folder, struct error *error);
void audit_close(struct audit *audit);

/*
 * An appended record outlives this process, and after audit_sync the machine. Once a write or sync
 * has failed, every later one fails too. A sync with nothing to do makes no system call. On a full
 * disk, records draw on the reserve (see reserve.h).
 */
bool audit_append(struct audit *audit, const struct audit_record *record, struct error *error);
bool audit_sync(struct audit *audit, struct error *error);

/*
 * A story's records in order, as an array: empty, and quick, for an id that was never used. In a
 * task it gives at least the records that were there when the task began.
 */
json_t *audit_story(struct audit *audit, const char *id, struct error *error);
/* The ids of all open stories and the `recent` that closed last, oldest first. */
bool audit_ids(struct audit *audit, size_t recent, struct strings *ids, struct error *error);

/* The last synced record's sequence number and hash, as one word that the caller frees. */
char *audit_checkpoint(const struct audit *audit);
/* The state folder, which stays the audit's to close. */
int audit_folder(const struct audit *audit);

/*
 * Copies the log and the blobs, as they are and whatever is wrong with them, to an empty folder.
 * An engine may be at work in the state folder meanwhile.
 */
bool audit_copy(int from, int to, struct error *error);
