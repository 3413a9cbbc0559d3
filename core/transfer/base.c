#include "core/transfer/base.h"

#include "core/curve/point.h"
#include "core/curve/ristretto8.h"

#include <sodium.h>
#include <string.h>

/* The hash of a shared point, under the transcript of transfer k. */
static void derive_seed(vfl_base_seed *seed, uint64_t k, const vfl_curve_point *offer,
                        const vfl_curve_point *reply, const vfl_curve_point *shared)
{
    vfl_curve_point text[4] = {{{0}}, *offer, *reply, *shared};

    memcpy(text[0].bytes, &k, sizeof k);
    crypto_generichash(seed->bytes, sizeof seed->bytes, (const uint8_t *)text, sizeof text, NULL,
                       0);
    sodium_memzero(text, sizeof text);
}

void vfl_base_make_offer(vfl_curve_point *offer, vfl_scalar *secret)
{
    do
        crypto_core_ristretto255_scalar_random(secret->bytes);
    while (crypto_scalarmult_ristretto255_base(offer->bytes, secret->bytes) != 0);
}

static bool choose_one(vfl_base_seed *seed, vfl_curve_point *reply, size_t k, uint8_t choice,
                       const vfl_curve_point *offer)
{
    struct {
        vfl_scalar scalar;
        vfl_curve_point options[2], shared;
    } own = {0};
    const uint8_t *plain = own.options[0].bytes, *moved = own.options[1].bytes;

    vfl_base_make_offer(&own.options[0], &own.scalar);
    const bool ok =
        crypto_core_ristretto255_add(own.options[1].bytes, plain, offer->bytes) == 0 &&
        crypto_scalarmult_ristretto255(own.shared.bytes, own.scalar.bytes, offer->bytes) == 0;
    for (size_t i = 0; i < sizeof reply->bytes; i++)
        reply->bytes[i] = plain[i] ^ ((uint8_t)-choice & (plain[i] ^ moved[i]));
    derive_seed(seed, k, offer, reply, &own.shared);
    sodium_memzero(&own, sizeof own);
    return ok;
}

bool vfl_base_choose(vfl_base_seed *seeds, vfl_curve_point *replies, size_t count,
                     const uint8_t *choices, const vfl_curve_point *offer)
{
    bool ok = true;

    if (!vfl_point_top_bit_clear(offer->bytes))
        return false;
#pragma omp parallel for reduction(&& : ok)
    for (size_t k = 0; k < count; k++)
        ok = ok && choose_one(&seeds[k], &replies[k], k, choices[k / 8] >> k % 8 & 1, offer);
    return ok;
}

/* As many transfers as fill the curve's vector lanes, from number `first`. */
static bool find_some_seeds(vfl_base_seed *seeds, const vfl_curve_point *replies, size_t count,
                            size_t first, const vfl_curve_point *offer, const vfl_scalar *secret)
{
    const size_t some = vfl_min(VFL_POINTS_AT_ONCE / 2, count - first);
    vfl_curve_point shared[VFL_POINTS_AT_ONCE];
    bool ok = true;

    for (size_t i = 0; i < some; i++) {
        shared[2 * i] = replies[first + i];
        ok &= crypto_core_ristretto255_sub(shared[2 * i + 1].bytes, shared[2 * i].bytes,
                                           offer->bytes) == 0;
    }
    ok = ok && vfl_blind_points(shared, 2 * some, secret);
    for (size_t i = 0; i < 2 * some && ok; i++) {
        const size_t k = first + i / 2;
        derive_seed(&seeds[i % 2 * count + k], k, offer, &replies[k], &shared[i]);
    }
    sodium_memzero(shared, sizeof shared);
    return ok;
}

bool vfl_base_find_seeds(vfl_base_seed *seeds, const vfl_curve_point *replies, size_t count,
                         const vfl_curve_point *offer, const vfl_scalar *secret)
{
    bool ok = true;

#pragma omp parallel for reduction(&& : ok)
    for (size_t first = 0; first < count; first += VFL_POINTS_AT_ONCE / 2)
        ok = ok && find_some_seeds(seeds, replies, count, first, offer, secret);
    return ok;
}

vfl_status vfl_base_refuse(vfl_error *err)
{
    return vfl_fail(err, VFL_EPROTO, "a base transfer holds something that is no point");
}
