/*
 * The one description of a proposal, as labelled facts. The console, `show`, `log ID` and the
 * export only lay these out. Whatever a statement covers is among them, as test_description.c
 * checks field by field. All their text is untrusted until it has been rendered.
 */
#pragma once

#include "engine/audit/blobs.h"
#include "engine/base/map.h"
#include "engine/model/story.h"

enum fact_weight {
    FACT_PLAIN,
    FACT_GRANT, /* more than the sandbox gives by itself */
    FACT_WARNING,
};

enum fact_body { BODY_NONE, BODY_TEXT, BODY_SCRIPT, BODY_DIFF };

struct fact {
    char *label; /* eight columns, as a rule */
    enum fact_weight weight;
    bool is_brief; /* the heading above a script shows it */
    bool is_prose; /* it may have several lines, and that heading may show only its start */
    bool is_path;  /* so a narrow screen may put ~ for the home folder */
    struct buffer text;
    size_t aside; /* where the rest of the text matters less, or 0 */

    enum fact_body kind;
    struct buffer body; /* many lines, under the text */
    struct flags flags; /* in a script */
};

/* What commands are called, by id, for saying which of them made a change. */
struct titles {
    struct map by_id;
};

#define OWNED_TITLES OWNED(titles_free)

void titles_free(struct titles *titles);
/* The first title for an id stands. */
void titles_add(struct titles *titles, const char *id, const char *title);
/* NULL if it is unknown, or if `titles` is NULL. */
const char *titles_find(const struct titles *titles, const char *id);
/* The commands that made a change; none where that is simply the story's own. Borrowed. */
struct strings change_authors(const struct story *story, const struct change *change);

struct description {
    struct fact *items;
    size_t count;
    /*
     * Set by readers of the log. Content then gets a body, and local times and user names are left
     * out, as the log may come from another machine. Others show content in their own way.
     */
    struct blobs *blobs;
    const struct titles *titles; /* or NULL */
};

#define OWNED_DESCRIPTION OWNED(description_free)

void description_free(struct description *description);
/* The fact lasts until the next is added. */
struct fact *description_add(struct description *description, enum fact_weight weight,
                             const char *label, const char *format, ...) PRINTF_LIKE(4);

/* What every script in such a sandbox may and may not do. */
void describe_sandbox(struct description *description, const struct profile *sandbox);
/* All that the statement of its run covers. */
void describe_proposal(struct description *description, const struct story *story);
/* What has become of it: the votes, and the rest of what the statement of its keep covers. */
void describe_outcome(struct description *description, const struct story *story);
/* What its last event added to it. */
void describe_last_event(struct description *description, const struct story *story);

/* For a terminal: each body stands behind a margin, so that no line can pass for our own words. */
void description_print(const struct description *description);
/* With `flags`, lines are numbered and each flag stands under its own. */
void description_print_body(const struct buffer *body, const struct flags *flags);
