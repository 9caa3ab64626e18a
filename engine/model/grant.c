#include "engine/model/grant.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"

enum { LABEL_LIMIT = 63, PORT_LIMIT = 65535, IPV4_OFFSET = 12 };

/* From IANA's registries of special-purpose addresses. The first range that matches decides. */
static const struct {
    const char *start;
    int bits;
    const char *class;
} ranges[] = {
    {"0.0.0.0", 8, "unspecified"},
    {"10.0.0.0", 8, "private"},
    {"100.64.0.0", 10, "private"},
    {"127.0.0.0", 8, "loopback"},
    {"168.63.129.16", 32, "private"}, /* Azure's host services, in public space */
    {"169.254.0.0", 16, "link-local"},
    {"172.16.0.0", 12, "private"},
    {"192.0.0.0", 24, "reserved"},
    {"192.0.2.0", 24, "reserved"},
    {"192.88.99.0", 24, "reserved"},
    {"192.168.0.0", 16, "private"},
    {"198.18.0.0", 15, "reserved"},
    {"198.51.100.0", 24, "reserved"},
    {"203.0.113.0", 24, "reserved"},
    {"224.0.0.0", 4, "multicast"},
    {"240.0.0.0", 4, "reserved"},
    {"0.0.0.0", 0, NULL},
    {"::", 128, "unspecified"},
    {"::1", 128, "loopback"},
    {"2001::", 23, "reserved"},
    {"2001:db8::", 32, "reserved"},
    {"2002::", 16, "reserved"},
    {"3fff::", 20, "reserved"},
    {"2000::", 3, NULL},
    {"fc00::", 7, "private"},
    {"fe80::", 10, "link-local"},
    {"ff00::", 8, "multicast"},
};

static bool address_parse(const char *text, struct in6_addr *address)
{
    inet_pton(AF_INET6, "::ffff:0.0.0.0", address);
    return strchr(text, ':') ? inet_pton(AF_INET6, text, address) == 1
                             : inet_pton(AF_INET, text, address->s6_addr + IPV4_OFFSET) == 1;
}

static bool in_range(const struct in6_addr *address, const char *start, int bits)
{
    struct in6_addr first;
    address_parse(start, &first);
    int fixed = strchr(start, ':') ? bits : bits + IPV4_OFFSET * 8;
    for (int bit = 0; bit < fixed; bit++)
        if ((address->s6_addr[bit / 8] ^ first.s6_addr[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

const char *address_class(const struct in6_addr *address)
{
    struct in6_addr reached = *address;
    /* NAT64 leads to the IPv4 address in its last bits. */
    if (in_range(address, "64:ff9b::", 96)) {
        address_parse("0.0.0.0", &reached);
        memcpy(reached.s6_addr + IPV4_OFFSET, address->s6_addr + IPV4_OFFSET, 4);
    }
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (in_range(&reached, ranges[i].start, ranges[i].bits))
            return ranges[i].class;
    return "reserved";
}

static bool set_address(const char *text, struct endpoint *endpoint)
{
    if (!address_parse(text, &endpoint->address))
        return false;
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(&endpoint->address);
    inet_ntop(ipv4 ? AF_INET : AF_INET6, endpoint->address.s6_addr + (ipv4 ? IPV4_OFFSET : 0),
              endpoint->host, sizeof(endpoint->host));
    endpoint->literal = true;
    return true;
}

/* The last label starts with a letter: resolvers read "127.1" and "0x7f000001" as addresses. */
static bool is_name(const char *name)
{
    for (;;) {
        size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz-_" DIGITS);
        if (size == 0 || size > LABEL_LIMIT)
            return false;
        if (name[size] != '.')
            return !name[size] && islower((unsigned char)name[0]);
        name += size + 1;
    }
}

static bool set_name(char *name, struct endpoint *endpoint)
{
    for (char *at = name; *at; at++)
        *at = (char)(*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);
    if (text_ends(name, "."))
        name[strlen(name) - 1] = '\0';
    endpoint->wildcard = text_starts(name, "*.");
    if (strlen(name) > HOST_NAME_LIMIT || !is_name(endpoint->wildcard ? name + 2 : name))
        return false;
    snprintf(endpoint->host, sizeof(endpoint->host), "%s", endpoint->wildcard ? name + 1 : name);
    return true;
}

static bool set_host(char *host, struct endpoint *endpoint)
{
    if (host[0] != '[' || !text_ends(host, "]"))
        return set_address(host, endpoint) || set_name(host, endpoint);
    host[strlen(host) - 1] = '\0';
    return strchr(host, ':') && set_address(host + 1, endpoint);
}

static bool set_port(const char *text, struct endpoint *endpoint)
{
    long port = text[strspn(text, DIGITS)] ? 0 : strtol(text, NULL, 10);
    endpoint->port = port <= PORT_LIMIT ? (int)port : 0;
    return endpoint->port != 0;
}

bool endpoint_parse(const char *text, struct endpoint *endpoint, struct error *error)
{
    *endpoint = (struct endpoint){0};
    OWNED_MEMORY char *host = text_copy(text);
    char *colon = strrchr(host, ':');
    if (strchr(text, '/'))
        return error_set(error, "\"%.200s\" is not a host: leave out the scheme and the path",
                         text);
    if (colon && (colon == strchr(host, ':') || colon[-1] == ']')) {
        *colon = '\0';
        if (!set_port(colon + 1, endpoint))
            return error_set(error, "the port in \"%.200s\" is not from 1 to 65535", text);
    }
    if (!set_host(host, endpoint))
        return error_set(error,
                         "\"%.200s\" is not a host: expected an ASCII name, *.SUFFIX or an "
                         "address, with or without :PORT",
                         text);
    return true;
}

struct endpoints endpoints_parse(const struct strings *texts)
{
    struct endpoints parsed = {0};
    list_each (text, texts) {
        struct endpoint endpoint;
        struct error ignored;
        if (endpoint_parse(*text, &endpoint, &ignored))
            *list_add(&parsed) = endpoint;
    }
    return parsed;
}

char *endpoint_text(const struct endpoint *endpoint)
{
    return text_format(strchr(endpoint->host, ':') ? "[%s]:%d" : "%s:%d", endpoint->host,
                       endpoint->port);
}

static bool endpoint_covers(const struct endpoint *grant, const struct endpoint *asked)
{
    bool usual_port = asked->port == 80 || asked->port == 443;
    if (grant->port != asked->port && (grant->port || !usual_port))
        return false;
    if (grant->wildcard)
        return !asked->literal && text_ends(asked->host, grant->host);
    return text_equal(grant->host, asked->host);
}

bool endpoints_cover(const struct endpoints *grants, const struct endpoint *asked)
{
    list_each (grant, grants)
        if (endpoint_covers(grant, asked))
            return true;
    return false;
}

bool grant_check(const char *grant, struct error *error)
{
    struct endpoint endpoint;
    return endpoint_parse(grant, &endpoint, error);
}

bool grant_covers(const char *grant, const char *asked)
{
    struct endpoint wide;
    struct endpoint narrow;
    struct error ignored;
    return endpoint_parse(grant, &wide, &ignored) && endpoint_parse(asked, &narrow, &ignored) &&
           endpoint_covers(&wide, &narrow);
}
