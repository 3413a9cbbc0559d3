/* Arithmetic modulo m^2, where m is n or one of its primes, on an engine of the processor.
 *
 * A *number* x is kept in Montgomery's form, x R mod m^2, as two base-m digits: the limbs of the
 * low digit and then those of the high one, a limb to a word. An engine works on a *batch* of
 * `lanes` numbers, interleaved: limb k of lane i is word k * lanes + i. Both are aligned to 64
 * bytes.
 *
 * Once a ring is set, no branch or address depends on its modulus or on any value. */
#ifndef VFL_CIPHER_RING_H
#define VFL_CIPHER_RING_H

#include "core/cipher/modulus.h"

#include <stdalign.h>
#include <stdbool.h>

enum {
    VFL_MAX_LANES = 8,
    VFL_MAX_LIMBS = 80, /* in a digit */
    VFL_BATCH_WORDS = 2 * VFL_MAX_LIMBS * VFL_MAX_LANES,
};

typedef struct vfl_ring vfl_ring;

/* Numbers that will soon be gathered. */
typedef struct {
    size_t count;
    uint64_t *numbers[3 * VFL_MAX_LANES];
} vfl_upcoming;

/* An output may be one of the inputs. */
typedef struct {
    size_t lanes;
    unsigned limb_bits;
    size_t limbs_per_512_bits;

    /* out = a b / R, lane by lane. Digits are under 2 m; after a product with the digits (1, 0)
     * they are at most m. The upcoming numbers, unless NULL, are fetched from memory meanwhile. */
    void (*multiply)(const vfl_ring *ring, uint64_t *out, const uint64_t *a, const uint64_t *b,
                     const vfl_upcoming *upcoming);
    void (*square)(const vfl_ring *ring, uint64_t *out, const uint64_t *a);

    /* Each lane of `out` takes that lane of table[index[lane]], after reading every batch. */
    void (*select)(const vfl_ring *ring, uint64_t *out, const uint64_t *table, size_t entries,
                   const uint64_t *index);

    /* Between the first `count` lanes and numbers anywhere in memory, for m = n. Gathering fills
     * the other lanes with copies. */
    void (*gather)(const vfl_ring *ring, uint64_t *batch, uint64_t *const *numbers, size_t count);
    void (*scatter)(const vfl_ring *ring, uint64_t *const *numbers, const uint64_t *batch,
                    size_t count);
} vfl_engine;

extern const vfl_engine vfl_engine_gmp;
#ifdef __x86_64__
extern const vfl_engine vfl_engine_ifma; /* needs AVX-512 IFMA */
#endif

struct vfl_ring {
    /* Batches with the same digits in every lane: (m, 0), (1, 0), and those of R and of R^2. */
    alignas(64) uint64_t m[VFL_BATCH_WORDS], plain_one[VFL_BATCH_WORDS];
    alignas(64) uint64_t one[VFL_BATCH_WORDS], r_squared[VFL_BATCH_WORDS];
    vfl_modulus modulus;
    const vfl_engine *engine;
    size_t lanes, limbs;              /* of a batch, and of a digit */
    size_t number_words, batch_words; /* as stored */
};

/* m is odd, and has at most `words` words, a multiple of 8. */
void vfl_ring_set(vfl_ring *ring, const vfl_engine *engine, const mpz_t m, size_t words);

/* A value outside the ring, low + high m, with both digits under m. */
typedef struct {
    uint64_t low[VFL_MAX_KEY_WORDS], high[VFL_MAX_KEY_WORDS];
} vfl_digits;

/* Bring `count` values into the first lanes of a batch, or out of them. */
void vfl_ring_enter(const vfl_ring *ring, uint64_t *batch, const vfl_digits *values, size_t count);
void vfl_ring_leave(const vfl_ring *ring, vfl_digits *values, const uint64_t *batch, size_t count);

/* The same for values under m^2, of twice the modulus's words. Importing is for public values:
 * its timing depends on them. */
void vfl_ring_import_var(const vfl_ring *ring, uint64_t *batch, const uint64_t *wire, size_t count);
void vfl_ring_export(const vfl_ring *ring, uint64_t *wire, const uint64_t *batch, size_t count);

/* Gather and scatter `count` consecutive numbers. */
void vfl_ring_read(const vfl_ring *ring, uint64_t *batch, const uint64_t *numbers, size_t count);
void vfl_ring_write(const vfl_ring *ring, uint64_t *numbers, const uint64_t *batch, size_t count);

/* Raise each of the first `count` lanes to an exponent of `bits` bits, by fixed windows. The
 * exponents lie `stride` words apart; with 0, the lanes share one. */
void vfl_ring_power(const vfl_ring *ring, uint64_t *batch, const uint64_t *exponents, size_t stride,
                    size_t bits, size_t count);

/* Room for `count` numbers, to be given to free(). NULL if there is none. */
uint64_t *vfl_ring_numbers_new(const vfl_ring *ring, size_t count);

/* For engines: ask the caches for every `step`th upcoming number, starting at `first`. */
static inline __attribute__((always_inline)) void
vfl_ring_prefetch(const vfl_ring *ring, const vfl_upcoming *upcoming, size_t first, size_t step)
{
    for (size_t i = first; upcoming != NULL && i < upcoming->count; i += step)
        for (size_t k = 0; k < ring->number_words; k += 8)
            __builtin_prefetch(upcoming->numbers[i] + k, 0, 2);
}

/* Bits [first, first + width) of an integer of `count` words, for a width of 1 to 64. */
static inline uint64_t vfl_bit_field(const uint64_t *words, size_t count, size_t first,
                                     size_t width)
{
    const size_t at = first / 64;
    const uint64_t low = at < count ? words[at] : 0;
    const uint64_t high = at + 1 < count ? words[at + 1] : 0;

    return (low >> first % 64 | high << 1 << (63 - first % 64)) & UINT64_MAX >> (64 - width);
}

#endif
