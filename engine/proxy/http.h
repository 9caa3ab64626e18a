/* As much of HTTP/1 as a proxy needs. All of this is pure. */
#pragma once

#include "engine/model/grant.h"

enum { HTTP_HEAD_LIMIT = 64 * 1024 };

struct http_request {
    struct endpoint target; /* has a port and is no wildcard */
    bool tunnel;            /* CONNECT */
    struct buffer forward;  /* otherwise, the head to send to the target */
};

/* The size of the request's head with its empty line, or 0 if there is more to come. */
size_t http_head_size(const char *data, size_t size);
/* Fills a zeroed request from a whole head. Free request->forward either way. */
bool http_request_parse(const char *head, size_t size, struct http_request *request,
                        struct error *error);

/* The answer to a forwarded request, as it passes. Starts zeroed; free `held`. */
struct http_response {
    struct buffer held; /* a head that is not yet whole */
    bool passed;        /* the final head has gone on */
};

/*
 * Replaces the server's next bytes with the client's, whose head says that the connection closes.
 * An empty `piece` is the end. What is not HTTP, or is over the limit, passes unchanged.
 */
void http_response_amend(struct http_response *response, struct buffer *piece);
