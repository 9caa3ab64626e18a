/* Trying the rules on a fragment's text, and on the calls, commands and paths found in it. */
#pragma once

#include "engine/scan/match/fragment.h"

/* Might a pattern match a subject that starts this way? */
bool match_is_possible(struct fragment *fragment, enum rule_context context, const char *start,
                       size_t size);
/* Flags `where` for each rule that matches the subject. For a call, says what its arguments are. */
enum argument_use match_subject(struct fragment *fragment, enum rule_context context,
                                const char *subject, size_t size, struct scan_span where);
/* Applies the rules for code, comments and strings. */
void match_text(struct fragment *fragment);

/*
 * One spelling for each place: relative to the workspace inside it, and otherwise starting with
 * "/", "~", ".." or an unknown variable. `folder` is spelt so too. The caller frees it.
 */
char *path_resolve(const char *workspace, const char *folder, const char *path);
void match_path(struct fragment *fragment, const char *path, struct scan_span where);
/* Matches a file that is run or imported, if the operator has not seen it. True if so. */
bool match_unseen(struct fragment *fragment, const char *path, struct scan_span where);
/* Matches an imported module's name, and the workspace file that it may stand for. */
void match_module(struct fragment *fragment, enum language language, const char *name,
                  struct scan_span where);
