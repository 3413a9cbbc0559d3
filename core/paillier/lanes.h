/* Signed fixed point, several values to a plaintext. Lane l holds its value times 2^(l * bits), and
 * the lanes are simply added. So a lane may spill into its neighbours for a while, as wide random
 * shares do: only the sum that is finally decrypted has to fit. */
#ifndef VFL_PAILLIER_LANES_H
#define VFL_PAILLIER_LANES_H

#include "core/base/basics.h"
#include "core/paillier/key.h"
#include "core/paillier/number.h"

#include <stdbool.h>

/* A value may be this wide, sign included, before its shares cancel. */
#define VFL_SPILL_BITS 160

typedef struct {
    unsigned bits;          /* of a lane in the final sum, sign included */
    unsigned fraction_bits; /* of the final sum */
} vfl_lanes;

/* How many lanes a plaintext holds; 0 if the key is too short for one. */
size_t vfl_lanes_capacity(vfl_lanes lanes, unsigned key_bits);

/* The words that `count` lanes need, as a two's-complement plaintext. */
size_t vfl_lanes_words(vfl_lanes lanes, size_t count);

/* The nearest integer to value * 2^fraction_bits, which must be under 2^127 in magnitude. */
vfl_i128 vfl_to_fixed(double value, int fraction_bits);

/* Add value * 2^shift to a two's-complement plaintext, modulo 2^(64 words). */
void vfl_plain_add(uint64_t *plain, size_t words, vfl_i128 value, size_t shift);

/* Reduce `value` mod n to the signed plaintext of least magnitude, and write its key->words. */
void vfl_plain_from_residue(uint64_t *plain, mpz_t value, const vfl_public_key *key);

/* Read `count` lanes from `value`, taken mod n, into out[0], out[stride]... It destroys `value`.
 * False if anything lies beyond them, as after a wrong key or a garbled ciphertext. */
VFL_MUST_USE bool vfl_lanes_unpack(double *out, size_t stride, size_t count, vfl_lanes lanes,
                                   mpz_t value, const vfl_public_key *key);

#endif
