#include "core/match/bands.h"

#include <sodium.h>
#include <string.h>

#define BUCKET_ITEMS 16
#define PARALLEL 2048
#define LOOKAHEAD 8 /* items */

static vfl_band band_of(const vfl_bands *bands, const char *id)
{
    static const uint8_t purpose[crypto_generichash_blake2b_PERSONALBYTES] = "vfl id to band";
    vfl_band band;

    crypto_generichash_blake2b_salt_personal((uint8_t *)&band, sizeof band, (const uint8_t *)id,
                                             strlen(id), NULL, 0, bands->salt, purpose);
    band.start = (uint64_t)((vfl_u128)band.start * (bands->slots - VFL_BAND_BITS + 1) >> 64);
    return band;
}

vfl_status vfl_bands_hash(vfl_bands *bands, vfl_arena *arena, vfl_ids ids, vfl_rows rows,
                          vfl_error *err)
{
    const size_t buckets = rows.count / BUCKET_ITEMS + 1;
    const size_t width = vfl_ceil_div(bands->slots, buckets);
    uint32_t *next = VFL_NEW(arena, uint32_t, buckets + 1);

    bands->count = rows.count;
    bands->items = VFL_NEW(arena, vfl_band, rows.count);
    bands->order = VFL_NEW(arena, uint32_t, rows.count);
    VFL_TRY(vfl_arena_check(arena, err));
#pragma omp parallel for if (rows.count > PARALLEL)
    for (size_t i = 0; i < rows.count; i++)
        bands->items[i] = band_of(bands, vfl_id_at(ids, rows.index[i]));
    for (size_t i = 0; i < rows.count; i++)
        next[bands->items[i].start / width + 1]++;
    for (size_t bucket = 1; bucket < buckets; bucket++)
        next[bucket] += next[bucket - 1];
    for (uint32_t i = 0; i < rows.count; i++)
        bands->order[next[bands->items[i].start / width]++] = i;
    return VFL_OK;
}

/* A slot's equation, whose bits count from that slot. Its first bit is set, or else it has none. */
typedef uint64_t equation[VFL_BAND_WORDS];

/* Move the band's start up to its first bit. False if it has none. */
static bool trim(vfl_band *band)
{
    for (size_t words = 0; band->bits[0] == 0; words++) {
        if (words == VFL_BAND_WORDS)
            return false;
        memmove(band->bits, band->bits + 1, sizeof band->bits - sizeof *band->bits);
        band->bits[VFL_BAND_WORDS - 1] = 0;
        band->start += 64;
    }
    const unsigned zeros = (unsigned)__builtin_ctzll(band->bits[0]);
    for (size_t w = 0; w < VFL_BAND_WORDS; w++) {
        const vfl_u128 above = w + 1 < VFL_BAND_WORDS ? band->bits[w + 1] : 0;
        band->bits[w] = (uint64_t)((above << 64 | band->bits[w]) >> zeros);
    }
    band->start += zeros;
    return true;
}

/* Gauss's elimination, until the band comes to a free slot. False if it contradicts the others. */
static bool place(equation *equations, uint64_t *values, vfl_band band)
{
    while (trim(&band)) {
        uint64_t *there = equations[band.start];
        if (there[0] == 0) {
            memcpy(there, band.bits, sizeof band.bits);
            values[band.start] = band.value;
            return true;
        }
        for (size_t w = 0; w < VFL_BAND_WORDS; w++)
            band.bits[w] ^= there[w];
        band.value ^= values[band.start];
    }
    return band.value == 0;
}

/* From the last slot back, each value gives way to what its slot must hold. */
static void substitute(uint64_t *table, equation *equations, size_t slots)
{
    for (size_t slot = slots; slot-- > 0;) {
        uint64_t sum = table[slot];
        equations[slot][0] &= ~UINT64_C(1);
        for (size_t w = 0; w < VFL_BAND_WORDS; w++)
            for (uint64_t left = equations[slot][w]; left != 0; left &= left - 1)
                sum ^= table[slot + 64 * w + (size_t)__builtin_ctzll(left)];
        table[slot] = sum;
    }
}

vfl_status vfl_bands_solve(uint64_t *table, const vfl_bands *bands, vfl_error *err)
{
    vfl_arena arena = {0};
    equation *equations = VFL_NEW(&arena, equation, bands->slots);
    bool fits = true;

    VFL_TRY(vfl_arena_check(&arena, err));
    for (size_t i = 0; i < bands->count && fits; i++) {
        __builtin_prefetch(&bands->items[bands->order[vfl_min(i + LOOKAHEAD, bands->count - 1)]]);
        fits = place(equations, table, bands->items[bands->order[i]]);
    }
    substitute(table, equations, bands->slots);
    vfl_arena_free(&arena);
    if (fits)
        return VFL_OK;
    return vfl_fail(err, VFL_ENUMERIC,
                    "by a very rare chance, the ids did not fit their table: run the job again");
}
