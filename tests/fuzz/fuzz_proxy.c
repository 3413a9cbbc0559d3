/* The input is $https_proxy, a NUL, $no_proxy, a NUL, and what the proxy answers. That comes over a
 * pair of local sockets, so nothing is dialled. */
#include "core/base/basics.h"
#include "fl/net/tunnel.h"
#include "tests/fuzz/input.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void open_tunnel(const vfl_proxy *proxy, const uint8_t *answer, size_t size)
{
    vfl_error err;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0 ||
        write(ends[1], answer, size) < 0)
        abort();
    shutdown(ends[1], SHUT_WR);
    if (vfl_tunnel_open(ends[0], proxy, "bank.test:7", vfl_now() + 60, &err) == VFL_OK)
        assert(memmem(answer, size, " 2", 2) != NULL);
    close(ends[0]);
    close(ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const vfl_address targets[] = {{"bank.test", "7"}, {"10.0.0.1", "7"}, {"::1", "7"}};
    char *url = strndup((const char *)data, size);
    size_t used = vfl_min(strlen(url) + 1, size);
    char *list = strndup((const char *)data + used, size - used);
    vfl_error err = {0};
    vfl_proxy proxy;

    used = vfl_min(used + strlen(list) + 1, size);
    for (size_t i = 0; i < VFL_COUNT(targets); i++)
        vfl_proxy_is_bypassed(list, &targets[i]);
    if (fuzz_accepted(vfl_proxy_parse(&proxy, url, "proxy", &err), &err))
        open_tunnel(&proxy, data + used, size - used);
    free(url);
    free(list);
    return 0;
}
