/* An edit that works leaves a file in which the same edit works again and changes nothing. */
#include "engine/adapters/setup/config_edit.h"
#include "tests/fuzz/fuzz.h"

static bool edit(struct buffer *text, int kind, json_t *value)
{
    struct error error;
    return kind <= JSON_EDIT_ITEM
               ? json_edit(text, &(struct json_edit){kind, WORDS("a", "b"), value}, &error)
               : toml_edit(text, &(struct toml_edit){"a.b", "k", value, kind % 2}, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED_MEMORY char *before = text_slice((const char *)data, size);
    OWNED_JSON json_t *value = json_string("v");
    for (int kind = 0; kind <= JSON_EDIT_ITEM + 2; kind++) {
        OWNED_BUFFER struct buffer text = {0};
        buffer_add_text(&text, before);
        if (!edit(&text, kind, value))
            continue;
        OWNED_MEMORY char *once = text_copy(text.data);
        if (!edit(&text, kind, value) || !text_equal(once, text.data))
            abort();
    }
    return 0;
}
