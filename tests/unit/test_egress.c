/* The proxy on real sockets. Names go to a stand-in resolver that only knows the loopback. */
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "engine/base/clock.h"
#include "engine/base/confine.h"
#include "engine/base/file.h"
#include "engine/base/message.h"
#include "engine/proxy/egress.h"
#include "engine/proxy/proxy.h"
#include "tests/unit/support.h"

#define CONNECTED "HTTP/1.1 200 Connected\r\n\r\n"

/* Shared with the processes that do the lookups. */
static struct {
    int lookups;
    sem_t slow_answer;
} * resolver;

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int getaddrinfo(const char *name, UNUSED const char *service, UNUSED const struct addrinfo *hints,
                struct addrinfo **found)
{
    static struct sockaddr_in address;
    static struct addrinfo answer = {.ai_addr = (void *)&address, .ai_addrlen = sizeof(address)};
    __atomic_add_fetch(&resolver->lookups, 1, __ATOMIC_SEQ_CST);
    if (text_starts(name, "slow."))
        sem_wait(&resolver->slow_answer);
    address = loopback(0);
    *found = &answer;
    return text_starts(name, "missing.") ? EAI_NONAME : 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
void freeaddrinfo(UNUSED struct addrinfo *found)
{
}

struct rig {
    struct loop *loop;
    struct timer *turn;
    struct egress *egress;
    struct run_report report;
    struct strings notes;
    int proxy_port;
    int server;
    int port;
};

static int listen_anywhere(int *port)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    struct sockaddr_in address = loopback(0);
    assert_int_equal(bind(fd, (void *)&address, sizeof(address)), 0);
    assert_int_equal(listen(fd, 256), 0);
    getsockname(fd, (void *)&address, &(socklen_t){sizeof(address)});
    *port = ntohs(address.sin_port);
    return fd;
}

static void on_turn(void *loop)
{
    loop_stop(loop);
}

static void turn(struct rig *rig)
{
    timer_start(rig->turn, 0);
    run_loop(rig->loop);
}

#define TURN_UNTIL(rig, condition)                                                                 \
    for (int64_t end_ = clock_steady() + 60000; !(condition); turn(rig))                           \
    assert_true(clock_steady() < end_)

static int set_up(void **state)
{
    struct error error;
    struct rig *rig = NEW(struct rig);
    rig->loop = loop_new(&error);
    rig->turn = timer_new(rig->loop, on_turn, rig->loop);
    rig->server = listen_anywhere(&rig->port);
    resolver->lookups = 0;
    *state = rig;
    return 0;
}

static void stop(struct rig *rig)
{
    egress_stop(take(rig->egress), &rig->notes);
}

static int tear_down(void **state)
{
    OWNED_MEMORY struct rig *rig = *state;
    stop(rig);
    fd_close(&rig->server);
    schema_free(&run_report_schema, &rig->report);
    strings_free(&rig->notes);
    timer_free(rig->turn);
    loop_free(rig->loop);
    return 0;
}

/* Grants one or two hosts, on the server's port. */
static void grant(struct rig *rig, const char *host, const char *second)
{
    OWNED_STRINGS struct strings hosts = {0};
    strings_add_owned(&hosts, text_format("%s:%d", host, rig->port));
    strings_add_owned(&hosts, text_format("%s:%d", second ?: host, rig->port));
    rig->egress = egress_start(rig->loop, listen_anywhere(&rig->proxy_port), &hosts, &rig->report);
}

static int send_request(const struct rig *rig, const char *request)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = loopback(rig->proxy_port);
    assert_int_equal(connect(fd, (void *)&address, sizeof(address)), 0);
    assert_int_equal(write(fd, request, strlen(request)), strlen(request));
    return fd;
}

static int ask_for(const struct rig *rig, const char *host)
{
    OWNED_MEMORY char *request = text_format("CONNECT %s:%d HTTP/1.1\r\n\r\n", host, rig->port);
    return send_request(rig, request);
}

static int accept_call(struct rig *rig)
{
    int fd = -1;
    TURN_UNTIL(rig, (fd = accept(rig->server, NULL, NULL)) >= 0);
    return fd;
}

static void expect(struct rig *rig, int fd, const char *text)
{
    ssize_t size = (ssize_t)strlen(text);
    OWNED_MEMORY char *got = must_allocate((size_t)size + 1, 1);
    TURN_UNTIL(rig, recv(fd, got, (size_t)size, MSG_PEEK | MSG_DONTWAIT) == size);
    assert_int_equal(read(fd, got, (size_t)size), size);
    assert_string_equal(got, text);
}

static void expect_end(struct rig *rig, int fd)
{
    char byte;
    TURN_UNTIL(rig, recv(fd, &byte, 1, MSG_DONTWAIT) == 0);
}

static void expect_reset(struct rig *rig, int fd)
{
    char byte;
    TURN_UNTIL(rig, recv(fd, &byte, 1, MSG_DONTWAIT) < 0 && errno == ECONNRESET);
}

static void expect_refusal(struct rig *rig, const char *host, const char *status, const char *why)
{
    OWNED_FD int client = ask_for(rig, host);
    expect(rig, client, status);
    stop(rig);
    assert_int_equal(accept(rig->server, NULL, NULL), -1);
    assert_int_equal(rig->notes.count, 1);
    assert_contains(rig->notes.items[0], why);
    assert_int_equal(rig->report.observed.count, 1);
    assert_contains(rig->report.observed.items[0].target, host);
}

static void test_a_tunnel_carries_counts_and_half_closes(void **state)
{
    struct rig *rig = *state;
    grant(rig, "127.0.0.1", NULL);
    OWNED_MEMORY char *request = text_format("CONNECT 127.0.0.1:%d HTTP/1.0\n\nearly", rig->port);
    OWNED_FD int client = send_request(rig, request);
    shutdown(client, SHUT_WR);
    OWNED_FD int peer = accept_call(rig);
    expect(rig, peer, "early");
    expect_end(rig, peer);
    assert_int_equal(write(peer, "the answer", 10), 10);
    fd_close(&peer);
    expect(rig, client, CONNECTED "the answer");
    expect_end(rig, client);
    TURN_UNTIL(rig, rig->report.observed.count == 1);
    const struct observation *seen = rig->report.observed.items;
    assert_true(seen->allowed && seen->bytes_sent == 5 && seen->bytes_received == 10);
    assert_int_equal(resolver->lookups, 0);
}

static void test_an_ungranted_name_is_not_even_looked_up(void **state)
{
    struct rig *rig = *state;
    grant(rig, "a.test", "127.0.0.1");
    expect_refusal(rig, "b.test", "HTTP/1.1 403", "--host b.test:");
    assert_false(rig->report.observed.items[0].allowed);
    assert_int_equal(resolver->lookups, 0);
}

static void test_a_granted_name_does_not_lead_to_a_special_address(void **state)
{
    struct rig *rig = *state;
    grant(rig, "*.a.test", NULL);
    expect_refusal(rig, "b.a.test", "HTTP/1.1 403", "its address is loopback");
    assert_false(rig->report.observed.items[0].allowed);
}

static void test_a_name_without_an_address_is_explained(void **state)
{
    grant(*state, "*.test", NULL);
    expect_refusal(*state, "missing.test", "HTTP/1.1 502", gai_strerror(EAI_NONAME));
}

static void test_a_closed_port_is_explained(void **state)
{
    struct rig *rig = *state;
    grant(rig, "127.0.0.1", NULL);
    shutdown(rig->server, SHUT_RDWR);
    expect_refusal(rig, "127.0.0.1", "HTTP/1.1 502", strerror(ECONNREFUSED));
}

static void test_a_name_is_looked_up_once_and_holds_nothing_up(void **state)
{
    struct rig *rig = *state;
    grant(rig, "slow.test", "127.0.0.1");
    OWNED_FD int first = ask_for(rig, "slow.test");
    OWNED_FD int second = ask_for(rig, "slow.test");
    TURN_UNTIL(rig, __atomic_load_n(&resolver->lookups, __ATOMIC_SEQ_CST) == 1);
    OWNED_FD int direct = ask_for(rig, "127.0.0.1");
    expect(rig, direct, CONNECTED);
    sem_post(&resolver->slow_answer);
    expect(rig, first, CONNECTED);
    expect(rig, second, CONNECTED);
    OWNED_FD int later = ask_for(rig, "SLOW.test.");
    expect(rig, later, CONNECTED);
    assert_int_equal(resolver->lookups, 1);
}

static void test_a_lookup_may_outlast_the_run(void **state)
{
    struct rig *rig = *state;
    grant(rig, "slow.test", "127.0.0.1");
    OWNED_FD int client = ask_for(rig, "slow.test");
    TURN_UNTIL(rig, __atomic_load_n(&resolver->lookups, __ATOMIC_SEQ_CST) == 1);
    stop(rig);
    assert_int_equal(rig->report.observed.count, 1);
    assert_true(rig->report.observed.items[0].allowed);
    expect_end(rig, client);
    sem_post(&resolver->slow_answer);
    TURN_UNTIL(rig, waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) < 0);
    assert_int_equal(accept(rig->server, NULL, NULL), -1);
}

static ssize_t moved(ssize_t result)
{
    return result < 0 ? 0 : result;
}

static void test_a_slow_reader_holds_the_sender_back_and_loses_nothing(void **state)
{
    enum { TOTAL = 64 << 20 };
    struct rig *rig = *state;
    grant(rig, "127.0.0.1", NULL);
    OWNED_FD int client = ask_for(rig, "127.0.0.1");
    OWNED_FD int peer = accept_call(rig);
    expect(rig, client, CONNECTED);
    OWNED_MEMORY unsigned *data = must_allocate(TOTAL, 1);
    OWNED_MEMORY char *copy = must_allocate(TOTAL, 1);
    for (unsigned i = 0; i < TOTAL / sizeof(*data); i++)
        data[i] = i;
    ssize_t sent = 0;
    while (sent < TOTAL && poll(&(struct pollfd){peer, POLLOUT}, 1, 200) > 0)
        sent += moved(send(peer, (char *)data + sent, (size_t)(TOTAL - sent), MSG_DONTWAIT));
    assert_true(sent < TOTAL);
    for (ssize_t received = 0; received < TOTAL;) {
        sent += moved(send(peer, (char *)data + sent, (size_t)(TOTAL - sent), MSG_DONTWAIT));
        assert_int_equal(poll(&(struct pollfd){client, POLLIN}, 1, 60000), 1);
        ssize_t got = read(client, copy + received, (size_t)(TOTAL - received));
        assert_true(got > 0);
        received += got;
    }
    assert_int_equal(memcmp(data, copy, TOTAL), 0);
    stop(rig);
    assert_int_equal(rig->report.observed.items[0].bytes_received, TOTAL);
    assert_int_equal(rig->notes.count, 0);
}

static void test_a_reset_is_passed_on(void **state)
{
    struct rig *rig = *state;
    grant(rig, "127.0.0.1", NULL);
    OWNED_FD int client = ask_for(rig, "127.0.0.1");
    int peer = accept_call(rig);
    expect(rig, client, CONNECTED);
    setsockopt(peer, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(peer);
    expect_reset(rig, client);
}

static void test_connections_past_the_limit_wait_their_turn(void **state)
{
    struct rig *rig = *state;
    grant(rig, "127.0.0.1", NULL);
    int idle[PROXY_SLOTS - 1];
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        idle[i] = send_request(rig, "");
    OWNED_FD int last = ask_for(rig, "127.0.0.1");
    OWNED_FD int peer = accept_call(rig);
    OWNED_FD int client = ask_for(rig, "127.0.0.1");
    /* Each byte takes a turn of the proxy's loop and one of the engine's. */
    for (int i = 0; i < 20; i++, turn(rig)) {
        assert_int_equal(write(last, "x", 1), 1);
        expect(rig, peer, "x");
    }
    assert_int_equal(accept(rig->server, NULL, NULL), -1);
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        close(idle[i]);
    expect(rig, client, CONNECTED);
}

static void test_an_endless_head_is_refused(void **state)
{
    struct rig *rig = *state;
    grant(rig, "127.0.0.1", NULL);
    OWNED_FD int client = send_request(rig, "GET ");
    OWNED_MEMORY char *more = text_format("%01000d", 0);
    for (int i = 0; i < 70; i++, turn(rig))
        assert_int_equal(write(client, more, 1000), 1000);
    expect(rig, client, "HTTP/1.1 400");
}

/* Otherwise a client would send its next request, for any host, to this server or to nobody. */
static void test_the_client_is_told_that_a_plain_connection_closes(void **state)
{
    struct rig *rig = *state;
    grant(rig, "127.0.0.1", NULL);
    OWNED_MEMORY char *request = text_format("GET http://127.0.0.1:%d/ HTTP/1.1\n\n", rig->port);
    OWNED_FD int client = send_request(rig, request);
    OWNED_FD int peer = accept_call(rig);
    dprintf(peer, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nconnection: keep");
    expect(rig, client, "HTTP/1.1 100 Continue\r\n\r\n");
    dprintf(peer, "-alive\r\nA: b\r\n\r\nbody\n\n");
    expect(rig, client, "HTTP/1.1 200 OK\r\nA: b\r\nConnection: close\r\n\r\nbody\n\n");
    dprintf(peer, "HTTP/1.1 200 OK\r\n\r\n");
    expect(rig, client, "HTTP/1.1 200 OK\r\n\r\n");
}

static void test_an_answer_that_is_not_http_passes_unchanged(void **state)
{
    static const char *const answers[] = {"plain\n\nwords", "HTTP/1.1 200 OK\r\nCut: sh",
                                          "HTTP/1.1 200 OK\r\nA: b\r\n folded\r\n\r\n"};
    struct rig *rig = *state;
    grant(rig, "127.0.0.1", NULL);
    OWNED_MEMORY char *request = text_format("GET http://127.0.0.1:%d/ HTTP/1.1\n\n", rig->port);
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        OWNED_FD int client = send_request(rig, request);
        OWNED_FD int peer = accept_call(rig);
        dprintf(peer, "%s", answers[i]);
        shutdown(peer, SHUT_WR);
        expect(rig, client, answers[i]);
        expect_end(rig, client);
    }
}

/* The proxy is the test's only child while no name is looked up. */
static pid_t proxy_id(void)
{
    OWNED_BUFFER struct buffer children = {0};
    struct error error;
    assert_works(file_read(AT_FDCWD, "/proc/thread-self/children", 100, &children, &error));
    pid_t id = (pid_t)strtol(buffer_text(&children), NULL, 10);
    assert_true(id > 0);
    return id;
}

/* Returns the client's end of a tunnel, which shows that the proxy is serving. */
static int open_tunnel(struct rig *rig)
{
    grant(rig, "127.0.0.1", NULL);
    int client = ask_for(rig, "127.0.0.1");
    expect(rig, client, CONNECTED);
    return client;
}

static void expect_failure_note(struct rig *rig, const char *why)
{
    stop(rig);
    assert_int_equal(rig->notes.count, 1);
    assert_contains(rig->notes.items[0], "the proxy failed");
    assert_contains(rig->notes.items[0], why);
    assert_true(rig->report.observed.items[0].allowed);
    strings_free(&rig->notes);
}

static void test_a_killed_proxy_resets_both_ends_and_takes_no_more(void **state)
{
    struct rig *rig = *state;
    OWNED_FD int client = open_tunnel(rig);
    OWNED_FD int peer = accept_call(rig);
    kill(proxy_id(), SIGKILL);
    TURN_UNTIL(rig, rig->report.observed.count == 1);
    expect_reset(rig, client);
    expect_reset(rig, peer);
    OWNED_FD int next = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = loopback(rig->proxy_port);
    assert_true(connect(next, (void *)&address, sizeof(address)) < 0 && errno == ECONNREFUSED);
    expect_failure_note(rig, "ended");
}

static void test_a_hung_proxy_does_not_hold_up_the_end_of_a_run(void **state)
{
    OWNED_FD int client = open_tunnel(*state);
    kill(proxy_id(), SIGSTOP);
    expect_failure_note(*state, "stopped answering");
}

/* The two handlers below run in the real proxy, and stand for a flaw that lets code run there. */
enum { ALL_REFUSED = 42 };

static void try_files_and_sockets(UNUSED int signal)
{
    struct stat status;
    bool refused = open("/dev/null", O_RDONLY) < 0 && errno == EPERM && stat("/", &status) < 0 &&
                   errno == EPERM && socket(AF_UNIX, SOCK_STREAM, 0) < 0 && errno == EPERM &&
                   connect(-1, NULL, 0) < 0 && errno == EPERM;
    _exit(refused ? ALL_REFUSED : 1);
}

static void test_the_proxy_can_open_no_file_and_no_socket(void **state)
{
    OWNED_FD int client = open_tunnel(*state);
    pid_t proxy = proxy_id();
    siginfo_t end = {0};
    kill(proxy, SIGUSR1);
    assert_int_equal(waitid(P_PID, (id_t)proxy, &end, WEXITED | WNOWAIT), 0);
    assert_int_equal(end.si_status, ALL_REFUSED);
}

/* Slot 0 is in use. */
static const struct {
    int kind;
    struct proxy_message body;
} bad_messages[] = {
    {PROXY_REQUEST, {PROXY_SLOTS, "a.test:80"}},
    {PROXY_REQUEST, {-1, "a.test:80"}},
    {PROXY_REQUEST, {0, "a.test:80"}},
    {PROXY_REQUEST, {1, "*.a.test:80"}},
    {PROXY_REQUEST, {1, "a.test"}},
    {PROXY_REQUEST, {1, "/run/socket"}},
    {PROXY_CLOSED, {1}},
    {PROXY_ANSWER, {0}},
};

static void send_bad_message(UNUSED int signal, siginfo_t *sent, UNUSED void *context)
{
    struct error ignored;
    message_send(CONFINE_PARENT_FD, bad_messages[sent->si_int].kind, &proxy_message_schema,
                 &bad_messages[sent->si_int].body, NULL, &ignored);
}

static void test_a_proxy_that_breaks_the_protocol_is_ended(void **state)
{
    for (int i = 0; i < (int)COUNT_OF(bad_messages); i++) {
        OWNED_FD int client = open_tunnel(*state);
        sigqueue(proxy_id(), SIGUSR2, (union sigval){i});
        expect_reset(*state, client);
        expect_failure_note(*state, "protocol");
    }
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(UNUSED int argc, char **argv)
{
    if (text_equal(argv[0], PROXY_PROCESS)) {
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = try_files_and_sockets}, NULL);
        sigaction(SIGUSR2,
                  &(struct sigaction){.sa_sigaction = send_bad_message, .sa_flags = SA_SIGINFO},
                  NULL);
        return proxy_main();
    }
    signal(SIGPIPE, SIG_IGN);
    resolver = mmap(NULL, sizeof(*resolver), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
                    0);
    sem_init(&resolver->slow_answer, 1, 0);
    const struct CMUnitTest tests[] = {
        RIGGED(test_a_tunnel_carries_counts_and_half_closes),
        RIGGED(test_an_ungranted_name_is_not_even_looked_up),
        RIGGED(test_a_granted_name_does_not_lead_to_a_special_address),
        RIGGED(test_a_name_without_an_address_is_explained),
        RIGGED(test_a_closed_port_is_explained),
        RIGGED(test_a_name_is_looked_up_once_and_holds_nothing_up),
        RIGGED(test_a_lookup_may_outlast_the_run),
        RIGGED(test_a_slow_reader_holds_the_sender_back_and_loses_nothing),
        RIGGED(test_a_reset_is_passed_on),
        RIGGED(test_connections_past_the_limit_wait_their_turn),
        RIGGED(test_an_endless_head_is_refused),
        RIGGED(test_the_client_is_told_that_a_plain_connection_closes),
        RIGGED(test_an_answer_that_is_not_http_passes_unchanged),
        RIGGED(test_a_killed_proxy_resets_both_ends_and_takes_no_more),
        RIGGED(test_a_hung_proxy_does_not_hold_up_the_end_of_a_run),
        RIGGED(test_the_proxy_can_open_no_file_and_no_socket),
        RIGGED(test_a_proxy_that_breaks_the_protocol_is_ended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
