#include "fl/protocol/sweep.h"

#include "fl/protocol/keys.h"

/* A chunk should fill a GPU, and a sweep should have enough of them for the parties to overlap. */
#define MIN_CHUNK 2048
#define MAX_CHUNK 32768
#define CHUNKS_WANTED 6

/* How many chunks a host sends before it waits for the first [[d]]. */
#define LOOKAHEAD 3
_Static_assert(LOOKAHEAD < VFL_NET_WINDOW, "a host and the guest must not both wait to send");

vfl_span vfl_chunk(vfl_span rows, size_t index)
{
    const size_t size =
        vfl_min(MAX_CHUNK, vfl_max(MIN_CHUNK, vfl_ceil_div(rows.count, CHUNKS_WANTED)));
    const size_t start = vfl_min(index * size, rows.count);

    return (vfl_span){rows.first + start, vfl_min(size, rows.count - start)};
}

vfl_status vfl_raise(vfl_party *party, vfl_vector *vector, const uint64_t *exponents, size_t count,
                     vfl_error *err)
{
    uint64_t any = 1;

    for (size_t i = 0; i < count; i++)
        any |= exponents[i];
    return party->cipher->ops->multiply(party->cipher, vector, vector, exponents,
                                        64 - (unsigned)__builtin_clzll(any), count, err);
}

vfl_status vfl_relay_onward(vfl_party *party, size_t count, vfl_error *err)
{
    if (party->self + 1 == party->job->party_count)
        return VFL_OK;
    return vfl_send_ciphertexts(party, party->self + 1, "encrypted-rows", party->mine, count, err);
}

vfl_status vfl_relay_product(vfl_party *party, size_t from, const uint64_t *factors, size_t count,
                             vfl_error *err)
{
    if (from != party->self)
        VFL_TRY(vfl_receive_ciphertexts(party, from, "encrypted-rows", party->mine, count, err));
    VFL_TRY(vfl_raise(party, party->mine, factors, count, err));
    VFL_TRY(party->cipher->ops->rerandomise(party->cipher, party->mine, count, VFL_BY_TABLE, err));
    return vfl_relay_onward(party, count, err);
}

/* Leaves [[d]] in party->mine. */
static vfl_status form_residuals(vfl_party *party, const vfl_sweep *sweep, vfl_span chunk,
                                 vfl_error *err)
{
    vfl_cipher *cipher = party->cipher;
    const size_t count = chunk.count;

    VFL_TRY(sweep->contribute(sweep->context, chunk, err));
    if (sweep->senders.count == 0)
        return VFL_OK;
    for (size_t i = 0; i < sweep->senders.count; i++) {
        VFL_TRY(vfl_receive_ciphertexts(party, sweep->senders.first + i, "encrypted-shares",
                                        i == 0 ? party->total : party->theirs, count, err));
        if (i > 0)
            VFL_TRY(
                cipher->ops->add(cipher, party->total, party->total, party->theirs, count, err));
    }
    if (sweep->exponents != NULL)
        VFL_TRY(vfl_raise(party, party->total, sweep->exponents + (chunk.first - sweep->rows.first),
                          count, err));
    return cipher->ops->add(cipher, party->mine, party->mine, party->total, count, err);
}

static vfl_status guest_chunk(vfl_party *party, const vfl_sweep *sweep, vfl_span chunk,
                              vfl_error *err)
{
    VFL_TRY(form_residuals(party, sweep, chunk, err));
    if (!sweep->guest_only) {
        VFL_TRY(vfl_send_ciphertexts(party, VFL_FIRST_HOST, "encrypted-residuals", party->mine,
                                     chunk.count, err));
        for (size_t host = VFL_FIRST_HOST + 1; host < party->job->party_count; host++)
            VFL_TRY(vfl_send_again(party, host, "encrypted-residuals", chunk.count, err));
    }
    return vfl_product_feed(sweep->product, party->mine, chunk.first - sweep->rows.first,
                            chunk.count, err);
}

static vfl_status host_gives(vfl_party *party, const vfl_sweep *sweep, vfl_span chunk,
                             vfl_error *err)
{
    VFL_TRY(sweep->contribute(sweep->context, chunk, err));
    if (!vfl_span_holds(sweep->senders, party->self))
        return VFL_OK;
    return vfl_send_ciphertexts(party, VFL_GUEST, "encrypted-shares", party->mine, chunk.count,
                                err);
}

static vfl_status host_takes(vfl_party *party, const vfl_sweep *sweep, vfl_span chunk,
                             vfl_error *err)
{
    VFL_TRY(vfl_receive_ciphertexts(party, VFL_GUEST, "encrypted-residuals", party->theirs,
                                    chunk.count, err));
    return vfl_product_feed(sweep->product, party->theirs, chunk.first - sweep->rows.first,
                            chunk.count, err);
}

vfl_status vfl_sweep_run(vfl_party *party, const vfl_sweep *sweep, vfl_error *err)
{
    const size_t lookahead = sweep->in_step ? 1 : LOOKAHEAD;
    size_t given = 0;

    for (size_t index = 0; vfl_chunk(sweep->rows, index).count > 0; index++) {
        if (party->self == VFL_GUEST) {
            VFL_TRY(guest_chunk(party, sweep, vfl_chunk(sweep->rows, index), err));
            continue;
        }
        for (; given < index + lookahead && vfl_chunk(sweep->rows, given).count > 0; given++)
            VFL_TRY(host_gives(party, sweep, vfl_chunk(sweep->rows, given), err));
        if (!sweep->guest_only)
            VFL_TRY(host_takes(party, sweep, vfl_chunk(sweep->rows, index), err));
    }
    if (sweep->guest_only && party->self != VFL_GUEST)
        return VFL_OK;
    return vfl_product_finish(sweep->product, party->total, err);
}
