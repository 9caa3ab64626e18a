/* What a proposer is told. */
#pragma once

#include "engine/model/change.h"
#include "engine/model/flag.h"
#include "engine/model/run.h"

enum status {
    STATUS_PENDING,
    STATUS_RUNNING,
    STATUS_HELD,
    STATUS_DONE,
    STATUS_REJECTED,
    STATUS_WITHDRAWN,
    STATUS_EXPIRED,
    STATUS_ERROR,
};

enum changes_status {
    CHANGES_NONE,
    CHANGES_PENDING,
    CHANGES_KEPT,
    CHANGES_DISCARDED,
    CHANGES_CONFLICT,
    CHANGES_UNDONE,
    CHANGES_REFUSED, /* they could not be stored, and are gone */
};

extern const char *const status_names[];
extern const char *const changes_status_names[];

enum { EXIT_NOT_RUN = 126 };

struct result {
    char *id;
    enum status status;
    char *name;
    char *agent;
    char *digest;
    int64_t sent_at; /* with has_files: a proposer's file that changed since is not overwritten */
    char *decided_by;
    char *message; /* the operator's reason, or the error */
    struct buffer edit;
    struct flags flags;
    bool takes_input;
    bool queued;              /* it is approved, and waits for its turn */
    struct run_report report; /* exit_code is -1 until the script has run */
    struct buffer out;        /* "stdout" */
    struct buffer err;        /* "stderr" */
    struct changes changes;
    enum changes_status changes_status;
    struct strings not_kept;  /* the paths left out of a partial keep */
    struct strings conflicts; /* the paths that someone else changed, or is using */
    struct strings scratch;   /* the outermost paths that it wrote to there */
    int64_t draft_changes;    /* how many paths have gathered in its draft, if it changed any */
    bool has_files;           /* kept files go back to the proposer, there being no workspace */
    struct strings notes;     /* plain words from the gate and the sandbox */
};

/* How a run stands, for a client that asked to hear. Only the output adds to earlier reports. */
struct progress {
    char *id;
    bool on_draft; /* so its output is told as it comes */
    bool queued;
    int64_t copied_files; /* so far, while its draft is being made */
    bool wants_input;     /* these two, from this client */
    bool wants_interrupts;
    bool output_paused; /* a stream has passed half its limit, and the rest comes at its end */
    struct buffer out;
    struct buffer err;
};

extern const struct schema result_schema;
extern const struct schema progress_schema;

#define OWNED_RESULT OWNED(result_free)

void result_free(struct result *result);
/* Is there nothing more to wait for? */
bool status_is_final(enum status status);
/* What `submit` exits with. */
int result_exit_status(const struct result *result);
/* Plain sentences on all but the output: a rejection, an edit, a limit, what became of changes. */
void result_explain(const struct result *result, struct strings *sentences);
/* Adds a sentence that ends with the first few paths, and how many more there are. */
void sentence_add_with_paths(struct strings *sentences, const char *sentence,
                             const struct strings *paths);
/* What holds up the run or its output, in words that the caller frees; or NULL. */
char *progress_explain(const struct progress *progress);
