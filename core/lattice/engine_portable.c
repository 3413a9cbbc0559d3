/* The reference engine: the textbook transforms, with every result fully reduced. */
#include "core/lattice/engine.h"

#include <string.h>

#define N VFL_LATTICE_DEGREE

/* From under 2p to under p. */
static inline uint64_t reduce(uint64_t x, uint64_t p)
{
    return x - p + (p & (uint64_t)((int64_t)(x - p) >> 63));
}

static vfl_lattice_factor prepare(uint64_t multiplier, uint64_t p)
{
    return (vfl_lattice_factor){multiplier, (uint64_t)(((vfl_u128)multiplier << 64) / p)};
}

/* Shoup's product. */
static inline uint64_t times(uint64_t x, vfl_lattice_factor w, uint64_t p)
{
    return reduce(x * w.value - (uint64_t)((vfl_u128)x * w.quotient >> 64) * p, p);
}

static vfl_lattice_factor twiddle(const vfl_lattice_twiddles *table, size_t k)
{
    return (vfl_lattice_factor){table->values[k], table->quotients[k]};
}

static void forward(const vfl_lattice_prime *prime, uint64_t *x)
{
    const uint64_t p = prime->p;

    for (size_t blocks = 1, gap = N / 2; gap > 0; blocks *= 2, gap /= 2) {
        for (size_t block = 0; block < blocks; block++) {
            const vfl_lattice_factor w = twiddle(&prime->forward, blocks + block);
            uint64_t *low = x + 2 * block * gap, *high = low + gap;
            for (size_t i = 0; i < gap; i++) {
                const uint64_t kept = low[i], turned = times(high[i], w, p);
                low[i] = reduce(kept + turned, p);
                high[i] = reduce(kept + p - turned, p);
            }
        }
    }
}

static void inverse(const vfl_lattice_prime *prime, uint64_t *x)
{
    const uint64_t p = prime->p;
    const vfl_lattice_factor scale = prepare(prime->inverse_degree, p);

    for (size_t blocks = N / 2, gap = 1; blocks > 0; blocks /= 2, gap *= 2) {
        for (size_t block = 0; block < blocks; block++) {
            const vfl_lattice_factor w = twiddle(&prime->inverse, blocks + block);
            uint64_t *low = x + 2 * block * gap, *high = low + gap;
            for (size_t i = 0; i < gap; i++) {
                const uint64_t difference = low[i] + p - high[i];
                low[i] = reduce(low[i] + high[i], p);
                high[i] = times(difference, w, p);
            }
        }
    }
    for (size_t i = 0; i < N; i++)
        x[i] = times(x[i], scale, p);
}

/* Barrett's quotient is short by at most 2. */
static void multiply_add(const vfl_lattice_prime *prime, uint64_t *sum, const uint64_t *a,
                         const uint64_t *b)
{
    const uint64_t p = prime->p, reciprocal = prime->reciprocal;

    for (size_t i = 0; i < N; i++) {
        const vfl_u128 product = (vfl_u128)a[i] * b[i];
        const uint64_t quotient =
            (uint64_t)((vfl_u128)(uint64_t)(product >> 36) * reciprocal >> 64);
        sum[i] = reduce(reduce(sum[i] + (uint64_t)product - quotient * p, 2 * p), p);
    }
}

static void scale_add(const vfl_lattice_prime *prime, uint64_t *sum, const uint64_t *a,
                      uint64_t multiplier)
{
    const uint64_t p = prime->p;
    const vfl_lattice_factor w = prepare(multiplier, p);

    for (size_t i = 0; i < N; i++)
        sum[i] = reduce(sum[i] + times(a[i], w, p), p);
}

static void lift(const vfl_lattice_prime *prime, uint64_t *out, const double *numbers, double scale)
{
    const uint64_t p = prime->p;

    for (size_t i = 0; i < N; i++) {
        const double rounded = numbers[i] * scale + VFL_LATTICE_ROUNDER;
        uint64_t bits = 0;
        memcpy(&bits, &rounded, sizeof bits);
        out[i] = reduce(bits - VFL_LATTICE_ROUNDER_BITS + p, p);
    }
}

const vfl_lattice_engine *vfl_lattice_portable(void)
{
    static const vfl_lattice_engine engine = {.name = "lattice-portable",
                                              .prepare = prepare,
                                              .forward = forward,
                                              .inverse = inverse,
                                              .multiply_add = multiply_add,
                                              .scale_add = scale_add,
                                              .lift = lift};

    return &engine;
}

const vfl_lattice_engine *vfl_lattice_fastest(void)
{
    if (vfl_lattice_ifma() != NULL)
        return vfl_lattice_ifma();
    return vfl_lattice_avx2() != NULL ? vfl_lattice_avx2() : vfl_lattice_portable();
}
