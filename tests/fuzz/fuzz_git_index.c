/* A script writes the index that is read back after its run. */
#include "engine/workspace/git/index_file.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    OWNED_BUFFER struct buffer index = {0};
    OWNED_INDEX_FILE struct index_file entries = {0};
    OWNED_BUFFER struct buffer index_info = {0};
    OWNED_BUFFER struct buffer objects = {0};
    OWNED_STRINGS struct strings paths = {0};
    buffer_add(&index, "DIRC\0\0\0", 7);
    buffer_add(&index, data, size);
    if (!index_file_parse(&index, 20, &entries, &error))
        return 0;
    index_file_difference(&entries, &entries, &index_info, &paths, &objects);
    if (index_info.size > 0)
        abort();
    index_file_difference(&(struct index_file){0}, &entries, &index_info, &paths, &objects);
    return 0;
}
