/* Arithmetic on a polynomial modulo X^N + 1 and one prime of 50 bits. Each engine gives the same
 * answers. An array has N residues, each under the prime, and is aligned to 64 bytes. Nothing
 * branches on a residue, or indexes by one. */
#ifndef VFL_LATTICE_ENGINE_H
#define VFL_LATTICE_ENGINE_H

#include "core/base/basics.h"

#define VFL_LATTICE_DEGREE ((size_t)8192) /* N */
#define VFL_LATTICE_PRIME_BITS 50
#define VFL_LATTICE_LIFT_LIMIT 0x1p49

/* A public multiplier and its quotient by the prime, both in an engine's own form. */
typedef struct {
    uint64_t value, quotient;
} vfl_lattice_factor;

/* Entry k is a root of X^N + 1, or its inverse, to the power of k with its bits reversed. */
typedef struct {
    _Alignas(64) uint64_t values[VFL_LATTICE_DEGREE];
    uint64_t quotients[VFL_LATTICE_DEGREE];
} vfl_lattice_twiddles;

typedef struct {
    vfl_lattice_twiddles forward, inverse;
    uint64_t p;
    uint64_t reciprocal;     /* 2^100 / p, rounded down */
    uint64_t inverse_degree; /* 1 / N mod p */
} vfl_lattice_prime;

typedef struct {
    const char *name;
    vfl_lattice_factor (*prepare)(uint64_t multiplier, uint64_t p);
    /* The number-theoretic transform, from coefficients to the values at the roots, and back. */
    void (*forward)(const vfl_lattice_prime *prime, uint64_t *x);
    void (*inverse)(const vfl_lattice_prime *prime, uint64_t *x);
    /* sum += a b, place by place. */
    void (*multiply_add)(const vfl_lattice_prime *prime, uint64_t *sum, const uint64_t *a,
                         const uint64_t *b);
    /* sum += a multiplier. Here `a` need only be under 2^50. */
    void (*scale_add)(const vfl_lattice_prime *prime, uint64_t *sum, const uint64_t *a,
                      uint64_t multiplier);
    /* The residues of the integers nearest to numbers * scale, which are at most
     * VFL_LATTICE_LIFT_LIMIT in size. The scale is a power of two. */
    void (*lift)(const vfl_lattice_prime *prime, uint64_t *out, const double *numbers,
                 double scale);
} vfl_lattice_engine;

/* The last two are NULL on a processor that lacks their instructions. */
const vfl_lattice_engine *vfl_lattice_portable(void);
const vfl_lattice_engine *vfl_lattice_avx2(void);
const vfl_lattice_engine *vfl_lattice_ifma(void);

const vfl_lattice_engine *vfl_lattice_fastest(void);

/* Adding this to a double under 2^51 rounds it to an integer, which lies in the sum's low bits. */
#define VFL_LATTICE_ROUNDER 0x1.8p52
#define VFL_LATTICE_ROUNDER_BITS UINT64_C(0x4338000000000000)

#endif
