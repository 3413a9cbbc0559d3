/* A tunnel through an HTTP proxy, by CONNECT (RFC 9110, 9.3.6). The proxy looks the name up, and
 * sees only TLS in the tunnel. */
#ifndef VFL_NET_TUNNEL_H
#define VFL_NET_TUNNEL_H

#include "fl/job/proxy.h"

/* Over a socket that is connected to the proxy and does not block, ask for a tunnel to `target`,
 * a HOST:PORT. A failure is VFL_EIO, and has what the proxy said. The socket stays the caller's. */
VFL_MUST_USE vfl_status vfl_tunnel_open(int socket, const vfl_proxy *proxy, const char *target,
                                        double deadline, vfl_error *err);

#endif
