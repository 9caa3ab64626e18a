#include "engine/base/message.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "engine/base/file.h"

/* A longer body travels in a file, as one more descriptor, so that sending never waits. */
enum { PACKET_BODY = 16 << 10, BODY_SLOT = MESSAGE_FDS, SLOTS };
enum { KIND_FAILURE = 255 };

struct message_header {
    uint8_t kind;
    uint8_t error_number;
    uint8_t filled[SLOTS];
};

union rights {
    struct cmsghdr align;
    char space[CMSG_SPACE(SLOTS * sizeof(int))];
};

bool message_pair(int sockets[2], struct error *error)
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) == 0 ||
           error_system(error, "cannot make a socket");
}

static void attach(struct msghdr *packet, struct message_header *header, const int slots[SLOTS])
{
    struct cmsghdr *rights = CMSG_FIRSTHDR(packet);
    size_t size = 0;
    for (int slot = 0; slot < SLOTS; slot++) {
        header->filled[slot] = slots[slot] >= 0;
        if (header->filled[slot]) {
            memcpy(CMSG_DATA(rights) + size, &slots[slot], sizeof(int));
            size += sizeof(int);
        }
    }
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(size);
    packet->msg_controllen = size ? CMSG_SPACE(size) : 0;
}

static bool send_bytes(int socket, struct message_header header, const char *body, size_t size,
                       const int *fds, struct error *error)
{
    OWNED_FD int file = size > PACKET_BODY ? fd_from_bytes(body, size, error) : -1;
    if (size > PACKET_BODY && file < 0)
        return false;
    int slots[SLOTS] = {-1, -1, -1, file};
    if (fds)
        memcpy(slots, fds, MESSAGE_FDS * sizeof(int));
    union rights rights = {.space = {0}};
    struct iovec parts[] = {{&header, sizeof header}, {(char *)body, file < 0 ? size : 0}};
    struct msghdr packet = {.msg_iov = parts,
                            .msg_iovlen = COUNT_OF(parts),
                            .msg_control = &rights,
                            .msg_controllen = sizeof rights};
    attach(&packet, &header, slots);
    return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) >= 0 ||
           error_system(error, "cannot reach its process");
}

bool message_send(int socket, int kind, const struct schema *schema, const void *value,
                  const int *fds, struct error *error)
{
    OWNED_BUFFER struct buffer body = {0};
    if (schema) {
        OWNED_JSON json_t *object = schema_to_json(schema, value);
        json_write(&body, object);
    }
    return send_bytes(socket, (struct message_header){kind}, body.data, body.size, fds, error);
}

void message_send_failure(int socket, const struct error *failure)
{
    struct error ignored;
    send_bytes(socket, (struct message_header){KIND_FAILURE, failure->number}, failure->text,
               strlen(failure->text), NULL, &ignored);
}

/* A descriptor that the header does not account for is closed. */
static void detach(struct msghdr *packet, const struct message_header *header,
                   struct message *message, int *file)
{
    struct cmsghdr *rights = CMSG_FIRSTHDR(packet);
    int slot = 0;
    for (size_t at = 0; rights && CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int), slot++) {
        OWNED_FD int fd = -1;
        memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
        while (slot < SLOTS && !header->filled[slot])
            slot++;
        if (slot < SLOTS)
            *(slot == BODY_SLOT ? file : &message->fds[slot]) = take_fd(&fd);
    }
}

/* Only a file in memory has seals to ask for, and reading one cannot block. */
static bool read_body(int file, size_t limit, struct buffer *body, struct error *error)
{
    return fcntl(file, F_GET_SEALS) >= 0 ? fd_read_all(file, limit, body, error)
                                         : error_set(error, "its message is malformed");
}

bool message_receive(int socket, size_t limit, struct message *message, struct error *error)
{
    *message = (struct message){.fds = {-1, -1, -1}};
    struct message_header header = {0};
    union rights rights;
    char body[PACKET_BODY];
    struct iovec parts[] = {{&header, sizeof header}, {body, sizeof body}};
    struct msghdr packet = {.msg_iov = parts,
                            .msg_iovlen = COUNT_OF(parts),
                            .msg_control = &rights,
                            .msg_controllen = sizeof rights};
    OWNED_FD int file = -1;
    ssize_t size;
    /* A peer that left messages unread gives one reset, ahead of what it had still sent. */
    do {
        size = recvmsg(socket, &packet, MSG_CMSG_CLOEXEC);
    } while (size < 0 && (errno == EINTR || errno == ECONNRESET));
    if (size >= 0)
        detach(&packet, &header, message, &file);
    if (size < (ssize_t)sizeof header) {
        error_format(error, "its process ended without a result");
        error->number = EPIPE;
        return false;
    }
    if (packet.msg_flags & MSG_CTRUNC)
        return error_set(error, "too many files are open to hear from its process");
    message->kind = header.kind;
    buffer_add(&message->body, body, (size_t)size - sizeof header);
    if (header.kind != KIND_FAILURE)
        return file < 0 || read_body(file, limit, &message->body, error);
    error_format(error, "%s", buffer_text(&message->body));
    error->number = header.error_number;
    return false;
}

bool message_read(const struct message *message, const struct schema *schema, void *value,
                  struct error *error)
{
    OWNED_JSON json_t *object = json_parse_object(buffer_text(&message->body), message->body.size,
                                                  error);
    return object && schema_from_json(schema, object, value, error);
}

void message_free(struct message *message)
{
    buffer_free(&message->body);
    for (int slot = 0; slot < MESSAGE_FDS; slot++)
        fd_discard(&message->fds[slot]);
}
