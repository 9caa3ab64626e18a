/*
 * A unit is the script, or code inside it such as the argument of bash -c. A reader for its
 * language finds the calls, commands and paths in it, and offers each to the rules.
 */
#pragma once

#include "engine/scan/match/excerpt.h"
#include "engine/scan/match/findings.h"
#include "engine/scan/rules/pack.h"
#include "engine/scan/source/marks.h"

struct scanner {
    struct rules *rules;
    const struct scan_input *input;
    struct findings findings;
    bool *retired;     /* for each rule: it can add nothing more */
    char *folder;      /* where the script has moved to, as path_resolve spells it */
    size_t bytes_left; /* that may yet be read a second time */
    int64_t tick;      /* when the processor time was last read */
    int64_t deadline;  /* in microseconds of processor time, or 0 before the first reading */
    bool out_of_time;
};

struct unit {
    struct scanner *scanner;
    enum language language;
    const char *code; /* always UTF-8 */
    size_t size;
    unsigned char *marks;
    const struct unit *parent;
    const struct excerpt *source; /* holds the code, from `base` on; NULL for the script itself */
    size_t base;
    int depth;
};

/* The readers. Each fills the unit's marks. */
void read_shell(const struct unit *unit);
void read_source(const struct unit *unit);

/* Scans part of an excerpt of the unit as code. */
void unit_scan_inner(const struct unit *unit, enum language language, const struct excerpt *excerpt,
                     struct span part);
/* Raises the flag which says that the script could not be followed from `at`, unless NOWHERE. */
void unit_give_up(const struct unit *unit, size_t at);
/* Accounts for reading bytes again. False, with a flag raised, once too many have been. */
bool unit_spend(const struct unit *unit, size_t bytes, size_t at);
/* False, with a flag raised, once time has run out. */
bool unit_has_time(const struct unit *unit, size_t at);
/* A copy with a control character for each byte that is not UTF-8; or NULL if there is none. */
char *mend_utf8(const char *text, size_t size);

/* Might a pattern match a subject that starts this way? */
bool unit_wants(const struct unit *unit, enum context context, const char *start, size_t size);
/* Flags `where` for each rule that matches the subject. For a call, says what its arguments are. */
enum use unit_offer(const struct unit *unit, enum context context, const char *subject, size_t size,
                    struct span where);
/* Applies the rules for code, comments and strings. */
void unit_search(const struct unit *unit);

/*
 * One spelling for each place: relative to the workspace inside it, and otherwise starting with
 * "/", "~", ".." or an unknown variable. `folder` is spelt so too. The caller frees it.
 */
char *path_resolve(const char *workspace, const char *folder, const char *path);
void unit_offer_path(const struct unit *unit, const char *path, struct span where);
/* Offers a file that is run or imported, if the operator has not seen it. True if so. */
bool unit_offer_unseen(const struct unit *unit, const char *path, struct span where);
/* Offers an imported module's name, and the workspace file that it may stand for. */
void unit_offer_module(const struct unit *unit, enum language language, const char *name,
                       struct span where);
