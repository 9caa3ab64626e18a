/* What the engine and a draft's process say to each other. */
#pragma once

#include "engine/base/message.h"
#include "engine/workspace/draft/draft.h"

#define DRAFT_TREE "tree"        /* in a draft's folder; it stands for / */
#define DRAFT_OF_NOTHING "/work" /* where one without a workspace is shown */

enum draft_message {
    /* To the process: the setup once, and then one request at a time. */
    DRAFT_MESSAGE_SETUP,
    DRAFT_MESSAGE_REQUEST, /* with the inputs */

    /* From it. A failure in the sense of message.h is its last word. */
    DRAFT_MESSAGE_ANSWER, /* with the list of changes */
    DRAFT_MESSAGE_PROGRESS,
    DRAFT_MESSAGE_WRITTEN,
};

enum { DRAFT_MESSAGE_LIMIT = 64 << 20 };

struct draft_start {
    struct draft_setup setup;
    struct strings environment; /* for the home folder, and for git */
};

struct draft_answer {
    struct draft_reply reply;
    char *failure;
    int64_t error_number;
};

struct draft_progress {
    int64_t files;
    int64_t bytes;
};

struct draft_changes {
    struct changes changes;
};

extern const struct schema draft_start_schema;
extern const struct schema draft_request_schema;
extern const struct schema draft_answer_schema;
extern const struct schema draft_progress_schema;
extern const struct schema draft_changes_schema;
