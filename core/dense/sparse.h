/* Products with a matrix's sparse columns, centres included, on the CPU's threads.
 * Coefficients and results are indexed by the whole matrix's columns, dense ones first. */
#ifndef VFL_DENSE_SPARSE_H
#define VFL_DENSE_SPARSE_H

#include "core/base/arena.h"
#include "core/dense/matrix.h"

/* The sparse columns again, by row. */
typedef struct {
    const vfl_matrix *x;
    size_t *start;    /* row i stores [start[i], start[i + 1]) */
    uint32_t *column; /* among the sparse ones, increasing within a row */
    double *value;
    double *sums; /* scratch, one for each column */
} vfl_sparse;

/* x must have sparse columns, and outlive the result, which lives in `arena`. */
VFL_MUST_USE vfl_status vfl_sparse_index(vfl_sparse *out, vfl_arena *arena, const vfl_matrix *x,
                                         vfl_error *err);

/* Add the sparse columns' part of X w, on rows [first, first + count), to z[0...count). Each lane
 * has its own w and z, one after another. */
void vfl_sparse_add_scores(const vfl_matrix *x, double *z, const double *w, size_t lanes,
                           size_t first, size_t count);

/* Write the entries of X' r from column `first` on. */
void vfl_sparse_correlate(const vfl_matrix *x, double *out, const double *r, size_t first);

/* Write the sparse columns' rows of X' diag(weights) X, as far as the diagonal. */
void vfl_sparse_gram(const vfl_sparse *sparse, double *gram, const double *weights);

/* Write only its lower triangles among each run of `block` sparse columns. The run from sparse
 * column k is a square matrix at out + k * block, and the last one may be smaller. */
void vfl_sparse_gram_blocks(const vfl_sparse *sparse, double *out, const double *weights,
                            size_t block);

#endif
