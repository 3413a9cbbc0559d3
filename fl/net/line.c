#include "fl/net/line.h"

#include "core/base/basics.h"
#include "fl/net/key_update.h"

#include <errno.h>
#include <math.h>
#include <openssl/err.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

static vfl_line_state move_plain(int socket, void *bytes, size_t length, bool writing,
                                 size_t *moved)
{
    const ssize_t count =
        writing ? send(socket, bytes, length, MSG_NOSIGNAL) : recv(socket, bytes, length, 0);

    if (count > 0) {
        *moved = (size_t)count;
        return VFL_LINE_MOVED;
    }
    if (count == 0 || (errno != EAGAIN && errno != EINTR))
        return VFL_LINE_BROKEN;
    return writing ? VFL_LINE_WANTS_WRITE : VFL_LINE_WANTS_READ;
}

vfl_line_state vfl_line_move(vfl_line line, void *bytes, size_t length, bool writing, size_t *moved)
{
    *moved = 0;
    if (line.ssl == NULL)
        return move_plain(line.socket, bytes, length, writing, moved);
    int cause = SSL_ERROR_NONE;
    if (writing)
        cause = vfl_tls_write(line.ssl, bytes, length, moved);
    else if (!SSL_read_ex(line.ssl, bytes, length, moved))
        cause = SSL_get_error(line.ssl, 0);
    if (cause == SSL_ERROR_NONE)
        return VFL_LINE_MOVED;
    ERR_clear_error();
    if (cause == SSL_ERROR_WANT_READ)
        return VFL_LINE_WANTS_READ;
    return cause == SSL_ERROR_WANT_WRITE ? VFL_LINE_WANTS_WRITE : VFL_LINE_BROKEN;
}

vfl_line_state vfl_line_flush(vfl_line line)
{
    if (line.ssl == NULL || BIO_flush(SSL_get_wbio(line.ssl)) > 0)
        return VFL_LINE_MOVED;
    return BIO_should_retry(SSL_get_wbio(line.ssl)) ? VFL_LINE_WANTS_WRITE : VFL_LINE_BROKEN;
}

/* Wait for what `state` wants. False if that is in vain. */
static bool await(vfl_line line, vfl_line_state state, double deadline)
{
    struct pollfd event = {line.socket, state == VFL_LINE_WANTS_READ ? POLLIN : POLLOUT, 0};
    const double left = deadline - vfl_now();

    if (state == VFL_LINE_MOVED)
        return true;
    if (state == VFL_LINE_BROKEN || left <= 0)
        return false;
    poll(&event, 1, (int)ceil(1000 * fmin(left, 60)));
    return true;
}

static bool move_all(vfl_line line, char *bytes, size_t length, bool writing, double deadline)
{
    for (size_t done = 0, step = 0; done < length; done += step)
        if (!await(line, vfl_line_move(line, bytes + done, length - done, writing, &step),
                   deadline))
            return false;
    return true;
}

bool vfl_line_write(vfl_line line, const void *bytes, size_t length, double deadline)
{
    if (!move_all(line, (char *)bytes, length, true, deadline))
        return false;
    vfl_line_state state = vfl_line_flush(line);
    while (state != VFL_LINE_MOVED && await(line, state, deadline))
        state = vfl_line_flush(line);
    return state == VFL_LINE_MOVED;
}

bool vfl_line_read(vfl_line line, void *bytes, size_t length, double deadline)
{
    return move_all(line, bytes, length, false, deadline);
}

void vfl_line_close(vfl_line *line)
{
    SSL_free(line->ssl);
    if (line->socket >= 0)
        close(line->socket);
    *line = VFL_NO_LINE;
}
