/* How much sums of a party's columns over some rows can say about single rows. These tests are
 * heuristics: see docs/security.md. */
#ifndef VFL_PRIVACY_EXPOSURE_H
#define VFL_PRIVACY_EXPOSURE_H

#include "core/dense/matrix.h"
#include "core/model/plan.h"
#include "core/model/reasons.h"

/* The uncertainty that the rows must hold for each sum that is shown. */
#define VFL_BITS_A_COLUMN 32.0
/* No row is credited with more uncertainty than this. */
#define VFL_AMPLE_BITS 12.0

/* Count the rows that x's columns, with an intercept, all but pick out among `rows`: those with a
 * leverage of a half or more. A weight multiplies its row, as it does in a sum; NULL weights are
 * all 1. Past 1,000 columns, it counts only the rows that one column picks out. */
VFL_MUST_USE vfl_status vfl_rows_singled_out(size_t *count, const vfl_matrix *x, vfl_span rows,
                                             const double *weights, vfl_error *err);

/* The same, and set the flag in `at_fault` of the column that does most to pick out each such row.
 * Other flags are left as they are. While single columns pick out rows, it finds only those. */
VFL_MUST_USE vfl_status vfl_columns_at_fault(size_t *count, bool *at_fault, const vfl_matrix *x,
                                             vfl_span rows, const double *weights, vfl_error *err);

/* Of a draw from these values, in bits. It sorts them. */
double vfl_entropy(double *values, size_t count);

/* Roughly the bits that it takes to tell x's rows apart, up to VFL_AMPLE_BITS. */
VFL_MUST_USE vfl_status vfl_row_bits(double *out, const vfl_matrix *x, vfl_error *err);

#endif
