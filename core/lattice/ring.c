#include "core/lattice/ring.h"

#include <gmp.h>
#include <string.h>

#define N VFL_LATTICE_DEGREE
#define LAST (VFL_LATTICE_PRIMES - 1)
#define RESIDUE_MASK ((UINT64_C(1) << VFL_LATTICE_PRIME_BITS) - 1)
#define DIGITS 3 /* of 50 bits, in a fraction */

/* The four largest primes under 2^50 that are 1 mod 2N, each with its least root of X^N + 1. */
static const struct {
    uint64_t p, root;
} moduli[VFL_LATTICE_PRIMES] = {
    {1125899905351681, 6133158555},
    {1125899905744897, 171311547850},
    {1125899906629633, 126325704370},
    {1125899906826241, 11286399139},
};

/* These two are for public numbers. */
static uint64_t times(uint64_t a, uint64_t b, uint64_t p)
{
    return (uint64_t)((vfl_u128)a * b % p);
}

static uint64_t power(uint64_t base, uint64_t exponent, uint64_t p)
{
    uint64_t result = 1;

    for (; exponent > 0; exponent /= 2, base = times(base, base, p))
        if (exponent % 2 == 1)
            result = times(result, base, p);
    return result;
}

static uint64_t invert(uint64_t x, uint64_t p)
{
    return power(x, p - 2, p);
}

static void set_twiddles(vfl_lattice_twiddles *out, const vfl_lattice_engine *engine, uint64_t root,
                         uint64_t p)
{
    uint64_t value = 1;

    for (size_t exponent = 0; exponent < N; exponent++, value = times(value, root, p)) {
        const vfl_lattice_factor factor = engine->prepare(value, p);
        size_t reversed = 0;
        for (size_t bit = 1; bit < N; bit *= 2)
            reversed = 2 * reversed + ((exponent & bit) != 0);
        out->values[reversed] = factor.value;
        out->quotients[reversed] = factor.quotient;
    }
}

/* By the Chinese remainder theorem, a residue's weight is the inverse of the other primes' product,
 * over its own prime. */
static void set_modulus(vfl_lattice_modulus *out, size_t primes)
{
    out->primes = primes;
    for (size_t k = 0; k < primes; k++) {
        const uint64_t p = moduli[k].p;
        mp_limb_t weight[4] = {0, 0, 0, 1};
        for (size_t other = 0; other < primes; other++)
            if (other != k)
                weight[3] = times(weight[3], invert(moduli[other].p, p), p);
        mpn_divrem_1(weight, 0, weight, 4, p);
        memcpy(out->weights[k], weight, sizeof out->weights[k]);
    }
}

void vfl_lattice_ring_set(vfl_lattice_ring *ring, const vfl_lattice_engine *engine)
{
    ring->engine = engine;
    ring->low_bits = 1;
    for (size_t k = 0; k < VFL_LATTICE_PRIMES; k++) {
        vfl_lattice_prime *prime = &ring->primes[k];
        const uint64_t p = moduli[k].p;
        prime->p = p;
        prime->reciprocal = (uint64_t)(((vfl_u128)1 << 100) / p);
        prime->inverse_degree = invert(N, p);
        set_twiddles(&prime->forward, engine, moduli[k].root, p);
        set_twiddles(&prime->inverse, engine, invert(moduli[k].root, p), p);
        ring->low_bits *= p;
    }
    set_modulus(&ring->whole, VFL_LATTICE_PRIMES);
    set_modulus(&ring->reply, VFL_LATTICE_REPLY_PRIMES);
}

void vfl_polynomial_forward(const vfl_lattice_ring *ring, vfl_polynomial *x, size_t primes)
{
    for (size_t k = 0; k < primes; k++)
        ring->engine->forward(&ring->primes[k], x->residues[k]);
}

void vfl_polynomial_inverse(const vfl_lattice_ring *ring, vfl_polynomial *x, size_t primes)
{
    for (size_t k = 0; k < primes; k++)
        ring->engine->inverse(&ring->primes[k], x->residues[k]);
}

void vfl_polynomial_multiply_add(const vfl_lattice_ring *ring, vfl_polynomial *sum,
                                 const vfl_polynomial *a, const vfl_polynomial *b, size_t primes)
{
    for (size_t k = 0; k < primes; k++)
        ring->engine->multiply_add(&ring->primes[k], sum->residues[k], a->residues[k],
                                   b->residues[k]);
}

/* With r = q m mod 2^128, the wanted integer is (q m - r) / 2^128, which is -r / 2^128 modulo each
 * prime. */
void vfl_polynomial_add_fractions(const vfl_lattice_ring *ring, vfl_polynomial *x,
                                  const vfl_u128 *fractions, vfl_polynomial *scratch)
{
    for (size_t i = 0; i < N; i++) {
        const vfl_u128 r = ring->low_bits * fractions[i];
        scratch->residues[0][i] = (uint64_t)r & RESIDUE_MASK;
        scratch->residues[1][i] = (uint64_t)(r >> VFL_LATTICE_PRIME_BITS) & RESIDUE_MASK;
        scratch->residues[2][i] = (uint64_t)(r >> 2 * VFL_LATTICE_PRIME_BITS);
    }
    for (size_t k = 0; k < VFL_LATTICE_PRIMES; k++) {
        const uint64_t p = ring->primes[k].p, half = p / 2 + 1;
        for (size_t digit = 0; digit < DIGITS; digit++)
            ring->engine->scale_add(&ring->primes[k], x->residues[k], scratch->residues[digit],
                                    p - power(half, 128 - digit * VFL_LATTICE_PRIME_BITS, p));
    }
}

vfl_u128 vfl_polynomial_fraction(const vfl_lattice_modulus *modulus, const vfl_polynomial *x,
                                 size_t place)
{
    vfl_u128 sum = 0;

    for (size_t k = 0; k < modulus->primes; k++) {
        const uint64_t *weight = modulus->weights[k];
        const vfl_u128 residue = x->residues[k][place];
        sum += (residue * weight[0] >> 64) + residue * weight[1] + (residue * weight[2] << 64);
    }
    return sum;
}

/* (x + half - r) / last is an integer, where r = (x + half) mod last. */
void vfl_polynomial_drop_prime(const vfl_lattice_ring *ring, vfl_polynomial *out, vfl_polynomial *x)
{
    const uint64_t last = ring->primes[LAST].p, half = last / 2;
    uint64_t *r = x->residues[LAST];

    for (size_t i = 0; i < N; i++) {
        const uint64_t over = r[i] + half - last;
        r[i] = over + (last & -(over >> 63));
    }
    for (size_t k = 0; k < LAST; k++) {
        const vfl_lattice_prime *prime = &ring->primes[k];
        const uint64_t inverse = invert(last, prime->p), start = times(half, inverse, prime->p);
        for (size_t i = 0; i < N; i++)
            out->residues[k][i] = start;
        ring->engine->scale_add(prime, out->residues[k], x->residues[k], inverse);
        ring->engine->scale_add(prime, out->residues[k], r, prime->p - inverse);
    }
}

/* Four residues fill 25 bytes. */
void vfl_polynomial_pack(uint8_t *out, const vfl_polynomial *x, size_t primes)
{
    for (size_t k = 0; k < primes; k++) {
        for (const uint64_t *r = x->residues[k]; r < x->residues[k] + N; r += 4, out += 25) {
            const uint64_t first = r[0] | r[1] << 50, second = r[1] >> 14 | r[2] << 36;
            const uint64_t third = r[2] >> 28 | r[3] << 22;
            memcpy(out, &first, 8);
            memcpy(out + 8, &second, 8);
            memcpy(out + 16, &third, 8);
            out[24] = (uint8_t)(r[3] >> 42);
        }
    }
}

static uint64_t word_at(const uint8_t *bytes)
{
    uint64_t word = 0;

    memcpy(&word, bytes, sizeof word);
    return word;
}

bool vfl_polynomial_unpack(const vfl_lattice_ring *ring, vfl_polynomial *out, const uint8_t *wire,
                           size_t primes)
{
    uint64_t signs = 0;

    for (size_t k = 0; k < primes; k++) {
        const uint64_t most = ring->primes[k].p - 1;
        for (uint64_t *r = out->residues[k]; r < out->residues[k] + N; r += 4, wire += 25) {
            const uint64_t a = word_at(wire) & RESIDUE_MASK;
            const uint64_t b = word_at(wire + 6) >> 2 & RESIDUE_MASK;
            const uint64_t c = word_at(wire + 12) >> 4 & RESIDUE_MASK, d = word_at(wire + 17) >> 14;
            r[0] = a, r[1] = b, r[2] = c, r[3] = d;
            signs |= (most - a) | (most - b) | (most - c) | (most - d);
        }
    }
    return signs >> 63 == 0;
}
