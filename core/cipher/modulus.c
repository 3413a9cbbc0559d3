#include "core/cipher/modulus.h"

#include <assert.h>

void vfl_modulus_set(vfl_modulus *m, const mpz_t value, size_t words)
{
    mpz_t r_squared;

    m->words = (mp_size_t)words;
    assert(mpn_sec_mul_itch(m->words, m->words) == 0 && mpn_sec_sqr_itch(m->words) == 0);
    vfl_number_write(m->value, words, value);

    /* An odd number is its own inverse mod 8, and each of Newton's steps doubles the bits. */
    m->inverse = -m->value[0];
    for (int step = 0; step < 5; step++)
        m->inverse *= 2 + m->inverse * m->value[0];

    mpz_init(r_squared);
    mpz_setbit(r_squared, 128 * words);
    mpz_mod(r_squared, r_squared, value);
    vfl_number_write(m->r_squared, words, r_squared);
    mpz_clear(r_squared);
}

void vfl_modulus_product(const vfl_modulus *m, uint64_t *wide, const uint64_t *a, const uint64_t *b)
{
    mpn_sec_mul(wide, a, m->words, b, m->words, NULL);
}

void vfl_modulus_square(const vfl_modulus *m, uint64_t *wide, const uint64_t *a)
{
    mpn_sec_sqr(wide, a, m->words, NULL);
}

uint64_t vfl_modulus_step(const vfl_modulus *m, uint64_t *wide)
{
    uint64_t carries[VFL_MAX_KEY_WORDS];

    for (mp_size_t i = 0; i < m->words; i++) {
        const uint64_t q = wide[i] * m->inverse;

        carries[i] = mpn_addmul_1(wide + i, m->value, m->words, q);
        wide[i] = q;
    }
    return mpn_add_n(wide + m->words, wide + m->words, carries, m->words);
}

uint64_t vfl_modulus_trim(const vfl_modulus *m, uint64_t *x, uint64_t *top)
{
    *top -= mpn_sub_n(x, x, m->value, m->words);
    const uint64_t negative = *top >> 63;
    *top += mpn_cnd_add_n(negative, x, x, m->value, m->words);
    return 1 - negative;
}

/* out = wide / R mod m. It is under R, and under m if `wide` is under m R. */
static void divide_by_r(const vfl_modulus *m, uint64_t *out, uint64_t *wide)
{
    uint64_t top = vfl_modulus_step(m, wide);

    vfl_modulus_trim(m, wide + m->words, &top);
    mpn_copyi(out, wide + m->words, m->words);
}

void vfl_modulus_multiply(const vfl_modulus *m, uint64_t *out, const uint64_t *a, const uint64_t *b)
{
    uint64_t wide[2 * VFL_MAX_KEY_WORDS];

    vfl_modulus_product(m, wide, a, b);
    divide_by_r(m, out, wide);
}

void vfl_modulus_reduce(const vfl_modulus *m, uint64_t *out, const uint64_t *wide)
{
    uint64_t copy[2 * VFL_MAX_KEY_WORDS];

    mpn_copyi(copy, wide, 2 * m->words);
    divide_by_r(m, out, copy);
    vfl_modulus_multiply(m, out, out, m->r_squared);
}
