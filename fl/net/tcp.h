/* Finding the other parties over TCP, and finding them again.
 *
 * A party dials every other whose address it knows, and answers on its own if it has one. Whoever
 * fails the handshake is dropped and mentioned, and changes nothing else. */
#ifndef VFL_NET_TCP_H
#define VFL_NET_TCP_H

#include "fl/net/stream.h"

typedef struct vfl_tcp vfl_tcp;

/* Link the mailbox of a party's first shard to the other parties, and keep the links connected.
 * Close *out even if this fails: it may be dialling, so that the others hear of a busy port. */
VFL_MUST_USE vfl_status vfl_tcp_open(vfl_tcp **out, vfl_mailbox *mailbox,
                                     const vfl_credentials *ours, vfl_error *err);

/* Before the mailbox is freed. Accepts NULL. */
void vfl_tcp_close(vfl_tcp *tcp);

#endif
