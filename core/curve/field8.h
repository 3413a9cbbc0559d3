/* Arithmetic modulo p = 2^255 - 19 on eight numbers at once, with AVX-512 IFMA, for formulas.inc.
 *
 * A number is five limbs of 51 bits. It is "carried" if every limb is below 2^51 + 2^15, which fits
 * the 52 bits that the multiplier reads; its value is then below 2^255 + 2^220, and so below 2p.
 * Every operation takes and returns carried numbers, unless it says otherwise. Nothing branches on
 * a value, or indexes by one. */
#ifndef VFL_CURVE_FIELD8_H
#define VFL_CURVE_FIELD8_H

#include <immintrin.h>
#include <stdint.h>
#include <string.h>

#define IFMA __attribute__((target("avx512f,avx512ifma")))
#define FIELD_INLINE IFMA __attribute__((always_inline)) static inline

#define FORMULA IFMA static
#define SUBROUTINE IFMA static
#define ROLLED _Pragma("GCC unroll 1")
#define WINDOW_BITS 4

#define LIMBS 5
#define LIMB_BITS 51
#define LIMB_MASK ((UINT64_C(1) << LIMB_BITS) - 1)

/* Operators work on each of the eight lanes. As a condition, a lane is all ones or all zeros. */
typedef uint64_t lanes __attribute__((vector_size(64)));

typedef struct {
    lanes limb[LIMBS];
} field;

/* sum + the low, or the high, 52 bits of a b. */
FIELD_INLINE lanes add_low(lanes sum, lanes a, lanes b)
{
    return (lanes)_mm512_madd52lo_epu64((__m512i)sum, (__m512i)a, (__m512i)b);
}

FIELD_INLINE lanes add_high(lanes sum, lanes a, lanes b)
{
    return (lanes)_mm512_madd52hi_epu64((__m512i)sum, (__m512i)a, (__m512i)b);
}

FIELD_INLINE lanes in_all_lanes(uint64_t word)
{
    return (lanes){0} + word;
}

/* The condition that a bit is 1. */
FIELD_INLINE lanes condition_of(uint32_t bit)
{
    return -in_all_lanes(bit);
}

/* Four words, the lowest first, without the top bit of the last. The limbs are below 2^51. */
FIELD_INLINE field from_words(lanes w0, lanes w1, lanes w2, lanes w3)
{
    return (field){{w0 & LIMB_MASK, (w0 >> 51 | w1 << 13) & LIMB_MASK,
                    (w1 >> 38 | w2 << 26) & LIMB_MASK, (w2 >> 25 | w3 << 39) & LIMB_MASK,
                    w3 >> 12 & LIMB_MASK}};
}

FIELD_INLINE field number(uint64_t w0, uint64_t w1, uint64_t w2, uint64_t w3)
{
    return from_words(in_all_lanes(w0), in_all_lanes(w1), in_all_lanes(w2), in_all_lanes(w3));
}

FIELD_INLINE field small(uint32_t value)
{
    return (field){{in_all_lanes(value)}};
}

/* Carry a number whose limbs are below 2^61. Each limb keeps 51 bits and gains under 2^10 from the
 * one below. What leaves the top returns to the first times 19, since 2^255 = 19: under 2^15. */
FIELD_INLINE field carry(field a)
{
    field out;

    out.limb[0] = add_low(a.limb[0] & LIMB_MASK, a.limb[LIMBS - 1] >> LIMB_BITS, in_all_lanes(19));
#pragma GCC unroll 10
    for (int i = 1; i < LIMBS; i++)
        out.limb[i] = (a.limb[i] & LIMB_MASK) + (a.limb[i - 1] >> LIMB_BITS);
    return out;
}

/* The sums of the limbs are below 2^52 + 2^16. */
FIELD_INLINE field add(field a, field b)
{
#pragma GCC unroll 10
    for (int i = 0; i < LIMBS; i++)
        a.limb[i] += b.limb[i];
    return carry(a);
}

/* The limbs of 2p are at least 2^52 - 38, so those of a + 2p - b lie between 0 and 2^53. */
FIELD_INLINE field subtract(field a, field b)
{
#pragma GCC unroll 10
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

#pragma GCC unroll 10
    for (int i = 0; i < LIMBS; i++)
        out.limb[i] = low[i] + 2 * high[i] + 19 * (low[i + LIMBS] + 2 * high[i + LIMBS]);
    return carry(out);
}

FIELD_INLINE field multiply(field a, field b)
{
    lanes low[2 * LIMBS] = {0}, high[2 * LIMBS] = {0};

#pragma GCC unroll 10
    for (int i = 0; i < LIMBS; i++) {
#pragma GCC unroll 10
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

#pragma GCC unroll 10
    for (int i = 0; i < LIMBS; i++) {
#pragma GCC unroll 10
        for (int j = i + 1; j < LIMBS; j++) {
            low[i + j] = add_low(low[i + j], a.limb[i], a.limb[j]);
            high[i + j + 1] = add_high(high[i + j + 1], a.limb[i], a.limb[j]);
        }
    }
#pragma GCC unroll 10
    for (int k = 0; k < 2 * LIMBS; k++) {
        low[k] *= 2;
        high[k] *= 2;
    }
#pragma GCC unroll 10
    for (int i = 0; i < LIMBS; i++) {
        low[2 * i] = add_low(low[2 * i], a.limb[i], a.limb[i]);
        high[2 * i + 1] = add_high(high[2 * i + 1], a.limb[i], a.limb[i]);
    }
    return fold(low, high);
}

FIELD_INLINE field choose(lanes condition, field then, field otherwise)
{
#pragma GCC unroll 10
    for (int i = 0; i < LIMBS; i++)
        then.limb[i] = (then.limb[i] & condition) | (otherwise.limb[i] & ~condition);
    return then;
}

/* The value below p, in limbs below 2^51. Since a < 2p, subtracting p once is enough. Every sum is
 * below 2^52, so every carry is 0 or 1. */
IFMA static inline field canonical(field a)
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

IFMA static inline lanes same_limbs(field a, field b)
{
    lanes difference = {0};

    for (int i = 0; i < LIMBS; i++)
        difference |= a.limb[i] ^ b.limb[i];
    return (lanes)(difference == 0);
}

/* Eight little-endian numbers of 32 bytes, `stride` bytes apart, each without its top bit. */
IFMA static inline field from_bytes(const uint8_t *bytes, size_t stride)
{
    lanes word[4] = {0};

    for (size_t lane = 0; lane < 8; lane++)
        for (size_t i = 0; i < 4; i++) {
            uint64_t value = 0;
            memcpy(&value, bytes + lane * stride + 8 * i, sizeof value);
            word[i][lane] = value;
        }
    return from_words(word[0], word[1], word[2], word[3]);
}

IFMA static inline void to_bytes(uint8_t bytes[8 * 32], field a)
{
    a = canonical(a);
    const lanes word[4] = {a.limb[0] | a.limb[1] << 51, a.limb[1] >> 13 | a.limb[2] << 38,
                           a.limb[2] >> 26 | a.limb[3] << 25, a.limb[3] >> 39 | a.limb[4] << 12};

    for (size_t lane = 0; lane < 8; lane++)
        for (size_t i = 0; i < 4; i++) {
            const uint64_t value = word[i][lane];
            memcpy(bytes + lane * 32 + 8 * i, &value, sizeof value);
        }
}

#endif
