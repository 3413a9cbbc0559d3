/* Encryption under ring learning with errors, for sums of plaintext times ciphertext.
 *
 * A ciphertext (b, a) under the secret s holds N fractions m, with b + a s = q m + noise. The key's
 * owner encrypts; another party multiplies by polynomials of integers, and sends back a *reply*,
 * from which the two get shares of some of the product's coefficients. rlwe.c derives the
 * bounds. Time depends on no key, plaintext, error or mask. Threads need a scratch space each. */
#ifndef VFL_LATTICE_RLWE_H
#define VFL_LATTICE_RLWE_H

#include "core/lattice/draw.h"

/* A share is a fraction's top 80 bits. The rest of its mask floods the noise. */
#define VFL_LATTICE_SHARE_BITS 80
#define VFL_LATTICE_FLOOD_BITS (128 - VFL_LATTICE_SHARE_BITS)

/* The most that the sizes of all the integers in one reply's product may add up to. The flood is
 * then 2^40 times the noise. */
#define VFL_LATTICE_MOST_WEIGHT 0x1p74

/* On the wire, a ciphertext is the seed of a, and b. A reply is a, and the wanted places of b. */
#define VFL_LATTICE_CIPHERTEXT_BYTES                                                               \
    (VFL_LATTICE_SEED_BYTES + VFL_LATTICE_PRIMES * VFL_LATTICE_PACKED_BYTES)
#define VFL_LATTICE_REPLY_HEAD_BYTES (VFL_LATTICE_REPLY_PRIMES * VFL_LATTICE_PACKED_BYTES)
#define VFL_LATTICE_PLACE_BYTES ((size_t)12)

/* Both hold values, not coefficients. A public key is an encryption of zeros. */
typedef struct {
    vfl_polynomial b, a;
} vfl_rlwe_ciphertext;

typedef struct {
    vfl_polynomial negated; /* the values of -s */
} vfl_rlwe_secret;

/* It is left holding secrets: wipe it. */
typedef struct {
    vfl_polynomial first, second;
    _Alignas(64) double numbers[VFL_LATTICE_DEGREE];
} vfl_rlwe_scratch;

/* The last coefficient in each of the first `count` runs of `stride`. */
typedef struct {
    size_t count, stride;
} vfl_rlwe_places;

void vfl_rlwe_generate(const vfl_lattice_ring *ring, vfl_rlwe_secret *out,
                       vfl_rlwe_scratch *scratch);

/* `fractions` has N of them, or is NULL for zeros. */
void vfl_rlwe_encrypt(const vfl_lattice_ring *ring, uint8_t *wire, const vfl_rlwe_secret *secret,
                      const vfl_u128 *fractions, vfl_rlwe_scratch *scratch);

/* False if the bytes are no ciphertext. */
bool vfl_rlwe_parse(const vfl_lattice_ring *ring, vfl_rlwe_ciphertext *out, const uint8_t *wire);

void vfl_rlwe_add_plain(const vfl_lattice_ring *ring, vfl_rlwe_ciphertext *x,
                        const vfl_u128 *fractions, vfl_rlwe_scratch *scratch);

/* sum += x times the integers nearest to scratch->numbers * scale, where the scale is a power of
 * two. It returns a bound on the sum of their sizes; if that is not finite, it adds nothing. It is
 * slower when the bound is over 2^49. */
double vfl_rlwe_multiply_add(const vfl_lattice_ring *ring, vfl_rlwe_ciphertext *sum,
                             const vfl_rlwe_ciphertext *x, double scale, vfl_rlwe_scratch *scratch);

/* Re-randomise `sum`, which is spoiled, and write its places under fresh masks that flood them.
 * These shares and the key's owner's add up, modulo 2^80, to each place rounded up or down. */
void vfl_rlwe_reply(const vfl_lattice_ring *ring, uint8_t *wire, vfl_u128 *shares,
                    vfl_rlwe_ciphertext *sum, const vfl_rlwe_ciphertext *public_key,
                    vfl_rlwe_places places, vfl_rlwe_scratch *scratch);

/* A reply's masked fractions, whose top bits are the owner's shares. The bits below those depend on
 * the key, and must not leave. False if the bytes are no reply. */
bool vfl_rlwe_decrypt(const vfl_lattice_ring *ring, vfl_u128 *fractions, const uint8_t *wire,
                      const vfl_rlwe_secret *secret, vfl_rlwe_places places,
                      vfl_rlwe_scratch *scratch);

#endif
