/* Whatever lists as a bundle has plain paths, can be read, and can be copied into another. */
#include "engine/base/bundle/bundle.h"
#include "engine/base/file.h"
#include "engine/base/tree.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    OWNED_FD int bundle = fd_from_bytes(data, size, &error);
    OWNED_ENTRIES struct bundle_entries entries = {0};
    if (!bundle_list(bundle, &entries, &error))
        return 0;
    OWNED_FD int copy = fd_from_bytes(NULL, 0, &error);
    struct bundle_writer writer = {copy, (int64_t)size};
    list_each (entry, &entries) {
        OWNED_BUFFER struct buffer content = {0};
        if (!tree_path_is_plain(entry->path) ||
            !bundle_read_part(bundle, entry, entry->size / 2, 4096, &content, &error) ||
            !bundle_add_from(&writer, bundle, entry, &error))
            abort();
    }
    OWNED_ENTRIES struct bundle_entries copied = {0};
    if (!bundle_list(copy, &copied, &error) || copied.count != entries.count)
        abort();
    return 0;
}
