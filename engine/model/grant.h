/* Grants of hosts: how they are written, and what each allows. All of this is pure. */
#pragma once

#include <netinet/in.h>

#include "engine/base/text.h"

enum { HOST_NAME_LIMIT = 253 };

/* Is it NAME, *.SUFFIX, an IPv4 address or [an IPv6 address], with or without :PORT? */
bool grant_check(const char *grant, struct error *error);
/* Does `grant` allow everything that `asked`, also a grant, does? */
bool grant_covers(const char *grant, const char *asked);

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
/* Leaves out what is malformed. The caller frees the items. */
struct endpoints endpoints_parse(const struct strings *texts);
/* HOST:PORT, which the caller frees. */
char *endpoint_text(const struct endpoint *endpoint);
bool endpoints_cover(const struct endpoints *grants, const struct endpoint *asked);

/* "loopback", "private" and so on; NULL for an ordinary address on the internet. */
const char *address_class(const struct in6_addr *address);
