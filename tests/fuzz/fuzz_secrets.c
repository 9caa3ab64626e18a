/*
 * Anyone can write the files whose names and contents are judged. The input is a path on the first
 * line, and then the content.
 */
#include <string.h>

#include "engine/base/file.h"
#include "engine/workspace/secrets/secrets.h"
#include "tests/fuzz/fuzz.h"

static bool is_hidden(const char *path, const struct buffer *content)
{
    struct error error;
    OWNED_FD int bundle = fd_from_bytes(NULL, 0, &error);
    OWNED_ENTRIES struct bundle_entries entries = {0};
    struct bundle_entry entry = {"file", FILE_REGULAR, .size = (int64_t)content->size};
    if (!bundle_add(&(struct bundle_writer){bundle, INT64_MAX}, &entry, content->data, &error) ||
        !bundle_list(bundle, &entries, &error))
        abort();
    struct secret_candidate file = {path, FILE_REGULAR, entry.size, NULL, entries.items, bundle};
    return secrets_judge_alone(&(struct workspace_settings){0}, &file) >= ZONE_HIDDEN;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *newline = memchr(data, '\n', size);
    if (!newline || size > 8 << 10)
        return 0;
    size_t length = (size_t)(newline - (const char *)data);
    OWNED_MEMORY char *path = text_slice((const char *)data, length);
    OWNED_BUFFER struct buffer content = {0};
    buffer_add(&content, newline + 1, size - length - 1);
    if (tree_path_is_plain(path))
        is_hidden(path, &content);

    /* A key is found, also as an editor saved it, whatever else the file holds. */
    OWNED_BUFFER struct buffer key = {0};
    buffer_add_text(&key, "\xef\xbb\xbf\r\n-----BEGIN ");
    buffer_add(&key, content.data, content.size);
    buffer_format(&key, "PRIVATE KEY-----\n%064d\n", 0);
    for (const char *const *name = WORDS("deploy", "ca.pem", "a/server.crt"); *name; name++) {
        if (!is_hidden(*name, &key))
            abort();
    }
    return 0;
}
