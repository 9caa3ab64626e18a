#include "engine/sandbox/init/observe/dns_stub.h"

#include <arpa/nameser.h>
#include <netinet/in.h>
#include <sys/socket.h>

/* Returns where the question ends, or 0 if it is malformed. */
static size_t read_question(const unsigned char *packet, size_t size, struct buffer *name,
                            unsigned *type)
{
    size_t at = NS_HFIXEDSZ;
    for (; at < size && packet[at] != 0; at += packet[at] + 1) {
        if (packet[at] > NS_MAXLABEL || at + packet[at] >= size)
            return 0;
        if (name->size > 0)
            buffer_add_byte(name, '.');
        buffer_add(name, packet + at + 1, packet[at]);
    }
    if (at + 1 + NS_QFIXEDSZ > size)
        return 0;
    *type = packet[at + 1] << 8 | packet[at + 2];
    return at + 1 + NS_QFIXEDSZ;
}

char *dns_stub_answer(int socket)
{
    union {
        HEADER header;
        unsigned char bytes[NS_PACKETSZ];
    } packet;
    struct sockaddr_in asker;
    socklen_t asker_size = sizeof asker;
    OWNED_BUFFER struct buffer name = {0};
    unsigned type = 0;
    ssize_t size = recvfrom(socket, &packet, sizeof packet, MSG_DONTWAIT, (struct sockaddr *)&asker,
                            &asker_size);
    size_t end = size > 0 ? read_question(packet.bytes, (size_t)size, &name, &type) : 0;
    if (end == 0 || packet.header.qr)
        return NULL;
    packet.header = (HEADER){.id = packet.header.id,
                             .qr = 1,
                             .rd = 1,
                             .ra = 1,
                             .rcode = ns_r_nxdomain,
                             .qdcount = htons(1)};
    sendto(socket, &packet, end, MSG_DONTWAIT, (struct sockaddr *)&asker, asker_size);
    /* A lookup asks for both kinds of address, and counts once. */
    return type == ns_t_aaaa || type == ns_t_ptr ? NULL : buffer_take(&name);
}
