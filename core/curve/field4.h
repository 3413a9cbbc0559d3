/* Arithmetic modulo p = 2^255 - 19 on four numbers at once, with AVX2, for engine.inc.
 *
 * A number is ten limbs, of 26 and 25 bits in turn. It is "carried" if no limb exceeds its width by
 * 2^15 or more; its value is then below 2^255 + 2^246, and so below 2p. Every operation takes and
 * returns carried numbers, unless it says otherwise. Nothing branches on a value, or indexes by
 * one. */
#ifndef VFL_CURVE_FIELD4_H
#define VFL_CURVE_FIELD4_H

#include <immintrin.h>

#define TARGET "avx2"
#define LANES 4
#define LIMBS 10
#define PLACE(i) ((51 * (i) + 1) / 2) /* of a limb's lowest bit */
#define WIDTH(i) (26 - (i) % 2)
#define MASK(i) ((UINT64_C(1) << WIDTH(i)) - 1)

#include "core/curve/lanes.inc"

/* The product of factors below 2^32. */
FIELD_INLINE lanes times(lanes a, lanes b)
{
    return (lanes)_mm256_mul_epu32((__m256i)a, (__m256i)b);
}

/* Four words, the lowest first, without the top bit of the last. No limb exceeds its width. */
FIELD_INLINE field from_words(lanes w0, lanes w1, lanes w2, lanes w3)
{
    const lanes word[4] = {w0, w1, w2, w3};
    field out;

    UNROLLED
    for (int i = 0; i < LIMBS; i++) {
        const int at = PLACE(i) / 64, shift = PLACE(i) % 64;
        out.limb[i] = word[at] >> shift;
        if (shift + WIDTH(i) > 64)
            out.limb[i] |= word[at + 1] << (64 - shift);
        out.limb[i] &= MASK(i);
    }
    return out;
}

/* The four words of a number in which no limb exceeds its width. */
FIELD_INLINE void to_words(lanes word[4], field a)
{
    word[0] = word[1] = word[2] = word[3] = in_all_lanes(0);
    UNROLLED
    for (int i = 0; i < LIMBS; i++) {
        const int at = PLACE(i) / 64, shift = PLACE(i) % 64;
        word[at] |= a.limb[i] << shift;
        if (shift + WIDTH(i) > 64)
            word[at + 1] |= a.limb[i] >> (64 - shift);
    }
}

/* Carry a number whose limbs are below 2^28. Each limb gains under 8 from the one below. What
 * leaves the top returns to the first times 19, since 2^255 = 19: under 2^8. */
FIELD_INLINE field carry(field a)
{
    field out;

    out.limb[0] = (a.limb[0] & MASK(0)) + times(a.limb[LIMBS - 1] >> 25, in_all_lanes(19));
    UNROLLED
    for (int i = 1; i < LIMBS; i++)
        out.limb[i] = (a.limb[i] & MASK(i)) + (a.limb[i - 1] >> WIDTH(i - 1));
    return out;
}

/* The sums of the limbs are below 2^27 + 2^16. */
FIELD_INLINE field add(field a, field b)
{
    UNROLLED
    for (int i = 0; i < LIMBS; i++)
        a.limb[i] += b.limb[i];
    return carry(a);
}

/* Each limb of 2p exceeds a carried one, so those of a + 2p - b lie between 0 and 2^28. */
FIELD_INLINE field subtract(field a, field b)
{
    UNROLLED
    for (int i = 0; i < LIMBS; i++)
        a.limb[i] += 2 * (i == 0 ? MASK(i) - 18 : MASK(i)) - b.limb[i];
    return carry(a);
}

/* Carry the columns of a product, which are below 2^60, in two chains that can run side by side.
 * A carry is below 2^36, and the one that returns to the first limb is below 2^40 once multiplied.
 * Limbs 0 and 5 are carried again at the end, so limbs 1 and 6 gain under 2^15. */
FIELD_INLINE field fold(field a)
{
    UNROLLED
    for (int step = 0; step <= LIMBS / 2; step++) {
        UNROLLED
        for (int start = 0; start < LIMBS; start += LIMBS / 2) {
            const int i = (start + step) % LIMBS;
            const lanes over = a.limb[i] >> WIDTH(i);
            a.limb[i] &= MASK(i);
            a.limb[(i + 1) % LIMBS] += i == LIMBS - 1 ? 19 * over : over;
        }
    }
    return a;
}

/* The product of two odd limbs starts a bit above its column, so it counts twice, and one that
 * passes the top counts 19 times. A factor is thus below 19 * (2^26 + 2^15), which is below 2^31, a
 * term below 20 * 2^52, and a column of ten terms below 2^60. The sums are opaque, or the compiler
 * would compute every term first and spill them all. */
FIELD_INLINE field multiply(field a, field b)
{
    field out = {0}, wrapped;

    UNROLLED
    for (int j = 1; j < LIMBS; j++)
        wrapped.limb[j] = times(b.limb[j], in_all_lanes(19));
    UNROLLED
    for (int i = 0; i < LIMBS; i++) {
        UNROLLED
        for (int j = 0; j < LIMBS; j++) {
            lanes *column = &out.limb[(i + j) % LIMBS];
            *column = opaque(*column + times(a.limb[i] << (i & j & 1),
                                             i + j < LIMBS ? b.limb[j] : wrapped.limb[j]));
        }
    }
    return fold(out);
}

/* The columns are those of multiply(a, a). A factor that is doubled twice is below 2^28. */
FIELD_INLINE field square(field a)
{
    field out = {0};

    UNROLLED
    for (int j = 0; j < LIMBS; j++) {
        const lanes wrapped = times(a.limb[j], in_all_lanes(19));
        UNROLLED
        for (int i = 0; i <= j; i++) {
            lanes *column = &out.limb[(i + j) % LIMBS];
            *column = opaque(*column + times(a.limb[i] << ((i & j & 1) + (i < j)),
                                             i + j < LIMBS ? a.limb[j] : wrapped));
        }
    }
    return fold(out);
}

/* The value below p, with no limb past its width. Since a < 2p, subtracting p once is enough.
 * Every sum is below twice its limb's width, so every carry is 0 or 1. */
FORMULA field canonical(field a)
{
    lanes over = in_all_lanes(19); /* ends as 1 if a + 19 reaches 2^255, that is if a >= p */

    for (int i = 0; i < LIMBS; i++)
        over = (a.limb[i] + over) >> WIDTH(i);
    over *= 19;
    for (int i = 0; i < LIMBS; i++) {
        const lanes sum = a.limb[i] + over;
        a.limb[i] = sum & MASK(i);
        over = sum >> WIDTH(i);
    }
    return a;
}

#endif
