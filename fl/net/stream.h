/* The transport between processes: chunks over TLS, on a thread for each peer.
 *
 * A chunk is kept until the peer says that it has arrived, so a new connection goes on where the
 * last one broke. Signs of life flow five times a second, which also keeps firewalls from
 * forgetting the connection. After the job's timeout without one, the peer is lost. */
#ifndef VFL_NET_STREAM_H
#define VFL_NET_STREAM_H

#include "fl/net/line.h"
#include "fl/net/mailbox.h"

/* Give the mailbox its link to `peer`, with no connection yet. If `redialled`, one that breaks or
 * falls silent is dropped, and another is expected. */
VFL_MUST_USE vfl_status vfl_stream_open(vfl_mailbox *mailbox, size_t peer, bool redialled,
                                        vfl_error *err);

/* These need the mailbox's lock to be held. */

/* The link takes the line, and prefers it to any that it has. */
void vfl_stream_offer(vfl_peer_link *link, vfl_line line);

/* The peer will never connect again, so nothing waits for it. */
void vfl_stream_finish(vfl_peer_link *link);

/* Whether the two ends have ever met. */
bool vfl_stream_has_met(const vfl_peer_link *link);

typedef enum {
    VFL_STREAM_NEW, /* it has never had a connection */
    VFL_STREAM_CONNECTED,
    VFL_STREAM_BROKEN,
    VFL_STREAM_FINISHED,
} vfl_stream_state;

vfl_stream_state vfl_stream_state_of(const vfl_peer_link *link);

/* pthread_create, for a thread that takes no signal: not even SIGPIPE from its own sockets. */
VFL_MUST_USE vfl_status vfl_start_quiet_thread(pthread_t *out, void *(*run)(void *), void *argument,
                                               vfl_error *err);

#endif
