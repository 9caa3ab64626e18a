#include "engine/proxy/http.h"

#include <string.h>
#include <strings.h>

#define TOKEN "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~"
#define SCHEME "http://"

/* Meant for the proxy, or written anew. */
static const char *const dropped_headers[] = {
    "Host:", "Connection:", "Keep-Alive:", "Proxy-Connection:", "Proxy-Authorization:",
};

size_t http_head_size(const char *data, size_t size)
{
    const char *end = data + size;
    for (const char *at = data; (at = memchr(at, '\n', (size_t)(end - at)));) {
        at++;
        if (at < end && *at == '\r')
            at++;
        if (at < end && *at == '\n')
            return (size_t)(at + 1 - data);
    }
    return 0;
}

/* The next line without its ending, or NULL if it holds a control character. */
static char *next_line(char **rest)
{
    char *line = strsep(rest, "\n");
    if (line && text_ends(line, "\r"))
        line[strlen(line) - 1] = '\0';
    for (const char *at = line; at && *at; at++)
        if (((unsigned char)*at < ' ' && *at != '\t') || *at == '\x7f')
            return NULL;
    return line;
}

static bool parse_target(const char *authority, int usual_port, struct endpoint *target,
                         struct error *error)
{
    if (!endpoint_parse(authority, target, error))
        return false;
    target->port = target->port ?: usual_port;
    if (target->wildcard || !target->port)
        return error_set(error, "expected one host and its port");
    return true;
}

/* Both ends are told to close, so that the client's next request is checked and routed afresh. */
static bool forward_headers(char *rest, struct buffer *out, struct error *error)
{
    for (const char *line; (line = next_line(&rest));) {
        if (!*line) {
            buffer_add_text(out, "Connection: close\r\n\r\n");
            return true;
        }
        size_t name_size = strspn(line, TOKEN);
        if (name_size == 0 || line[name_size] != ':')
            break;
        bool dropped = false;
        for (size_t i = 0; i < COUNT_OF(dropped_headers); i++)
            dropped |= strncasecmp(line, dropped_headers[i], name_size + 1) == 0;
        if (!dropped)
            buffer_format(out, "%s\r\n", line);
    }
    return error_set(error, "a header is malformed");
}

struct request_line {
    const char *method;
    const char *target;
    const char *version;
};

static bool split_request_line(char *line, struct request_line *parts)
{
    if (!line)
        return false;
    parts->method = strsep(&line, " ");
    parts->target = strsep(&line, " ");
    parts->version = line;
    return (text_equal(line, "HTTP/1.1") || text_equal(line, "HTTP/1.0")) && *parts->method &&
           !parts->method[strspn(parts->method, TOKEN)] && !strchr(parts->target, '\t');
}

static bool forward(const struct request_line *line, char *headers, struct http_request *request,
                    struct error *error)
{
    if (strncasecmp(line->target, SCHEME, strlen(SCHEME)) != 0)
        return error_set(error, "expected CONNECT, or a URL that starts with " SCHEME);
    const char *start = line->target + strlen(SCHEME);
    OWNED_MEMORY char *authority = text_slice(start, strcspn(start, "/?#"));
    const char *path = start + strlen(authority);
    if (!parse_target(authority, 80, &request->target, error))
        return false;
    buffer_format(&request->forward, "%s %s%s %s\r\nHost: %s\r\n", line->method,
                  *path == '/' ? "" : "/", path, line->version, authority);
    return forward_headers(headers, &request->forward, error);
}

bool http_request_parse(const char *head, size_t size, struct http_request *request,
                        struct error *error)
{
    OWNED_MEMORY char *copy = text_slice(head, size);
    char *rest = copy;
    struct request_line line;
    if (memchr(head, '\0', size) || !split_request_line(next_line(&rest), &line))
        return error_set(error, "this is not an HTTP/1 request");
    request->tunnel = text_equal(line.method, "CONNECT");
    return request->tunnel ? parse_target(line.target, 0, &request->target, error)
                           : forward(&line, rest, request, error);
}

static bool is_interim(const char *head)
{
    return text_starts(head, "HTTP/1.1 1") || text_starts(head, "HTTP/1.0 1");
}

static bool rewrite_head(const char *head, size_t size, struct buffer *out)
{
    OWNED_MEMORY char *copy = text_slice(head, size);
    OWNED_BUFFER struct buffer rewritten = {0};
    char *rest = copy;
    const char *status = next_line(&rest);
    struct error ignored;
    if (!status || !text_starts(status, "HTTP/1.") || memchr(head, '\0', size))
        return false;
    buffer_format(&rewritten, "%s\r\n", status);
    if (!forward_headers(rest, &rewritten, &ignored))
        return false;
    buffer_add(out, rewritten.data, rewritten.size);
    return true;
}

void http_response_amend(struct http_response *response, struct buffer *piece)
{
    struct buffer *held = &response->held;
    if (response->passed)
        return;
    bool last = piece->size == 0;
    buffer_add(held, buffer_text(piece), piece->size);
    buffer_resize(piece, 0);
    size_t at = 0;
    for (size_t size; !response->passed; at += size) {
        const char *head = buffer_text(held) + at;
        if (!(size = http_head_size(head, held->size - at)))
            break;
        response->passed = !is_interim(head);
        if (!response->passed || !rewrite_head(head, size, piece))
            buffer_add(piece, head, size);
    }
    buffer_drop_front(held, at);
    response->passed |= last || held->size > HTTP_HEAD_LIMIT;
    if (response->passed) {
        buffer_add(piece, buffer_text(held), held->size);
        buffer_free(held);
    }
}
