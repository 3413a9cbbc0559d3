/* The steps of the AVX-512 IFMA engine: eight numbers under 4p, which fit the multiplier's 52 bits.
 * The butterflies are Harvey's. The including file defines `lanes`, KERNEL, INLINE and three
 * instructions, so that a test can emulate those on any processor:
 *
 *     add_low, add_high    sum + the low, or the high, 52 bits of a b
 *     pick                 lanes from the sixteen of two vectors */
#include <stdbool.h>
#include <string.h>

#define LANES 8
#define LOW_BITS ((UINT64_C(1) << 52) - 1)
#define ZERO ((lanes){0})

typedef struct {
    lanes value, quotient;
} factor;

typedef struct {
    lanes p, twice, negated, reciprocal;
} modulus;

static vfl_lattice_factor prepare(uint64_t multiplier, uint64_t p)
{
    return (vfl_lattice_factor){multiplier, (uint64_t)(((vfl_u128)multiplier << 52) / p)};
}

INLINE modulus modulus_of(const vfl_lattice_prime *prime)
{
    return (modulus){.p = ZERO + prime->p,
                     .twice = ZERO + 2 * prime->p,
                     .negated = ZERO + (-prime->p & LOW_BITS),
                     .reciprocal = ZERO + prime->reciprocal};
}

INLINE factor spread(vfl_lattice_factor w)
{
    return (factor){ZERO + w.value, ZERO + w.quotient};
}

INLINE lanes repeat_words(const uint64_t *words, size_t count)
{
    lanes loaded;

    if (count == 1)
        return ZERO + *words;
    memcpy(&loaded, words, sizeof loaded);
    if (count == LANES)
        return loaded;
    return pick(loaded, loaded, (lanes){0, 1, 2, 3, 4, 5, 6, 7} & (count - 1));
}

INLINE factor repeat(const vfl_lattice_twiddles *table, size_t first, size_t count)
{
    return (factor){repeat_words(table->values + first, count),
                    repeat_words(table->quotients + first, count)};
}

/* From under twice the bound to under it. */
INLINE lanes reduce(lanes x, lanes bound)
{
    return x - (bound & (lanes)(x >= bound));
}

INLINE lanes enter(lanes residues)
{
    return residues;
}

INLINE lanes leave(lanes x, modulus m)
{
    return reduce(reduce(x, m.twice), m.p);
}

/* Shoup's product, which is under 2p. */
INLINE lanes times(lanes x, factor w, modulus m)
{
    return add_low(add_low(ZERO, x, w.value), add_high(ZERO, x, w.quotient), m.negated) & LOW_BITS;
}

/* Barrett's product of two residues, which is under 3p. */
INLINE lanes product(lanes a, lanes b, modulus m)
{
    const lanes low = add_low(ZERO, a, b), top = add_high(ZERO, a, b) << 4 | low >> 48;

    return add_low(low, add_high(ZERO, top, m.reciprocal), m.negated) & LOW_BITS;
}

INLINE void split(lanes *low, lanes *high, factor w, modulus m, bool tidy)
{
    const lanes kept = reduce(*low, m.twice), turned = times(*high, w, m);

    (void)tidy;
    *low = kept + turned;
    *high = kept + m.twice - turned;
}

/* Its numbers stay under 2p. */
INLINE void merge(lanes *low, lanes *high, factor w, modulus m, bool tidy)
{
    const lanes sum = *low + *high;

    (void)tidy;
    *high = times(*low + m.twice - *high, w, m);
    *low = reduce(sum, m.twice);
}

INLINE void zip(lanes *a, lanes *b)
{
    const lanes first = pick(*a, *b, (lanes){0, 8, 1, 9, 2, 10, 3, 11});

    *b = pick(*a, *b, (lanes){4, 12, 5, 13, 6, 14, 7, 15});
    *a = first;
}

INLINE void unzip(lanes *a, lanes *b)
{
    const lanes even = pick(*a, *b, (lanes){0, 2, 4, 6, 8, 10, 12, 14});

    *b = pick(*a, *b, (lanes){1, 3, 5, 7, 9, 11, 13, 15});
    *a = even;
}

#include "core/lattice/transform.inc"
