#include "engine/sandbox/message.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "engine/base/file.h"

const struct schema setup_schema = SCHEMA(setup,
    FIELD(setup, plan, FIELD_OBJECT, .schema = &sandbox_plan_schema),
    FIELD(setup, shortcuts, FIELD_LIST, .schema = &shortcut_schema),
    FIELD(setup, home, FIELD_STRING));

const struct schema request_schema = SCHEMA(request,
    FIELD(request, limits, FIELD_INLINE, .schema = &limits_schema),
    FIELD(request, unsealed, FIELD_BOOL),
    FIELD(request, stamp, FIELD_NUMBER),
    FIELD(request, serial, FIELD_NUMBER));

const struct schema launch_schema = SCHEMA(launch,
    FIELD(launch, argv, FIELD_STRINGS),
    FIELD(launch, environment, FIELD_STRINGS),
    FIELD(launch, start, FIELD_STRING));

const struct schema order_schema = SCHEMA(order,
    FIELD(order, job, FIELD_OBJECT, .schema = &job_schema),
    FIELD(order, launch, FIELD_OBJECT, .schema = &launch_schema));

const struct schema place_schema = SCHEMA(place,
    FIELD(place, kind, FIELD_CHOICE, .choices = place_kind_names),
    FIELD(place, path, FIELD_STRING),
    FIELD(place, source, FIELD_STRING));

const struct schema facts_schema = SCHEMA(facts,
    FIELD(facts, other_uid, FIELD_BOOL),
    FIELD(facts, cgroup, FIELD_BOOL),
    FIELD(facts, overlay, FIELD_BOOL),
    FIELD(facts, upper_in_memory, FIELD_BOOL),
    FIELD(facts, idmap, FIELD_BOOL),
    FIELD(facts, shield, FIELD_BOOL),
    FIELD(facts, listener, FIELD_BOOL),
    FIELD(facts, places, FIELD_LIST, .schema = &place_schema));

/* A longer body travels in a file, as one more descriptor, so that sending never waits. */
enum { PACKET_BODY = 16 << 10, BODY_SLOT = MESSAGE_FDS, SLOTS };

struct header {
    uint8_t kind;
    bool filled[SLOTS];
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

static void attach(struct msghdr *packet, struct header *header, const int slots[SLOTS])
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

static bool send_bytes(int socket, enum message_kind kind, const char *body, size_t size,
                       const int *fds, struct error *error)
{
    OWNED_FD int file = size > PACKET_BODY ? fd_from_bytes(body, size, error) : -1;
    if (size > PACKET_BODY && file < 0)
        return false;
    int slots[SLOTS] = {-1, -1, -1, file};
    if (fds)
        memcpy(slots, fds, MESSAGE_FDS * sizeof(int));
    struct header header = {.kind = kind};
    union rights rights = {.space = {0}};
    struct iovec parts[] = {{&header, sizeof header}, {(char *)body, file < 0 ? size : 0}};
    struct msghdr packet = {.msg_iov = parts,
                            .msg_iovlen = COUNT_OF(parts),
                            .msg_control = &rights,
                            .msg_controllen = sizeof rights};
    attach(&packet, &header, slots);
    return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) >= 0 ||
           error_system(error, "cannot reach the sandbox");
}

bool message_send(int socket, enum message_kind kind, const struct schema *schema,
                  const void *value, const int *fds, struct error *error)
{
    OWNED_BUFFER struct buffer body = {0};
    if (schema) {
        OWNED_JSON json_t *object = schema_to_json(schema, value);
        json_write(&body, object);
    }
    return send_bytes(socket, kind, body.data, body.size, fds, error);
}

void message_send_failure(int socket, const struct error *failure)
{
    struct error ignored;
    send_bytes(socket, MESSAGE_FAILED, failure->text, strlen(failure->text), NULL, &ignored);
}

static void detach(struct msghdr *packet, const struct header *header, struct message *message,
                   int *file)
{
    struct cmsghdr *rights = CMSG_FIRSTHDR(packet);
    size_t size = 0;
    for (int slot = 0; slot < SLOTS; slot++) {
        if (header->filled[slot] && rights && CMSG_LEN(size) < rights->cmsg_len) {
            memcpy(slot == BODY_SLOT ? file : &message->fds[slot], CMSG_DATA(rights) + size,
                   sizeof(int));
            size += sizeof(int);
        }
    }
}

bool message_receive(int socket, struct message *message, struct error *error)
{
    *message = (struct message){.fds = {-1, -1, -1}};
    struct header header;
    union rights rights;
    char body[PACKET_BODY];
    struct iovec parts[] = {{&header, sizeof header}, {body, sizeof body}};
    struct msghdr packet = {.msg_iov = parts,
                            .msg_iovlen = COUNT_OF(parts),
                            .msg_control = &rights,
                            .msg_controllen = sizeof rights};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_CMSG_CLOEXEC));
    if (size < (ssize_t)sizeof header) {
        error_format(error, "the sandbox ended without a result");
        error->number = EPIPE;
        return false;
    }
    OWNED_FD int file = -1;
    detach(&packet, &header, message, &file);
    if (packet.msg_flags & MSG_CTRUNC)
        return error_set(error, "too many files are open to hear from the sandbox");
    message->kind = header.kind;
    buffer_add(&message->body, body, (size_t)size - sizeof header);
    if (message->kind == MESSAGE_FAILED)
        return error_set(error, "%s", buffer_text(&message->body));
    return file < 0 || fd_read_all(file, SIZE_MAX, &message->body, error);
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
        fd_close(&message->fds[slot]);
}
