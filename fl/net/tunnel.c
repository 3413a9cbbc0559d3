#include "fl/net/tunnel.h"

#include "core/base/basics.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define MOST_HEAD_BYTES 16384
#define MOST_SHOWN 100 /* bytes of the proxy's first line */

static bool send_request(int socket, const vfl_proxy *proxy, const char *target)
{
    const bool logs_in = proxy->login[0] != '\0';
    char login[sodium_base64_ENCODED_LEN(sizeof proxy->login, sodium_base64_VARIANT_ORIGINAL)];
    char request[sizeof login + 1024];

    sodium_bin2base64(login, sizeof login, (const uint8_t *)proxy->login, strlen(proxy->login),
                      sodium_base64_VARIANT_ORIGINAL);
    const int length = snprintf(request, sizeof request,
                                "CONNECT %.300s HTTP/1.1\r\nHost: %.300s\r\n"
                                "User-Agent: vfl/" VFL_VERSION "\r\n%s%s%s\r\n",
                                target, target, logs_in ? "Proxy-Authorization: Basic " : "", login,
                                logs_in ? "\r\n" : "");
    /* So little always fits a new socket. */
    const bool sent = send(socket, request, (size_t)length, MSG_NOSIGNAL) == length;
    sodium_memzero(login, sizeof login);
    sodium_memzero(request, sizeof request);
    return sent;
}

static bool ends_with(const char *text, size_t length, const char *end)
{
    return length >= strlen(end) && memcmp(text + length - strlen(end), end, strlen(end)) == 0;
}

/* A byte at a time, since what follows the empty line belongs to the tunnel. */
static bool receive_head(char head[MOST_HEAD_BYTES], int socket, double deadline)
{
    size_t length = 0;

    while (!ends_with(head, length, "\n\r\n") && !ends_with(head, length, "\n\n")) {
        const double left = deadline - vfl_now();
        if (length + 1 == MOST_HEAD_BYTES || left <= 0)
            return false;
        const ssize_t got = recv(socket, head + length, 1, 0);
        if (got > 0)
            length++;
        else if (got < 0 && (errno == EAGAIN || errno == EINTR))
            poll(&(struct pollfd){socket, POLLIN, 0}, 1, (int)ceil(1000 * left));
        else
            return false;
    }
    head[length] = '\0';
    return true;
}

/* Cut the head down to the printable start of its first line, and give that from its status on.
 * NULL if it is not HTTP. */
static const char *status_of(char *head)
{
    size_t length = 0;

    while (length < MOST_SHOWN && head[length] >= ' ' && head[length] <= '~')
        length++;
    head[length] = '\0';
    const char *space = strchr(head, ' ');
    if (strncmp(head, "HTTP/1.", strlen("HTTP/1.")) != 0 || space == NULL)
        return NULL;
    space += strspn(space, " ");
    return strspn(space, "0123456789") == 3 ? space : NULL;
}

vfl_status vfl_tunnel_open(int socket, const vfl_proxy *proxy, const char *target, double deadline,
                           vfl_error *err)
{
    char head[MOST_HEAD_BYTES];
    const char *status = "1"; /* an interim answer, which another follows */

    if (!send_request(socket, proxy, target))
        return vfl_fail(err, VFL_EIO, "the proxy %s hung up", proxy->address);
    while (status != NULL && status[0] == '1')
        status = receive_head(head, socket, deadline) ? status_of(head) : NULL;
    if (status == NULL)
        return vfl_fail(err, VFL_EIO, "the proxy %s hung up, was silent, or does not speak HTTP",
                        proxy->address);
    if (status[0] == '2')
        return VFL_OK;
    return vfl_fail(err, VFL_EIO, "the proxy %s answers %s%s", proxy->address, status,
                    strncmp(status, "407", 3) == 0
                        ? ": give its login in $https_proxy, as http://USER:PASSWORD@HOST:PORT"
                        : "");
}
