#include "fl/protocol/sum.h"

#include "core/paillier/lanes.h"
#include "core/solver/vector.h"

#include <sodium.h>
#include <stdlib.h>

#define PIECE ((size_t)1 << 16) /* values in a message */
#define FRACTION_BITS 64

static void draw_masks(const vfl_party *party, vfl_u128 *masks, size_t host, size_t count)
{
    const uint64_t nonce[3] = {party->sum_uses, host, 0};

    crypto_stream_xchacha20((uint8_t *)masks, count * sizeof *masks, (const uint8_t *)nonce,
                            party->sum_seed.bytes);
}

static vfl_status sum_piece(vfl_party *party, const char *kind, vfl_u128 *values, vfl_u128 *scratch,
                            size_t count, vfl_error *err)
{
    party->sum_uses++;
    if (party->self != VFL_GUEST) {
        draw_masks(party, scratch, party->self, count);
        for (size_t i = 0; i < count; i++)
            values[i] += scratch[i];
        return vfl_net_send(party->net, VFL_ARBITER, kind, values, count, sizeof *values, err);
    }
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        draw_masks(party, scratch, host, count);
        for (size_t i = 0; i < count; i++)
            values[i] -= scratch[i];
    }
    VFL_TRY(vfl_net_receive(party->net, VFL_ARBITER, kind, scratch, count, sizeof *scratch, err));
    for (size_t i = 0; i < count; i++)
        values[i] += scratch[i];
    return VFL_OK;
}

vfl_status vfl_sum_integers(vfl_party *party, const char *kind, vfl_u128 *values, size_t count,
                            vfl_error *err)
{
    vfl_arena arena = {0};
    vfl_u128 *scratch = VFL_NEW(&arena, vfl_u128, vfl_min(count, PIECE));
    vfl_status status = vfl_arena_check(&arena, err);

    for (size_t at = 0; at < count && status == VFL_OK; at += PIECE)
        status = sum_piece(party, kind, values + at, scratch, vfl_min(PIECE, count - at), err);
    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_sum_numbers(vfl_party *party, const char *kind, double *values, size_t count,
                           vfl_error *err)
{
    vfl_arena arena = {0};

    if (!(vfl_norm_max(values, count) < 0x1p56))
        return vfl_fail(err, VFL_EINPUT,
                        "a row scores over 7e16: a cell is far outside the range of the training "
                        "data, or the fit has diverged");
    vfl_u128 *fixed = VFL_NEW(&arena, vfl_u128, count);
    VFL_TRY(vfl_arena_check(&arena, err));
    for (size_t i = 0; i < count; i++)
        fixed[i] = (vfl_u128)vfl_to_fixed(values[i], FRACTION_BITS);

    const vfl_status status = vfl_sum_integers(party, kind, fixed, count, err);
    for (size_t i = 0; i < count && party->self == VFL_GUEST; i++)
        values[i] = ldexp((double)(vfl_i128)fixed[i], -FRACTION_BITS);
    vfl_arena_free(&arena);
    return status;
}

static vfl_status relay_piece(vfl_party *party, const char *kind, vfl_u128 *total, size_t count,
                              vfl_error *err)
{
    vfl_u128 *part = total + count;

    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        VFL_TRY(vfl_net_receive(party->net, host, kind, part, count, sizeof *part, err));
        for (size_t i = 0; i < count; i++)
            total[i] = part[i] + (host == VFL_FIRST_HOST ? 0 : total[i]);
    }
    return vfl_net_send(party->net, VFL_GUEST, kind, total, count, sizeof *total, err);
}

vfl_status vfl_sum_relay(vfl_party *party, const char *kind, size_t count, vfl_error *err)
{
    vfl_u128 *total = calloc(2 * vfl_min(count, PIECE) + 1, sizeof *total);
    vfl_status status = total != NULL ? VFL_OK : vfl_no_memory(err);

    for (size_t at = 0; at < count && status == VFL_OK; at += PIECE)
        status = relay_piece(party, kind, total, vfl_min(PIECE, count - at), err);
    free(total);
    return status;
}
