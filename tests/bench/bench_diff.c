/* Prints the unified diff of two files, for bench_diff.py. */
#include <fcntl.h>
#include <stdio.h>

#include "engine/base/diff/diff.h"
#include "engine/base/file.h"

int main(int argc, char **argv)
{
    struct error error = {.text = "usage: bench_diff BEFORE AFTER"};
    OWNED_BUFFER struct buffer before = {0};
    OWNED_BUFFER struct buffer after = {0};
    if (argc != 3 || !file_read(AT_FDCWD, argv[1], SIZE_MAX, &before, &error) ||
        !file_read(AT_FDCWD, argv[2], SIZE_MAX, &after, &error)) {
        fprintf(stderr, "%s\n", error.text);
        return 2;
    }
    OWNED_DIFF struct diff diff = diff_lines(before.data, before.size, after.data, after.size);
    OWNED_BUFFER struct buffer patch = {0};
    diff_unified(&patch, &diff, argv[1], argv[2]);
    return fd_write_all(STDOUT_FILENO, patch.data, patch.size, &error) ? patch.size > 0 : 2;
}
