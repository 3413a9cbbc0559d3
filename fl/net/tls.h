/* Opening a TLS 1.3 session between two ranks, and proving in it who they are.
 *
 * A party is known by its pinned identity, by its certificate, or by both if the job gives both.
 * Inside TLS each side sends an introduction with a fresh X25519 key, then a proof: a MAC of TLS's
 * exporter, its own side and both introductions, under the product of its identity and the other's
 * fresh key. So a proof is of no use in another session or in the other direction, and whoever
 * steals one party's key cannot pose as its partners. A party with no certificate shows TLS a
 * throwaway one. */
#ifndef VFL_NET_TLS_H
#define VFL_NET_TLS_H

#include "fl/net/credentials.h"

typedef struct {
    SSL *ssl; /* over a socket that does not block */
    size_t peer;
    bool standing; /* the peer expects a call (call.h) */
} vfl_connection;

/* Shake hands over a connected socket, as the caller of `peer`, or as the one who answers if that
 * is SIZE_MAX. The socket stays the caller's. A failure's status tells the cases apart: VFL_EINPUT
 * the real peer does not accept us VFL_EPROTO  we do not accept the other side, which speaks our
 * protocol VFL_EIO     the connection broke, the deadline passed, or the other side is some other
 * program Threads may share `ours`. */
VFL_MUST_USE vfl_status vfl_tls_connect(const vfl_credentials *ours, vfl_connection *out,
                                        int socket, size_t peer, double deadline, vfl_error *err);

/* The same for a standing party that answers, and has a job for each of its guests. They show the
 * same keys. peers[i] becomes the caller's rank in the job of ours[i], or SIZE_MAX if that job does
 * not accept it. */
VFL_MUST_USE vfl_status vfl_tls_answer_any(const vfl_credentials *ours, size_t *peers, size_t count,
                                           vfl_connection *out, int socket, double deadline,
                                           vfl_error *err);

/* Free the session and close its socket. Accepts NULL. */
void vfl_tls_close(SSL *ssl);

#endif
