#include "tests/unit/support.h"

#include <string.h>

#include "engine/model/policy.h"
#include "engine/scan/scan.h"

static struct flag network = {"python.network.requests", CATEGORY_NETWORK, SEVERITY_HIGH,
                              .message = "sends a request"};
static struct flag both[] = {
    {"python.network.requests", CATEGORY_NETWORK, SEVERITY_HIGH, .message = "sends a request"},
    {"python.subprocess.run", CATEGORY_SUBPROCESS, SEVERITY_LOW, .message = "starts a program"},
};
static const struct standings no_standing;

static struct proposed plain_proposal(void)
{
    return (struct proposed){
        .language = LANGUAGE_BASH,
        .limits = default_limits,
        .version = {.work_digest = "digest", .sandbox.limits = default_limits}};
}

static struct strings prefixes_of(const char *code)
{
    struct strings prefixes = {0};
    scan_prefixes(
        &(struct scan_input){.code = code, .size = strlen(code), .language = LANGUAGE_BASH},
        &prefixes);
    return prefixes;
}

/* NULL: a person is asked. */
static void assert_decider(const struct policy *policy, const struct standings *standing,
                           const struct proposed *proposed, const char *code, const char *by)
{
    OWNED_STRINGS struct strings prefixes = prefixes_of(code);
    struct proposed scanned = *proposed;
    struct vote vote = {0};
    scanned.version.prefixes = prefixes;
    assert_int_equal(policy_vote_on_run(policy, standing, &scanned, &vote) == POLICY_ASK, !by);
    assert_string_equal(actor_label(&vote.actor).text, by ?: "");
    schema_free(&vote_schema, &vote);
}

static void each_mode_approves_what_it_says(UNUSED void **state)
{
    static const char *const deciders[][2] = {
        [APPROVE_ASK] = {NULL, NULL},
        [APPROVE_UNFLAGGED] = {"policy:unflagged", NULL},
        [APPROVE_ALL] = {"policy:all", "policy:all"},
    };
    for (enum approve_mode mode = 0; mode < COUNT_OF(deciders); mode++) {
        struct policy policy = {.approve = mode};
        struct proposed proposed = plain_proposal();
        assert_decider(&policy, &no_standing, &proposed, "", deciders[mode][0]);
        proposed.version.flags = (struct flags){&network, 1};
        assert_decider(&policy, &no_standing, &proposed, "", deciders[mode][1]);
        proposed = plain_proposal();
        proposed.route = ROUTE_RAW;
        assert_decider(&policy, &no_standing, &proposed, "", NULL);
        policy.dry_run = true;
        assert_decider(&policy, &no_standing, &proposed, "", "policy:dry-run");
    }
}

static void only_a_policy_that_heeds_no_flag_lets_input_in(UNUSED void **state)
{
    struct policy_rule rule = {.category = "network", .action = POLICY_ASK};
    const struct policy policies[] = {
        {.approve = APPROVE_ALL},
        {.approve = APPROVE_ALL, .rules = {&rule, 1}},
        {.approve = APPROVE_UNFLAGGED},
    };
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        struct proposed proposed = plain_proposal();
        struct vote vote = {0};
        proposed.takes_input = true;
        assert_decider(&policies[i], &no_standing, &proposed, "sh", i ? NULL : "policy:all");
        proposed.input_is_optional = true;
        assert_int_equal(policy_vote_on_run(&policies[i], &no_standing, &proposed, &vote),
                         POLICY_APPROVE);
        assert_int_equal(vote.refuses_input, i > 0);
        schema_free(&vote_schema, &vote);
    }
}

static void the_strictest_rule_wins(UNUSED void **state)
{
    struct policy_rule rules[] = {
        {.severity = SEVERITY_LOW, .action = POLICY_APPROVE},
        {.rule = "python.*", .action = POLICY_APPROVE},
        {.category = "subprocess", .action = POLICY_ASK},
        {.category = "network", .severity = SEVERITY_HIGH, .action = POLICY_REJECT},
    };
    const char *const deciders[] = {NULL, "policy:rule:python.*", NULL, "policy:rule:network+high"};
    struct policy policy = {.approve = APPROVE_UNFLAGGED};
    struct proposed proposed = plain_proposal();
    proposed.version.flags = (struct flags){both, 2};
    for (size_t count = 1; count <= COUNT_OF(rules); count++) {
        policy.rules = (struct policy_rules){rules, count};
        assert_decider(&policy, &no_standing, &proposed, "", deciders[count - 1]);
    }
    policy.approve = APPROVE_ALL;
    policy.rules = (struct policy_rules){rules, 3};
    assert_decider(&policy, &no_standing, &proposed, "", NULL);
}

static void adding_a_flag_never_earns_an_approval(UNUSED void **state)
{
    struct policy policy = {.approve = APPROVE_ASK};
    struct proposed proposed = plain_proposal();
    policy.rules = (struct policy_rules){&(struct policy_rule){.action = POLICY_APPROVE}, 1};
    proposed.version.flags = (struct flags){&network, 1};
    assert_decider(&policy, &no_standing, &proposed, "", NULL);
}

static void a_policy_grants_only_listed_hosts_and_no_higher_limit(UNUSED void **state)
{
    struct policy policy = {.approve = APPROVE_ALL};
    struct proposed proposed = plain_proposal();
    policy.allow_host = (struct strings){(char *[]){"*.listed.test"}, 1};
    proposed.hosts = (struct strings){(char *[]){"a.listed.test", "other.test"}, 2};
    proposed.limits.timeout *= 2;
    struct vote vote = {0};
    assert_int_equal(policy_vote_on_run(&policy, &no_standing, &proposed, &vote), POLICY_APPROVE);
    assert_int_equal(vote.hosts.count, 1);
    assert_string_equal(vote.hosts.items[0], "a.listed.test");
    assert_int_equal(vote.limits.timeout, default_limits.timeout);
    schema_free(&vote_schema, &vote);

    policy.approve = APPROVE_UNFLAGGED;
    assert_decider(&policy, &no_standing, &proposed, "", NULL);
    proposed.hosts.count = 1;
    assert_decider(&policy, &no_standing, &proposed, "", "policy:unflagged");
    proposed.raises_limits = true;
    assert_decider(&policy, &no_standing, &proposed, "", NULL);
}

static void a_prefix_covers_only_simple_commands(UNUSED void **state)
{
    static const struct {
        const char *code;
        bool covered;
    } cases[] = {
        {"pytest", true},
        {"pytest -x 'tests/a b.py'", true},
        {"pytest -q && git diff --stat; pytest", true},
        {"git diff | pytest", false},
        {"git diff --ext-diff", false},
        {"git diff --outp=.git/config", false},
        {"find . -exec pytest ';'", false},
        {"pytests", false},
        {"./pytest", false},
        {"git push", false},
        {"git -c core.pager=x diff", false},
        {"pytest; rm -r src", false},
        {"pytest\nrm -r src", false},
        {"pytest | sh", false},
        {"pytest $(id)", false},
        {"pytest `id`", false},
        {"pytest > out", false},
        {"A=1 pytest", false},
        {"pytest &", false},
        {"", false},
    };
    struct standing approvals[] = {
        {"p", .prefix = "pytest"}, {"g", .prefix = "git diff"}, {"f", .prefix = "find"}};
    struct standings standing = {approvals, COUNT_OF(approvals)};
    struct policy policy = {.approve = APPROVE_ASK};
    struct proposed proposed = plain_proposal();
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_decider(&policy, &standing, &proposed, cases[i].code,
                       cases[i].covered ? "policy:p" : NULL);
    proposed.version.flags = (struct flags){&network, 1};
    assert_decider(&policy, &standing, &proposed, "pytest", NULL);
    proposed = plain_proposal();
    proposed.hosts = (struct strings){(char *[]){"other.test"}, 1};
    assert_decider(&policy, &standing, &proposed, "pytest", NULL);
}

static void no_prefix_is_offered_that_would_cover_everything(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"python3 -m pytest -x && git diff HEAD | head", "python3 -m pytest,git diff,head"},
        {"bash -c ls", ""},
        {"env ls", ""},
        {"python3 -c 1", ""},
        {"find . -name x; awk 1 f; flock f ls; sed 1d f; xargs ls; tar tf a; vim a", ""},
        {"python3.11 -c 1; python3.11; nodejs -e 1; ksh a.sh; perl -e 1; ruby -", ""},
        {"python3 /dev/stdin; python3 ../a.py; python3 -m timeit 1; python3 -i a.py", ""},
        {"some-new-tool; ./ls; npx cowsay; uv run sh; npm exec a; npm run env a", ""},
        {"git rebase main; git config a b; git -c a=b diff; git bisect run a; go run .", ""},
        {"mypy --python-executable ./a b; python3 -m mypy --install-types", ""},
        {"mypy --python-version 3.11 --ignore-missing-imports a", "mypy"},
        {"sort --compress=sh; rg --pre sh a; git grep -nOsh a; go test --exec=sh", ""},
        {"make CC=sh; make -kf -; make --ev=a; cargo test --config a; npm test --script-sh=a", ""},
        {"node --test --import a; python3 -m pytest --tx a; echo a | git commit", "echo"},
        {"python3.11 a.py -c 1; nodejs ./b.js; node --test t",
         "python3.11 a.py,nodejs ./b.js,node --test"},
        {".venv/bin/pytest -x; uv run ruff check; npx tsc; npm run build",
         ".venv/bin/pytest,uv run ruff,npx tsc,npm run build"},
        {"make -j2 check; git log --oneline -- a | sort -u; grep -rn --color a",
         "make,git log,sort,grep"},
    };
    struct proposed proposed = plain_proposal();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_STRINGS struct strings offers = {0};
        OWNED_STRINGS struct strings prefixes = prefixes_of(cases[i][0]);
        proposed.version.prefixes = prefixes;
        standing_offers(&no_standing, &(struct story){.proposed = proposed}, &offers);
        OWNED_MEMORY char *joined = strings_join(&offers, ",");
        assert_string_equal(joined, cases[i][1]);
    }
}

static void a_standing_approval_is_for_one_uid_and_one_sandbox(UNUSED void **state)
{
    struct standing approvals[] = {{"exact", .digest = "digest"}, {"prefix", .prefix = "ls"}};
    struct policy policy = {.approve = APPROVE_ASK};
    for (size_t i = 0; i < COUNT_OF(approvals); i++) {
        struct standings standing = {&approvals[i], 1};
        struct proposed proposed = plain_proposal();
        approvals[i].proposer = proposed.uid = 7;
        assert_decider(&policy, &standing, &proposed, "ls", i ? "policy:prefix" : "policy:exact");
        proposed.uid = 8;
        assert_decider(&policy, &standing, &proposed, "ls", NULL);
        approvals[i].proposer = proposed.uid = -1;
        assert_decider(&policy, &standing, &proposed, "ls", NULL);
        approvals[i].proposer = proposed.uid = 7;
        approvals[i].suspended = "--git";
        assert_decider(&policy, &standing, &proposed, "ls", NULL);
    }
}

static void each_way_to_widen_a_sandbox_is_named(UNUSED void **state)
{
    struct strings one = {(char *[]){"a"}, 1};
    const struct {
        struct profile wide;
        const char *cause;
    } cases[] = {
        {{.expose = one}, "--expose a"},
        {{.show = one}, "--show a"},
        {{.env = {(char *[]){"A=1f"}, 1}}, "--env A"},
        {{.toolchain = one}, "--toolchain a"},
        {{.scratch = one}, "--scratch a"},
        {{.git = true}, "--git"},
        {{.sessions = true}, "--sessions"},
        {{.limits.disk = 1}, "a higher --disk"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_MEMORY char *cause = profile_widening(&(struct profile){0}, &cases[i].wide);
        assert_string_equal(cause ?: "none", cases[i].cause);
        assert_null(profile_widening(&cases[i].wide, &cases[i].wide));
        assert_null(profile_widening(&cases[i].wide, &(struct profile){0}));
    }
    OWNED_MEMORY char *shown = profile_widening(&(struct profile){.hide = one},
                                                &(struct profile){0});
    OWNED_MEMORY char *moved = profile_widening(&(struct profile){.rootfs = "a"},
                                                &(struct profile){0});
    assert_string_equal(shown, "no --hide a");
    assert_string_equal(moved, "another --rootfs");
    assert_null(profile_widening(&(struct profile){0}, &(struct profile){.hide = one}));
}

enum changes_verdict { VERDICT_HOLD, VERDICT_KEEP, VERDICT_KEEP_NEW, VERDICT_DISCARD };

static enum changes_verdict judge_changes(const struct policy *policy, const struct story *story)
{
    struct vote vote = {0};
    enum policy_action action = policy_vote_on_keep(policy, story, &vote);
    bool is_early = policy_keeps_early(&vote);
    schema_free(&vote_schema, &vote);
    if (action == POLICY_APPROVE)
        return is_early ? VERDICT_KEEP_NEW : VERDICT_KEEP;
    return action == POLICY_ASK ? VERDICT_HOLD : VERDICT_DISCARD;
}

static void warnings_and_limits_hold_changes_whatever_was_asked(UNUSED void **state)
{
    struct change change = {"a.txt", CHANGE_ADDED, .after.type = FILE_REGULAR};
    struct story story = {.votes = {&(struct vote){QUESTION_RUN, .keep = true}, 1},
                          .finished = {.report.stop_reason = STOP_EXIT, .changes = {&change, 1}}};
    struct policy policy = {.changes = MODE_KEEP, .keep_new = {(char *[]){"*"}, 1}};
    assert_int_equal(judge_changes(&policy, &story), VERDICT_KEEP);
    story.finished.report.stop_reason = STOP_TIMEOUT;
    assert_int_equal(judge_changes(&policy, &story), VERDICT_HOLD);
    story.finished.report.stop_reason = STOP_EXIT;
    change.warning = "it runs by itself";
    assert_int_equal(judge_changes(&policy, &story), VERDICT_HOLD);
}

static void only_routine_changes_need_no_look(UNUSED void **state)
{
    struct change changes[] = {{".git", CHANGE_MODIFIED, .routine = true}, {"a", CHANGE_MODIFIED}};
    struct story story = {.finished = {.report.stop_reason = STOP_EXIT, .changes = {changes, 1}}};
    assert_int_equal(judge_changes(&(struct policy){0}, &story), VERDICT_KEEP);
    assert_int_equal(judge_changes(&(struct policy){.changes = MODE_DISCARD}, &story),
                     VERDICT_DISCARD);
    story.finished.changes.count = 2;
    assert_int_equal(judge_changes(&(struct policy){0}, &story), VERDICT_HOLD);
}

static void keep_new_takes_only_added_files(UNUSED void **state)
{
    struct change changes[] = {
        {"out", CHANGE_ADDED, .after.type = FILE_FOLDER},
        {"out/new", CHANGE_ADDED, .after.type = FILE_REGULAR},
        {"out/old", CHANGE_MODIFIED, .after.type = FILE_REGULAR},
    };
    struct story story = {.finished = {.report.stop_reason = STOP_EXIT, .changes = {changes, 2}}};
    struct policy policy = {.keep_new = {(char *[]){"out/*"}, 1}};
    assert_int_equal(judge_changes(&policy, &story), VERDICT_KEEP);
    story.finished.changes.count = 3;
    assert_int_equal(judge_changes(&policy, &story), VERDICT_KEEP_NEW);
    story.finished.changes = (struct changes){changes + 2, 1};
    assert_int_equal(judge_changes(&policy, &story), VERDICT_HOLD);
}

static void alerts_are_for_the_unpredicted_and_the_repeated(UNUSED void **state)
{
    struct observation seen[] = {{OBSERVED_EXEC, "/usr/bin/ls", 9},
                                 {OBSERVED_CONNECT, "192.0.2.1:80", 1}};
    struct run_report report = {.observed = {seen, 2}};
    struct story story = {.proposed = plain_proposal()};
    OWNED_STRINGS struct strings alerts = {0};
    policy_alerts(&story, &report, &alerts);
    assert_int_equal(alerts.count, 1);
    assert_contains(alerts.items[0], "192.0.2.1:80, which no flag predicted");

    story.proposed.version.flags = (struct flags){&network, 1};
    policy_alerts(&story, &report, &alerts);
    assert_int_equal(alerts.count, 1);
    seen[1].count = 20;
    policy_alerts(&story, &report, &alerts);
    assert_contains(alerts.items[1], "20 attempts");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mode_approves_what_it_says),
        cmocka_unit_test(only_a_policy_that_heeds_no_flag_lets_input_in),
        cmocka_unit_test(the_strictest_rule_wins),
        cmocka_unit_test(adding_a_flag_never_earns_an_approval),
        cmocka_unit_test(a_policy_grants_only_listed_hosts_and_no_higher_limit),
        cmocka_unit_test(a_prefix_covers_only_simple_commands),
        cmocka_unit_test(no_prefix_is_offered_that_would_cover_everything),
        cmocka_unit_test(a_standing_approval_is_for_one_uid_and_one_sandbox),
        cmocka_unit_test(each_way_to_widen_a_sandbox_is_named),
        cmocka_unit_test(warnings_and_limits_hold_changes_whatever_was_asked),
        cmocka_unit_test(only_routine_changes_need_no_look),
        cmocka_unit_test(keep_new_takes_only_added_files),
        cmocka_unit_test(alerts_are_for_the_unpredicted_and_the_repeated),
    };
    return cmocka_run_group_tests_name("policy", tests, NULL, NULL);
}
