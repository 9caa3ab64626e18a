/*
 * Stored digests depend on every byte of a statement. If one of these fails, give the new form a
 * new STATEMENT_VERSION rather than change the files.
 */
#include "tests/unit/support.h"

#include <fcntl.h>
#include <string.h>

#include "engine/base/file.h"
#include "engine/base/hash.h"
#include "engine/model/statement.h"

#define ONE(text)                                                                                  \
    {                                                                                              \
        (char *[]){text}, 1                                                                        \
    }
#define LIMITS                                                                                     \
    {                                                                                              \
        .timeout = 1500, .memory = 2048, .processes = 3, .disk = 4096, .output = 512, .cpus = 2    \
    }

static struct change change = {"a.txt", CHANGE_ADDED, .after = {FILE_REGULAR, 0644, 1, "a1"}};
static struct flag flag = {"r", CATEGORY_NETWORK, SEVERITY_HIGH, 1, 2, 1, 3, "m"};
static struct observation observation = {OBSERVED_CONNECT, "a.test:80", 1};

static struct story full = {
    .id = "one",
    .proposed = {.name = "job.py",
                 .named = true,
                 .agent = "analyst",
                 .uid = 7,
                 .reason = "caf\xC3\xA9 \"x\"\n",
                 .context = {"c0"},
                 .language = LANGUAGE_PYTHON,
                 .interpreter = "/opt/py",
                 .args = {(char *[]){"-v", "\xFF"}, 2},
                 .hosts = ONE("a.test"),
                 .limits = LIMITS,
                 .workspace = "/w",
                 .start = "/w/src",
                 .session = "s",
                 .variables = ONE("A=1"),
                 .tmp = {"70"},
                 .inputs = {&change, 1},
                 .withheld = ONE(".env"),
                 .version.script = {"e0"}},
    .edited = {.actor = {ACTOR_OPERATOR, "op", 8, -1},
               .version = {.script = {"e1"},
                           .flags = {&flag, 1},
                           .digest = "d1",
                           .sandbox = {.workspace = "/w",
                                       .rootfs = "/image",
                                       .runner = "ssh far",
                                       .expose = ONE("/srv"),
                                       .show = ONE("a.key"),
                                       .hide = ONE("private"),
                                       .env = ONE("MODE=0f"),
                                       .toolchain = ONE("rust"),
                                       .interpreter = ONE("python=/opt/py"),
                                       .scratch = ONE("build"),
                                       .git = true,
                                       .sessions = true,
                                       .limits = LIMITS}}},
    .finished = {.report = {.exit_code = 3,
                            .stop_reason = STOP_EXIT,
                            .observed = {&observation, 1}},
                 .out = {"01"},
                 .err = {"02"},
                 .alerts = ONE("look"),
                 .changes = {&change, 1},
                 .patch = {"fa"}},
};

static void assert_statement(const struct story *story, enum question question)
{
    OWNED_MEMORY char *path = text_format("tests/unit/statement_%s.json", question_names[question]);
    OWNED_BUFFER struct buffer expected = {0};
    OWNED_BUFFER struct buffer text = {0};
    struct error error;
    assert_works(file_read(AT_FDCWD, path, 1 << 16, &expected, &error));
    buffer_resize(&expected, expected.size - 1);
    statement_write(&text, story, question);
    assert_string_equal(text.data, expected.data);
    OWNED_MEMORY char *digest = statement_digest(story, question);
    assert_string_equal(digest, hash_bytes(expected.data, expected.size).hex);
}

static void each_statement_reads_as_it_always_did(UNUSED void **state)
{
    assert_statement(&full, QUESTION_RUN);
    assert_statement(&full, QUESTION_KEEP);
}

static void a_list_counts_the_same_in_a_blob(UNUSED void **state)
{
    OWNED_BUFFER struct buffer list = {0};
    overflow_write(&list, &finished_schema, &full.finished, "changes");
    struct hash hash = hash_bytes(list.data, list.size);
    struct story story = full;
    story.finished.changes = (struct changes){0};
    story.finished.overflow = (struct overflow){.list = {hash.hex}, .count = 1};
    assert_statement(&story, QUESTION_KEEP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_statement_reads_as_it_always_did),
        cmocka_unit_test(a_list_counts_the_same_in_a_blob),
    };
    return cmocka_run_group_tests_name("statement", tests, NULL, NULL);
}
