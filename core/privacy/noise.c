#include "core/privacy/noise.h"

#include <gmp.h>
#include <math.h>
#include <sodium.h>
#include <stdbool.h>

static double normal_below(double x)
{
    return erfc(-x * M_SQRT1_2) / 2;
}

double vfl_noise_deviation(double epsilon, double delta)
{
    double low = 1e-3, high = 1e9;

    while (high > low * (1 + 1e-12)) {
        const double s = sqrt(low * high);
        const double reached = normal_below(0.5 / s - epsilon * s) -
                               exp(epsilon) * normal_below(-0.5 / s - epsilon * s);
        *(reached > delta ? &low : &high) = s;
    }
    return high;
}

typedef struct {
    const uint8_t *seed;
    uint64_t blocks;
    mpz_t draw, limit, part;
} source;

/* Into `draw`: uniform below `limit`, which takes at most 512 bits. */
static void draw_below(source *from, const mpz_t limit)
{
    uint8_t block[64];

    do {
        from->blocks++;
        crypto_stream_chacha20(block, sizeof block, (const uint8_t *)&from->blocks, from->seed);
        mpz_import(from->draw, sizeof block, 1, 1, 0, 0, block);
        mpz_fdiv_r_2exp(from->draw, from->draw, mpz_sizeinbase(limit, 2));
    } while (mpz_cmp(from->draw, limit) >= 0);
    sodium_memzero(block, sizeof block);
}

/* True with a chance of exp(-above / below), for a ratio of at most 1: the alternating series. */
static bool decays_once(source *from, const mpz_t above, const mpz_t below)
{
    for (unsigned long k = 1;; k++) {
        mpz_mul_ui(from->limit, below, k);
        draw_below(from, from->limit);
        if (mpz_cmp(from->draw, above) >= 0)
            return k % 2 == 1;
    }
}

/* The same for any ratio. */
static bool decays(source *from, const mpz_t above, const mpz_t below)
{
    for (mpz_set(from->part, above); mpz_cmp(from->part, below) > 0;
         mpz_sub(from->part, from->part, below))
        if (!decays_once(from, below, below))
            return false;
    return decays_once(from, from->part, below);
}

/* With a chance in proportion to exp(-|x| / scale). */
static void draw_laplace(source *from, mpz_t x, const mpz_t scale)
{
    for (;;) {
        draw_below(from, scale);
        mpz_set(x, from->draw);
        if (!decays_once(from, x, scale))
            continue;
        while (decays_once(from, scale, scale))
            mpz_add(x, x, scale);
        mpz_set_ui(from->limit, 2);
        draw_below(from, from->limit);
        if (mpz_sgn(from->draw) == 0)
            return;
        mpz_neg(x, x);
        if (mpz_sgn(x) != 0)
            return;
    }
}

/* A Laplace draw x of scale t = s + 1 is kept with a chance of exp(-(|x| - s^2 / t)^2 / 2 s^2). */
void vfl_noise_draw(int64_t *out, size_t count, uint64_t deviation,
                    const uint8_t seed[VFL_NOISE_SEED_BYTES])
{
    source from = {.seed = seed};
    mpz_t scale;
    mpz_t square;
    mpz_t above;
    mpz_t below;
    mpz_t x;

    mpz_inits(from.draw, from.limit, from.part, scale, square, above, below, x, NULL);
    mpz_set_ui(scale, deviation + 1);
    mpz_ui_pow_ui(square, deviation, 2);
    mpz_mul(below, scale, scale);
    mpz_mul(below, below, square);
    mpz_mul_2exp(below, below, 1);
    for (size_t i = 0; i < count;) {
        draw_laplace(&from, x, scale);
        mpz_abs(above, x);
        mpz_mul(above, above, scale);
        mpz_sub(above, above, square);
        mpz_mul(above, above, above);
        if (decays(&from, above, below))
            out[i++] = mpz_get_si(x);
    }
    mpz_clears(from.draw, from.limit, from.part, scale, square, above, below, x, NULL);
}
