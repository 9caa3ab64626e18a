/*
 * A fragment is the script, or code nested in it such as the argument of bash -c. The fragments of
 * one scan share its limits and its findings. Places are offsets in the fragment's own code.
 */
#pragma once

#include "engine/scan/match/excerpt.h"
#include "engine/scan/rules/rules.h"

struct finding {
    const struct rule *rule;
    struct scan_span where;
    bool stopped; /* the rule's regex gave up here */
};

struct findings {
    struct finding *items;
    size_t count;
    struct finding left_out; /* the most severe that did not fit */
    size_t incomplete_at;    /* from where the script could not be followed, or NOWHERE */
};

struct scan_state {
    struct rules *rules;
    const struct scan_input *input;
    struct findings findings;
    bool *exhausted;   /* for each rule: it can add nothing more */
    size_t bytes_left; /* that may yet be read a second time */
    int64_t tick;      /* when the processor time was last read */
    int64_t deadline;  /* in microseconds of processor time, or 0 before the first reading */
    bool out_of_time;
};

struct fragment {
    struct scan_state *state;
    enum language language;
    const char *code; /* UTF-8 by the time that a reader sees it */
    size_t size;
    unsigned char *marks;
    char *folder; /* where the code has moved to, as path_resolve spells it */
    struct fragment *parent;
    struct excerpt source; /* the code and its places in the parent; empty for a script as given */
    int depth;
    struct {
        struct fragment *items;
        size_t count;
    } nested; /* what a reader has found, and scan.c has yet to scan */
};

/* Queues a copy of part of an excerpt of the fragment, to be scanned as code. */
void fragment_queue(struct fragment *fragment, enum language language,
                    const struct excerpt *excerpt, struct scan_span part);
/* Raises the flag which says that the script could not be followed from `at`, unless NOWHERE. */
void fragment_give_up(struct fragment *fragment, size_t at);
/* Accounts for reading bytes again. False, with a flag raised, once too many have been. */
bool fragment_spend(struct fragment *fragment, size_t bytes, size_t at);
/* False, with a flag raised, once time has run out. */
bool fragment_has_time(struct fragment *fragment, size_t at);
/* Notes that the rule with this index matched, or else that its regex `stopped` at a limit. */
void fragment_add_finding(struct fragment *fragment, size_t rule, struct scan_span where,
                          bool stopped);

/* Adds the flags in order of position, and frees the findings. */
void findings_finish(struct findings *findings, const char *code, size_t size, struct flags *flags);
