#include "core/paillier/lanes.h"

#include <math.h>

/* Kept free above the lanes. A random residue passes for a sum with a chance of 2^-GUARD_BITS. */
#define GUARD_BITS 64

static size_t top_lane_bits(vfl_lanes lanes)
{
    return vfl_max(lanes.bits + GUARD_BITS, VFL_SPILL_BITS);
}

size_t vfl_lanes_capacity(vfl_lanes lanes, unsigned key_bits)
{
    const size_t room = key_bits - 2; /* magnitudes stay under n / 2 */

    return room < top_lane_bits(lanes) ? 0 : 1 + (room - top_lane_bits(lanes)) / lanes.bits;
}

size_t vfl_lanes_words(vfl_lanes lanes, size_t count)
{
    return vfl_ceil_div((count - 1) * lanes.bits + top_lane_bits(lanes), 64);
}

vfl_i128 vfl_to_fixed(double value, int fraction_bits)
{
    return (vfl_i128)rint(ldexp(value, fraction_bits));
}

void vfl_plain_add(uint64_t *plain, size_t words, vfl_i128 value, size_t shift)
{
    const unsigned bits = shift % 64;
    const vfl_i128 upper = value >> (64 - bits); /* what lies above the first word */
    const uint64_t parts[3] = {(uint64_t)value << bits, (uint64_t)upper, (uint64_t)(upper >> 64)};
    const uint64_t sign = (uint64_t)(value >> 127);
    vfl_u128 carry = 0;

    for (size_t at = shift / 64, part = 0; at < words; at++, part++) {
        carry += (vfl_u128)plain[at] + (part < 3 ? parts[part] : sign);
        plain[at] = (uint64_t)carry;
        carry >>= 64;
    }
}

static void centre(mpz_t value, const vfl_public_key *key)
{
    mpz_mod(value, value, key->n);
    mpz_mul_2exp(value, value, 1);
    const bool upper_half = mpz_cmp(value, key->n) > 0;
    mpz_tdiv_q_2exp(value, value, 1);
    if (upper_half)
        mpz_sub(value, value, key->n);
}

void vfl_plain_from_residue(uint64_t *plain, mpz_t value, const vfl_public_key *key)
{
    centre(value, key);
    mpz_fdiv_r_2exp(value, value, 64 * key->words);
    vfl_number_write(plain, key->words, value);
}

bool vfl_lanes_unpack(double *out, size_t stride, size_t count, vfl_lanes lanes, mpz_t value,
                      const vfl_public_key *key)
{
    mpz_t lane;

    mpz_init(lane);
    centre(value, key);
    for (size_t l = 0; l < count; l++) {
        long exponent = 0;

        if (mpz_tstbit(value, lanes.bits - 1))
            mpz_cdiv_r_2exp(lane, value, lanes.bits);
        else
            mpz_fdiv_r_2exp(lane, value, lanes.bits);
        mpz_sub(value, value, lane);
        mpz_tdiv_q_2exp(value, value, lanes.bits);

        const double mantissa = mpz_get_d_2exp(&exponent, lane);
        out[l * stride] = ldexp(mantissa, (int)exponent - (int)lanes.fraction_bits);
    }
    mpz_clear(lane);
    return mpz_sgn(value) == 0;
}
