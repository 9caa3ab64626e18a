/* Whatever a script sends the proxy, an accepted request names one plain host and no other. */
#include <assert.h>
#include <string.h>

#include "engine/sandbox/egress_policy.h"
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
    assert(proxy_head_size(head->data, head->size) == head->size);
    for (const char *at = head->data; (at = strchr(at, '\r')); at++)
        assert(at[1] == '\n');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t head_size = size ? proxy_head_size((const char *)data, size) : 0;
    struct proxy_request request = {0};
    struct error error;
    if (head_size && proxy_request_parse((const char *)data, head_size, &request, &error)) {
        check_target(&request.target);
        if (!request.tunnel)
            check_forward(&request.forward);
    }
    buffer_free(&request.forward);
    return 0;
}
