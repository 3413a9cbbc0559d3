#include "fl/net/dial.h"

#include "fl/job/address.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define CONNECT_MILLISECONDS 10000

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

static vfl_status dial_one(const vfl_dialler *dialler, const struct addrinfo *to, vfl_error *err)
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
    if (cause == 0)
        return dialler->meet(dialler->context, line.fd, err);
    dialler->hold(dialler->context, -1);
    if (line.fd >= 0)
        close(line.fd);
    return vfl_fail(err, VFL_EIO, "%s", strerror(cause));
}

vfl_status vfl_dial(const vfl_dialler *dialler, const char *address, vfl_error *err)
{
    struct addrinfo *found = NULL;

    VFL_TRY(vfl_resolve(&found, address, 0, err));
    vfl_status status = dial_one(dialler, found, err);
    for (const struct addrinfo *to = found->ai_next; to != NULL && status == VFL_EIO;
         to = to->ai_next)
        status = dial_one(dialler, to, err);
    freeaddrinfo(found);
    return status;
}
