/* Whatever a script sends the proxy, an accepted request names one plain host and no other. */
#include <assert.h>
#include <string.h>

#include "engine/proxy/http.h"
#include "tests/fuzz/fuzz.h"

static void check_target(const struct endpoint *target)
{
    OWNED_MEMORY char *text = endpoint_text(target);
    struct endpoint again;
    struct error error;
    assert(!target->wildcard && target->port > 0);
    assert(!text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-_.:[]")]);
    assert(endpoint_parse(text, &again, &error));
    assert(text_equal(again.host, target->host) && again.port == target->port);
    assert(again.literal == target->literal);
}

static void check_forward(const struct buffer *head)
{
    const char *host = strcasestr(head->data, "\nHost:");
    assert(host == strchr(head->data, '\n') && !strcasestr(host + 1, "\nHost:"));
    assert(http_head_size(head->data, head->size) == head->size);
    for (const char *at = head->data; (at = strchr(at, '\r')); at++)
        assert(at[1] == '\n');
}

/* The bytes as a server's answer, in pieces of this size. */
static struct buffer amended(const uint8_t *data, size_t size, size_t piece_size)
{
    struct http_response response = {0};
    struct buffer whole = {0};
    for (size_t at = 0, taken = 1; taken > 0; at += taken) {
        OWNED_BUFFER struct buffer piece = {0};
        taken = size - at < piece_size ? size - at : piece_size;
        buffer_add(&piece, data + at, taken);
        http_response_amend(&response, &piece);
        buffer_add(&whole, piece.data, piece.size);
    }
    buffer_free(&response.held);
    return whole;
}

static void check_response(const uint8_t *data, size_t size)
{
    OWNED_BUFFER struct buffer at_once = amended(data, size, size);
    OWNED_BUFFER struct buffer in_pieces = amended(data, size, 7);
    assert(at_once.size == in_pieces.size && !memcmp(at_once.data, in_pieces.data, at_once.size));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t head_size = size ? http_head_size((const char *)data, size) : 0;
    struct http_request request = {0};
    struct error error;
    if (head_size && http_request_parse((const char *)data, head_size, &request, &error)) {
        check_target(&request.target);
        if (!request.tunnel)
            check_forward(&request.forward);
    }
    buffer_free(&request.forward);
    check_response(data, size);
    return 0;
}
