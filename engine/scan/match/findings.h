/* What a scan has found so far, within bounds, and its turning into flags. */
#pragma once

#include "engine/scan/rules/rule.h"
#include "engine/scan/words.h"

struct finding {
    const struct rule *rule;
    struct span where;
    bool stopped; /* the rule's regex gave up here */
};

struct findings {
    struct finding *items;
    size_t count;
    struct finding left_out; /* the gravest that did not fit */
    bool incomplete;
    size_t incomplete_at;
};

/* False once the rule has no more room. Each rule has room for one at least. */
bool findings_add(struct findings *findings, struct finding finding);
/* Notes that the script could not be followed from this place. */
void findings_give_up(struct findings *findings, size_t at);
/* Adds the flags in order of position, and frees the findings. */
void findings_finish(struct findings *findings, const char *code, size_t size, struct flags *flags);
