#include "engine/sandbox/init/socket_memory.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "engine/sandbox/kernel.h"

struct query {
    struct nlmsghdr header;
    union {
        struct unix_diag_req local;
        struct inet_diag_req_v2 inet;
    };
};

/* The numbers in one attribute of a socket's description, which starts with `skip` other bytes. */
static const uint32_t *attribute(const struct nlmsghdr *socket, size_t skip, int type)
{
    int left = (int)(socket->nlmsg_len - NLMSG_SPACE(skip));
    const struct rtattr *next = (const void *)((const char *)socket + NLMSG_SPACE(skip));
    for (; RTA_OK(next, left); next = RTA_NEXT(next, left)) {
        if (next->rta_type == type)
            return RTA_DATA(next);
    }
    return NULL;
}

/* What is on its way is charged to the sender, so the receiver tells once the sender is closed. */
static int64_t held_by_local(const struct nlmsghdr *socket)
{
    size_t skip = sizeof(struct unix_diag_msg);
    const uint32_t *memory = attribute(socket, skip, UNIX_DIAG_MEMINFO);
    const uint32_t *peer = attribute(socket, skip, UNIX_DIAG_PEER);
    const uint32_t *unread = attribute(socket, skip, UNIX_DIAG_RQLEN);
    return (memory ? (int64_t)memory[SK_MEMINFO_WMEM_ALLOC] : 0) +
           (peer && !*peer && unread ? *unread : 0);
}

static int64_t held_by_inet(const struct nlmsghdr *socket)
{
    const uint32_t *memory = attribute(socket, sizeof(struct inet_diag_msg), INET_DIAG_SKMEMINFO);
    return memory ? (int64_t)memory[SK_MEMINFO_RMEM_ALLOC] + memory[SK_MEMINFO_WMEM_QUEUED] : 0;
}

static int64_t add_up(struct query query, int64_t (*held_by)(const struct nlmsghdr *),
                      const struct pacer *pacer)
{
    _Alignas(struct nlmsghdr) char answer[32 << 10];
    int64_t total = 0;
    OWNED_FD int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    query.header = (struct nlmsghdr){sizeof query, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP};
    if (kernel < 0 || send(kernel, &query, sizeof query, 0) < 0)
        return 0;
    for (ssize_t size; (size = recv(kernel, answer, sizeof answer, MSG_DONTWAIT)) > 0;) {
        pacer->go_on(pacer->context);
        for (struct nlmsghdr *part = (void *)answer; NLMSG_OK(part, size);
             part = NLMSG_NEXT(part, size)) {
            if (part->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return total;
            total += held_by(part);
        }
    }
    return total;
}

/* Listing these walks a table of the whole host's, so it is done only if the script has any. */
static int64_t inet_memory(const struct pacer *pacer)
{
    static const struct {
        uint8_t family;
        uint8_t protocol;
        const char *count;
        int inits; /* the resolver */
    } kinds[] = {
        {AF_INET, IPPROTO_TCP, "TCP: inuse "},
        {AF_INET, IPPROTO_UDP, "UDP: inuse ", 1},
        {AF_INET6, IPPROTO_TCP, "TCP6: inuse "},
        {AF_INET6, IPPROTO_UDP, "UDP6: inuse "},
    };
    OWNED_MEMORY char *v4 = kernel_read(AT_FDCWD, "/proc/net/sockstat");
    OWNED_MEMORY char *v6 = kernel_read(AT_FDCWD, "/proc/net/sockstat6");
    int64_t total = 0;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct query query = {.inet = {kinds[i].family, kinds[i].protocol,
                                       1 << (INET_DIAG_SKMEMINFO - 1),
                                       .idiag_states = ~(1U << TCP_TIME_WAIT)}};
        if (kernel_number(kinds[i].family == AF_INET ? v4 : v6, kinds[i].count) > kinds[i].inits)
            total += add_up(query, held_by_inet, pacer);
    }
    return total;
}

int64_t socket_memory(const struct pacer *pacer)
{
    struct query query = {
        .local = {AF_UNIX, .udiag_states = ~0U,
                  .udiag_show = UDIAG_SHOW_MEMINFO | UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN}};
    return add_up(query, held_by_local, pacer) + inet_memory(pacer);
}
