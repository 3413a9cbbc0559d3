/* Low-rank imputation of one party's numeric columns.
 *
 * Stochastic gradient descent factorises the observed cells as x_ij = u_i . v_j. Only the column
 * factors v_j are kept. A row is then filled from the ridge regression of its observed cells on
 * them, so a training row and a later row with the same cells get the same values. */
#ifndef VFL_IMPUTE_IMPUTE_H
#define VFL_IMPUTE_IMPUTE_H

#include "core/base/basics.h"
#include "core/device/device.h"

#define VFL_MAX_RANK 32

/* Standardised cells, column-major, with NaN for a missing one. */
typedef struct {
    size_t rows, columns;
    double *cells;
} vfl_gaps;

typedef struct {
    size_t rank;     /* 1 to VFL_MAX_RANK */
    double ridge;    /* positive */
    double *factors; /* the caller's: v_j is at factors + j * rank */
} vfl_low_rank;

/* Set the factors and the ridge, for the model's rank. The result is repeatable, and differs
 * between devices only by rounding. */
VFL_MUST_USE vfl_status vfl_impute_fit(vfl_low_rank *model, vfl_gaps x, const vfl_device *device,
                                       vfl_error *err);

/* Replace every NaN. */
void vfl_impute_fill(const vfl_low_rank *model, vfl_gaps x);

#endif
