#include "fl/mpc/party.h"

#include "core/dense/blas.h"
#include "fl/mpc/arbiter/arbiter.h"
#include "fl/mpc/keys.h"
#include "fl/mpc/lattice/exchange.h"
#include "fl/mpc/transfers.h"

#include <sodium.h>
#include <string.h>
#include <unistr.h>

#define MOST_NAME_BYTES ((size_t)1 << 24)
#define STREAM_PIECE ((size_t)1 << 18) /* bytes that one thread draws */

static vfl_status send_options_to_all(vfl_party *party, vfl_error *err)
{
    const size_t self = party->self, end = party->job->party_count;

    for (size_t to = vfl_first_party(party); to < end; to++)
        VFL_TRY(vfl_hand_over(party, self, to, "stance", &party->options[self], 1,
                              sizeof(vfl_party_options), err));
    for (size_t from = vfl_first_party(party); from < end; from++)
        VFL_TRY(vfl_hand_over(party, from, self, "stance", &party->options[from], 1,
                              sizeof(vfl_party_options), err));
    return VFL_OK;
}

/* Serving hosts speak to the guest alone, who tells each of the others. */
static vfl_status relay_options(vfl_party *party, vfl_error *err)
{
    const size_t end = party->job->party_count;

    VFL_TRY(vfl_gather_to(party, VFL_GUEST, "stance", party->options, sizeof *party->options, err));
    for (size_t to = VFL_FIRST_HOST; to < end; to++)
        for (size_t of = VFL_GUEST; of < end; of++)
            if (of != to)
                VFL_TRY(vfl_hand_over(party, VFL_GUEST, to, "stance", &party->options[of], 1,
                                      sizeof *party->options, err));
    return VFL_OK;
}

static vfl_status trade_options(vfl_party *party, vfl_error *err)
{
    const size_t self = party->self, end = party->job->party_count;

    party->options[self] = vfl_job_party_options(party->job, self);
    VFL_TRY(party->job->serving ? relay_options(party, err) : send_options_to_all(party, err));
    for (size_t from = VFL_GUEST; from < end; from++)
        if (!vfl_party_options_is_valid(party->options[from]))
            return vfl_out_of_range(party, from, "stance", err);
    return VFL_OK;
}

/* The arbiter shares a seed with each host, and the guest shares one with all the hosts. */
static vfl_status deal_seeds(vfl_party *party, vfl_error *err)
{
    if (party->self == VFL_ARBITER)
        randombytes_buf(party->host_seeds, sizeof party->host_seeds);
    if (party->self == VFL_GUEST)
        randombytes_buf(&party->mask_seed, sizeof party->mask_seed);
    for (size_t host = 0; host < vfl_party_hosts(party); host++)
        VFL_TRY(vfl_hand_over(party, VFL_ARBITER, VFL_FIRST_HOST + host, "share-seed",
                              &party->host_seeds[host], 1, sizeof(vfl_seed), err));
    return vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "mask-seed", &party->mask_seed, 1,
                         sizeof(vfl_seed), err);
}

vfl_status vfl_party_open(vfl_party *out, const vfl_job *job, vfl_net *net, vfl_notes *notes,
                          vfl_error *err)
{
    const size_t self = vfl_net_party(net);

    *out = (vfl_party){.job = job,
                       .net = net,
                       .name = job->parties[self].name,
                       .self = self,
                       .partner = job->two_party ? VFL_FIRST_HOST : VFL_ARBITER,
                       .leader = vfl_net_shard(net) == 0,
                       .device = *VFL_CPU};
    out->notes = out->leader ? notes : &out->unspoken;
    vfl_blas_start();
    if (!out->leader)
        return VFL_OK;
    VFL_TRY(trade_options(out, err));
    return job->two_party ? VFL_OK : deal_seeds(out, err);
}

void vfl_party_close(vfl_party *party)
{
    vfl_fourier_free(party);
    vfl_transfers_free(party);
    vfl_keys_free(party);
    vfl_lattice_keys_free(party);
    /* CUDA can hang when a thread ends while its stream still has memory to free. */
    if (party->device.kind == VFL_DEVICE_GPU)
        party->device.runtime->wait();
    vfl_notes_free(&party->unspoken);
    sodium_memzero(party, sizeof *party);
}

void vfl_party_stream(const vfl_party *party, void *out, size_t bytes, const vfl_seed *seed,
                      uint64_t index)
{
#pragma omp parallel for if (bytes > STREAM_PIECE)
    for (size_t at = 0; at < bytes; at += STREAM_PIECE) {
        const uint64_t nonce[3] = {party->uses, index, at};
        crypto_stream_xchacha20((uint8_t *)out + at, vfl_min(STREAM_PIECE, bytes - at),
                                (const uint8_t *)nonce, seed->bytes);
    }
}

vfl_status vfl_hand_over(vfl_party *party, size_t from, size_t to, const char *kind, void *items,
                         size_t count, size_t size, vfl_error *err)
{
    if (from != to && party->self == from)
        return vfl_net_send(party->net, to, kind, items, count, size, err);
    if (from != to && party->self == to)
        return vfl_net_receive(party->net, from, kind, items, count, size, err);
    return VFL_OK;
}

vfl_status vfl_broadcast(vfl_party *party, size_t from, size_t first, const char *kind, void *items,
                         size_t count, size_t size, vfl_error *err)
{
    for (size_t to = vfl_max(first, vfl_first_party(party)); to < party->job->party_count; to++)
        VFL_TRY(vfl_hand_over(party, from, to, kind, items, count, size, err));
    return VFL_OK;
}

vfl_status vfl_gather_to(vfl_party *party, size_t to, const char *kind, void *table, size_t size,
                         vfl_error *err)
{
    for (size_t from = VFL_GUEST; from < party->job->party_count; from++)
        VFL_TRY(vfl_hand_over(party, from, to, kind, (char *)table + from * size, 1, size, err));
    return VFL_OK;
}

/* The names travel end to end, each with its NUL. */
static vfl_status send_names(vfl_party *party, size_t to, const char *kind, vfl_names names,
                             vfl_arena *arena, vfl_error *err)
{
    size_t length = 0;

    for (size_t i = 0; i < names.count; i++)
        length += strlen(names.items[i]) + 1;
    char *text = VFL_NEW(arena, char, length + 1), *end = text;
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < names.count; i++)
        end = stpcpy(end, names.items[i]) + 1;
    return vfl_net_send(party->net, to, kind, text, length, 1, err);
}

static vfl_status receive_names(vfl_names *out, vfl_party *party, size_t from, const char *kind,
                                vfl_arena *arena, vfl_error *err)
{
    size_t length = 0;

    VFL_TRY(vfl_net_peek(party->net, from, kind, &length, MOST_NAME_BYTES, 1, err));
    char *text = VFL_NEW(arena, char, length + 1); /* so it ends with a NUL, whatever arrives */
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_net_receive(party->net, from, kind, text, length, 1, err));
    if (u8_check((const uint8_t *)text, length) != NULL)
        return vfl_out_of_range(party, from, kind, err);
    out->count = 0;
    for (const char *name = text; name < text + length; name += strlen(name) + 1)
        out->count++;
    out->items = VFL_NEW(arena, const char *, out->count);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < out->count; i++, text += strlen(text) + 1)
        out->items[i] = text;
    return VFL_OK;
}

vfl_status vfl_pass_names(vfl_party *party, size_t from, size_t to, const char *kind,
                          vfl_names *names, vfl_arena *arena, vfl_error *err)
{
    if (party->self == from)
        return send_names(party, to, kind, *names, arena, err);
    if (party->self == to)
        return receive_names(names, party, from, kind, arena, err);
    return VFL_OK;
}

vfl_status vfl_barrier(vfl_party *party, uint64_t *bytes_sent, vfl_error *err)
{
    const uint64_t ours = vfl_net_bytes_sent(party->net);
    uint8_t go = 1;

    *bytes_sent = 0;
    for (size_t from = vfl_first_party(party); from < party->job->party_count; from++) {
        uint64_t bytes = ours;
        VFL_TRY(vfl_hand_over(party, from, VFL_GUEST, "ready", &bytes, 1, sizeof bytes, err));
        *bytes_sent += bytes;
    }
    return vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "ready", &go, 1, 1, err);
}
