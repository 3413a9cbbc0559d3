#include "fl/net/dial.h"

#include "fl/net/tunnel.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#define CONNECT_MILLISECONDS 10000
#define TUNNEL_SECONDS 20.0 /* for the proxy to connect in its turn */

vfl_status vfl_resolve(struct addrinfo **out, const char *address, int flags, vfl_error *err)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    vfl_address parts;

    *out = NULL;
    const int code =
        vfl_address_parse(&parts, address)
            ? getaddrinfo(parts.host[0] != '\0' ? parts.host : NULL, parts.port, &hints, out)
            : EAI_NONAME;
    return code == 0 ? VFL_OK : vfl_fail(err, VFL_EIO, "%s", gai_strerror(code));
}

/* The way to a party. */
typedef struct {
    const char *address;
    vfl_proxy proxy;
} route;

static bool has_proxy(const route *way)
{
    return way->proxy.address[0] != '\0';
}

static vfl_status unreachable(const route *way, const char *cause, vfl_error *err)
{
    if (has_proxy(way))
        return vfl_fail(err, VFL_EIO, "cannot reach the proxy %s: %s", way->proxy.address, cause);
    return vfl_fail(err, VFL_EIO, "%s", cause);
}

static vfl_status dial_one(const vfl_dialler *dialler, const route *way, const struct addrinfo *to,
                           vfl_error *err)
{
    struct pollfd line = {socket(to->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                          POLLOUT, 0};
    const int on = 1;
    int cause = 0;
    socklen_t size = sizeof cause;

    /* Or its port, which the system chooses, could keep a party on this machine from listening. */
    if (line.fd < 0 || setsockopt(line.fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        setsockopt(line.fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        connect(line.fd, to->ai_addr, to->ai_addrlen) != 0)
        cause = errno;
    dialler->hold(dialler->context, line.fd);
    if (cause == EINPROGRESS) {
        cause = ETIMEDOUT;
        if (poll(&line, 1, CONNECT_MILLISECONDS) > 0)
            getsockopt(line.fd, SOL_SOCKET, SO_ERROR, &cause, &size);
    }
    vfl_status status = cause == 0 ? VFL_OK : unreachable(way, strerror(cause), err);
    if (status == VFL_OK && has_proxy(way))
        status =
            vfl_tunnel_open(line.fd, &way->proxy, way->address, vfl_now() + TUNNEL_SECONDS, err);
    if (status == VFL_OK)
        return dialler->meet(dialler->context, line.fd, err);
    dialler->hold(dialler->context, -1);
    if (line.fd >= 0)
        close(line.fd);
    return status;
}

static vfl_status dial_each(const vfl_dialler *dialler, const route *way, vfl_error *err)
{
    struct addrinfo *found = NULL;

    if (vfl_resolve(&found, has_proxy(way) ? way->proxy.address : way->address, 0, err) != VFL_OK)
        return unreachable(way, err->message, err);
    vfl_status status = dial_one(dialler, way, found, err);
    for (const struct addrinfo *to = found->ai_next; to != NULL && status == VFL_EIO;
         to = to->ai_next)
        status = dial_one(dialler, way, to, err);
    freeaddrinfo(found);
    return status;
}

vfl_status vfl_dial(const vfl_dialler *dialler, const char *address, vfl_error *err)
{
    route way = {.address = address};
    vfl_address target;

    if (!vfl_address_parse(&target, address))
        return vfl_fail(err, VFL_EINPUT, "%s is not HOST:PORT", address);
    vfl_status status = vfl_proxy_choose(&way.proxy, dialler->job->proxy, &target, err);
    if (status == VFL_OK)
        status = dial_each(dialler, &way, err);
    sodium_memzero(&way, sizeof way);
    return status;
}
