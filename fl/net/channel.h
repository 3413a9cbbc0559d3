/* The inside of a vfl_net, for fl/net alone. */
#ifndef VFL_NET_CHANNEL_H
#define VFL_NET_CHANNEL_H

#include "fl/net/audit.h"
#include "fl/net/net.h"
#include "fl/net/rank.h"
#include "fl/net/seal.h"

typedef struct {
    vfl_rank_name name; /* of the other end */
    vfl_direction sending, receiving;
    vfl_frame next; /* of a message that has been peeked at */
    bool peeked;
} vfl_channel;

struct vfl_net {
    vfl_arena arena;
    const vfl_job *job;
    size_t rank, ranks;
    vfl_channel *channels; /* by rank */
    vfl_audit audit;
    uint64_t bytes_sent;
};

/* The peer that reaches any other rank. */
static inline size_t vfl_net_peer_at(const vfl_net *net, size_t rank)
{
    return net->job->party_count + rank;
}

#endif
