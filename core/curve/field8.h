/* Arithmetic modulo p = 2^255 - 19 on eight numbers at once, with AVX-512 IFMA, for engine.inc.
 *
 * A number is five limbs of 51 bits. It is "carried" if every limb is below 2^51 + 2^15, which fits
 * the 52 bits that the multiplier reads; its value is then below 2^255 + 2^220, and so below 2p.
 * Every operation takes and returns carried numbers, unless it says otherwise. Nothing branches on
 * a value, or indexes by one. */
#ifndef VFL_CURVE_FIELD8_H
#define VFL_CURVE_FIELD8_H

#include <immintrin.h>

#define TARGET "avx512f,avx512ifma"
#define LANES 8
#define LIMBS 5
#define LIMB_BITS 51
#define LIMB_MASK ((UINT64_C(1) << LIMB_BITS) - 1)

#include "core/curve/lanes.inc"

/* sum + the low, or the high, 52 bits of a b. */
FIELD_INLINE lanes add_low(lanes sum, lanes a, lanes b)
{
    return (lanes)_mm512_madd52lo_epu64((__m512i)sum, (__m512i)a, (__m512i)b);
}

FIELD_INLINE lanes add_high(lanes sum, lanes a, lanes b)
{
    return (lanes)_mm512_madd52hi_epu64((__m512i)sum, (__m512i)a, (__m512i)b);
}

/* Four words, the lowest first, without the top bit of the last. The limbs are below 2^51. */
FIELD_INLINE field from_words(lanes w0, lanes w1, lanes w2, lanes w3)
{
    return (field){{w0 & LIMB_MASK, (w0 >> 51 | w1 << 13) & LIMB_MASK,
                    (w1 >> 38 | w2 << 26) & LIMB_MASK, (w2 >> 25 | w3 << 39) & LIMB_MASK,
                    w3 >> 12 & LIMB_MASK}};
}

/* Carry a number whose limbs are below 2^61. Each limb keeps 51 bits and gains under 2^10 from the
 * one below. What leaves the top returns to the first times 19, since 2^255 = 19: under 2^15. */
FIELD_INLINE field carry(field a)
{
    field out;

    out.limb[0] = add_low(a.limb[0] & LIMB_MASK, a.limb[LIMBS - 1] >> LIMB_BITS, in_all_lanes(19));
    UNROLLED
    for (int i = 1; i < LIMBS; i++)
        out.limb[i] = (a.limb[i] & LIMB_MASK) + (a.limb[i - 1] >> LIMB_BITS);
    return out;
}

/* The sums of the limbs are below 2^52 + 2^16. */
FIELD_INLINE field add(field a, field b)
{
    UNROLLED
    for (int i = 0; i < LIMBS; i++)
        a.limb[i] += b.limb[i];
    return carry(a);
}

/* The limbs of 2p are at least 2^52 - 38, so those of a + 2p - b lie between 0 and 2^53. */
FIELD_INLINE field subtract(field a, field b)
{
    UNROLLED
    for (int i = 0; i < LIMBS; i++)
        a.limb[i] += 2 * (i == 0 ? LIMB_MASK - 18 : LIMB_MASK) - b.limb[i];
    return carry(a);
}

/* Reduce the columns of a product. Each of low[k] and high[k] is a sum of at most five halves below
 * 2^52. A high half starts at bit 52, so it counts twice in its column, which is thus below
 * 15 * 2^52. A column plus 19 times another is below 300 * 2^52, and so below 2^61. */
FIELD_INLINE field fold(const lanes low[2 * LIMBS], const lanes high[2 * LIMBS])
{
    field out;

    UNROLLED
    for (int i = 0; i < LIMBS; i++)
        out.limb[i] = low[i] + 2 * high[i] + 19 * (low[i + LIMBS] + 2 * high[i + LIMBS]);
    return carry(out);
}

FIELD_INLINE field multiply(field a, field b)
{
    lanes low[2 * LIMBS] = {0}, high[2 * LIMBS] = {0};

    UNROLLED
    for (int i = 0; i < LIMBS; i++) {
        UNROLLED
        for (int j = 0; j < LIMBS; j++) {
            low[i + j] = add_low(low[i + j], a.limb[i], b.limb[j]);
            high[i + j + 1] = add_high(high[i + j + 1], a.limb[i], b.limb[j]);
        }
    }
    return fold(low, high);
}

/* A column holds the same halves as in multiply(a, a), so it has the same bound. */
FIELD_INLINE field square(field a)
{
    lanes low[2 * LIMBS] = {0}, high[2 * LIMBS] = {0};

    UNROLLED
    for (int i = 0; i < LIMBS; i++) {
        UNROLLED
        for (int j = i + 1; j < LIMBS; j++) {
            low[i + j] = add_low(low[i + j], a.limb[i], a.limb[j]);
            high[i + j + 1] = add_high(high[i + j + 1], a.limb[i], a.limb[j]);
        }
    }
    UNROLLED
    for (int k = 0; k < 2 * LIMBS; k++) {
        low[k] *= 2;
        high[k] *= 2;
    }
    UNROLLED
    for (int i = 0; i < LIMBS; i++) {
        low[2 * i] = add_low(low[2 * i], a.limb[i], a.limb[i]);
        high[2 * i + 1] = add_high(high[2 * i + 1], a.limb[i], a.limb[i]);
    }
    return fold(low, high);
}

/* The value below p, in limbs below 2^51. Since a < 2p, subtracting p once is enough. Every sum is
 * below 2^52, so every carry is 0 or 1. */
FORMULA field canonical(field a)
{
    lanes over = in_all_lanes(19); /* ends as 1 if a + 19 reaches 2^255, that is if a >= p */

    for (int i = 0; i < LIMBS; i++)
        over = (a.limb[i] + over) >> LIMB_BITS;
    over *= 19;
    for (int i = 0; i < LIMBS; i++) {
        const lanes sum = a.limb[i] + over;
        a.limb[i] = sum & LIMB_MASK;
        over = sum >> LIMB_BITS;
    }
    return a;
}

/* The four words of a number whose limbs are below 2^51. */
FIELD_INLINE void to_words(lanes word[4], field a)
{
    word[0] = a.limb[0] | a.limb[1] << 51;
    word[1] = a.limb[1] >> 13 | a.limb[2] << 38;
    word[2] = a.limb[2] >> 26 | a.limb[3] << 25;
    word[3] = a.limb[3] >> 39 | a.limb[4] << 12;
}

#endif
