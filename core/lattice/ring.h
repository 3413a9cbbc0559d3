/* Polynomials modulo X^N + 1 and q, a product of four primes that is just under 2^200. A polynomial
 * is kept as its residues modulo each prime, and holds either coefficients or, after the forward
 * transform, values. A *fraction* is a number modulo 1, in units of 2^-128.
 *
 * No function takes a time that depends on a polynomial. */
#ifndef VFL_LATTICE_RING_H
#define VFL_LATTICE_RING_H

#include "core/lattice/engine.h"

#include <stdbool.h>

#define VFL_LATTICE_PRIMES ((size_t)4)
#define VFL_LATTICE_REPLY_PRIMES ((size_t)3)
#define VFL_LATTICE_PACKED_BYTES (VFL_LATTICE_DEGREE * VFL_LATTICE_PRIME_BITS / 8) /* by prime */

typedef struct {
    _Alignas(64) uint64_t residues[VFL_LATTICE_PRIMES][VFL_LATTICE_DEGREE];
} vfl_polynomial;

/* A residue times its weight, of 192 bits, is its part of the coefficient over the modulus. */
typedef struct {
    size_t primes;
    uint64_t weights[VFL_LATTICE_PRIMES][3];
} vfl_lattice_modulus;

typedef struct {
    vfl_lattice_prime primes[VFL_LATTICE_PRIMES];
    const vfl_lattice_engine *engine;
    vfl_lattice_modulus whole, reply; /* q, and q without its last prime */
    vfl_u128 low_bits;                /* of q */
} vfl_lattice_ring;

void vfl_lattice_ring_set(vfl_lattice_ring *ring, const vfl_lattice_engine *engine);

/* These work on the first `primes` residues. */
void vfl_polynomial_forward(const vfl_lattice_ring *ring, vfl_polynomial *x, size_t primes);
void vfl_polynomial_inverse(const vfl_lattice_ring *ring, vfl_polynomial *x, size_t primes);
void vfl_polynomial_multiply_add(const vfl_lattice_ring *ring, vfl_polynomial *sum,
                                 const vfl_polynomial *a, const vfl_polynomial *b, size_t primes);

/* Add q times each of N fractions, rounded down, to the coefficients. */
void vfl_polynomial_add_fractions(const vfl_lattice_ring *ring, vfl_polynomial *x,
                                  const vfl_u128 *fractions, vfl_polynomial *scratch);

/* A coefficient over its modulus. It is short by less than 5 units. */
vfl_u128 vfl_polynomial_fraction(const vfl_lattice_modulus *modulus, const vfl_polynomial *x,
                                 size_t place);

/* Divide the coefficients by the last prime, to the nearest integer. `x` is spoiled. */
void vfl_polynomial_drop_prime(const vfl_lattice_ring *ring, vfl_polynomial *out,
                               vfl_polynomial *x);

/* On the wire each residue takes 50 bits. Unpacking is false if one is not under its prime. */
void vfl_polynomial_pack(uint8_t *out, const vfl_polynomial *x, size_t primes);
bool vfl_polynomial_unpack(const vfl_lattice_ring *ring, vfl_polynomial *out, const uint8_t *wire,
                           size_t primes);

#endif
