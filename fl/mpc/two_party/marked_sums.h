/* A party's sums for U'VU (hessian.c) under the other's key, where its U has indicators
 * (core/dense/indicators.h). The other's rows are added up for each mark, and the weights for each
 * pair of marks, of which a row has few. The effects are applied to those sums at the end. */
#ifndef VFL_MPC_TWO_PARTY_MARKED_SUMS_H
#define VFL_MPC_TWO_PARTY_MARKED_SUMS_H

#include "core/dense/indicators.h"
#include "core/dense/sparse.h"
#include "fl/mpc/keys.h"

typedef struct {
    vfl_crypt *crypt;
    const vfl_indicators *indicators;
    size_t width; /* ciphertexts in one of the other's rows */
    vfl_sparse by_row;
    vfl_arena *arena;
    uint64_t *by_mark, *by_pair; /* each is NULL until something is added */
} vfl_marked_sums;

/* It lives in `arena`. */
VFL_MUST_USE vfl_status vfl_marked_sums_open(vfl_marked_sums *out, vfl_arena *arena,
                                             vfl_crypt *crypt, const vfl_indicators *indicators,
                                             size_t width, vfl_error *err);

/* `ciphertexts` has `width` for each of these rows, and `weights` one. */
VFL_MUST_USE vfl_status vfl_marked_sums_add_rows(vfl_marked_sums *self, const uint64_t *ciphertexts,
                                                 vfl_span rows, vfl_error *err);
VFL_MUST_USE vfl_status vfl_marked_sums_add_weights(vfl_marked_sums *self, const uint64_t *weights,
                                                    vfl_span rows, vfl_error *err);

/* Write the rows times each column. If there were weights, go on with those times each pair of
 * columns, as a lower triangle. Each column in a product adds VFL_FEATURE_BITS fractional bits. */
VFL_MUST_USE vfl_status vfl_marked_sums_finish(uint64_t *out, const vfl_marked_sums *self,
                                               vfl_error *err);

#endif
