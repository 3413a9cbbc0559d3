/* Finding the other parties over TCP, and finding them again.
 *
 * A party dials every other whose address it knows, and answers on its own if it has one. Whoever
 * fails the handshake is dropped and mentioned, and changes nothing else. */
#ifndef VFL_NET_TCP_H
#define VFL_NET_TCP_H

#include "fl/net/call.h"
#include "fl/net/credentials.h"
#include "fl/net/stream.h"

typedef struct vfl_tcp vfl_tcp;

typedef struct {
    /* For the call, should a peer be a standing party. */
    const char *command;
    vfl_call_runs runs;
    /* Another session follows this one. So a busy port is no failure if we can dial every peer, and
     * a peer that stops accepting our keys ends the session, since the next reads them again. */
    bool is_service;
    bool standing; /* we open no port and never dial the guest: vfl_tcp_offer is called */
} vfl_tcp_options;

/* Link the mailbox of a party's first shard to the other parties, and keep the links connected.
 * Close *out even if this fails: it may be dialling, so that the others hear of a busy port. */
VFL_MUST_USE vfl_status vfl_tcp_open(vfl_tcp **out, vfl_mailbox *mailbox,
                                     const vfl_credentials *ours, const vfl_tcp_options *options,
                                     vfl_error *err);

/* Take a line to a party that we speak to, who has proved itself. */
void vfl_tcp_offer(vfl_tcp *tcp, size_t party, vfl_line line);

/* Before the mailbox is freed. Accepts NULL. */
void vfl_tcp_close(vfl_tcp *tcp);

#endif
