/* Sending and receiving messages: a frame, then the items, sealed in pieces on several threads. */
#include "fl/net/channel.h"

#include "fl/net/wire.h"

#include <assert.h>

/* Pieces that are sealed or opened together, while the wire moves the ones before or after. */
#define BATCH 16

size_t vfl_net_party(const vfl_net *net)
{
    return net->rank / net->job->shards;
}

size_t vfl_net_shard(const vfl_net *net)
{
    return net->rank % net->job->shards;
}

size_t vfl_net_sibling(const vfl_net *net, size_t shard)
{
    return vfl_net_peer_at(net, vfl_net_party(net) * net->job->shards + shard);
}

uint64_t vfl_net_bytes_sent(const vfl_net *net)
{
    return net->bytes_sent;
}

static size_t rank_of(const vfl_net *net, size_t peer)
{
    const size_t parties = net->job->party_count;
    const size_t rank =
        peer < parties ? peer * net->job->shards + vfl_net_shard(net) : peer - parties;

    assert(rank < net->ranks && rank != net->rank);
    return rank;
}

/* The length of piece `i` of some bytes. */
static size_t piece_length(size_t bytes, size_t i)
{
    return vfl_min(bytes - i * VFL_FRAME_PAYLOAD, VFL_FRAME_PAYLOAD);
}

/* Seal at most BATCH pieces' worth of bytes, and hand them to the wire. */
static vfl_status send_batch(vfl_net *net, size_t rank, const uint8_t *plain, size_t bytes,
                             bool ends_message, vfl_error *err)
{
    vfl_direction *direction = &net->channels[rank].sending;
    const size_t count = vfl_ceil_div(bytes, VFL_FRAME_PAYLOAD);
    vfl_piece *pieces[BATCH];
    size_t failures = 0;

#pragma omp parallel for schedule(dynamic) reduction(+ : failures) if (count > 1)
    for (size_t i = 0; i < count; i++) {
        const size_t length = piece_length(bytes, i);
        pieces[i] = vfl_piece_new(length + VFL_SEAL_BYTES);
        if (pieces[i] != NULL && vfl_seal(direction, direction->next + i, pieces[i]->bytes,
                                          plain + i * VFL_FRAME_PAYLOAD, length))
            pieces[i]->ends_message = ends_message && i + 1 == count;
        else
            failures++;
    }
    direction->next += count;
    if (failures > 0) {
        for (size_t i = 0; i < count; i++)
            vfl_piece_free(pieces[i]);
        return vfl_no_memory(err);
    }
    net->bytes_sent += bytes + count * VFL_SEAL_BYTES;
    vfl_wire_put(rank, pieces, count);
    return VFL_OK;
}

vfl_status vfl_net_send(vfl_net *net, size_t peer, const char *kind, const void *items,
                        size_t count, size_t size, vfl_error *err)
{
    const size_t rank = rank_of(net, peer), bytes = count * size;
    const vfl_frame frame = vfl_frame_of(kind, count, size);

    VFL_TRY(vfl_audit_log(&net->audit, "sent", net->channels[rank].name.text, &frame, err));
    vfl_wire_wait_for_room(rank, VFL_NET_WINDOW);
    VFL_TRY(send_batch(net, rank, (const uint8_t *)&frame, sizeof frame, bytes == 0, err));
    for (size_t done = 0, step = 0; done < bytes; done += step) {
        step = vfl_min(bytes - done, BATCH * VFL_FRAME_PAYLOAD);
        VFL_TRY(
            send_batch(net, rank, (const uint8_t *)items + done, step, done + step == bytes, err));
    }
    return VFL_OK;
}

static vfl_status receive_bytes(vfl_net *net, size_t rank, uint8_t *plain, size_t bytes,
                                vfl_error *err)
{
    vfl_direction *direction = &net->channels[rank].receiving;
    const size_t total = vfl_ceil_div(bytes, VFL_FRAME_PAYLOAD);
    vfl_piece *pieces[BATCH];
    size_t failures = 0;

    for (size_t done = 0, count = 0; done < total && failures == 0; done += count) {
        count = vfl_wire_take(rank, pieces, vfl_min(total - done, BATCH));
#pragma omp parallel for schedule(dynamic) reduction(+ : failures) if (count > 1)
        for (size_t i = 0; i < count; i++) {
            failures +=
                !vfl_unseal(direction, direction->next + i, plain + (done + i) * VFL_FRAME_PAYLOAD,
                            piece_length(bytes, done + i), pieces[i]->bytes, pieces[i]->length);
            vfl_piece_free(pieces[i]);
        }
        direction->next += count;
    }
    if (failures > 0)
        return vfl_fail(err, VFL_EPROTO,
                        "a message from %s is not authentic: it was changed on the way, or someone "
                        "else sent it",
                        net->channels[rank].name.text);
    return VFL_OK;
}

/* Read the next frame, unless a peek has, and check it. */
static vfl_status expect(vfl_net *net, size_t rank, const char *kind, size_t least, size_t most,
                         size_t size, vfl_error *err)
{
    vfl_channel *channel = &net->channels[rank];

    if (!channel->peeked)
        VFL_TRY(receive_bytes(net, rank, (uint8_t *)&channel->next, sizeof channel->next, err));
    channel->peeked = true;
    return vfl_frame_check(&channel->next, channel->name.text, kind, least, most, size, err);
}

vfl_status vfl_net_peek(vfl_net *net, size_t peer, const char *kind, size_t *count, size_t limit,
                        size_t size, vfl_error *err)
{
    const size_t rank = rank_of(net, peer);

    VFL_TRY(expect(net, rank, kind, 0, limit, size, err));
    *count = net->channels[rank].next.count;
    return VFL_OK;
}

vfl_status vfl_net_receive(vfl_net *net, size_t peer, const char *kind, void *items, size_t count,
                           size_t size, vfl_error *err)
{
    const size_t rank = rank_of(net, peer);
    vfl_channel *channel = &net->channels[rank];

    VFL_TRY(expect(net, rank, kind, count, count, size, err));
    channel->peeked = false;
    VFL_TRY(vfl_audit_log(&net->audit, "received", channel->name.text, &channel->next, err));
    return receive_bytes(net, rank, items, count * size, err);
}
