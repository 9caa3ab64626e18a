#include "tui/cli/log_search.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <sys/mman.h>

#include "engine/base/u64_map.h"

enum { BLOB_LACKS = 1, BLOB_HAS };

struct search {
    pcre2_code *plain;
    pcre2_code *escaped; /* the same text as JSON spells it, to pass over most records unparsed */
    pcre2_match_data *match;
    struct blobs *blobs;
    struct u64_map searched;
};

static pcre2_code *compile(struct span text)
{
    int cause = 0;
    PCRE2_SIZE at = 0;
    pcre2_code *code = must_exist(pcre2_compile(
        (PCRE2_SPTR)text.data, text.size,
        PCRE2_LITERAL | PCRE2_CASELESS | PCRE2_UTF | PCRE2_MATCH_INVALID_UTF, &cause, &at, NULL));
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    return code;
}

struct search *search_new(const char *text, struct blobs *blobs, struct error *error)
{
    enum { TEXT_LIMIT = 1000 };
    struct span plain = span_of(text);
    if (plain.size > TEXT_LIMIT || !text_is_utf8(plain.data, plain.size)) {
        error_format(error, "the text to look for must be UTF-8, and at most %d bytes", TEXT_LIMIT);
        return NULL;
    }
    OWNED_BUFFER struct buffer quoted = {0};
    OWNED_JSON json_t *string = json_text(text);
    json_write(&quoted, string);
    struct search *search = NEW(struct search);
    *search = (struct search){compile(plain),
                              compile((struct span){quoted.data + 1, quoted.size - 2}),
                              must_exist(pcre2_match_data_create(1, NULL)), blobs};
    return search;
}

void search_free(struct search *search)
{
    if (!search)
        return;
    pcre2_code_free(search->plain);
    pcre2_code_free(search->escaped);
    pcre2_match_data_free(search->match);
    u64_map_free(&search->searched);
    free(search);
}

static bool matches(struct search *search, const pcre2_code *code, const char *data, size_t size)
{
    return pcre2_match(code, (PCRE2_SPTR)data, size, 0, 0, search->match, NULL) >= 0;
}

static bool value_has(struct search *search, json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (value_has(search, json_array_get(value, i)))
            return true;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (!text_ends(json_object_iter_key(at), "base64") &&
            value_has(search, json_object_iter_value(at)))
            return true;
    return json_is_string(value) &&
           matches(search, search->plain, json_string_value(value), json_string_length(value));
}

static bool body_has(struct search *search, const struct record *record)
{
    if (!matches(search, search->escaped, record->body.data, record->body.size))
        return false;
    struct error ignored;
    OWNED_JSON json_t *object = record_json(record, &ignored);
    json_object_del(object, "prev");
    return value_has(search, object);
}

/* Its hash is for `log verify` to check. */
static bool blob_has(struct search *search, struct blob_name *name)
{
    struct error ignored;
    struct content content = {name->hash.hex, name->size};
    OWNED_FD int file = blobs_open_verified(search->blobs, &content, &ignored);
    void *data = file < 0 ? MAP_FAILED : mmap(NULL, name->size, PROT_READ, MAP_PRIVATE, file, 0);
    if (data == MAP_FAILED)
        return false;
    bool found = matches(search, search->plain, data, name->size);
    munmap(data, name->size);
    return found;
}

bool search_finds(struct search *search, const struct record *record)
{
    if (matches(search, search->plain, record->id.data, record->id.size) ||
        body_has(search, record))
        return true;
    struct blob_name name;
    for (struct span rest = record->body; record_next_blob(&rest, &name);) {
        int64_t *known = u64_map_place(&search->searched, text_key(name.hash.hex));
        if (!*known)
            *known = blob_has(search, &name) ? BLOB_HAS : BLOB_LACKS;
        if (*known == BLOB_HAS)
            return true;
    }
    return false;
}
