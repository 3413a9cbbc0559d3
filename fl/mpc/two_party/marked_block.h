/* A party's own block of U'VU under the other's key, where its U has indicators
 * (core/dense/indicators.h). The encrypted weights are added up for each pair of marks, of which a
 * row has few. The effects are then applied to that small matrix, from both sides. */
#ifndef VFL_MPC_TWO_PARTY_MARKED_BLOCK_H
#define VFL_MPC_TWO_PARTY_MARKED_BLOCK_H

#include "core/dense/indicators.h"
#include "core/dense/sparse.h"
#include "fl/mpc/keys.h"

typedef struct {
    vfl_crypt *crypt;
    const vfl_indicators *indicators;
    vfl_sparse by_row;
    bool begun;
    uint64_t *sums, *part; /* each a ciphertext for every pair of marks */
} vfl_marked_block;

/* It lives in `arena`. */
VFL_MUST_USE vfl_status vfl_marked_block_open(vfl_marked_block *out, vfl_arena *arena,
                                              vfl_crypt *crypt, const vfl_indicators *indicators,
                                              vfl_error *err);

/* `weights` has a ciphertext for each of these rows. */
VFL_MUST_USE vfl_status vfl_marked_block_add(vfl_marked_block *block, const uint64_t *weights,
                                             vfl_span rows, vfl_error *err);

/* The block's lower triangle, with twice VFL_FEATURE_BITS more fractional bits than the weights. */
VFL_MUST_USE vfl_status vfl_marked_block_finish(uint64_t *out, const vfl_marked_block *block,
                                                vfl_error *err);

#endif
