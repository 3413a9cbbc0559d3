/* Two's-complement integers of a few words, modulo 2^(64 words), for shares of products. */
#ifndef VFL_LINK_WIDE_H
#define VFL_LINK_WIDE_H

#include "core/base/basics.h"

#include <gmp.h>
#include <stdbool.h>
#include <string.h>

#define VFL_WIDE_WORDS 4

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

/* A share modulo 2^bits, read as signed. If it is uniform and the value is much narrower, two such
 * shares still add up to the value as integers. */
static inline vfl_i128 vfl_share_narrow(vfl_i128 share, unsigned bits)
{
    return (vfl_i128)((vfl_u128)share << (128 - bits)) >> (128 - bits);
}

/* Write `bytes` bytes of each number, from byte `skipped` up. */
static inline void vfl_shorten_numbers(uint8_t *out, const vfl_u128 *numbers, size_t count,
                                       size_t skipped, size_t bytes)
{
#pragma omp parallel for if (count > 50000)
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * bytes, (const uint8_t *)(numbers + i) + skipped, bytes);
}

/* Read one of those, below whatever follows it. There must be 16 bytes to read. */
static inline vfl_u128 vfl_shortened_number(const uint8_t *numbers, size_t i, size_t bytes)
{
    vfl_u128 number = 0;

    memcpy(&number, numbers + i * bytes, sizeof number);
    return number;
}

/* share * factor / 2^shift, rounded down, modulo 2^128. The shift is from 1 to 64. */
static inline vfl_i128 vfl_share_times(vfl_i128 share, uint64_t factor, unsigned shift)
{
    const vfl_u128 high = (vfl_u128)(share >> 64) * factor << (64 - shift);

    return (vfl_i128)(high + ((vfl_u128)(uint64_t)share * factor >> shift));
}

#endif
