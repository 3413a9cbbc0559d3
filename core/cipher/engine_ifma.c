/* The AVX-512 IFMA engine: eight numbers at a time, a vector holding one 52-bit limb of each.
 *
 * If a0 b0 + q m = t R, then a b / R = t + m ((a0 b1 + a1 b0 - q) / R mod m), modulo m^2.
 * R is at least 256 m, so digits under 2 m give digits under 2 m with no subtraction. A column of a
 * product sums at most 6 x 80 halves of limb products and a carry, which stays under 2^62: carries
 * wait until the end. Columns are signed because of the -q; the whole digit is never negative. */
#include "core/cipher/ring.h"

#ifdef __x86_64__

#include <immintrin.h>

#define IFMA __attribute__((target("avx512f,avx512ifma")))
#define INLINE IFMA static inline __attribute__((always_inline))
/* The sanitizers would move these loops' registers to memory. What they touch depends on sizes
 * alone. */
#define IN_REGISTERS IFMA __attribute__((no_sanitize("address", "undefined")))
#define UNROLLED _Pragma("GCC unroll 20")

typedef __m512i vec;

enum {
    LANES = 8,
    LIMB_BITS = 52,
    BAND = 10, /* limbs that stay in registers; every digit is a whole number of bands */
};

/* columns[0..BAND] += x y */
INLINE void add_row(vec *columns, const vec *x, vec y)
{
    UNROLLED
    for (int k = 0; k < BAND; k++) {
        columns[k] = _mm512_madd52lo_epu64(columns[k], x[k], y);
        columns[k + 1] = _mm512_madd52hi_epu64(columns[k + 1], x[k], y);
    }
}

INLINE void copy_band(vec *to, const vec *from)
{
    UNROLLED
    for (int k = 0; k < BAND; k++)
        to[k] = from[k];
}

/* t += a[0..BAND) b[0..count). The columns in use slide along in registers. */
IN_REGISTERS static void add_band(vec *t, const vec *a, const vec *b, size_t count)
{
    vec x[BAND], columns[BAND + 1];

    copy_band(x, a);
    copy_band(columns, t);
    for (const vec *end = b + count; b < end; b += BAND, t += BAND) {
        UNROLLED
        for (int j = 0; j < BAND; j++) {
            columns[BAND] = t[j + BAND];
            add_row(columns, x, b[j]);
            t[j] = columns[0];
            copy_band(columns, columns + 1);
        }
    }
    copy_band(t, columns);
}

/* Find the band of q that clears t[0..BAND), and add q m[0..BAND) to the columns above it. */
IN_REGISTERS static void clear_band(vec *t, vec *q, const vec *m, vec inverse)
{
    vec x[BAND], columns[BAND + 1];

    copy_band(x, m);
    copy_band(columns, t);
    UNROLLED
    for (int j = 0; j < BAND; j++) {
        const vec limb = _mm512_madd52lo_epu64(_mm512_setzero_si512(), columns[0], inverse);

        q[j] = limb;
        columns[BAND] = t[j + BAND];
        add_row(columns, x, limb);
        columns[1] = _mm512_add_epi64(columns[1], _mm512_srai_epi64(columns[0], LIMB_BITS));
        copy_band(columns, columns + 1);
    }
    copy_band(t + BAND, columns);
}

/* t += the products a[i] a[j] with i < j < BAND. */
IN_REGISTERS static void add_triangle(vec *t, const vec *a)
{
    vec x[BAND], columns[2 * BAND];

    copy_band(x, a);
    copy_band(columns, t);
    copy_band(columns + BAND, t + BAND);
    UNROLLED
    for (int i = 0; i < BAND; i++) {
        UNROLLED
        for (int j = i + 1; j < BAND; j++) {
            columns[i + j] = _mm512_madd52lo_epu64(columns[i + j], x[i], x[j]);
            columns[i + j + 1] = _mm512_madd52hi_epu64(columns[i + j + 1], x[i], x[j]);
        }
    }
    copy_band(t, columns);
    copy_band(t + BAND, columns + BAND);
}

INLINE void clear(vec *t, size_t count)
{
    for (size_t i = 0; i < count; i += BAND) {
        UNROLLED
        for (size_t k = 0; k < BAND; k++)
            t[i + k] = _mm512_setzero_si512();
    }
}

/* Montgomery's step: the upper half of t becomes (t + q m) / R. */
INLINE void step(const vfl_ring *ring, vec *t, vec *q)
{
    const vec *m = (const vec *)ring->m;
    const vec inverse = _mm512_set1_epi64((long long)ring->modulus.inverse);

    for (size_t i = 0; i < ring->limbs; i += BAND) {
        clear_band(t + i, q + i, m, inverse);
        add_band(t + i + BAND, q + i, m + BAND, ring->limbs - BAND);
    }
}

/* `low` is a0 b0, and `high` is a0 b1 + a1 b0. */
IFMA static void reduce(const vfl_ring *ring, vec *out, vec *low, vec *high)
{
    const size_t limbs = ring->limbs;
    const vec mask = _mm512_set1_epi64((1LL << LIMB_BITS) - 1);
    vec q[VFL_MAX_LIMBS];

    step(ring, low, q);
    for (size_t k = 0; k < limbs; k++)
        high[k] = _mm512_sub_epi64(high[k], q[k]);
    step(ring, high, q);

    vec sum0 = _mm512_setzero_si512();
    vec sum1 = sum0;
    for (size_t k = 0; k < limbs; k++) {
        sum0 = _mm512_add_epi64(low[limbs + k], _mm512_srai_epi64(sum0, LIMB_BITS));
        sum1 = _mm512_add_epi64(high[limbs + k], _mm512_srai_epi64(sum1, LIMB_BITS));
        out[k] = _mm512_and_si512(sum0, mask);
        out[limbs + k] = _mm512_and_si512(sum1, mask);
    }
}

IFMA static void multiply(const vfl_ring *ring, uint64_t *out, const uint64_t *left,
                          const uint64_t *right, const vfl_upcoming *upcoming)
{
    const size_t limbs = ring->limbs;
    const vec *a = (const vec *)left;
    const vec *b = (const vec *)right;
    vec low[2 * VFL_MAX_LIMBS], high[2 * VFL_MAX_LIMBS];

    clear(high, 2 * limbs);
    clear(low, 2 * limbs);
    /* Prefetches in one burst would stall, so they take turns with the bands. */
    const size_t turns = 3 * limbs / BAND;
    for (size_t i = 0, turn = 0; i < limbs; i += BAND) {
        vfl_ring_prefetch(ring, upcoming, turn++, turns);
        add_band(high + i, a + i, b + limbs, limbs);
        vfl_ring_prefetch(ring, upcoming, turn++, turns);
        add_band(high + i, a + limbs + i, b, limbs);
        vfl_ring_prefetch(ring, upcoming, turn++, turns);
        add_band(low + i, a + i, b, limbs);
    }
    reduce(ring, (vec *)out, low, high);
}

IFMA static void square(const vfl_ring *ring, uint64_t *out, const uint64_t *in)
{
    const size_t limbs = ring->limbs;
    const vec *a = (const vec *)in;
    vec low[2 * VFL_MAX_LIMBS], high[2 * VFL_MAX_LIMBS];

    clear(high, 2 * limbs);
    clear(low, 2 * limbs);
    for (size_t i = 0; i < limbs; i += BAND) {
        add_band(high + i, a + i, a + limbs, limbs);
        add_triangle(low + 2 * i, a + i);
        if (i + BAND < limbs)
            add_band(low + 2 * i + BAND, a + i, a + i + BAND, limbs - i - BAND);
    }
    /* Each product so far stands for two. Only the limbs' own squares are missing. */
    for (size_t k = 0; k < 2 * limbs; k += 2) {
        const vec x = a[k / 2];

        low[k] = _mm512_madd52lo_epu64(_mm512_add_epi64(low[k], low[k]), x, x);
        low[k + 1] = _mm512_madd52hi_epu64(_mm512_add_epi64(low[k + 1], low[k + 1]), x, x);
        high[k] = _mm512_add_epi64(high[k], high[k]);
        high[k + 1] = _mm512_add_epi64(high[k + 1], high[k + 1]);
    }
    reduce(ring, (vec *)out, low, high);
}

/* Masks are ordinary vectors here: a load under a mask register might skip memory. */
IFMA static void select_entry(const vfl_ring *ring, uint64_t *out, const uint64_t *table,
                              size_t entries, const uint64_t *index)
{
    const vec one = _mm512_set1_epi64(1);

    for (size_t i = 0; i < ring->number_words; i += BAND) {
        vec distance = _mm512_loadu_si512(index);
        vec chosen[BAND];

        clear(chosen, BAND);
        for (size_t entry = 0; entry < entries; entry++) {
            const vec *limbs = (const vec *)(table + entry * ring->batch_words) + i;
            const vec next = _mm512_sub_epi64(distance, one);
            const vec mask = _mm512_srai_epi64(_mm512_andnot_si512(distance, next), 63);

            UNROLLED
            for (int k = 0; k < BAND; k++)
                chosen[k] = _mm512_or_si512(chosen[k], _mm512_and_si512(limbs[k], mask));
            distance = next;
        }
        copy_band((vec *)out + i, chosen);
    }
}

/* Eight rows of eight words. Three rounds of dealing out even and odd words transpose them. */
INLINE void transpose(vec *rows)
{
    const vec even = _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14);
    const vec odd = _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15);

    UNROLLED
    for (int round = 0; round < 3; round++) {
        vec dealt[LANES];

        UNROLLED
        for (int k = 0; k < LANES / 2; k++) {
            dealt[k] = _mm512_permutex2var_epi64(rows[2 * k], even, rows[2 * k + 1]);
            dealt[k + LANES / 2] = _mm512_permutex2var_epi64(rows[2 * k], odd, rows[2 * k + 1]);
        }
        UNROLLED
        for (int k = 0; k < LANES; k++)
            rows[k] = dealt[k];
    }
}

IFMA static void gather(const vfl_ring *ring, uint64_t *batch, uint64_t *const *numbers,
                        size_t count)
{
    for (size_t k = 0; k < ring->number_words; k += LANES) {
        vec rows[LANES];

        UNROLLED
        for (size_t lane = 0; lane < LANES; lane++)
            rows[lane] = _mm512_load_si512(numbers[lane < count ? lane : 0] + k);
        transpose(rows);
        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            ((vec *)batch)[k + i] = rows[i];
    }
}

IFMA static void scatter(const vfl_ring *ring, uint64_t *const *numbers, const uint64_t *batch,
                         size_t count)
{
    for (size_t k = 0; k < ring->number_words; k += LANES) {
        vec rows[LANES];

        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            rows[i] = ((const vec *)batch)[k + i];
        transpose(rows);
        UNROLLED
        for (size_t lane = 0; lane < LANES; lane++)
            if (lane < count)
                _mm512_store_si512(numbers[lane] + k, rows[lane]);
    }
}

const vfl_engine vfl_engine_ifma = {
    .lanes = LANES,
    .limb_bits = LIMB_BITS,
    .limbs_per_512_bits = BAND,
    .multiply = multiply,
    .square = square,
    .select = select_entry,
    .gather = gather,
    .scatter = scatter,
};

#endif
