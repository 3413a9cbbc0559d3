#include "fl/protocol/finish.h"

#include "fl/protocol/checkpoint.h"

vfl_status vfl_meet(vfl_party *party, uint64_t *bytes_sent, vfl_error *err)
{
    vfl_u128 bytes = vfl_net_bytes_sent(party->net);
    uint8_t go = 1;

    VFL_TRY(vfl_gather(party, "ready", &bytes, 1, err));
    *bytes_sent = (uint64_t)bytes;
    if (!party->leader)
        return VFL_OK;
    if (party->self != VFL_GUEST)
        VFL_TRY(vfl_net_send(party->net, VFL_GUEST, "ready", &bytes, 1, sizeof bytes, err));
    for (size_t peer = 0; party->self == VFL_GUEST && peer < party->job->party_count; peer++) {
        if (peer == VFL_GUEST)
            continue;
        VFL_TRY(vfl_net_receive(party->net, peer, "ready", &bytes, 1, sizeof bytes, err));
        *bytes_sent += (uint64_t)bytes;
    }
    return vfl_announce(party, VFL_ARBITER, "ready", &go, 1, 1, err);
}

vfl_status vfl_leave(vfl_party *party, vfl_error *err)
{
    uint64_t bytes_sent = 0;

    VFL_TRY(vfl_meet(party, &bytes_sent, err));
    if (party->leader)
        vfl_checkpoint_remove(party);
    return VFL_OK;
}
