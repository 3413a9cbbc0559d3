/* Choosing a proxy, and asking it for a tunnel. No test here opens a connection. */
#include "fl/net/tunnel.h"
#include "tests/support/harness.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static vfl_address address_of(const char *text)
{
    vfl_address address;

    ck_assert(vfl_address_parse(&address, text));
    return address;
}

START_TEST(a_proxy_is_read_as_curl_spells_it)
{
    static const char *const cases[][3] = {
        {"http://proxy.test:3128", "proxy.test:3128", ""},
        {"HTTP://proxy.test:3128/", "proxy.test:3128", ""},
        {"proxy.test", "proxy.test:80", ""},
        {"http://[::1]", "[::1]:80", ""},
        {"http://[::1]:8080/", "[::1]:8080", ""},
        {"http://bank%5Cann:p%40s@s%@proxy.test:1", "proxy.test:1", "bank\\ann:p@s@s%"},
        {"ann@proxy.test:1", "proxy.test:1", "ann:"},
        {"none", "", ""},
    };
    static const char *const bad[] = {"", "http://", "socks5://ann:secret@proxy.test:1",
                                      "https://proxy.test", "ann:secret@proxy.test:port"};
    vfl_proxy proxy;

    for (size_t i = 0; i < VFL_COUNT(cases); i++) {
        OK(vfl_proxy_parse(&proxy, cases[i][0], "proxy", &test_err));
        ck_assert_str_eq(proxy.address, cases[i][1]);
        ck_assert_str_eq(proxy.login, cases[i][2]);
    }
    for (size_t i = 0; i < VFL_COUNT(bad); i++) {
        FAILS(vfl_proxy_parse(&proxy, bad[i], "proxy", &test_err), VFL_EINPUT, "an HTTP proxy");
        ck_assert_ptr_null(strstr(test_err.message, "secret"));
    }
}
END_TEST

START_TEST(no_proxy_lists_names_addresses_and_networks)
{
    static const struct {
        const char *list, *target;
        bool bypassed;
    } cases[] = {
        {"", "bank.test:1", false},
        {"*", "10.0.0.1:1", true},
        {"other.test, bank.test", "bank.test:1", true},
        {".bank.test", "VFL.Bank.test.:1", true},
        {"*.bank.test", "vfl.bank.test:1", true},
        {"bank.test", "mybank.test:1", false},
        {"bank.test:2", "bank.test:1", false},
        {"bank.test:1", "bank.test:1", true},
        {".,,", "bank.test:1", false},
        {"0.0.1", "10.0.0.1:1", false},
        {"10.0.0.1", "10.0.0.1:1", true},
        {"10.0.0.1", "10.0.0.2:1", false},
        {"172.16.0.0/12", "172.31.9.9:1", true},
        {"172.16.0.0/12", "172.32.0.1:1", false},
        {"10.0.0.0/", "11.0.0.0:1", false},
        {"fd00::/8", "[fd12::1]:1", true},
        {"[::1]", "[0::1]:1", true},
        {"0.0.0.0/0", "[::1]:1", false},
    };

    for (size_t i = 0; i < VFL_COUNT(cases); i++) {
        const vfl_address target = address_of(cases[i].target);
        ck_assert_msg(vfl_proxy_is_bypassed(cases[i].list, &target) == cases[i].bypassed,
                      "%s in %s", cases[i].target, cases[i].list);
    }
}
END_TEST

static void expect_choice(const char *given, const char *target, const char *expected)
{
    const vfl_address address = address_of(target);
    vfl_proxy proxy;

    OK(vfl_proxy_choose(&proxy, given, &address, &test_err));
    ck_assert_str_eq(proxy.address, expected);
}

START_TEST(the_job_comes_before_the_environment)
{
    unsetenv("https_proxy");
    unsetenv("NO_PROXY");
    setenv("HTTPS_PROXY", "http://upper.test:1", 1);
    setenv("no_proxy", "near.test", 1);
    expect_choice(NULL, "far.test:7", "upper.test:1");
    setenv("https_proxy", "http://lower.test:1", 1);
    expect_choice(NULL, "far.test:7", "lower.test:1");
    expect_choice(NULL, "near.test:7", "");
    expect_choice(NULL, "127.0.0.1:7", "");
    expect_choice("none", "far.test:7", "");
    expect_choice("own.test:2", "near.test:7", "own.test:2");
    setenv("https_proxy", "localhost:1", 1);
    expect_choice(NULL, "127.0.0.1:7", "localhost:1");
}
END_TEST

/* `rest` is what was left for the tunnel. */
static vfl_status tunnel_after(char rest[16], const char *answer)
{
    const vfl_proxy proxy = {"proxy.test:1", "ann:secret"};
    char request[512] = "";
    int ends[2];

    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    ck_assert_int_eq(write(ends[1], answer, strlen(answer)), (ssize_t)strlen(answer));
    shutdown(ends[1], SHUT_WR);
    const vfl_status status =
        vfl_tunnel_open(ends[0], &proxy, "[::1]:7", vfl_now() + 60, &test_err);
    ck_assert_int_gt(read(ends[1], request, sizeof request - 1), 0);
    ck_assert_ptr_eq(strstr(request, "CONNECT [::1]:7 HTTP/1.1\r\nHost: [::1]:7\r\n"), request);
    ck_assert_ptr_nonnull(strstr(request, "\nProxy-Authorization: Basic YW5uOnNlY3JldA==\r\n\r\n"));
    memset(rest, 0, 16);
    ck_assert_int_ge(read(ends[0], rest, 15), 0);
    close(ends[0]);
    close(ends[1]);
    return status;
}

START_TEST(only_a_success_opens_the_tunnel)
{
    static char endless[20000];
    char rest[16];

    OK(tunnel_after(rest, "HTTP/1.1 100 Wait\r\n\r\nHTTP/1.0 200 OK\r\nVia: x\r\n\r\nTLS"));
    ck_assert_str_eq(rest, "TLS");
    OK(tunnel_after(rest, "HTTP/1.1 200\n\n"));
    FAILS(tunnel_after(rest, "HTTP/1.1 403 No\033[2J\r\n\r\n"), VFL_EIO, "answers 403 No");
    ck_assert_ptr_null(strchr(test_err.message, '\033'));
    FAILS(tunnel_after(rest, "HTTP/1.1 407 Who\r\n\r\n"), VFL_EIO, "give its login");
    FAILS(tunnel_after(rest, "HTTP/1.1 200 OK\r\n"), VFL_EIO, "hung up");
    FAILS(tunnel_after(rest, "SSH-2.0 200\r\n\r\n"), VFL_EIO, "does not speak HTTP");
    memset(endless, 'H', sizeof endless - 1);
    FAILS(tunnel_after(rest, endless), VFL_EIO, "does not speak HTTP");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_proxy_is_read_as_curl_spells_it);
    tcase_add_test(tests, no_proxy_lists_names_addresses_and_networks);
    tcase_add_test(tests, the_job_comes_before_the_environment);
    tcase_add_test(tests, only_a_success_opens_the_tunnel);
}
