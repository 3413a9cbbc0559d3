#include "core/curve/oprf.h"

#include "core/curve/point.h"

#include <sodium.h>

#define PURPOSE "HashToGroup-OPRFV1-\0-ristretto255-SHA512"

static void absorb(crypto_hash_sha512_state *state, const void *bytes, size_t length)
{
    crypto_hash_sha512_update(state, bytes, length);
}

static void finish_with_purpose(crypto_hash_sha512_state *state, uint8_t counter, uint8_t *out)
{
    absorb(state, &counter, 1);
    absorb(state, PURPOSE, sizeof PURPOSE - 1);
    absorb(state, &(uint8_t){sizeof PURPOSE - 1}, 1);
    crypto_hash_sha512_final(state, out);
}

/* RFC 9380's expand_message_xmd, for one block. */
void vfl_oprf_point(vfl_curve_point *out, const void *input, size_t length)
{
    static const uint8_t padding[128] = {0}, wanted[] = {0, crypto_hash_sha512_BYTES};
    uint8_t block[crypto_hash_sha512_BYTES];
    crypto_hash_sha512_state state;

    crypto_hash_sha512_init(&state);
    absorb(&state, padding, sizeof padding);
    absorb(&state, input, length);
    absorb(&state, wanted, sizeof wanted);
    finish_with_purpose(&state, 0, block);
    crypto_hash_sha512_init(&state);
    absorb(&state, block, sizeof block);
    finish_with_purpose(&state, 1, block);
    crypto_core_ristretto255_from_hash(out->bytes, block);
}

void vfl_oprf_output(uint8_t out[VFL_OPRF_BYTES], const void *input, size_t length,
                     const vfl_curve_point *keyed)
{
    crypto_hash_sha512_state state;

    crypto_hash_sha512_init(&state);
    absorb(&state, (uint8_t[]){(uint8_t)(length >> 8), (uint8_t)length}, 2);
    absorb(&state, input, length);
    absorb(&state, (uint8_t[]){0, sizeof *keyed}, 2);
    absorb(&state, keyed, sizeof *keyed);
    absorb(&state, "Finalize", sizeof "Finalize" - 1);
    crypto_hash_sha512_final(&state, out);
}

bool vfl_oprf_blind(vfl_curve_point *out, const vfl_scalar *blind, const void *input, size_t length)
{
    vfl_curve_point point;

    vfl_oprf_point(&point, input, length);
    return crypto_scalarmult_ristretto255(out->bytes, blind->bytes, point.bytes) == 0;
}

bool vfl_oprf_finalize(uint8_t out[VFL_OPRF_BYTES], const vfl_scalar *blind, const void *input,
                       size_t length, const vfl_curve_point *evaluated)
{
    vfl_scalar inverse;
    vfl_curve_point keyed;
    const bool sound =
        vfl_point_top_bit_clear(evaluated->bytes) &&
        crypto_core_ristretto255_scalar_invert(inverse.bytes, blind->bytes) == 0 &&
        crypto_scalarmult_ristretto255(keyed.bytes, inverse.bytes, evaluated->bytes) == 0;

    if (sound)
        vfl_oprf_output(out, input, length, &keyed);
    sodium_memzero(&inverse, sizeof inverse);
    return sound;
}
