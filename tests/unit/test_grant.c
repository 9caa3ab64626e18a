#include <string.h>

#include "engine/proxy/egress.h"
#include "engine/proxy/http.h"
#include "tests/unit/support.h"

static void test_address_classes(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"0.0.0.0", "unspecified"},
        {"0.255.255.255", "unspecified"},
        {"1.0.0.0", NULL},
        {"9.255.255.255", NULL},
        {"10.0.0.0", "private"},
        {"10.255.255.255", "private"},
        {"11.0.0.0", NULL},
        {"100.63.255.255", NULL},
        {"100.64.0.0", "private"},
        {"100.127.255.255", "private"},
        {"100.128.0.0", NULL},
        {"127.0.0.1", "loopback"},
        {"127.255.255.255", "loopback"},
        {"128.0.0.0", NULL},
        {"168.63.129.16", "private"},
        {"169.254.0.0", "link-local"},
        {"169.254.255.255", "link-local"},
        {"172.15.255.255", NULL},
        {"172.16.0.0", "private"},
        {"172.31.255.255", "private"},
        {"172.32.0.0", NULL},
        {"192.0.0.8", "reserved"},
        {"192.0.2.1", "reserved"},
        {"192.88.99.1", "reserved"},
        {"192.168.1.1", "private"},
        {"192.169.0.0", NULL},
        {"198.19.255.255", "reserved"},
        {"198.20.0.0", NULL},
        {"198.51.100.1", "reserved"},
        {"203.0.113.1", "reserved"},
        {"223.255.255.255", NULL},
        {"224.0.0.1", "multicast"},
        {"255.255.255.255", "reserved"},
        {"::", "unspecified"},
        {"::1", "loopback"},
        {"::ffff:127.0.0.1", "loopback"},
        {"::ffff:a00:1", "private"},
        {"::ffff:11.0.0.0", NULL},
        {"::127.0.0.1", "reserved"},
        {"::ffff:0:7f00:1", "reserved"},
        {"64:ff9b::7f00:1", "loopback"},
        {"64:ff9b::b00:0", NULL},
        {"64:ff9b:1::1", "reserved"},
        {"100::1", "reserved"},
        {"2001::1", "reserved"},
        {"2001:200::", NULL},
        {"2001:db8::1", "reserved"},
        {"2002:7f00:1::", "reserved"},
        {"2a00::", NULL},
        {"3fff::1", "reserved"},
        {"4000::", "reserved"},
        {"fd00::1", "private"},
        {"fe80::1", "link-local"},
        {"fec0::1", "reserved"},
        {"ff02::1", "multicast"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct endpoint endpoint;
        struct error error;
        assert_works(endpoint_parse(cases[i][0], &endpoint, &error));
        if (!text_equal(address_class(&endpoint.address), cases[i][1]))
            stop_test(cases[i][0], address_class(&endpoint.address) ?: "ordinary");
    }
}

static void test_malformed_grants_are_refused(UNUSED void **state)
{
    static const char *const grants[] = {
        "",
        "*",
        "*.",
        ".",
        "a..test",
        ".a.test",
        "a.*.test",
        "*a.test",
        "a b.test",
        "a.test:",
        "a.test:0",
        "a.test:65536",
        "a.test:99999999999999999999",
        "a.test:+80",
        "a.test:80:80",
        ":80",
        "me@a.test",
        "127.1",
        "2130706433",
        "0x7f000001",
        "0177.0.0.1",
        "1.2.3.4.",
        "*.0.0.1",
        "[1.2.3.4]",
        "[::1",
        "[]",
        "[a.test]",
        "fe80::1%eth0",
        "b\xc3\xbc.test",
        "a.test\n",
        "https://a.test/",
    };
    struct error error;
    for (size_t i = 0; i < COUNT_OF(grants); i++)
        if (grant_check(grants[i], &error) || grant_covers(grants[i], grants[i]))
            stop_test(grants[i], "it was accepted");
    assert_contains(error.text, "leave out the scheme");
    OWNED_MEMORY char *long_label = text_format("%064d.test", 0);
    assert_fails(grant_check(long_label, &error), "not a host");
    OWNED_MEMORY char *long_name = text_format("%063d.%063d.%063d.%057d.test", 0, 0, 0, 0);
    assert_fails(grant_check(long_name, &error), "not a host");
    assert_works(grant_check(long_name + 1, &error));
}

static void test_what_a_grant_covers(UNUSED void **state)
{
    static const struct {
        const char *grant;
        const char *asked;
        bool covered;
    } cases[] = {
        {"a.test", "a.test", true},
        {"a.test", "A.Test.:443", true},
        {"a.test", "a.test:80", true},
        {"a.test", "a.test:22", false},
        {"a.test:22", "a.test:22", true},
        {"a.test:22", "a.test:443", false},
        {"a.test:443", "a.test", false},
        {"a.test", "b.a.test", false},
        {"a.test", "a.test.b.test", false},
        {"a.test", "*.a.test", false},
        {"*.a.test", "c.b.a.test:443", true},
        {"*.a.test", "a.test", false},
        {"*.a.test", "ba.test", false},
        {"*.a.test", "*.b.a.test", true},
        {"*.b.a.test", "*.a.test", false},
        {"127.0.0.1:8", "[::ffff:7f00:1]:8", true},
        {"[0:0::1]:8", "[::1]:8", true},
        {"127.0.0.1:8", "127.0.0.2:8", false},
        {"127.0.0.1:8", "localhost:8", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (grant_covers(cases[i].grant, cases[i].asked) != cases[i].covered)
            stop_test(cases[i].grant, cases[i].asked);
}

static void test_a_plain_request_is_rewritten_for_its_target(UNUSED void **state)
{
    const char *head = "POST HTTP://A.test:81?q=1 HTTP/1.1\nhost: other.test\nAccept: */*\r\n"
                       "Proxy-Authorization: x\r\nConnection: keep-alive\r\nHostile: no\r\n\r\n";
    struct http_request request = {0};
    struct error error;
    assert_works(http_request_parse(head, strlen(head), &request, &error));
    OWNED_MEMORY char *forward = buffer_take(&request.forward);
    assert_string_equal(forward, "POST /?q=1 HTTP/1.1\r\nHost: A.test:81\r\nAccept: */*\r\n"
                                 "Hostile: no\r\nConnection: close\r\n\r\n");
    assert_string_equal(request.target.host, "a.test");
    assert_int_equal(request.target.port, 81);
    assert_false(request.tunnel);
}

static void test_malformed_requests_are_refused(UNUSED void **state)
{
    static const char *const heads[] = {
        "\r\n\r\n",
        "CONNECT\r\n\r\n",
        "CONNECT a.test HTTP/1.1\r\n\r\n",
        "CONNECT *.a.test:443 HTTP/1.1\r\n\r\n",
        "CONNECT a.test:443 HTTP/2\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "GET https://a.test/ HTTP/1.1\r\n\r\n",
        "GET http://a.test@b.test/ HTTP/1.1\r\n\r\n",
        "GET http://a.test\\.b.test/ HTTP/1.1\r\n\r\n",
        "GET http://a.test/\rHost:b HTTP/1.1\r\n\r\n",
        "GET http://a.test/ HTTP/1.1\r\nHost : b.test\r\n\r\n",
        "GET http://a.test/ HTTP/1.1\r\nA: b\rHost: b.test\r\n\r\n",
        "GET http://a.test/ HTTP/1.1\r\nA: b\r\n folded\r\n\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        struct http_request request = {0};
        struct error error;
        if (http_request_parse(heads[i], strlen(heads[i]), &request, &error))
            stop_test(heads[i], "it was accepted");
        buffer_free(&request.forward);
    }
}

static void test_the_head_ends_at_the_first_empty_line(UNUSED void **state)
{
    const char *text = "A\r\nB\r\n\r\nbody\r\n\r\n";
    for (size_t size = 0; size <= strlen(text); size++)
        assert_int_equal(http_head_size(text, size), size < 8 ? 0 : 8);
    assert_int_equal(http_head_size("A\n\nB", 4), 3);
}

static void test_own_servers_bypass_the_proxy_unless_the_hosts_are_granted(UNUSED void **state)
{
    OWNED_STRINGS struct strings hosts = {0};
    OWNED_STRINGS struct strings environment = {0};
    egress_add_environment(&hosts, EGRESS_PORT, &environment);
    assert_int_equal(environment.count, 0);
    strings_add(&hosts, "a.test");
    egress_add_environment(&hosts, EGRESS_PORT, &environment);
    assert_true(strings_contain(&environment, "no_proxy=localhost,127.0.0.1,::1"));
    strings_add(&hosts, "127.0.0.1:8000");
    egress_add_environment(&hosts, EGRESS_PORT, &environment);
    assert_true(strings_contain(&environment, "no_proxy=localhost,::1"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_address_classes),
        cmocka_unit_test(test_malformed_grants_are_refused),
        cmocka_unit_test(test_what_a_grant_covers),
        cmocka_unit_test(test_a_plain_request_is_rewritten_for_its_target),
        cmocka_unit_test(test_malformed_requests_are_refused),
        cmocka_unit_test(test_the_head_ends_at_the_first_empty_line),
        cmocka_unit_test(test_own_servers_bypass_the_proxy_unless_the_hosts_are_granted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
