/* The inside of a vfl_net, for those who open one. */
#ifndef VFL_NET_MESSAGE_H
#define VFL_NET_MESSAGE_H

#include "fl/net/audit.h"
#include "fl/net/call.h"
#include "fl/net/mailbox.h"
#include "fl/net/net.h"

struct vfl_net {
    vfl_mailbox mailbox;
    unsigned local_rank;
    vfl_call_runs runs;
    vfl_audit audit;
    uint64_t progress;
    uint64_t bytes_sent;
    vfl_traffic traffic;
    vfl_frame *peeked; /* by rank: the frame of a message not yet taken, or one with no kind */
};

/* The peer that reaches a rank. */
static inline size_t vfl_net_peer_at(const vfl_net *net, size_t rank)
{
    return net->mailbox.job->party_count + rank;
}

#endif
