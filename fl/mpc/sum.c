#include "fl/mpc/sum.h"

#include "core/paillier/lanes.h"
#include "core/solver/vector.h"

#include <string.h>

#define PIECE ((size_t)1 << 16) /* values in a message */
#define FRACTION_BITS 64

static void add(vfl_u128 *values, const vfl_u128 *more, size_t count, bool subtract)
{
    for (size_t i = 0; i < count; i++)
        values[i] += subtract ? -more[i] : more[i];
}

static vfl_status sum_piece(vfl_party *party, size_t to, const char *kind, vfl_u128 *values,
                            vfl_u128 *scratch, size_t count, vfl_error *err)
{
    const size_t parties = party->job->party_count, self = party->self;
    const bool masked = to == VFL_ARBITER || vfl_party_hosts(party) > 1;
    const size_t adder = masked ? VFL_ARBITER : VFL_GUEST;

    party->uses++;
    for (size_t host = VFL_FIRST_HOST; host < parties && masked; host++) {
        if (self != host && self != VFL_GUEST)
            continue;
        vfl_party_stream(party, scratch, count * sizeof *scratch, &party->mask_seed, host);
        add(values, scratch, count, self == VFL_GUEST);
    }
    if (self == VFL_ARBITER)
        memset(values, 0, count * sizeof *values);
    for (size_t from = to + 1; from < parties; from++) {
        VFL_TRY(vfl_hand_over(party, from, adder, kind, self == adder ? scratch : values, count,
                              sizeof *values, err));
        if (self == adder)
            add(values, scratch, count, false);
    }
    VFL_TRY(vfl_hand_over(party, adder, to, kind, self == to ? scratch : values, count,
                          sizeof *values, err));
    if (self == to && to != adder)
        add(values, scratch, count, false);
    return VFL_OK;
}

/* One of `integers` and `numbers` is NULL, or both at an arbiter. */
static vfl_status sum(vfl_party *party, size_t to, const char *kind, vfl_u128 *integers,
                      double *numbers, size_t count, vfl_error *err)
{
    vfl_arena arena = {0};
    vfl_u128 *scratch = VFL_NEW(&arena, vfl_u128, vfl_min(count, PIECE));
    vfl_u128 *fixed = VFL_NEW(&arena, vfl_u128, vfl_min(count, PIECE));
    vfl_status status = vfl_arena_check(&arena, err);

    for (size_t at = 0; at < count && status == VFL_OK; at += PIECE) {
        const size_t piece = vfl_min(PIECE, count - at);
        for (size_t i = 0; i < piece && numbers != NULL && vfl_has_data(party); i++)
            fixed[i] = (vfl_u128)vfl_to_fixed(numbers[at + i], FRACTION_BITS);
        status = sum_piece(party, to, kind, integers != NULL ? integers + at : fixed, scratch,
                           piece, err);
        for (size_t i = 0; i < piece && numbers != NULL && party->self == to; i++)
            numbers[at + i] = (double)(vfl_i128)fixed[i] * ldexp(1, -FRACTION_BITS);
    }
    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_sum_integers(vfl_party *party, size_t to, const char *kind, vfl_u128 *values,
                            size_t count, vfl_error *err)
{
    return sum(party, to, kind, values, NULL, count, err);
}

vfl_status vfl_sum_numbers(vfl_party *party, size_t to, const char *kind, double *values,
                           size_t count, vfl_error *err)
{
    if (vfl_has_data(party) && !(vfl_norm_max(values, count) < 0x1p56))
        return vfl_fail(err, VFL_EINPUT,
                        "a row scores over 7e16: a cell is far outside the range of the training "
                        "data, or the fit has diverged");
    return sum(party, to, kind, NULL, values, count, err);
}
