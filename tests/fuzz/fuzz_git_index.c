/* A script writes the index that is read back after its run. */
#include "engine/workspace/git/index_file.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    OWNED_BUFFER struct buffer index = {0};
    OWNED_STAGED struct staged staged = {0};
    OWNED_BUFFER struct buffer orders = {0};
    OWNED_BUFFER struct buffer objects = {0};
    OWNED_STRINGS struct strings paths = {0};
    buffer_add(&index, "DIRC\0\0\0", 7);
    buffer_add(&index, data, size);
    if (!staged_parse(&index, 20, &staged, &error))
        return 0;
    staged_difference(&staged, &staged, &orders, &paths, &objects);
    if (orders.size > 0)
        abort();
    staged_difference(&(struct staged){0}, &staged, &orders, &paths, &objects);
    return 0;
}
