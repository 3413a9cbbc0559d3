/* Two's-complement integers of a few words, modulo 2^(64 words), for shares of products. */
#ifndef VFL_LINK_WIDE_H
#define VFL_LINK_WIDE_H

#include "core/base/basics.h"

#include <gmp.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#define VFL_WIDE_WORDS 8

typedef struct {
    mp_limb_t word[VFL_WIDE_WORDS];
} vfl_wide;

/* value * 2^shift, for a shift under 64 VFL_WIDE_WORDS. */
static inline vfl_wide vfl_wide_of(vfl_i128 value, size_t shift)
{
    const size_t skip = shift / 64;
    vfl_wide out = {0};

    for (size_t k = skip; k < VFL_WIDE_WORDS; k++)
        out.word[k] = (mp_limb_t)(value >> vfl_min(64 * (k - skip), 127));
    if (shift % 64 != 0)
        mpn_lshift(out.word, out.word, VFL_WIDE_WORDS, shift % 64);
    return out;
}

/* The nearest to value * 2^fraction_bits. */
static inline vfl_wide vfl_wide_of_double(double value, int fraction_bits)
{
    int exponent = 0;

    frexp(value, &exponent);
    const int shift = exponent + fraction_bits > 60 ? exponent + fraction_bits - 60 : 0;
    return vfl_wide_of(llround(ldexp(value, fraction_bits - shift)),
                       vfl_min((size_t)shift, 64 * VFL_WIDE_WORDS - 1));
}

/* Read `words` words as signed, and divide by 2^shift, rounding down. */
static inline vfl_wide vfl_wide_shifted(const mp_limb_t *words, size_t count, size_t shift)
{
    const mp_limb_t sign = (mp_limb_t)((int64_t)words[count - 1] >> 63);
    mp_limb_t longer[VFL_WIDE_WORDS + 1];
    vfl_wide out;

    for (size_t k = 0; k <= VFL_WIDE_WORDS; k++)
        longer[k] = k + shift / 64 < count ? words[k + shift / 64] : sign;
    if (shift % 64 != 0)
        mpn_rshift(longer, longer, VFL_WIDE_WORDS + 1, shift % 64);
    memcpy(out.word, longer, sizeof out.word);
    return out;
}

static inline vfl_i128 vfl_wide_low(const vfl_wide *value)
{
    return (vfl_i128)((vfl_u128)value->word[1] << 64 | value->word[0]);
}

/* out += a b, or out -= a b. */
static inline void vfl_wide_add_product(mp_limb_t *out, const mp_limb_t *a, const mp_limb_t *b,
                                        size_t words, bool subtract)
{
    for (size_t k = 0; k < words; k++)
        (subtract ? mpn_submul_1 : mpn_addmul_1)(out + k, a, (mp_size_t)(words - k), b[k]);
}

#endif
