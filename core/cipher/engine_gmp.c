/* The portable engine: one number at a time, on GMP's side-channel-silent functions.
 *
 * If a0 b0 + q m = t R, then a b / R = t + m ((a0 b1 + a1 b0 - q) / R mod m), modulo m^2.
 * R leaves no spare bits here, so digits are kept under m. */
#include "core/cipher/ring.h"

#include <string.h>

/* `low` is a0 b0, and `high` + top R^2 is a0 b1 + a1 b0. */
static void reduce(const vfl_modulus *m, uint64_t *out, uint64_t *low, uint64_t *high, uint64_t top)
{
    const mp_size_t words = m->words;
    uint64_t carry = vfl_modulus_step(m, low);
    const uint64_t trimmed = vfl_modulus_trim(m, low + words, &carry);

    mpn_copyi(out, low + words, words);

    /* An m taken from t is one more in the high digit, so subtract q - trimmed R. */
    for (mp_size_t k = 0; k < words; k++)
        low[words + k] = -trimmed;
    top += trimmed - mpn_sub_n(high, high, low, 2 * words);
    top += vfl_modulus_step(m, high);
    vfl_modulus_trim(m, high + words, &top); /* it was in [0, 3 m) */
    vfl_modulus_trim(m, high + words, &top);
    mpn_copyi(out + words, high + words, words);
}

static void multiply(const vfl_ring *ring, uint64_t *out, const uint64_t *a, const uint64_t *b,
                     const vfl_upcoming *upcoming)
{
    const vfl_modulus *m = &ring->modulus;
    uint64_t low[2 * VFL_MAX_KEY_WORDS], high[2 * VFL_MAX_KEY_WORDS];

    vfl_ring_prefetch(ring, upcoming, 0, 1);
    vfl_modulus_product(m, low, a, b + m->words);
    vfl_modulus_product(m, high, a + m->words, b);
    const uint64_t top = mpn_add_n(high, high, low, 2 * m->words);
    vfl_modulus_product(m, low, a, b);
    reduce(m, out, low, high, top);
}

static void square(const vfl_ring *ring, uint64_t *out, const uint64_t *a)
{
    const vfl_modulus *m = &ring->modulus;
    uint64_t low[2 * VFL_MAX_KEY_WORDS], high[2 * VFL_MAX_KEY_WORDS];

    vfl_modulus_square(m, low, a);
    vfl_modulus_product(m, high, a, a + m->words);
    reduce(m, out, low, high, mpn_add_n(high, high, high, 2 * m->words));
}

static void select_entry(const vfl_ring *ring, uint64_t *out, const uint64_t *table, size_t entries,
                         const uint64_t *index)
{
    mpn_sec_tabselect(out, table, (mp_size_t)ring->batch_words, (mp_size_t)entries,
                      (mp_size_t)index[0]);
}

static void gather(const vfl_ring *ring, uint64_t *batch, uint64_t *const *numbers, size_t count)
{
    (void)count;
    memcpy(batch, numbers[0], ring->number_words * sizeof *batch);
}

static void scatter(const vfl_ring *ring, uint64_t *const *numbers, const uint64_t *batch,
                    size_t count)
{
    (void)count;
    memcpy(numbers[0], batch, ring->number_words * sizeof *batch);
}

const vfl_engine vfl_engine_gmp = {
    .lanes = 1,
    .limb_bits = 64,
    .limbs_per_512_bits = 8,
    .multiply = multiply,
    .square = square,
    .select = select_entry,
    .gather = gather,
    .scatter = scatter,
};
