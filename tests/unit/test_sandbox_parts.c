#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#include "engine/base/file.h"
#include "engine/sandbox/host/capture.h"
#include "engine/sandbox/init/observe/dns_stub.h"
#include "engine/sandbox/init/observe/syscall_args.h"
#include "engine/sandbox/init/snapshot.h"
#include "engine/sandbox/protocol.h"
#include "tests/unit/support.h"

static void assert_captures(size_t limit, size_t total, size_t piece)
{
    char whole[64];
    for (size_t i = 0; i < total; i++)
        whole[i] = (char)i;
    struct capture capture = {limit};
    size_t shown = 0;
    for (size_t at = 0; at < total; at += piece)
        shown += capture_add(&capture, whole + at, total - at < piece ? total - at : piece);
    size_t kept = total < limit ? total : limit;
    size_t head = kept / 2;
    assert_int_equal(capture_finish(&capture), total - kept);
    assert_int_equal(shown, kept);
    assert_int_equal(capture.kept.size, kept);
    assert_memory_equal(buffer_text(&capture.kept), whole, head);
    assert_memory_equal(buffer_text(&capture.kept) + head, whole + total - (kept - head),
                        kept - head);
    buffer_free(&capture.kept);
}

static void output_keeps_both_ends_however_it_arrives(UNUSED void **state)
{
    for (size_t limit = 0; limit < 12; limit++) {
        for (size_t total = 0; total < 64; total++) {
            for (size_t piece = 1; piece < 64; piece *= 3)
                assert_captures(limit, total, piece);
        }
    }
}

static void a_long_message_keeps_its_descriptors_in_place(UNUSED void **state)
{
    struct error error = {0};
    int pair[2];
    struct mount_entry sent = {MOUNT_TEXT, memset(must_allocate(1 << 20, 1), 0xff, (1 << 20) - 1)};
    struct mount_entry received = {0};
    assert_works(message_pair(pair, &error));
    assert_works(
        message_send(pair[0], MESSAGE_RUN, &mount_entry_schema, &sent, FDS(-1, 2, -1), &error));
    close(pair[0]);
    OWNED_MESSAGE struct message message;
    assert_works(message_receive(pair[1], SIZE_MAX, &message, &error));
    assert_works(message_read(&message, &mount_entry_schema, &received, &error));
    assert_true(text_equal(received.path, sent.path));
    assert_true(message.fds[0] < 0 && message.fds[1] > 2 && message.fds[2] < 0);
    OWNED_MESSAGE struct message none;
    assert_fails(message_receive(pair[1], SIZE_MAX, &none, &error), "ended without a result");
    close(pair[1]);
    free(sent.path);
    free(received.path);
}

static void the_resolver_reads_only_whole_questions(UNUSED void **state)
{
    static const char question[] = "id\1\0\0\1\0\0\0\0\0\0\3www\7invalid\0\0\1\0\1";
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair), 0);
    for (size_t size = 0; size < sizeof question; size++) {
        assert_int_equal(send(pair[0], question, size, 0), size);
        OWNED_MEMORY char *host = dns_stub_answer(pair[1]);
        assert_true(text_equal(host, size == sizeof question - 1 ? "www.invalid" : NULL));
    }
    close(pair[0]);
    close(pair[1]);
}

static void giving_back_a_socket_does_not_linger(UNUSED void **state)
{
    enum { LINGER_SECONDS = 30 };
    static const char data[1 << 16];
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    OWNED_FD int deaf = socket(AF_INET, SOCK_STREAM, 0);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(deaf, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(deaf, 1), 0);
    getsockname(deaf, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    assert_int_equal(connect(client, (struct sockaddr *)&address, sizeof address), 0);
    while (send(client, data, sizeof data, MSG_DONTWAIT) > 0)
        continue;
    struct linger linger = {true, LINGER_SECONDS};
    assert_int_equal(setsockopt(client, SOL_SOCKET, SO_LINGER, &linger, sizeof linger), 0);
    time_t before = time(NULL);
    syscall_close_borrowed(&client);
    assert_true(client < 0 && time(NULL) - before < LINGER_SECONDS - 1);
}

static void assert_snapshot_differs_by(struct snapshot *snapshot, int folder, const char *expected)
{
    struct error error = {0};
    OWNED_FD int bundle = fd_from_bytes("", 0, &error);
    OWNED_ENTRIES struct bundle_entries entries = {0};
    OWNED_BUFFER struct buffer seen = {0};
    assert_works(
        snapshot_bundle(snapshot, folder, &(struct bundle_writer){bundle, 1 << 20}, &error));
    assert_works(bundle_list(bundle, &entries, &error));
    list_each (entry, &entries) {
        if (entry->type != FILE_FOLDER)
            buffer_format(&seen, " %c%s", entry->type == FILE_NONE ? '-' : '+', entry->path);
    }
    assert_string_equal(buffer_text(&seen), expected);
}

static void a_snapshot_can_be_compared_again(UNUSED void **state)
{
    struct error error = {0};
    struct snapshot snapshot = {0};
    OWNED_SCRATCH struct scratch scratch = scratch_new();
    for (const char *const *path = WORDS("a/b", "a-b", "a.c", "a0"); *path; path++)
        scratch_write(&scratch, *path, "old");
    assert_works(snapshot_take(scratch.fd, &snapshot, &error));
    assert_snapshot_differs_by(&snapshot, scratch.fd, "");
    scratch_write(&scratch, "new", "new");
    assert_int_equal(unlinkat(scratch.fd, "a/b", 0), 0);
    assert_snapshot_differs_by(&snapshot, scratch.fd, " +new -a/b");
    list_each (entry, &snapshot)
        free(entry->path);
    free(snapshot.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(output_keeps_both_ends_however_it_arrives),
        cmocka_unit_test(a_long_message_keeps_its_descriptors_in_place),
        cmocka_unit_test(the_resolver_reads_only_whole_questions),
        cmocka_unit_test(a_snapshot_can_be_compared_again),
        cmocka_unit_test(giving_back_a_socket_does_not_linger),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
