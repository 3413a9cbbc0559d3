/* One connection's bytes: a TLS session, or the local socket by which a standing party's worker
 * reaches the process that holds the session. Its socket does not block. One thread uses it at a
 * time. */
#ifndef VFL_NET_LINE_H
#define VFL_NET_LINE_H

#include <openssl/ssl.h>
#include <stdbool.h>

typedef struct {
    SSL *ssl;   /* NULL for a local socket */
    int socket; /* -1 if there is no connection */
} vfl_line;

#define VFL_NO_LINE ((vfl_line){.socket = -1})

static inline vfl_line vfl_line_of_tls(SSL *ssl)
{
    return (vfl_line){.ssl = ssl, .socket = SSL_get_rfd(ssl)};
}

static inline bool vfl_line_is_open(vfl_line line)
{
    return line.socket >= 0;
}

typedef enum {
    VFL_LINE_MOVED,
    VFL_LINE_WANTS_READ, /* try again once the socket can be read */
    VFL_LINE_WANTS_WRITE,
    VFL_LINE_BROKEN, /* or closed by the other end */
} vfl_line_state;

/* Write or read at most `length` bytes, without waiting. *moved is their number. A write that must
 * be tried again is tried with the same bytes. */
vfl_line_state vfl_line_move(vfl_line line, void *bytes, size_t length, bool writing,
                             size_t *moved);

/* Push out what earlier writes have left in a buffer. VFL_LINE_MOVED once nothing is left. */
vfl_line_state vfl_line_flush(vfl_line line);

/* All the bytes by `deadline`, on the clock of vfl_now, or else false. */
bool vfl_line_write(vfl_line line, const void *bytes, size_t length, double deadline);
bool vfl_line_read(vfl_line line, void *bytes, size_t length, double deadline);

/* It leaves VFL_NO_LINE, and accepts that. */
void vfl_line_close(vfl_line *line);

#endif
