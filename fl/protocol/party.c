#include "fl/protocol/party.h"

#include "core/dense/blas.h"
#include "core/solver/vector.h"

#include <sodium.h>

static void release(vfl_party *party)
{
    vfl_link_close(party->link);
    vfl_device_buffer_free(&party->device, party->remainders);
    vfl_device_buffer_free(&party->device, party->wire);
    if (party->cipher != NULL) {
        const vfl_cipher_ops *ops = party->cipher->ops;
        ops->vector_free(party->cipher, party->mine);
        ops->vector_free(party->cipher, party->theirs);
        ops->vector_free(party->cipher, party->total);
        ops->close(party->cipher);
    }
    vfl_private_key_free(party->private_key);
    vfl_public_key_free(party->public_key);
    vfl_arena_free(&party->arena);
    sodium_memzero(party, sizeof *party);
}

vfl_status vfl_party_play(vfl_role role, const vfl_job *job, vfl_net *net, vfl_notes *notes,
                          vfl_error *err)
{
    vfl_notes unspoken = {0}; /* other shards would only repeat their leader */
    vfl_party party = {.job = job,
                       .net = net,
                       .self = vfl_net_party(net),
                       .name = job->parties[vfl_net_party(net)].name,
                       .leader = vfl_net_shard(net) == 0,
                       .device = {.kind = VFL_DEVICE_CPU}};

    party.notes = party.leader ? notes : &unspoken;
    vfl_blas_start();
    const vfl_status status = role(&party, err);
    release(&party);
    vfl_notes_free(&unspoken);
    return status;
}

vfl_span vfl_party_rows(const vfl_party *party, vfl_span rows)
{
    return vfl_span_part(rows, vfl_net_shard(party->net), party->job->shards);
}

vfl_status vfl_announce(vfl_party *party, size_t first, const char *kind, void *items, size_t count,
                        size_t size, vfl_error *err)
{
    if (party->self != VFL_GUEST)
        return vfl_net_receive(party->net, VFL_GUEST, kind, items, count, size, err);
    for (size_t peer = first; peer < party->job->party_count; peer++)
        if (peer != VFL_GUEST)
            VFL_TRY(vfl_net_send(party->net, peer, kind, items, count, size, err));
    return VFL_OK;
}

vfl_status vfl_share(vfl_party *party, const char *kind, void *items, size_t count, size_t size,
                     vfl_error *err)
{
    vfl_net *net = party->net;

    if (!party->leader)
        return vfl_net_receive(net, vfl_net_sibling(net, 0), kind, items, count, size, err);
    for (size_t shard = 1; shard < party->job->shards; shard++)
        VFL_TRY(vfl_net_send(net, vfl_net_sibling(net, shard), kind, items, count, size, err));
    return VFL_OK;
}

static vfl_status add_shards(vfl_party *party, const char *kind, vfl_u128 *values, vfl_u128 *part,
                             size_t count, vfl_error *err)
{
    for (size_t shard = 1; shard < party->job->shards; shard++) {
        VFL_TRY(vfl_net_receive(party->net, vfl_net_sibling(party->net, shard), kind, part, count,
                                sizeof *part, err));
        for (size_t i = 0; i < count; i++)
            values[i] += part[i];
    }
    return VFL_OK;
}

vfl_status vfl_gather(vfl_party *party, const char *kind, vfl_u128 *values, size_t count,
                      vfl_error *err)
{
    vfl_arena scratch = {0};

    if (!party->leader)
        return vfl_net_send(party->net, vfl_net_sibling(party->net, 0), kind, values, count,
                            sizeof *values, err);
    vfl_u128 *part = VFL_NEW(&scratch, vfl_u128, count);
    const vfl_status status =
        part != NULL ? add_shards(party, kind, values, part, count, err) : vfl_no_memory(err);
    vfl_arena_free(&scratch);
    return status;
}

vfl_status vfl_receive_numbers(vfl_party *party, size_t from, const char *kind, double *numbers,
                               size_t count, vfl_error *err)
{
    VFL_TRY(vfl_net_receive(party->net, from, kind, numbers, count, sizeof *numbers, err));
    if (!isfinite(vfl_norm_max(numbers, count)))
        return vfl_out_of_range(party, from, kind, err);
    return VFL_OK;
}
