/* Whatever a script asks the name server, a reply repeats the question and gives no address. */
#include <arpa/nameser.h>
#include <assert.h>
#include <string.h>
#include <sys/socket.h>

#include "engine/sandbox/init/observe/dns_stub.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int pair[2];
    assert(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, pair) == 0);
    OWNED_FD int asker = pair[0];
    OWNED_FD int server = pair[1];
    if (send(asker, data, size, 0) < 0)
        return 0;
    OWNED_MEMORY char *name = dns_stub_answer(server);
    union {
        HEADER header;
        uint8_t bytes[2 * NS_PACKETSZ];
    } reply;
    ssize_t got = recv(asker, &reply, sizeof reply, 0);
    if (got < 0) {
        assert(!name);
        return 0;
    }
    assert(got > NS_HFIXEDSZ + NS_QFIXEDSZ && got <= NS_PACKETSZ && (size_t)got <= size);
    assert(reply.header.qr && reply.header.rcode == ns_r_nxdomain && !reply.header.ancount);
    assert(!memcmp(&reply, data, NS_INT16SZ));
    assert(!memcmp(reply.bytes + NS_HFIXEDSZ, data + NS_HFIXEDSZ, (size_t)got - NS_HFIXEDSZ));
    assert(!name || strlen(name) < (size_t)got - NS_HFIXEDSZ);
    return 0;
}
