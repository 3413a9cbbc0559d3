/* A table in which each of some keys finds a value of its own, and any other key finds noise. It is
 * the random band store of Bienstock, Patel, Seo and Yeo (eprint 2023/903).
 *
 * A key's hash gives it a value, and a *band*: a start, and 256 bits that pick slots from there on.
 * The table is solved so that each key's slots add up to its value, where adding is exclusive or.
 *
 * There is a tenth more slots than keys. Solving fails only if the keys crowd a stretch of slots.
 * The chance of that falls by 0.27 bits for each bit of a band, and is under 2^-40 for as many keys
 * as are allowed. */
#ifndef VFL_MATCH_BANDS_H
#define VFL_MATCH_BANDS_H

#include "core/table/table.h"

#define VFL_BAND_WORDS 4
#define VFL_BAND_BITS ((size_t)64 * VFL_BAND_WORDS)
#define VFL_MOST_BANDS ((size_t)1 << 24)

typedef struct {
    uint64_t bits[VFL_BAND_WORDS];
    uint64_t value, start;
} vfl_band;

/* Start it with the first two. */
typedef struct {
    size_t slots;
    uint8_t salt[16];
    size_t count;
    vfl_band *items;
    uint32_t *order; /* of the items, roughly by start, so that the table is read in one sweep */
} vfl_bands;

static inline size_t vfl_slots_for(size_t keys)
{
    return keys + keys / 10 + VFL_BAND_BITS;
}

/* Item i is for the id of rows.index[i]. They live in `arena`. */
VFL_MUST_USE vfl_status vfl_bands_hash(vfl_bands *bands, vfl_arena *arena, vfl_ids ids,
                                       vfl_rows rows, vfl_error *err);

/* `table` starts as zeros. VFL_ENUMERIC if no table fits. */
VFL_MUST_USE vfl_status vfl_bands_solve(uint64_t *table, const vfl_bands *bands, vfl_error *err);

#endif
