#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "engine/base/confine.h"
#include "engine/base/message.h"
#include "tests/unit/support.h"

#define CHILD "confined"

static bool refused(long result)
{
    return result == -1 && errno == EPERM;
}

/* Exits with the number of the first check that fails, or 0. Each call is harmless if allowed. */
static int child_main(void)
{
    static const struct confine_rule rules[] = {
        {SYS_lseek, {CONFINE_EQUALS(1, 7), CONFINE_LACKS(2, SEEK_END)}},
        {SYS_lseek, {CONFINE_EQUALS(1, 8)}},
    };
    const struct confinement confinement = {CHILD, rules, COUNT_OF(rules), 1 << 28, 8};
    const pid_t self = getpid();
    struct error error;
    struct stat status;
    if (!confine_self(&confinement, &error))
        _exit(100);
    const bool checks[] = {
        refused(open("/dev/null", O_RDONLY)),
        refused(stat("/", &status)),
        refused(mkdir("/", 0700)),
        refused(execl("/", "/", NULL)),
        refused(socket(AF_UNIX, SOCK_STREAM, 0)),
        refused(kill(self, 0)),
        refused(sendmsg(CONFINE_PARENT_FD, &(struct msghdr){0}, MSG_FASTOPEN)),
        refused((long)mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
        refused(lseek(STDOUT_FILENO, 6, SEEK_SET)),
        refused(lseek(STDOUT_FILENO, 7, SEEK_END)),
        lseek(STDOUT_FILENO, 7, SEEK_SET) >= 0,
        lseek(STDOUT_FILENO, 8, SEEK_END) >= 0,
        write(CONFINE_PARENT_FD, "x", 1) == 1,
    };
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        if (!checks[i])
            _exit((int)i + 1);
    }
    _exit(0);
}

static void test_only_listed_calls_work(UNUSED void **state)
{
    struct error error;
    OWNED_FD int socket = -1;
    pid_t child = confine_start(CHILD, &socket, &error);
    assert_true(child > 0);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    char byte = 0;
    assert_int_equal(read(socket, &byte, 1), 1);
}

/* As when a child cannot confine itself, and its first request is already waiting. */
static void test_a_failure_arrives_from_a_peer_that_read_nothing(UNUSED void **state)
{
    struct error error;
    int pair[2];
    assert_works(message_pair(pair, &error));
    OWNED_FD int parent = pair[0];
    assert_works(message_send(parent, 0, NULL, NULL, NULL, &error));
    message_send_failure(pair[1], &(struct error){.text = "the cause"});
    close(pair[1]);
    OWNED_MESSAGE struct message message;
    assert_fails(message_receive(parent, 0, &message, &error), "the cause");
}

int main(UNUSED int argc, char **argv)
{
    if (text_equal(argv[0], CHILD))
        return child_main();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_listed_calls_work),
        cmocka_unit_test(test_a_failure_arrives_from_a_peer_that_read_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
