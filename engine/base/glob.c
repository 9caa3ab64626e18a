#include "engine/base/glob.h"

#include <fnmatch.h>
#include <string.h>

#include "engine/base/path.h"

enum { OR_ABOVE = 1, ANY_DEPTH = 2, ANY_CASE = 4 };

static const char *next_part(const char *path)
{
    path += strcspn(path, "/");
    return path + strspn(path, "/");
}

/* Rules out most pairs cheaply: a walk tries over a hundred globs on each file. */
static bool bytes_may_match(unsigned char in_glob, unsigned char in_path)
{
    enum { CASE_BIT = 'a' ^ 'A' };
    return (in_glob | CASE_BIT) == (in_path | CASE_BIT) || in_glob == '*' || in_glob == '?' ||
           in_glob == '[' || in_glob == ']' || in_glob == '\\';
}

static bool first_parts_match(const char *glob, const char *path, int options)
{
    if (!bytes_may_match(*glob, *path))
        return false;
    OWNED_MEMORY char *pattern = text_slice(glob, strcspn(glob, "/"));
    OWNED_MEMORY char *name = text_slice(path, strcspn(path, "/"));
    return text_equal(pattern, name) ||
           fnmatch(pattern, name, options & ANY_CASE ? FNM_CASEFOLD : 0) == 0;
}

static const char *from_top(const char *glob)
{
    while (*glob == '/' || path_below(".", glob))
        glob = next_part(glob);
    return glob;
}

/* Backtracks only to the last "**", as any matcher of stars may. */
static bool matches(const char *whole_glob, const char *path, int options)
{
    const char *glob = from_top(whole_glob);
    bool is_anchored = !(options & ANY_DEPTH) && (glob != whole_glob || *next_part(glob));
    const char *retry_glob = is_anchored ? NULL : glob;
    const char *retry_path = path;
    while (*glob || (*path && !(options & OR_ABOVE))) {
        if (path_below("**", glob)) {
            retry_glob = glob = next_part(glob);
            retry_path = path;
        } else if (*glob && *path && first_parts_match(glob, path, options)) {
            glob = next_part(glob);
            path = next_part(path);
        } else if (retry_glob && *retry_path) {
            glob = retry_glob;
            path = retry_path = next_part(retry_path);
        } else {
            return false;
        }
    }
    return *whole_glob != '\0';
}

static bool any_matches(const struct strings *globs, const char *path, int options)
{
    list_each (glob, globs) {
        if (matches(*glob, path, options))
            return true;
    }
    return false;
}

bool globs_match(const struct strings *globs, const char *path)
{
    return any_matches(globs, path, OR_ABOVE);
}

bool globs_match_exactly(const struct strings *globs, const char *path)
{
    return any_matches(globs, path, 0);
}

bool globs_lead_into(const struct strings *globs, const char *folder)
{
    list_each (whole_glob, globs) {
        const char *glob = from_top(*whole_glob);
        const char *rest = folder;
        while (*glob && *rest && !path_below("**", glob) && first_parts_match(glob, rest, 0)) {
            glob = next_part(glob);
            rest = next_part(rest);
        }
        if (*glob && !*rest)
            return true;
    }
    return false;
}

bool glob_table_matches(const char *const *globs, const char *path)
{
    const char *name = path_name(path);
    size_t length = strlen(name);
    for (const char *glob; length > 0 && (glob = *globs); globs++) {
        if (!bytes_may_match(glob[strlen(glob) - 1], name[length - 1]))
            continue;
        bool is_one_part = !strchr(glob, '/');
        if (is_one_part && !bytes_may_match(*glob, *name))
            continue;
        int options = ANY_DEPTH | (strpbrk(glob, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") ? 0 : ANY_CASE);
        if (matches(glob, is_one_part ? name : path, options))
            return true;
    }
    return false;
}
