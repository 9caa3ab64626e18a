#include "engine/adapters/mcp/budget.h"

enum { LONGEST_SEQUENCE = 4 };

/* A control is spelled \u0001. A stray byte becomes three; a real character is a little cheaper. */
static size_t cost_of(unsigned char byte)
{
    if (byte == '\n' || byte == '\t' || byte == '"' || byte == '\\' || byte >= 0x80)
        return 2;
    return byte < ' ' ? 6 : 1;
}

static bool continues_character(char byte)
{
    return (byte & 0xC0) == 0x80;
}

size_t budget_head(const char *data, size_t size, size_t budget)
{
    size_t end = 0;
    while (end < size && cost_of(data[end]) <= budget)
        budget -= cost_of(data[end++]);
    for (int i = 1; i < LONGEST_SEQUENCE && end > 0 && end < size; i++)
        end -= continues_character(data[end]);
    return end;
}

/* Where the last bytes that fit begin. */
static size_t tail_start(const char *data, size_t size, size_t budget)
{
    size_t start = size;
    while (start > 0 && cost_of(data[start - 1]) <= budget)
        budget -= cost_of(data[--start]);
    for (int i = 1; i < LONGEST_SEQUENCE && start < size; i++)
        start += continues_character(data[start]);
    return start;
}

void budget_add_ends(struct buffer *out, const char *data, size_t size, size_t budget)
{
    if (budget_head(data, size, budget) == size) {
        buffer_add(out, data, size);
        return;
    }
    size_t head = budget_head(data, size, budget / 2);
    size_t tail = tail_start(data, size, budget / 2);
    buffer_add(out, data, head);
    buffer_format(out, "\n[%zu bytes left out, from offset %zu]\n", tail - head, head);
    buffer_add(out, data + tail, size - tail);
}

json_t *budget_json(const struct buffer *text, size_t budget)
{
    OWNED_BUFFER struct buffer ends = {0};
    budget_add_ends(&ends, buffer_text(text), text->size, budget);
    return json_text_sized(ends.data, ends.size);
}

bool budget_append(json_t *list, json_t *item, size_t *budget)
{
    size_t cost = json_dumpb(item, NULL, 0, JSON_COMPACT) + 1;
    if (cost > *budget) {
        json_decref(item);
        return false;
    }
    *budget -= cost;
    json_array_append_new(list, item);
    return true;
}
