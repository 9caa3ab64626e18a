/* Checks a state folder or an export: the chain, every blob, and a checkpoint kept elsewhere. */
#pragma once

#include "engine/audit/record.h"

struct verdict {
    int64_t bad_record;     /* the first, counting lines from 1; 0 if the fault is in none */
    struct error fault;     /* its text is empty if all is well */
    struct checkpoint head; /* the last record that was accepted */
    int64_t blobs;          /* that were read and are right */
    int64_t pruned;         /* that are gone, as a record says */
    int64_t torn_bytes;     /* after the last whole line */
    int64_t recoveries;     /* torn lines that an engine has set aside */
};

/* `expected` may be NULL. Fails only if the log cannot be read; a fault in it is a verdict. */
bool audit_verify(int folder, const struct checkpoint *expected, struct verdict *verdict,
                  struct error *error);
bool verdict_is_good(const struct verdict *verdict);
