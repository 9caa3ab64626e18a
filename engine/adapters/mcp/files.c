#include "engine/adapters/mcp/files.h"

#include <string.h>
#include <sys/param.h>

#include "engine/adapters/mcp/budget.h"
#include "engine/base/bundle/bundle.h"

/* Base64 takes a model about twice the tokens that text of its length does. */
enum { BASE64_COST = 3 };

static bool is_text(const char *data, size_t size)
{
    return !memchr(data, '\0', size) && text_is_utf8(data, size);
}

/* Sets as much of the bytes as fits, and returns how many that is. */
static size_t set_content(json_t *file, const char *data, size_t size, size_t budget)
{
    size_t fitting = budget_head(data, size, budget);
    if (is_text(data, fitting)) {
        json_object_set_new(file, "content", json_stringn_nocheck(data, fitting));
        return fitting;
    }
    fitting = MIN(size, budget / BASE64_COST);
    OWNED_BUFFER struct buffer encoded = {0};
    text_add_base64(&encoded, data, fitting);
    json_object_set_new(file, "content_base64", json_string(buffer_text(&encoded)));
    return fitting;
}

static json_t *describe(const struct bundle_entry *entry)
{
    json_t *file = json_pack("{so}", "path", json_text(entry->path));
    if (entry->type == FILE_SYMLINK)
        json_object_set_new(file, "link_to", json_text(entry->target));
    else
        json_object_set_new(file, "size", json_integer(entry->size));
    return file;
}

/* Spends from the budget if the whole file fits. */
static bool add_content(json_t *file, int bundle, const struct bundle_entry *entry, size_t *budget,
                        struct error *error)
{
    OWNED_BUFFER struct buffer bytes = {0};
    if (entry->size > (int64_t)*budget)
        return true;
    if (!bundle_read(bundle, entry, *budget, &bytes, error))
        return false;
    OWNED_JSON json_t *content = json_object();
    if (set_content(content, buffer_text(&bytes), bytes.size, *budget) == bytes.size) {
        size_t cost = MAX(json_dumpb(content, NULL, 0, JSON_COMPACT),
                          json_object_get(content, "content") ? 0 : bytes.size * BASE64_COST);
        *budget -= MIN(*budget, cost);
        json_object_update(file, content);
    }
    return true;
}

bool mcp_add_files(json_t *report, int bundle, size_t budget, struct strings *sentences,
                   struct error *error)
{
    OWNED_ENTRIES struct bundle_entries entries = {0};
    if (!bundle_list(bundle, &entries, error))
        return false;
    json_t *files = json_array();
    json_object_set_new(report, "files", files);
    size_t names_budget = budget / 4;
    size_t incomplete = 0;
    list_each (entry, &entries) {
        if (entry->type != FILE_REGULAR && entry->type != FILE_SYMLINK)
            continue;
        OWNED_JSON json_t *file = describe(entry);
        bool is_listed = budget_append(files, json_incref(file), &names_budget);
        if (is_listed && entry->type == FILE_REGULAR &&
            !add_content(file, bundle, entry, &budget, error))
            return false;
        incomplete += !is_listed || (entry->type == FILE_REGULAR && json_object_size(file) == 2);
    }
    if (incomplete > 0)
        strings_add_owned(sentences, text_format("%zu of the kept files did not fit here. To read "
                                                 "one, call wait_for_result with `file`.",
                                                 incomplete));
    return true;
}

/* `data` is what stands at `offset`, up to the end or at least more than the budget. */
static json_t *new_part(const char *data, size_t size, int64_t offset, int64_t total, size_t budget)
{
    json_t *part = json_pack("{sI sI}", "size", (json_int_t)total, "offset", (json_int_t)offset);
    int64_t next = offset + (int64_t)set_content(part, data, size, budget);
    if (next < total)
        json_object_set_new(part, "next_offset", json_integer(next));
    return part;
}

json_t *mcp_bytes_part(const struct buffer *bytes, int64_t offset, size_t budget)
{
    offset = MIN(offset, (int64_t)bytes->size);
    return new_part(buffer_text(bytes) + offset, bytes->size - offset, offset, (int64_t)bytes->size,
                    budget);
}

static const struct bundle_entry *find_file(const struct bundle_entries *entries, const char *path)
{
    const struct bundle_entry *found = NULL;
    list_each (entry, entries)
        if (entry->type == FILE_REGULAR && text_equal(entry->path, path))
            found = entry;
    return found;
}

json_t *mcp_file_part(int bundle, const char *path, int64_t offset, size_t budget,
                      struct error *error)
{
    OWNED_ENTRIES struct bundle_entries entries = {0};
    if (bundle >= 0 && !bundle_list(bundle, &entries, error))
        return NULL;
    const struct bundle_entry *entry = find_file(&entries, path);
    if (!entry) {
        error_format(error,
                     "\"%.200s\" is not among the files that this run returned (with a workspace, "
                     "kept files are in the workspace instead)",
                     path);
        return NULL;
    }
    offset = MIN(offset, entry->size);
    OWNED_BUFFER struct buffer bytes = {0};
    if (!bundle_read_part(bundle, entry, offset, budget + 1, &bytes, error))
        return NULL;
    json_t *part = new_part(buffer_text(&bytes), bytes.size, offset, entry->size, budget);
    json_object_set_new(part, "path", json_text(path));
    return part;
}
