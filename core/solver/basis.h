/* A party's secret basis. With M its penalised Gram block, M = L L', and Q a random rotation,
 * T = L^-T Q takes a step in the basis to a step in the coefficients. In it the party's own block
 * of the Hessian is near the identity, and no axis belongs to any one column. */
#ifndef VFL_SOLVER_BASIS_H
#define VFL_SOLVER_BASIS_H

#include "core/base/arena.h"
#include "core/solver/blocks.h"
#include "core/solver/sign.h"

#include <stdint.h>

#define VFL_ROTATION_SEED_BYTES 32

/* A uniformly random one, from a secret seed, or if that is NULL from the system's generator.
 * `arena` is for scratch. */
VFL_MUST_USE vfl_status vfl_random_rotation(double *q, vfl_arena *arena, size_t size,
                                            const uint8_t *seed, vfl_error *err);

/* Its arrays live in an arena; matrices are row-major. */
typedef struct {
    size_t size;
    size_t free;     /* leading columns that no penalty touches: the intercept */
    double *metric;  /* M */
    double *map;     /* T */
    bool *collinear; /* columns that earlier ones explain: no step moves them */
    const vfl_sign *signs;
    double *work;
} vfl_basis;

/* M = scale * gram + ridge * I, but for the free columns. */
typedef struct {
    const double *gram;
    const vfl_sign *signs; /* a column that is held at 0 counts as collinear */
    size_t size, free;
    double scale, ridge;
    const uint8_t *seed; /* as for vfl_random_rotation */
    size_t later_blocks; /* as in blocks.h. M and T are 0 outside the blocks */
} vfl_basis_recipe;

VFL_MUST_USE vfl_status vfl_basis_make(vfl_basis *out, vfl_arena *arena, vfl_basis_recipe recipe,
                                       vfl_error *err);

/* A basis in blocks leaves the matrix that it was made from nearly flat along a few directions,
 * such as all of a category's levels together. `out` gets a vector f for each, in the basis, such
 * that the sum of I and every f f' is near the matrix's inverse. *count is SIZE_MAX if there are
 * more than `most`, or if one is quite flat. */
VFL_MUST_USE vfl_status vfl_basis_flat_directions(double *out, size_t *count, size_t most,
                                                  const vfl_basis *basis, vfl_basis_recipe recipe,
                                                  vfl_error *err);

/* out = T' gradient. */
void vfl_basis_hide(const vfl_basis *basis, double *out, const double *gradient);

/* out = T step. */
void vfl_basis_restore(const vfl_basis *basis, double *out, const double *step);

/* out = T^-1 coefficients. It may be the same array. */
void vfl_basis_coordinates(const vfl_basis *basis, double *out, const double *coefficients);

/* Replace `step` by the d that minimises |d - step|^2 / 2 + threshold * |base + T d|_1, within the
 * signs. `target` holds a guess at base + T d on entry, and on return its value, with exact zeros.
 */
void vfl_basis_threshold(const vfl_basis *basis, double *step, double *target, const double *base,
                         double threshold);

#endif
