/* A script writes the index that is read back after its run. */
#include "engine/workspace/git/index_file.h"
#include "tests/fuzz/fuzz.h"

/* What is read can be written, and then reads the same. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    struct hash read, written;
    OWNED_BUFFER struct buffer index = {0};
    OWNED_BUFFER struct buffer again = {0};
    OWNED_INDEX_FILE struct index_file entries = {0};
    buffer_add(&index, "DIRC\0\0\0", 7);
    buffer_add(&index, data, size);
    if (!index_file_parse(&index, GIT_SHA1_SIZE, &entries, &error))
        return 0;
    index_file_write(&entries, &entries, GIT_SHA1_SIZE, &again);
    if (!index_file_digest(&index, GIT_SHA1_SIZE, &read, &error) ||
        !index_file_digest(&again, GIT_SHA1_SIZE, &written, &error) ||
        !text_equal(read.hex, written.hex))
        abort();
    return 0;
}
