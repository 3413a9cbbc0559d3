#include "core/lattice/draw.h"

#include <sodium.h>
#include <string.h>

#define N VFL_LATTICE_DEGREE

static void draw_bytes(void *out, size_t bytes)
{
    uint8_t seed[randombytes_SEEDBYTES];

    randombytes_buf(seed, sizeof seed);
    randombytes_buf_deterministic(out, bytes, seed);
    sodium_memzero(seed, sizeof seed);
}

/* The random bits that lie where a number is about to be written. */
static uint64_t bits_at(const double *place)
{
    uint64_t bits = 0;

    memcpy(&bits, place, sizeof bits);
    return bits;
}

void vfl_lattice_draw_ternary(double *out)
{
    draw_bytes(out, N * sizeof *out);
    for (size_t i = 0; i < N; i++)
        out[i] = (int)((vfl_u128)bits_at(out + i) * 3 >> 64) - 1;
}

/* The compiler's own count may look its answer up in a table. */
static int count_ones(uint64_t x)
{
    x -= x >> 1 & UINT64_C(0x5555555555555555);
    x = (x & UINT64_C(0x3333333333333333)) + (x >> 2 & UINT64_C(0x3333333333333333));
    x = (x + (x >> 4)) & UINT64_C(0x0f0f0f0f0f0f0f0f);
    return (int)(x * UINT64_C(0x0101010101010101) >> 56);
}

void vfl_lattice_draw_errors(double *out)
{
    draw_bytes(out, N * sizeof *out);
    for (size_t i = 0; i < N; i++)
        out[i] = count_ones(bits_at(out + i) >> (64 - 2 * VFL_LATTICE_MOST_ERROR)) -
                 VFL_LATTICE_MOST_ERROR;
}

void vfl_lattice_draw_masks(vfl_u128 *out, size_t count)
{
    draw_bytes(out, count * sizeof *out);
}

/* The primes are so near 2^50 that a stream seldom has a number beyond one. The next is then
 * tried. */
void vfl_lattice_expand_seed(const vfl_lattice_ring *ring, vfl_polynomial *out,
                             const uint8_t seed[VFL_LATTICE_SEED_BYTES])
{
    uint64_t stream = 0;

    for (size_t k = 0; k < VFL_LATTICE_PRIMES; stream++) {
        const uint64_t most = ring->primes[k].p - 1;
        uint64_t *residues = out->residues[k], signs = 0;
        crypto_stream_chacha20((uint8_t *)residues, sizeof out->residues[k],
                               (const uint8_t *)&stream, seed);
        for (size_t i = 0; i < N; i++) {
            residues[i] >>= 64 - VFL_LATTICE_PRIME_BITS;
            signs |= most - residues[i];
        }
        k += signs >> 63 == 0;
    }
}
