/* The input is two texts, parted by its first NUL. Their diffs must spell both again. */
#include <string.h>

#include "engine/base/diff/diff.h"
#include "tests/fuzz/fuzz.h"

static void check_side(const struct diff *diff, enum diff_kind absent, const char *text,
                       size_t size)
{
    size_t at = 0;
    list_each (piece, diff) {
        if (piece->kind == absent)
            continue;
        if (piece->size == 0 || piece->size > size - at ||
            memcmp(piece->text, text + at, piece->size) != 0)
            abort();
        at += piece->size;
    }
    if (at != size)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *before = (const char *)data;
    size_t before_size = strnlen(before, size);
    size_t after_size = size - before_size - (before_size < size);
    const char *after = before + size - after_size;
    OWNED_DIFF struct diff lines = diff_lines(before, before_size, after, after_size);
    OWNED_DIFF struct diff words = diff_words(before, before_size, after, after_size);
    check_side(&lines, DIFF_ADDED, before, before_size);
    check_side(&lines, DIFF_REMOVED, after, after_size);
    check_side(&words, DIFF_ADDED, before, before_size);
    check_side(&words, DIFF_REMOVED, after, after_size);
    OWNED_BUFFER struct buffer patch = {0};
    diff_unified(&patch, &lines, "a", "b");
    if ((patch.size == 0) != (diff_similarity(&lines) == 100))
        abort();
    return 0;
}
