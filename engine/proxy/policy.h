/* Where the proxy may connect, and what a client asks of it. All of this is pure. */
#pragma once

#include <netinet/in.h>

#include "engine/base/text.h"

enum { HOST_NAME_LIMIT = 253, REQUEST_HEAD_LIMIT = 64 * 1024 };

/* A destination or a grant. Equal hosts are spelled alike, mapped IPv4 addresses as IPv4. */
struct endpoint {
    char host[HOST_NAME_LIMIT + 1]; /* of a wildcard: the suffix, with its dot */
    int port;                       /* 0 if none was given */
    bool wildcard;
    bool literal;
    struct in6_addr address; /* of a literal; IPv4 is mapped */
};

struct endpoints {
    struct endpoint *items;
    size_t count;
};

bool endpoint_parse(const char *text, struct endpoint *endpoint, struct error *error);
/* HOST:PORT, which the caller frees. */
char *endpoint_text(const struct endpoint *endpoint);
bool endpoint_covers(const struct endpoint *grant, const struct endpoint *asked);
bool endpoints_cover(const struct endpoints *grants, const struct endpoint *asked);

/* "loopback", "private" and so on; NULL for an ordinary address on the internet. */
const char *address_class(const struct in6_addr *address);

struct proxy_request {
    struct endpoint target; /* has a port and is no wildcard */
    bool tunnel;            /* CONNECT */
    struct buffer forward;  /* otherwise, the head to send to the target */
};

/* The size of the request's head with its empty line, or 0 if there is more to come. */
size_t proxy_head_size(const char *data, size_t size);
/* Fills a zeroed request from a whole head. Free request->forward either way. */
bool proxy_request_parse(const char *head, size_t size, struct proxy_request *request,
                         struct error *error);

/* The answer to a forwarded request, as it passes. Starts zeroed; free `held`. */
struct proxy_response {
    struct buffer held; /* a head that is not yet whole */
    bool passed;        /* the final head has gone on */
};

/*
 * Replaces the server's next bytes with the client's, whose head says that the connection closes.
 * An empty `piece` is the end. What is not HTTP, or is over the limit, passes unchanged.
 */
void proxy_response_amend(struct proxy_response *response, struct buffer *piece);
