/* The AVX2 engine: four signed integers in doubles, whose products a fused multiply-add makes
 * exact. A factor is at most p/2 in size. Times a number under 4p, it leaves under 5p/8, so no
 * number here reaches 3p. There are no subnormal numbers, whose time would differ. */
#include "core/lattice/engine.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <stdbool.h>
#include <string.h>

#define ENGINE_NAME "lattice-avx2"
#define LANES 4
#define KERNEL static __attribute__((target("avx2,fma")))
#define INLINE static inline __attribute__((target("avx2,fma"), always_inline))

typedef __m256d lanes;

typedef struct {
    lanes value, quotient;
} factor;

typedef struct {
    lanes p, reciprocal;
} modulus;

static vfl_lattice_factor prepare(uint64_t multiplier, uint64_t p)
{
    const double centred = (double)multiplier - (multiplier > p / 2 ? (double)p : 0);
    const double both[2] = {centred, centred / (double)p};
    vfl_lattice_factor out;

    memcpy(&out, both, sizeof out);
    return out;
}

INLINE modulus modulus_of(const vfl_lattice_prime *prime)
{
    return (modulus){_mm256_set1_pd((double)prime->p), _mm256_set1_pd(1 / (double)prime->p)};
}

INLINE factor spread(vfl_lattice_factor w)
{
    return (factor){(lanes)_mm256_set1_epi64x((long long)w.value),
                    (lanes)_mm256_set1_epi64x((long long)w.quotient)};
}

INLINE lanes repeat_words(const uint64_t *words, size_t count)
{
    if (count == 1)
        return (lanes)_mm256_set1_epi64x((long long)*words);
    if (count == 2)
        return (lanes)_mm256_broadcastsi128_si256(*(const __m128i *)words);
    return *(const lanes *)words;
}

INLINE factor repeat(const vfl_lattice_twiddles *table, size_t first, size_t count)
{
    return (factor){repeat_words(table->values + first, count),
                    repeat_words(table->quotients + first, count)};
}

/* The integer nearest to a b. */
INLINE lanes nearest(lanes a, lanes b)
{
    return _mm256_fmadd_pd(a, b, _mm256_set1_pd(VFL_LATTICE_ROUNDER)) - VFL_LATTICE_ROUNDER;
}

/* To about p/2 in size. */
INLINE lanes reduce(lanes x, modulus m)
{
    return _mm256_fnmadd_pd(nearest(x, m.reciprocal), m.p, x);
}

INLINE lanes enter(lanes residues)
{
    return _mm256_or_pd(residues, _mm256_set1_pd(0x1p52)) - 0x1p52;
}

INLINE lanes leave(lanes x, modulus m)
{
    const lanes small = reduce(x, m);
    const lanes negative = _mm256_cmp_pd(small, _mm256_setzero_pd(), _CMP_LT_OQ);

    return _mm256_xor_pd(small + _mm256_and_pd(negative, m.p) + 0x1p52, _mm256_set1_pd(0x1p52));
}

/* a b - quotient p, exactly. `high` is a b, rounded. */
INLINE lanes remainder_of(lanes a, lanes b, lanes high, lanes quotient, modulus m)
{
    return _mm256_fnmadd_pd(quotient, m.p, high) + _mm256_fmsub_pd(a, b, high);
}

INLINE lanes times(lanes x, factor w, modulus m)
{
    return remainder_of(x, w.value, x * w.value, nearest(x, w.quotient), m);
}

INLINE lanes product(lanes a, lanes b, modulus m)
{
    const lanes high = a * b;

    return remainder_of(a, b, high, nearest(high, m.reciprocal), m);
}

INLINE void split(lanes *low, lanes *high, factor w, modulus m, bool tidy)
{
    const lanes kept = tidy ? reduce(*low, m) : *low, turned = times(*high, w, m);

    *low = kept + turned;
    *high = kept - turned;
}

INLINE void merge(lanes *low, lanes *high, factor w, modulus m, bool tidy)
{
    const lanes sum = *low + *high;

    *high = times(*low - *high, w, m);
    *low = tidy ? reduce(sum, m) : sum;
}

INLINE void zip(lanes *a, lanes *b)
{
    const lanes even = _mm256_unpacklo_pd(*a, *b), odd = _mm256_unpackhi_pd(*a, *b);

    *a = _mm256_permute2f128_pd(even, odd, 0x20);
    *b = _mm256_permute2f128_pd(even, odd, 0x31);
}

INLINE void unzip(lanes *a, lanes *b)
{
    const lanes even = _mm256_permute2f128_pd(*a, *b, 0x20);
    const lanes odd = _mm256_permute2f128_pd(*a, *b, 0x31);

    *a = _mm256_unpacklo_pd(even, odd);
    *b = _mm256_unpackhi_pd(even, odd);
}

#include "core/lattice/transform.inc"
#endif

const vfl_lattice_engine *vfl_lattice_avx2(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &engine;
#endif
    return NULL;
}
