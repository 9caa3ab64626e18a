/* The scanner's client, with the real process or one that lies. This program plays both. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "engine/base/confine.h"
#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/base/message.h"
#include "engine/scan/scanner.h"
#include "tests/unit/support.h"

#define TAKE_OVER "take over: "
#define CODE "ls\npwd"

static const struct flag sound = {"a", 0, SEVERITY_LOW, 2, 1, 3, 3, "b"};

static void report(enum language language, struct flag flag)
{
    struct error error;
    message_send(CONFINE_PARENT_FD, SCANNER_REPORT, &scan_report_schema,
                 &(struct scan_report){language, {&flag, 1}}, NULL, &error);
}

static void try_to_reach(const char *path)
{
    struct stat status;
    struct flag flag = sound;
    bool refused = open(path, O_RDONLY) < 0 && errno == EPERM && stat(path, &status) < 0 &&
                   errno == EPERM && unlink(path) < 0 && errno == EPERM &&
                   socket(AF_UNIX, SOCK_STREAM, 0) < 0 && errno == EPERM;
    flag.message = refused ? "refused" : "reached";
    report(LANGUAGE_SH, flag);
}

static void misbehave(const char *how)
{
    struct error error;
    struct flag flag = sound;
    struct message message;
    struct scanner_text path = {"a"};
    if (how[0] == '/')
        try_to_reach(how);
    while (text_starts(how, "ask") && message_send(CONFINE_PARENT_FD, SCANNER_QUESTION,
                                                   &scanner_text_schema, &path, NULL, &error))
        if (text_equal(how, "ask"))
            message_receive(CONFINE_PARENT_FD, 0, &message, &error);
    if (text_equal(how, "kind"))
        message_send(CONFINE_PARENT_FD, SCANNER_READY, &scanner_text_schema, &path, NULL, &error);
    if (text_equal(how, "exit"))
        _exit(7);
    flag.offset = text_equal(how, "before") ? -1 : text_equal(how, "far") ? INT64_MAX : flag.offset;
    flag.length += text_equal(how, "length");
    flag.line += text_equal(how, "line");
    flag.column += text_equal(how, "column") ? 4 : 0;
    flag.rule = text_equal(how, "rule") ? NULL : flag.rule;
    report(text_equal(how, "language") ? LANGUAGE_PERL : LANGUAGE_SH, flag);
    /* Should the client wrongly carry on, it finds no more answers. */
    _exit(0);
}

/*
 * Stands for a parser that a script has taken over. It runs inside the real, confined process,
 * whenever JSON is freed, and looks at what the engine last sent.
 */
static void free_or_misbehave(void *memory)
{
    static bool taken;
    size_t size = memory ? malloc_usable_size(memory) : 0;
    if (!taken && size > strlen(TAKE_OVER) && memcmp(memory, TAKE_OVER, strlen(TAKE_OVER)) == 0) {
        taken = true;
        misbehave((char *)memory + strlen(TAKE_OVER));
    }
    free(memory);
}

static int open_scanner(void **state)
{
    struct error error;
    *state = scanner_open(&(struct rule_settings){0}, &(struct strings){0}, &error);
    return *state ? 0 : -1;
}

static int close_scanner(void **state)
{
    scanner_close(*state);
    return 0;
}

static bool scan_taken_over(struct scanner *scanner, const char *how, struct scan_report *result,
                            struct error *error)
{
    OWNED_MEMORY char *start = text_format(TAKE_OVER "%s", how);
    return scanner_scan(scanner, &(struct scan_input){CODE, strlen(CODE), LANGUAGE_SH, "/w", start},
                        result, error);
}

static bool flags_a_download(struct scanner *scanner)
{
    struct error error;
    struct scan_report result = {0};
    bool flagged = scanner_scan(scanner, &(struct scan_input){"curl a", 6}, &result, &error) &&
                   result.language == LANGUAGE_BASH && flags_have(&result.flags, CATEGORY_NETWORK);
    schema_free(&scan_report_schema, &result);
    return flagged;
}

static void the_process_can_open_no_file(void **state)
{
    OWNED_SCRATCH struct scratch scratch = scratch_new();
    scratch_write(&scratch, "canary", "a");
    OWNED_MEMORY char *path = text_format("%s/canary", scratch.path);
    struct error error;
    struct scan_report result = {0};
    struct scanner *scanner = NULL;
    assert_int_equal(open_scanner((void **)&scanner), 0);
    assert_true(hash_is_valid(scanner_digest(scanner)));
    assert_string_equal(scanner_digest(scanner), scanner_digest(*state));
    assert_works(scan_taken_over(scanner, path, &result, &error));
    assert_string_equal(result.flags.items[0].message, "refused");
    assert_int_equal(access(path, R_OK), 0);
    schema_free(&scan_report_schema, &result);
    scanner_close(scanner);
}

static void a_wrong_answer_fails_one_scan(void **state)
{
    static const char *const cases[][2] = {
        {"before", "does not fit"},
        {"far", "does not fit"},
        {"length", "does not fit"},
        {"line", "does not fit"},
        {"column", "does not fit"},
        {"language", "does not fit"},
        {"rule", "the scanner's answer"},
        {"kind", "out of turn"},
        {"ask", "out of turn"},
        {"ask and never read", "cannot scan"},
        {"exit", "the scanner died (status 7)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        struct scan_report result = {0};
        assert_fails(scan_taken_over(*state, cases[i][0], &result, &error), cases[i][1]);
        assert_int_equal(result.flags.count, 0);
        assert_true(flags_a_download(*state));
    }
}

static bool is_unseen(void *context, const char *path)
{
    ++*(int *)context;
    return text_equal(path, "b/é");
}

static void questions_are_asked_once_and_bounded(void **state)
{
    OWNED_BUFFER struct buffer code = {0};
    buffer_add_text(&code, "b/é; a/0\n");
    for (int i = 0; i < SCANNER_QUESTION_LIMIT; i++)
        buffer_format(&code, "a/%d\n", i);
    struct error error;
    struct scan_report result = {0};
    int asked = 0;
    struct scan_input input = {code.data, code.size, LANGUAGE_SH, "/w", NULL, is_unseen, &asked};
    assert_works(scanner_scan(*state, &input, &result, &error));
    assert_int_equal(asked, SCANNER_QUESTION_LIMIT);
    OWNED_BUFFER struct buffer lines = {0};
    list_each (flag, &result.flags)
        if (flag->category == CATEGORY_DYNAMIC_CODE)
            buffer_format(&lines, "%d ", (int)flag->line);
    assert_string_equal(buffer_text(&lines), "1 4097 ");
    schema_free(&scan_report_schema, &result);
}

static void a_fork_and_its_parent_scan_at_once(void **state)
{
    pid_t child = fork();
    bool well = true;
    for (int i = 0; i < (child ? 200 : 3); i++)
        well &= flags_a_download(*state);
    if (child == 0)
        _exit(!well || wait(NULL) >= 0);
    int status = -1;
    assert_true(well && waitpid(child, &status, 0) == child && status == 0);
}

int main(UNUSED int argc, char **argv)
{
    if (text_equal(argv[0], SCANNER_PROCESS)) {
        json_set_alloc_funcs(malloc, free_or_misbehave);
        return scanner_main();
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_process_can_open_no_file),
        cmocka_unit_test(a_wrong_answer_fails_one_scan),
        cmocka_unit_test(questions_are_asked_once_and_bounded),
        cmocka_unit_test(a_fork_and_its_parent_scan_at_once),
    };
    return cmocka_run_group_tests(tests, open_scanner, close_scanner);
}
