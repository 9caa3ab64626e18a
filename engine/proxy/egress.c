#include "engine/proxy/egress.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "engine/base/file.h"
#include "engine/proxy/dial.h"
#include "engine/proxy/http.h"
#include "engine/proxy/relay.h"

enum {
    CONNECTION_LIMIT = 64, /* at a time; more wait their turn */
    NOTE_LIMIT = 5,
    RETRY_MS = 100,
    READ_SIZE = 16 * 1024,
};

/* It reads a request, has its target dialled, and then relays: to the target, or a refusal. */
struct connection {
    LIST_ENTRY(connection) link;
    struct egress *egress;
    struct watch *reading;
    struct buffer received;
    struct relay relay;
    struct http_response response;
    char *target; /* once it is known */
    bool tunnel;
    bool allowed;
};

struct egress {
    struct loop *loop;
    int listener;
    struct watch *accepting;
    struct timer *retry;
    struct dialer *dialer;
    LIST_HEAD(, connection) connections;
    size_t connection_count;
    struct run_report *report;
    struct strings notes;
};

static void record(const struct connection *connection)
{
    struct observation *seen = run_report_observe(connection->egress->report, OBSERVED_CONNECT,
                                                  connection->target, connection->allowed);
    if (!seen)
        return;
    seen->bytes_sent += connection->relay.server.bytes_written;
    seen->bytes_received += connection->relay.server.bytes_read;
}

static void resume_accepting(void *context)
{
    struct egress *egress = context;
    watch_change(egress->accepting, POLLIN);
}

static void connection_end(void *context)
{
    struct connection *connection = context;
    if (connection->target)
        record(connection);
    LIST_REMOVE(connection, link);
    connection->egress->connection_count--;
    resume_accepting(connection->egress);
    watch_free(connection->reading);
    relay_close(&connection->relay);
    buffer_free(&connection->received);
    buffer_free(&connection->response.held);
    free(connection->target);
    free(connection);
}

static void refuse(struct connection *connection, const char *status, const char *why)
{
    struct strings *notes = &connection->egress->notes;
    OWNED_MEMORY char *note = text_format("no connection to %s: %s", connection->target, why);
    if (notes->count < NOTE_LIMIT && !strings_contain(notes, note))
        strings_add(notes, note);
    OWNED_MEMORY char *body = text_format("signoff: %s\n", note);
    buffer_format(&connection->relay.client.outgoing,
                  "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                  "Connection: close\r\n\r\n%s",
                  status, strlen(body), body);
    relay_start(&connection->relay);
}

static void amend_response(void *context, struct buffer *piece)
{
    struct connection *connection = context;
    http_response_amend(&connection->response, piece);
}

static void on_dialled(void *context, enum dial_result result, int socket, const char *why)
{
    struct connection *connection = context;
    connection->allowed = result != DIAL_REFUSED;
    if (result != DIAL_CONNECTED) {
        refuse(connection, connection->allowed ? "502 Bad Gateway" : "403 Forbidden", why);
        return;
    }
    if (connection->tunnel)
        buffer_add_text(&connection->relay.client.outgoing, "HTTP/1.1 200 Connected\r\n\r\n");
    else
        connection->relay.server.amend = amend_response;
    connection->relay.server.fd = socket;
    relay_start(&connection->relay);
}

static bool dial(struct connection *connection, size_t head_size, struct error *error)
{
    const struct buffer *received = &connection->received;
    if (head_size == 0 || head_size > HTTP_HEAD_LIMIT)
        return error_set(error, "the request's head is over %s", size_label(HTTP_HEAD_LIMIT).text);
    struct http_request request = {0};
    bool valid = http_request_parse(received->data, head_size, &request, error);
    struct buffer *outgoing = &connection->relay.server.outgoing;
    *outgoing = take(request.forward);
    if (!valid)
        return false;
    buffer_add(outgoing, received->data + head_size, received->size - head_size);
    connection->target = endpoint_text(&request.target);
    connection->tunnel = request.tunnel;
    connection->allowed = dialer_call(connection->egress->dialer, &request.target, on_dialled,
                                      connection);
    return true;
}

static void on_request(void *context, UNUSED int events)
{
    struct connection *connection = context;
    struct buffer *received = &connection->received;
    ssize_t got = read(connection->relay.client.fd, buffer_reserve(received, READ_SIZE), READ_SIZE);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            connection_end(connection);
        return;
    }
    buffer_resize(received, received->size + (size_t)got);
    size_t head_size = http_head_size(received->data, received->size);
    if (head_size == 0 && received->size <= HTTP_HEAD_LIMIT)
        return;
    watch_free(take(connection->reading));
    struct error error;
    if (!dial(connection, head_size, &error)) {
        connection->target = text_copy("an unnamed host");
        refuse(connection, "400 Bad Request", error.text);
    }
}

static void connection_begin(struct egress *egress, int client)
{
    struct connection *connection = NEW(struct connection);
    connection->egress = egress;
    connection->relay = (struct relay){
        .client.fd = client,
        .server.fd = -1,
        .loop = egress->loop,
        .on_end = connection_end,
        .context = connection,
    };
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    connection->reading = watch_new(egress->loop, client, POLLIN, on_request, connection);
    LIST_INSERT_HEAD(&egress->connections, connection, link);
    if (++egress->connection_count >= CONNECTION_LIMIT)
        watch_change(egress->accepting, 0);
}

static void on_client(void *context, UNUSED int events)
{
    struct egress *egress = context;
    int client = accept4(egress->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (client >= 0) {
        connection_begin(egress, client);
    } else if (errno != EAGAIN) {
        /* Out of descriptors, the listener would stay ready and keep the loop spinning. */
        watch_change(egress->accepting, 0);
        timer_start(egress->retry, RETRY_MS);
    }
}

struct egress *egress_start(struct loop *loop, int listener, const struct strings *hosts,
                            struct run_report *report)
{
    struct egress *egress = NEW(struct egress);
    *egress = (struct egress){.loop = loop, .listener = listener, .report = report};
    fd_set_nonblocking(listener);
    egress->dialer = dialer_new(loop, hosts);
    egress->accepting = watch_new(loop, listener, POLLIN, on_client, egress);
    egress->retry = timer_new(loop, resume_accepting, egress);
    return egress;
}

void egress_stop(struct egress *egress, struct strings *notes)
{
    if (!egress)
        return;
    dialer_free(egress->dialer);
    for (struct connection *one = LIST_FIRST(&egress->connections), *next; one; one = next) {
        next = LIST_NEXT(one, link);
        connection_end(one);
    }
    if (notes)
        strings_add_all(notes, &egress->notes);
    strings_free(&egress->notes);
    timer_free(egress->retry);
    watch_free(egress->accepting);
    fd_close(&egress->listener);
    free(egress);
}

/* The script's own servers are reached directly, unless it is the host's that were granted. */
static char *direct_hosts(const struct strings *hosts)
{
    static const char *const own[] = {"localhost", "127.0.0.1", "::1"};
    OWNED_STRINGS struct strings direct = {0};
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        bool granted = false;
        list_each (host, hosts) {
            struct endpoint grant;
            struct error ignored;
            granted |= endpoint_parse(*host, &grant, &ignored) && text_equal(grant.host, own[i]);
        }
        if (!granted)
            strings_add(&direct, own[i]);
    }
    return strings_join(&direct, ",");
}

void egress_add_environment(const struct strings *hosts, struct strings *environment)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    if (!hosts->count)
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        strings_add_owned(environment,
                          text_format("%s=http://127.0.0.1:%d", names[i], EGRESS_PORT));
    OWNED_MEMORY char *direct = direct_hosts(hosts);
    strings_add_owned(environment, text_format("no_proxy=%s", direct));
    strings_add_owned(environment, text_format("NO_PROXY=%s", direct));
    strings_add(environment, "NODE_USE_ENV_PROXY=1");
}
