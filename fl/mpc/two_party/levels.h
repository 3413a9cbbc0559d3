/* The steps by transfer of the two parties' metrics, whose plan is in ranks.c. The guest and the
 * host make each call together, and the host passes NULL for what only the guest has. */
#ifndef VFL_MPC_TWO_PARTY_LEVELS_H
#define VFL_MPC_TWO_PARTY_LEVELS_H

#include "fl/mpc/lookups.h"

/* Scores are in *cells*, a unit that the guest chooses. A level is a few of those wide, and the
 * levels reach this far on each side of 0. */
#define VFL_LEVEL_REACH 64
#define VFL_LEVEL_BITS 6
#define VFL_UNCLAMPED_RANGE 120 /* of the host's scores; beyond it, they cost a clamp or two */

/* Some rows under way. */
typedef struct {
    vfl_party *party;
    vfl_shared_scores scores; /* its shares are spoiled */
    /* The guest's: the cells in a level, a power of two from 2 up; and each row's tag, which is
     * under 2^24. A row with tag 0 is put in level 0. */
    unsigned width;
    const uint32_t *tags;

    vfl_i128 *levels; /* room for their shares, which are modulo 2^8 */
} vfl_leveling;

VFL_MUST_USE vfl_status vfl_share_levels(vfl_leveling *rows, vfl_error *err);

/* After that, the guest's: the level that this score would have got in that row's place. A score is
 * first rounded to a cell, whose edges depend on the row's shares. */
size_t vfl_level_of(const vfl_leveling *rows, size_t row, double score);

/* The guest gets each row's level, times 2^VFL_TAG_BITS, plus its tag, in an order that only the
 * host knows. The list lives in `arena`. */
#define VFL_TAG_BITS 24
VFL_MUST_USE vfl_status vfl_open_levels(uint32_t **out, const vfl_leveling *rows, vfl_arena *arena,
                                        vfl_error *err);

/* Add shares of a number for each row to `sums`, modulo 2^64. The guest's `fill` writes what that
 * number would be at each of the 2^VFL_LEVEL_BITS levels. */
typedef void (*vfl_by_level)(const void *context, int64_t *numbers, size_t row);
VFL_MUST_USE vfl_status vfl_look_up_levels(vfl_i128 *sums, const vfl_leveling *rows,
                                           vfl_by_level fill, const void *context, vfl_arena *arena,
                                           vfl_error *err);

/* The guest gets the sum of the squares of some shared numbers, modulo 2^64. */
VFL_MUST_USE vfl_status vfl_open_squares(uint64_t *out, vfl_party *party, const vfl_i128 *shares,
                                         size_t count, vfl_arena *arena, vfl_error *err);

#endif
