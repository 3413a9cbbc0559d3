#include "fl/net/key_update.h"

#include "core/base/basics.h"

#include <poll.h>

static size_t records_written(const SSL *ssl)
{
    return (uintptr_t)SSL_get_app_data(ssl);
}

static void set_records_written(SSL *ssl, size_t count)
{
    SSL_set_app_data(ssl, (void *)count); /* NOLINT(performance-no-int-to-ptr): never followed */
}

/* OpenSSL reads nothing until its KeyUpdate has left. If that were stuck behind full buffers at
 * both ends, neither would ever read again. So it is begun only when the socket has room. */
static int update_key(SSL *ssl)
{
    BIO *wire = SSL_get_wbio(ssl);

    if (BIO_flush(wire) <= 0)
        return BIO_should_retry(wire) ? SSL_ERROR_WANT_WRITE : SSL_ERROR_SYSCALL;
    if (poll(&(struct pollfd){SSL_get_rfd(ssl), POLLOUT, 0}, 1, 0) <= 0)
        return SSL_ERROR_WANT_WRITE;
    if (!SSL_key_update(ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
        return SSL_ERROR_SSL;
    set_records_written(ssl, 0);
    return SSL_ERROR_NONE;
}

int vfl_tls_write(SSL *ssl, const void *bytes, size_t length, size_t *written)
{
    const int cause = records_written(ssl) >= VFL_RECORDS_A_KEY ? update_key(ssl) : SSL_ERROR_NONE;

    *written = 0;
    if (cause != SSL_ERROR_NONE)
        return cause;
    if (!SSL_write_ex(ssl, bytes, length, written))
        return SSL_get_error(ssl, 0);
    set_records_written(ssl,
                        records_written(ssl) + vfl_ceil_div(*written, SSL3_RT_MAX_PLAIN_LENGTH));
    return SSL_ERROR_NONE;
}
