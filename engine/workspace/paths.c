#include "engine/workspace/paths.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "engine/base/file.h"

static int rank(unsigned char byte)
{
    return byte == '\0' ? 0 : byte == '/' ? 1 : byte + 1;
}

int path_compare(const char *left, const char *right)
{
    while (*left && *left == *right) {
        left++;
        right++;
    }
    return rank(*left) - rank(*right);
}

bool path_within(const char *folder, const char *path)
{
    size_t length = strlen(folder);
    return strncmp(folder, path, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

char *path_join(const char *folder, const char *name)
{
    return text_format("%s%s%s", folder, *folder ? "/" : "", name);
}

size_t path_position(const void *items, size_t count, size_t item_size, const char *path)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (path_compare(*(char *const *)((const char *)items + middle * item_size), path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t cover_position(const struct strings *cover, const char *path)
{
    return path_position(cover->items, cover->count, sizeof(char *), path);
}

bool cover_holds(const struct strings *cover, const char *path)
{
    size_t at = cover_position(cover, path);
    return (at < cover->count && text_equal(cover->items[at], path)) ||
           (at > 0 && path_within(cover->items[at - 1], path));
}

void cover_remove(struct strings *cover, const char *path)
{
    size_t at = cover_position(cover, path);
    while (at < cover->count && path_within(path, cover->items[at])) {
        free(cover->items[at]);
        list_remove(cover, at);
    }
}

void cover_add(struct strings *cover, const char *path)
{
    if (cover_holds(cover, path))
        return;
    cover_remove(cover, path);
    size_t at = cover_position(cover, path);
    list_add(cover);
    memmove(cover->items + at + 1, cover->items + at, (cover->count - 1 - at) * sizeof(char *));
    cover->items[at] = text_copy(path);
}

static const char *next_part(const char *path)
{
    path += strcspn(path, "/");
    return path + strspn(path, "/");
}

static bool first_parts_match(const char *glob, const char *path)
{
    OWNED_MEMORY char *pattern = text_slice(glob, strcspn(glob, "/"));
    OWNED_MEMORY char *name = text_slice(path, strcspn(path, "/"));
    return text_equal(pattern, name) || fnmatch(pattern, name, 0) == 0;
}

static bool is_any_depth(const char *glob)
{
    return path_within("**", glob);
}

static const char *from_top(const char *glob)
{
    while (*glob == '/' || path_within(".", glob))
        glob = next_part(glob);
    return glob;
}

static bool is_anchored(const char *glob)
{
    return *next_part(glob) || from_top(glob) != glob;
}

/* Goes back only to the last "**", as any matcher of stars may. */
static bool glob_matches(const char *whole_glob, const char *path, bool or_above)
{
    const char *glob = from_top(whole_glob);
    const char *retry_glob = is_anchored(whole_glob) ? NULL : glob;
    const char *retry_path = path;
    while (*glob || (*path && !or_above)) {
        if (is_any_depth(glob)) {
            retry_glob = glob = next_part(glob);
            retry_path = path;
        } else if (*glob && *path && first_parts_match(glob, path)) {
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

static bool any_glob_matches(const struct strings *globs, const char *path, bool or_above)
{
    list_each (glob, globs) {
        if (glob_matches(*glob, path, or_above))
            return true;
    }
    return false;
}

bool globs_match(const struct strings *globs, const char *path)
{
    return any_glob_matches(globs, path, true);
}

bool globs_match_exactly(const struct strings *globs, const char *path)
{
    return any_glob_matches(globs, path, false);
}

static bool glob_leads_into(const char *glob, const char *folder)
{
    while (*glob && *folder && !is_any_depth(glob) && first_parts_match(glob, folder)) {
        glob = next_part(glob);
        folder = next_part(folder);
    }
    return *glob && !*folder;
}

bool globs_lead_into(const struct strings *globs, const char *folder)
{
    list_each (glob, globs) {
        if (glob_leads_into(from_top(*glob), folder))
            return true;
    }
    return false;
}

static bool could_match(char glob_byte, char byte)
{
    return glob_byte == '*' || tolower((unsigned char)glob_byte) == tolower((unsigned char)byte);
}

bool glob_matches_end(const char *glob, const char *path)
{
    const char *end = path + strlen(path);
    if (!could_match(glob[strlen(glob) - 1], end[-1]))
        return false;
    const char *start = path_name(path);
    int flags = FNM_PATHNAME | FNM_CASEFOLD;
    for (const char *at = glob; *at; at++) {
        if (isupper((unsigned char)*at))
            flags &= ~FNM_CASEFOLD;
        if (*at == '/' && start > path) {
            const char *slash = memrchr(path, '/', start - 1 - path);
            start = slash ? slash + 1 : path;
        }
    }
    return could_match(*glob, *start) && fnmatch(glob, start, flags) == 0;
}
