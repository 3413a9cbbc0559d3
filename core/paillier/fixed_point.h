/* Signed fixed-point numbers, and plaintexts in two's complement that hold them. */
#ifndef VFL_PAILLIER_FIXED_POINT_H
#define VFL_PAILLIER_FIXED_POINT_H

#include "core/base/basics.h"
#include "core/paillier/key.h"
#include "core/paillier/number.h"

#include <math.h>

/* The nearest integer to value * 2^fraction_bits, which must be under 2^127 in magnitude. */
static inline vfl_i128 vfl_to_fixed(double value, int fraction_bits)
{
    const double whole = rint(value * ldexp(1, fraction_bits));

    /* The processor converts to 64 bits, many times faster than the library does to 128. */
    return fabs(whole) < 0x1p63 ? (int64_t)whole : (vfl_i128)whole;
}

/* Add value * 2^shift to a two's-complement plaintext, modulo 2^(64 words). */
void vfl_plain_add(uint64_t *plain, size_t words, vfl_i128 value, size_t shift);

/* The 128 bits of a residue from bit `shift` up. Those beyond its words are 0. */
vfl_u128 vfl_plain_bits(const uint64_t *plain, size_t words, size_t shift);

/* Reduce `value` mod n to the signed plaintext of least magnitude, and write its key->words. */
void vfl_plain_from_residue(uint64_t *plain, mpz_t value, const vfl_public_key *key);

#endif
