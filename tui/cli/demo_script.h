/* What the demo's agent finds in its project, and what it proposes. */
#pragma once

struct demo_file {
    const char *name;
    const char *content;
};

struct demo_proposal {
    const char *name;
    const char *reason;
    const char *code;
};

/* Both end with an item that has no name. */
extern const struct demo_file demo_files[];
extern const struct demo_proposal demo_proposals[];
